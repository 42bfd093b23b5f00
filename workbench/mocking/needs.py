"""What expressions need of the values that they read."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from workbench.core.values import encode
from workbench.errors import Invalid
from workbench.language import Placeholder, compile_text
from workbench.language.operators import ORDERINGS
from workbench.language.tree import Apply, Constant, Field, Node, Reference, Step

Path = tuple[Step, ...]

OTHER = "something else"
_CONDITIONS = ("&", "|", "!")
_ARITHMETIC = ("+", "-", "*", "/", "%", "-x", "abs", "round", "number", "min", "max", *ORDERINGS)
_ON_TEXT = ("lower", "upper", "trim", "match")
_OVER_A_LIST = ("sum", "min", "max", "pluck", "join")
_SEEN_THROUGH = ("lower", "upper", "trim", "number", "string", "default", "abs", "round")
_OPERAND_TYPES = {
    **dict.fromkeys(_CONDITIONS, "boolean"),
    **dict.fromkeys(_ARITHMETIC, "number"),
    **dict.fromkeys(_ON_TEXT, "string"),
    "merge": "object",
    "==": "key",
}


class Need(NamedTuple):
    """Something is read at this path."""

    path: Path
    type: str = ""
    """A JSON type; "key" for what a join compares; "length" when `value` is a length."""
    value: str = ""
    """As JSON, a value that decides a condition."""


Read = tuple[str | None, Need]
"""The alias that is read, or None for the value under test."""


def under(prefix: Path, needs: Iterable[Need]) -> set[Need]:
    return {need._replace(path=(*prefix, *need.path)) for need in needs}


def within(prefix: Path, needs: Iterable[Need]) -> set[Need]:
    depth = len(prefix)
    return {need._replace(path=need.path[depth:]) for need in needs if need.path[:depth] == prefix}


def reads_of(node: Node, wanted: Collection[Need], *, open_ended: bool = False) -> Iterator[Read]:
    """What an expression reads to give what is `wanted`.

    `open_ended` says that a value which meets no condition has somewhere to go too.
    """
    if isinstance(node, Field | Reference):
        root = node.root if isinstance(node, Reference) else None
        yield from ((root, need) for need in under(node.steps, wanted or [Need(())]))
    elif isinstance(node, Apply):
        for operand, needs in _operands(node, wanted, open_ended):
            yield from reads_of(operand, needs, open_ended=open_ended or node.name == "!")


def _operands(
    node: Apply, wanted: Collection[Need], open_ended: bool
) -> list[tuple[Node, Collection[Need]]]:
    name, operands = node.name, node.operands
    typed = {Need((), _OPERAND_TYPES.get(name, ""))}
    constants = [_constant(operand) for operand in operands]
    if name in ("==", "!=", "@", "@()", "@>", *ORDERINGS) and any(constants):
        term, known = (operands[0], constants[1]) if constants[1] else (operands[1], constants[0])
        assert known is not None
        values = _deciding(known.value, name, open_ended)
        return [(term, {Need((), "", encode(value)) for value in values})]
    if name == "len":
        lengths = {Need((), "length", need.value) for need in wanted if need.value}
        return [(operands[0], lengths or {Need((), "length", "2")})]
    field = constants[1].value if len(operands) == 2 and constants[1] else None
    if name in _OVER_A_LIST and (len(operands) == 1 or isinstance(field, str)):
        steps = field.split(".") if isinstance(field, str) and name != "join" else []
        item = "" if name in ("pluck", "join") else "number"
        return [(operands[0], {Need((0, *steps), item)})]
    if name == "if":
        test = operands[0], {Need((), "boolean")}
        return [test, *((operand, wanted) for operand in operands[1:])]
    passed_on = {*wanted} if name in (*_SEEN_THROUGH, "merge") else set()
    return [(operand, typed | passed_on) for operand in operands]


def _constant(node: Node) -> Constant | None:
    match node:
        case Constant():
            return node
        case Apply("-x", (Constant(int(number) | float(number)),)):
            return Constant(-number)
        case Apply("[]", items):
            return Constant([known.value for known in map(_constant, items) if known])
    return None


def _deciding(constant: Any, operator: str, open_ended: bool) -> list[Any]:
    """Values on each side of a comparison with a constant."""
    if isinstance(constant, list) and operator in ("@", "@()"):
        return [value for item in constant for value in _deciding(item, "==", open_ended)]
    if constant is None:
        return [None] if operator == "==" and not open_ended else [None, OTHER]
    if operator in ("==", "@", "@()", "@>") and not open_ended:
        return [constant]
    if isinstance(constant, bool):
        return [True, False]
    if isinstance(constant, int | float):
        step = min(constant, 1 - constant) / 2 if 0 < constant < 1 else 1
        return [constant - step, constant, constant + step]
    return [constant, OTHER]


def template_reads(template: Any, roots: Collection[str], wanted: set[Need]) -> Iterator[Read]:
    """As `reads_of`, for JSON whose strings hold placeholders."""
    if isinstance(template, dict):
        for name, part in template.items():
            yield from template_reads(part, roots, within((name,), wanted))
    elif isinstance(template, list):
        for part in template:
            yield from template_reads(part, roots, within((0,), wanted))
    elif isinstance(template, str) and "${" in template:
        try:
            parts = compile_text(template, roots).parts
        except Invalid:  # the lane compiled, so this is no template: a script's source, say
            return
        for part in parts:
            if isinstance(part, Placeholder):
                yield from reads_of(part.tree, wanted if len(parts) == 1 else ())
