"""Text and JSON with `${…}` placeholders."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from workbench.errors import Invalid
from workbench.language.compiler import Compiler
from workbench.language.functions import FUNCTIONS
from workbench.language.paths import as_empty, fail
from workbench.language.resolve import Reads, resolve_placeholder
from workbench.language.source import MAX_DEPTH, split_placeholders
from workbench.language.tree import Apply, Node, Reference, Step
from workbench.language.values import Scope, as_text

Missing = Literal["error", "empty"]
Render = Callable[[Scope], Any]


@dataclass(frozen=True, slots=True)
class _Reader:
    references: frozenset[str]
    """The roots of the scope that it reads."""
    paths: frozenset[tuple[Step, ...]]
    """Each path that it reads, from its root up to any computed step."""
    uses_meta: bool
    uses_now: bool


@dataclass(frozen=True, slots=True)
class Placeholder(_Reader):
    source: str
    """As written, with its `${` and `}`."""
    function: str | None
    """The outermost function's name, in lower case."""
    evaluate: Render = field(repr=False)
    tree: Node = field(repr=False)


@dataclass(frozen=True, slots=True)
class Text(_Reader):
    parts: tuple[str | Placeholder, ...]
    render: Callable[[Scope], str] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Template(_Reader):
    render: Render = field(repr=False)


def compile_text(text: str, roots: Collection[str], *, missing: Missing = "error") -> Text:
    """Compile text, keeping its parts apart for callers that escape each value."""
    parts = _parts(text, frozenset(roots), missing)
    placeholders = [part for part in parts if isinstance(part, Placeholder)]
    return Text(**_combined(placeholders), parts=parts, render=_concatenation(parts))


def compile_template(value: Any, roots: Collection[str], *, missing: Missing = "error") -> Template:
    """Compile JSON whose strings hold placeholders. One that stands alone keeps its type."""
    builder = _Builder(frozenset(roots), missing)
    render = builder.build(value, depth=0).render
    return Template(**_combined(builder.placeholders), render=render)


def _combined(placeholders: list[Placeholder]) -> dict[str, Any]:
    return {
        "references": frozenset(root for each in placeholders for root in each.references),
        "paths": frozenset(path for each in placeholders for path in each.paths),
        "uses_meta": any(each.uses_meta for each in placeholders),
        "uses_now": any(each.uses_now for each in placeholders),
    }


def _parts(text: str, roots: frozenset[str], missing: Missing) -> tuple[str | Placeholder, ...]:
    return tuple(
        _placeholder(piece, roots, missing) if position % 2 else piece
        for position, piece in enumerate(split_placeholders(text))
        if piece
    )


@lru_cache(maxsize=4096)
def _placeholder(source: str, roots: frozenset[str], missing: Missing) -> Placeholder:
    tree = resolve_placeholder(source, roots)
    reads = Reads.of([tree])
    on_missing = as_empty if missing == "empty" else fail
    return Placeholder(
        references=reads.references,
        paths=reads.paths,
        uses_meta=reads.meta,
        uses_now=reads.now,
        source=source,
        function=tree.name if isinstance(tree, Apply) and tree.name in FUNCTIONS else None,
        evaluate=Compiler(scope_is_subject=True, on_missing=on_missing, source=source).compile(
            tree
        ),
        tree=tree,
    )


def _concatenation(parts: tuple[str | Placeholder, ...]) -> Callable[[Scope], str]:
    blank = [part if isinstance(part, str) else "" for part in parts]
    slots = [(at, part.evaluate) for at, part in enumerate(parts) if isinstance(part, Placeholder)]

    def render(scope: Scope) -> str:
        pieces = blank.copy()
        for at, evaluate in slots:
            value = evaluate(scope)
            pieces[at] = value if type(value) is str else as_text(value)
        return "".join(pieces)

    return render


@dataclass(frozen=True, slots=True)
class _Piece:
    """A compiled part of a template, with what its container needs to skip calling it."""

    render: Render
    fixed: bool = False
    """It is always the same immutable value."""
    copies: tuple[str, str] | None = None
    """It is exactly `${alias.data.name}`."""


def _fixed(value: Any) -> _Piece:
    return _Piece(lambda scope: value, fixed=True)


@dataclass(slots=True)
class _Builder:
    roots: frozenset[str]
    missing: Missing
    placeholders: list[Placeholder] = field(default_factory=list)

    def build(self, value: Any, depth: int) -> _Piece:
        if isinstance(value, str):
            return self._string(value)
        if not isinstance(value, (dict, list, tuple)):
            return _fixed(value)
        if depth >= MAX_DEPTH:
            raise Invalid(f"The template nests more than {MAX_DEPTH} deep. Flatten it.")
        if isinstance(value, dict):
            keys = [self.build(key, depth + 1) for key in value]
            return _Piece(_object(keys, [self.build(item, depth + 1) for item in value.values()]))
        items = [self.build(item, depth + 1).render for item in value]
        return _Piece(lambda scope: [render(scope) for render in items])

    def _string(self, text: str) -> _Piece:
        parts = _parts(text, self.roots, self.missing)
        self.placeholders += [part for part in parts if isinstance(part, Placeholder)]
        match parts:
            case ():
                return _fixed("")
            case (str(plain),):
                return _fixed(plain)
            case (Placeholder(tree=Reference(alias, ("data", str(name)))) as lone,):
                return _Piece(lone.evaluate, copies=(alias, name))
            case (Placeholder() as lone,):
                return _Piece(lone.evaluate)
        return _Piece(_concatenation(parts))


def _object(keys: list[_Piece], values: list[_Piece]) -> Render:
    pairs = [(key.render, value.render) for key, value in zip(keys, values, strict=True)]

    def render_each(scope: Scope) -> dict[str, Any]:
        return {as_text(key(scope)): value(scope) for key, value in pairs}

    if not all(key.fixed for key in keys):
        return render_each

    # Most templates copy fields from one token: find its data once, and fill in a ready-made dict.
    fields = {as_text(key.render({})): value for key, value in zip(keys, values, strict=True)}
    alias = next((value.copies[0] for value in values if value.copies), None)
    blank = {key: value.render({}) if value.fixed else None for key, value in fields.items()}
    copied, computed = [], []
    for key, value in fields.items():
        if value.copies and value.copies[0] == alias:
            copied.append((key, value.copies[1]))
        elif not value.fixed:
            computed.append((key, value.render))

    def render(scope: Scope) -> dict[str, Any]:
        result = blank.copy()
        if alias is not None:
            try:
                data = scope[alias]["data"]
                for key, name in copied:
                    result[key] = data[name]
            except (KeyError, TypeError):
                return render_each(scope)
        for key, evaluate in computed:
            result[key] = evaluate(scope)
        return result

    return render
