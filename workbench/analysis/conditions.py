"""Which of some conditions can hold together, worked out from their text.

A comparison with a constant is tried on a value from each range that the constants mark off. Any
other term is taken to be true or false freely. So a combination that is not found cannot occur.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import islice, pairwise, product
from math import prod
from typing import Any

from workbench.language import identity
from workbench.language.grammar import parse
from workbench.language.operators import OPERATORS, ORDERINGS
from workbench.language.resolve import Resolver
from workbench.language.tree import Apply, Constant, Field, Node, Reference, walk

MAX_CASES = 1024

_COMPARISONS = {"==", "!=", "@", "@()", *ORDERINGS}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

Case = dict[str, Any]
"""A value for each term that the conditions test."""


def tree_of(text: str, aliases: Collection[str]) -> Node | None:
    """The test in a query or a condition."""
    where = parse(text).where
    return None if where is None else Resolver(text, frozenset(aliases)).resolve(where)


def combinations(
    conditions: Sequence[Node], enums: Mapping[str, list[Any]] | None = None, *, odd: bool = False
) -> set[tuple[bool, ...]] | None:
    """Each way in which the conditions can come out; None if there are too many to try.

    A term has the type of what it is compared with, unless `odd` lets it be missing. `enums`
    gives all the values of some fields.
    """
    constants: dict[str, list[Any]] = {}
    for condition in conditions:
        for term, _, value in _tests(condition):
            constants.setdefault(term, []).extend(value if type(value) is list else [value])
            constants[term] += [value] if odd else []
    domains = {term: _samples(values, odd) for term, values in constants.items()}
    for name, values in (enums or {}).items():
        if (term := _key(Field((name,)))) in domains:
            domains[term] = values
    if prod(map(len, islice(domains.values(), MAX_CASES))) > MAX_CASES:
        return None
    cases = (dict(zip(domains, values, strict=True)) for values in product(*domains.values()))
    return {tuple(_holds(condition, case) for condition in conditions) for case in cases}


def never_holds(condition: Node) -> bool:
    return combinations([condition], odd=True) == {(False,)}


def compared_fields(condition: Node) -> set[str]:
    """The last names of the paths that it compares."""
    return {
        str(part.steps[-1])
        for node in walk(condition)
        if isinstance(node, Apply) and node.name in _MIRRORED
        for part in walk(node)
        if isinstance(part, Field | Reference) and part.steps
    }


def _key(node: Node) -> str:
    """Equal for the same term, wherever it is written."""
    if isinstance(node, Apply):
        return f"{node.name}({','.join(map(_key, node.operands))})"
    return repr(node)


def _constant(node: Node) -> Constant | None:
    match node:
        case Constant():
            return node
        case Apply("-x", (Constant(int(number) | float(number)),)):
            return Constant(-number)
        case Apply("[]", items):
            values = [value.value for value in map(_constant, items) if value]
            return Constant(values) if len(values) == len(items) else None
    return None


def _test(node: Node) -> tuple[str, str, Any]:
    """A term, an operator and a constant."""
    if isinstance(node, Apply) and node.name in _COMPARISONS and len(node.operands) == 2:
        left, right = node.operands
        known = _constant(right)
        # IN a text looks for any part of it, which no few samples cover.
        if known and (node.name != "@" or type(known.value) is list):
            return _key(left), node.name, known.value
        if node.name in _MIRRORED and (known := _constant(left)):
            return _key(right), _MIRRORED[node.name], known.value
    return _key(node), "==", True


def _tests(node: Node) -> Iterator[tuple[str, str, Any]]:
    if isinstance(node, Apply) and node.name in ("&", "|", "!"):
        for operand in node.operands:
            yield from _tests(operand)
    elif not isinstance(node, Constant):
        yield _test(node)


def _holds(node: Node, case: Case) -> bool:
    match node:
        case Constant(value):
            return value is True
        case Apply("&", operands):
            return all(_holds(operand, case) for operand in operands)
        case Apply("|", operands):
            return any(_holds(operand, case) for operand in operands)
        case Apply("!", (operand,)):
            return not _holds(operand, case)
    term, operator, value = _test(node)
    return bool(OPERATORS[operator](case[term], value))


def _samples(constants: list[Any], odd: bool) -> list[Any]:
    samples = [*constants, *([None] if odd else [])]
    if numbers := sorted({value for value in constants if type(value) in (int, float)}):
        samples += [int(numbers[0]) - 2, int(numbers[-1]) + 2]
        for low, high in pairwise(numbers):
            middle = (Fraction(low) + Fraction(high)) / 2
            samples.append(int(middle) if high - 4 > low else float(middle))
    if texts := [value for value in constants if type(value) is str]:
        samples += ["", *(f"{text}\0" for text in texts)]
    if any(type(value) is bool for value in constants):
        samples += [True, False]
    elif odd or not (numbers or texts):
        samples.append({"unlike": "any constant"})
    return list({identity(sample): sample for sample in samples}.values())
