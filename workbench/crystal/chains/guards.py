"""The condition that a value is like those on which the agent followed the chain."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from workbench.core.values import Data, encode
from workbench.crystal.chains.explaining import DEEPEST, LISTED_ITEMS, Path, parts_of
from workbench.language import identity
from workbench.language.paths import spell

MOST_CHOICES = 20
_RUNS = re.compile(r"[0-9]+|[A-Za-z]+|.", re.DOTALL)


def guard(known: list[Data], name: str, *, strict: bool) -> str:
    """For the field `name` of the chain's tokens, oldest first.

    After an effect the agent can no longer take over, so a guard that is not `strict` lets new
    sizes and new fields through.
    """
    terms = [*_terms([one[name] for one in known], (name,), strict)]
    return " AND ".join([*terms, *(_twins(known, name) if strict else ())])


def _at(path: Path) -> str:
    return "$." + spell(path)


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)


def _terms(values: list[Any], path: Path, strict: bool) -> Iterator[str]:
    kinds = dict.fromkeys(map(_kind, values))
    each = [
        " AND ".join(_of_one_kind([v for v in values if _kind(v) is kind], path, strict))
        for kind in kinds
    ]
    yield each[0] if len(each) == 1 else f"({' OR '.join(f'({one})' for one in each)})"


def _of_one_kind(values: list[Any], path: Path, strict: bool) -> Iterator[str]:
    at, first = _at(path), values[0]
    if isinstance(first, dict):
        yield from _of_objects(values, path, strict)
    elif isinstance(first, list):
        yield f'match(json({at}), "^.") == "["'
        sizes = list(map(len, values))
        yield from _between(f"len({at})", sizes) if strict else ()
        for index in range(min(*sizes, LISTED_ITEMS) if len(path) < DEEPEST else 0):
            yield from _terms([value[index] for value in values], (*path, index), strict)
    elif choices := _choices(values):
        listed = ", ".join(map(_constant, choices))
        yield f"{at} == {listed}" if len(choices) == 1 else f"{at} IN ({listed})"
    elif isinstance(first, str):
        yield f'{at} >= ""'
        if strict:
            yield from _of_texts(values, at)
    elif not strict:
        yield f"{at} * 0 == 0"
    elif _counts_up(values):
        yield f"{at} >= {min(values)}"
    else:
        yield from _between(at, values)


def _of_objects(values: list[Data], path: Path, strict: bool) -> Iterator[str]:
    at, names = _at(path), Counter(name for value in values for name in value)
    if len(path) >= DEEPEST or not names:
        yield f'match(json({at}), "^.") == "{{"'
    if len(path) >= DEEPEST:
        return
    if strict:
        always = sum(count == len(values) for count in names.values())
        optional = [name for name, count in names.items() if count < len(values)]
        counted = "".join(f" + if({at} CONTAINS {_constant(name)}, 1, 0)" for name in optional)
        yield f"len({at}) == {always}{counted}"
    for name in names:
        yield from _terms([value.get(name) for value in values], (*path, name), strict)


def _choices(values: list[Any]) -> list[Any]:
    """The values, if they keep coming back. With many seen only once, the next may be new."""
    counts = Counter(values)
    once = sum(count == 1 for count in counts.values())
    is_closed = len(counts) <= MOST_CHOICES and once <= len(values) / 10
    return sorted(counts) if is_closed or values[0] is None or type(values[0]) is bool else []


def _constant(value: Any) -> str:
    return encode(value).replace("${", "\\u0024{")


def _between(at: str, values: list[Any]) -> list[str]:
    least, most = encode(min(values)), encode(max(values))
    return [f"{at} == {least}"] if least == most else [f"{at} >= {least}", f"{at} <= {most}"]


def _counts_up(values: list[Any]) -> bool:
    """A serial number or a time, of which every new one is beyond those seen."""
    third = len(values) // 3
    is_distinct = len(set(values)) == len(values)
    return third > 2 and is_distinct and max(values[:third]) < min(values[-third:])


def _of_texts(values: list[str], at: str) -> Iterator[str]:
    def pattern(run: str) -> str:
        if run.isascii() and run.isalnum():
            return "[0-9]+" if run.isdigit() else "[A-Za-z]+"
        return re.escape(run)

    sizes = list(map(len, values))
    yield from _between(f"len({at})", [(min(sizes) + 1) // 2, max(sizes) * 2])
    if max(sizes) <= 80:
        forms = {"".join(map(pattern, _RUNS.findall(value))) for value in values}
        if len(forms) == 1:
            yield f"match({at}, {_constant(f'^{forms.pop()}$')}) == {at}"


def _twins(known: list[Data], name: str) -> Iterator[str]:
    """Of two fields that were always equal, history cannot tell which the agent was copying."""
    rows = [dict(parts_of(one)) for one in known]
    first: dict[bytes, Path] = {}
    for path, value in rows[0].items():
        if not isinstance(value, dict | list) and all(path in row for row in rows):
            column = [row[path] for row in rows]
            twin = first.setdefault(identity(column), path)
            if twin != path and path[0] == name and len(set(map(identity, column))) > 1:
                yield f"{_at(path)} == {_at(twin)}"
