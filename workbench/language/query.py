"""ArcQL queries and `when` conditions."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from workbench.errors import Invalid
from workbench.language.compiler import Compiler
from workbench.language.grammar import parse
from workbench.language.keys import ascending, descending, identity
from workbench.language.resolve import Reads, Resolver
from workbench.language.source import invalid_at
from workbench.language.tree import Apply, Constant, Field, Node, Ordering, Step
from workbench.language.values import Scope

Data = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Equality:
    """A term that an index can serve: it holds when both sides have the same `identity`."""

    own: Callable[[Data], Any]
    other: Callable[[Scope], Any]
    references: frozenset[str]


@dataclass(frozen=True, slots=True)
class Lookup:
    """The fields that a query sets equal to constants. A match has the `wanted` key."""

    fields: tuple[tuple[Step, ...], ...]
    key_of: Callable[[Data], tuple[bytes, ...]]
    wanted: tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class Query:
    """A token matches when both `accepts` and `joins` hold; None holds always."""

    text: str
    limit: int | None
    references: frozenset[str]
    uses_meta: bool
    uses_now: bool
    accepts: Callable[[Data], bool] | None = field(repr=False)
    """The terms that depend on the token alone, so that their answer can be remembered."""
    joins: Callable[[Data, Scope], bool] | None = field(repr=False)
    """The terms that depend on other tokens or on the time, `equalities` among them."""
    equalities: tuple[Equality, ...] = field(repr=False)
    rank: Callable[[Data], bytes] | None = field(repr=False)
    """Bytes that sort in the order of ORDER BY."""
    needles: tuple[str, ...]
    """Every matching token has each of these as a string value."""
    lookup: Lookup | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Condition:
    text: str
    holds: Callable[[Any, Scope], bool] = field(repr=False)
    references: frozenset[str]
    uses_meta: bool
    uses_now: bool


def compile_query(text: str, aliases: Collection[str] = ()) -> Query:
    """Compile ArcQL, in which every clause is optional, `FROM $ WHERE` too."""
    return _compile_query(text, frozenset(aliases))


def compile_condition(text: str, aliases: Collection[str] = ()) -> Condition:
    """Compile a test of one value, whose fields are bare names or `$.name`."""
    return _compile_condition(text, frozenset(aliases))


@lru_cache(maxsize=2048)
def _compile_query(text: str, aliases: frozenset[str]) -> Query:
    select, resolver = parse(text), Resolver(text, aliases)
    terms = _terms(select.where, resolver) if select.where else []
    alone: list[Node] = []
    joined: list[Node] = []
    for term in terms:
        (joined if _needs_scope(term) else alone).append(term)
    reads = Reads.of(joined)
    return Query(
        text=text,
        limit=select.limit,
        references=reads.references,
        uses_meta=reads.meta,
        uses_now=reads.now,
        accepts=_all_of(alone) if alone else None,
        joins=_all_of(joined) if joined else None,
        equalities=tuple(_equalities(joined)),
        rank=_rank(select.order, resolver) if select.order else None,
        needles=tuple(dict.fromkeys(_needles(alone))),
        lookup=_lookup(alone),
    )


@lru_cache(maxsize=2048)
def _compile_condition(text: str, aliases: frozenset[str]) -> Condition:
    select = parse(text)
    if select.where is None or select.order or select.limit is not None:
        raise Invalid(
            f"{text[:200]!r} is not a condition. Write a test such as status == 'ready', "
            "without ORDER BY or LIMIT."
        )
    terms = _terms(select.where, Resolver(text, aliases))
    reads = Reads.of(terms)
    return Condition(text, _all_of(terms), reads.references, reads.meta, reads.now)


def _terms(where: Node, resolver: Resolver) -> list[Node]:
    """The top-level AND terms."""
    condition = resolver.resolve(where)
    _refuse_bare_match(condition, resolver.source)
    return list(_conjuncts(condition))


def _conjuncts(node: Node) -> Iterator[Node]:
    if isinstance(node, Apply) and node.name == "&":
        for operand in node.operands:
            yield from _conjuncts(operand)
    else:
        yield node


def _refuse_bare_match(node: Node, source: str) -> None:
    match node:
        case Apply("match"):
            message = 'match() gives text, which is never true. Write match(…) != "".'
            raise invalid_at(source, node.at, message)
        case Apply("&" | "|" | "!", operands):
            for operand in operands:
                _refuse_bare_match(operand, source)


def _needs_scope(node: Node) -> bool:
    reads = Reads.of([node])
    return bool(reads.references) or reads.now


def _all_of(terms: list[Node]) -> Callable[..., bool]:
    return Compiler().test(terms[0] if len(terms) == 1 else Apply("&", tuple(terms)))


def _equated(terms: list[Node]) -> Iterator[tuple[Node, Node]]:
    """The sides of each `==` term, both ways round."""
    for term in terms:
        match term:
            case Apply("==", (left, right)):
                yield left, right
                yield right, left


def _equalities(terms: list[Node]) -> Iterator[Equality]:
    for own, other in _equated(terms):
        reads = Reads.of([other])
        if Reads.of([own]).subject and not (_needs_scope(own) or reads.subject or reads.now):
            partner = Compiler(scope_is_subject=True).compile(other)
            yield Equality(Compiler().compile(own), partner, reads.references)


def _needles(terms: list[Node]) -> Iterator[str]:
    for sides in _equated(terms):
        match sides:
            case Field(), Constant(str(literal)):
                yield literal


def _lookup(terms: list[Node]) -> Lookup | None:
    wanted = {
        own: identity(other.value)
        for own, other in _equated(terms)
        if isinstance(own, Field) and isinstance(other, Constant)
    }
    if not wanted:
        return None
    readers = [Compiler().compile(own) for own in wanted]
    return Lookup(
        tuple(own.steps for own in wanted),
        lambda data: tuple([identity(read(data)) for read in readers]),
        tuple(wanted.values()),
    )


def _rank(order: tuple[Ordering, ...], resolver: Resolver) -> Callable[[Data], bytes]:
    keys = []
    for ordering in order:
        key = resolver.resolve(ordering.key)
        if _needs_scope(key) or not Reads.of([key]).subject:
            raise invalid_at(
                resolver.source,
                getattr(ordering.key, "at", len(resolver.source)),
                'ORDER BY takes the token\'s own fields, such as $.due or $["Due date"]: '
                "no literal, other token or now().",
            )
        keys.append((Compiler().compile(key), descending if ordering.descending else ascending))
    if len(keys) == 1:
        ((read, encode),) = keys
        return lambda data: encode(read(data))
    return lambda data: b"".join([encode(read(data)) for read, encode in keys])
