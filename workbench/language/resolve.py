"""Checking the names in a parsed tree, and finding out what it reads."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from workbench.errors import nearest, suggest
from workbench.language.functions import FUNCTIONS
from workbench.language.grammar import parse
from workbench.language.paths import ENVELOPE, spell
from workbench.language.patterns import compile_pattern
from workbench.language.source import ESCAPE_ADVICE, invalid_at, split_placeholders, unescape
from workbench.language.tree import (
    Apply,
    Constant,
    Field,
    Node,
    Path,
    Quoted,
    Reference,
    Step,
    walk,
)
from workbench.language.values import EvaluationError, as_json


@dataclass(frozen=True, slots=True)
class Resolver:
    """A bare name is a root of the scope inside `${…}`, and a field of the value outside."""

    source: str
    roots: frozenset[str]
    in_placeholder: bool = False

    def resolve(self, node: Node) -> Node:
        match node:
            case Quoted(raw):
                return Constant(unescape(raw)) if self.in_placeholder else self._parameters(raw)
            case Path():
                return self._reference(node) if self.in_placeholder else self._field(node)
            case Apply("${}", (inner,)):
                return replace(self, in_placeholder=True).resolve(inner)
            case Apply("()", (inner,)):
                return self.resolve(inner)
            case Apply("@", (part, Apply("()", (one,)))):
                return Apply("@()", (self.resolve(part), self.resolve(one)))
            case Apply(name, operands):
                name = "[]" if name == "()" else name
                applied = Apply(name, tuple(map(self.resolve, operands)), node.at)
                if name.isidentifier():
                    self._check_call(applied)
                return applied
        return node

    def _parameters(self, raw: str) -> Node:
        pieces = split_placeholders(raw)
        parts = [
            resolve_placeholder(piece, self.roots) if position % 2 else Constant(unescape(piece))
            for position, piece in enumerate(pieces)
            if piece or len(pieces) == 1
        ]
        return parts[0] if len(parts) == 1 else Apply('""', tuple(parts))

    def _field(self, path: Path) -> Field:
        if path.root in self.roots and path.steps and path.steps[0] in ENVELOPE:
            written = spell([path.root, *path.steps])
            message = f"Write ${{{written}}} to read that token, or $.{written} for a field."
            raise invalid_at(self.source, path.at, message)
        for name, at in path.hyphenated:
            raise invalid_at(self.source, at, _ambiguous(name, "$"))
        return Field(path.steps if path.root is None else (path.root, *path.steps))

    def _reference(self, path: Path) -> Reference:
        if path.root is None:
            message = f"Inside ${{…}}, a path starts with a name, not $. {suggest('', self.roots)}"
            raise invalid_at(self.source, path.at, message)
        if path.root not in self.roots:
            raise invalid_at(self.source, path.at, self._unknown(path.root))
        for name, at in path.hyphenated:
            if at != path.at and self.roots.intersection(name.split("-")[1:]):
                raise invalid_at(self.source, at, _ambiguous(name, ""))
        return Reference(path.root, path.steps)

    def _unknown(self, root: str) -> str:
        advice = suggest(root, self.roots) if self.roots else "No token can be referred to here."
        if (close := nearest(root, self.roots)) and not close.isidentifier():
            advice += f" Write it in backticks: `{close}`."
        elif self.roots.intersection(root.split("-")):
            advice += " To subtract, put spaces around the minus."
        return f"Unknown name {root!r}. {advice} {ESCAPE_ADVICE}"

    def _check_call(self, call: Apply) -> None:
        function = FUNCTIONS.get(call.name)
        if function is None:
            advice = suggest(call.name, FUNCTIONS)
            raise invalid_at(self.source, call.at, f"Unknown function {call.name!r}. {advice}")
        if not function.fewest <= len(call.operands) <= function.most:
            message = f"Wrong number of arguments ({len(call.operands)}). Write {function.usage}."
            raise invalid_at(self.source, call.at, message)
        match call:
            case Apply("match", (_, Constant(str(pattern)))):
                try:
                    compile_pattern(pattern)
                except EvaluationError as error:
                    raise invalid_at(self.source, call.at, str(error)) from None


def _ambiguous(name: str, prefix: str) -> str:
    return (
        f"{name!r} could be a field or a subtraction. Write {prefix}[{as_json(name)}] for the "
        "field, or put spaces around the minus."
    )


def resolve_placeholder(source: str, roots: frozenset[str]) -> Node:
    """The tree of one `${…}`."""
    expression = parse(source).where
    assert expression is not None
    return Resolver(source, roots).resolve(expression)


@dataclass(frozen=True, slots=True)
class Reads:
    """What some resolved expressions read."""

    paths: frozenset[tuple[Step, ...]]
    references: frozenset[str]
    meta: bool
    now: bool
    subject: bool

    @classmethod
    def of(cls, expressions: Iterable[Node]) -> "Reads":
        roots = list(expressions)
        nodes = [node for root in roots for node in walk(root)]
        references = [node for node in nodes if isinstance(node, Reference)]
        return cls(
            paths=frozenset((node.root, *node.steps) for node in references),
            references=frozenset(node.root for node in references),
            meta=any(map(_shows_meta, roots)),
            now=any(isinstance(node, Apply) and node.name == "now" for node in nodes),
            subject=any(isinstance(node, Field) for node in nodes),
        )


def _shows_meta(node: Node) -> bool:
    """Whether the result could depend on `_meta`, as a whole token's does."""
    match node:
        case Reference(_, steps):
            if steps and str(steps[0]).lstrip("-").isdigit():
                steps = steps[1:]
            return not steps or steps[0] == "_meta"
        case Apply("len", (Reference(_, ()),)):
            return False
        case Apply(name, (Reference(_, ()), Constant(str(field)))) if (
            name in FUNCTIONS and FUNCTIONS[name].plucks
        ):
            return field.startswith("_meta.")
        case Apply(_, operands):
            return any(map(_shows_meta, operands))
    return False
