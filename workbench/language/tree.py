"""The expression tree.

The parser gives `Constant`, `Apply`, `Quoted` and `Path`. Resolving names turns the last two into
`Constant`, `Field` and `Reference`. `at` is an offset into the source, for error messages.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Step = str | int


@dataclass(frozen=True, slots=True)
class Constant:
    value: Any


@dataclass(frozen=True, slots=True)
class Quoted:
    """A string literal as written between its quotes."""

    raw: str
    at: int


@dataclass(frozen=True, slots=True)
class Path:
    """A path as written. `root` is None for `$`; `hyphenated` lists unquoted names like a-b."""

    root: str | None
    steps: tuple[Step, ...]
    at: int
    hyphenated: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True, slots=True)
class Field:
    """A path into the value under test."""

    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Reference:
    """A path into the scope."""

    root: str
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Apply:
    """A function, an operator or a bracket, with its operands.

    Only a function's name is an identifier. The others: `&` `|` `!` for logic, `@` for IN, `@>` for
    CONTAINS, `@()` for IN with one operand in parentheses, `-x` for negation, `.` for indexing,
    `""` for text with placeholders, and `()` `[]` `{}` `${}` for what those enclose.
    """

    name: str
    operands: tuple["Node", ...]
    at: int = 0
    depth: int = 1


Node = Constant | Quoted | Path | Field | Reference | Apply


@dataclass(frozen=True, slots=True)
class Ordering:
    key: Node
    descending: bool


@dataclass(frozen=True, slots=True)
class Select:
    where: Node | None
    order: tuple[Ordering, ...]
    limit: int | None


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Apply):
            pending.extend(node.operands)
