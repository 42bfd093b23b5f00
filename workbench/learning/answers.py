"""Finding out how each field of the lane's answers is made, and what there is to decide."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import Invalid, suggest
from workbench.language import as_text, equal, identity
from workbench.learning.arrays import Array
from workbench.learning.layout import Copy, Layout, Outcome, OwnScore, without
from workbench.learning.results import Data, Example, RouteOf
from workbench.learning.values import Path, dotted, is_number, leaves, lone_share, read, write

Marks = list[tuple[Path, Any]]
"""The scores of one answer."""

_ABSENT: Any = object()
_CERTAINTY = re.compile(r"confiden|certain|^conf$", re.I)
_SCORE = re.compile(r"score|prob|likel|risk", re.I)
_SAMPLE = 200
_PROBES = 3
_FEW_VALUES = 12
_MOSTLY_NEW = 0.3


@dataclass
class Decisions:
    layout: Layout
    made: dict[str, str]
    unlearnable: list[str]
    outcomes: Array
    """For each example, an index into the layout's outcomes."""
    parts: Array
    """For each outcome, the number of its value in each of the `heads`."""
    heads: list[str]
    """The fields that vary. The scores count as one, whose values are the routes."""


def left_out_by(fields: Collection[str] | None, examples: Sequence[Example]) -> list[Path]:
    if fields is None:
        return []
    paths = list(leaves([example.answer for example in examples], through_null=False))
    names = {path: {dotted(path[: end + 1]) for end in range(len(path))} for path in paths}
    known = set().union(*names.values())
    if isinstance(fields, str) or not fields:
        raise Invalid(f"fields must be a list of the answer's fields. {suggest('', known)}")
    for name in fields:
        if name not in known:
            raise Invalid(f"The lane's answers have no field {name!r}. {suggest(name, known)}")
    return [path for path in paths if names[path].isdisjoint(fields)]


def decisions_in(
    examples: Sequence[Example], sources: Sequence[Path], left_out: list[Path], route_of: RouteOf
) -> Decisions:
    order = list(leaves([without(e.answer, left_out) for e in examples], through_null=False))
    sample = examples[:_SAMPLE]
    copies, scores, labels, unlearnable, made = [], [], [], [], {}
    for path in order:
        values = [read(example.answer, path, _ABSENT) for example in examples]
        keys = list(map(_key, values))
        if copy := _copy(path, sample, sources):
            copies.append(copy)
            made[dotted(path)] = "copied"
        elif _is_score(path, values, sample, route_of):
            scores.append(path)
            made[dotted(path)] = "score"
        elif lone_share(keys) > _MOSTLY_NEW:
            unlearnable.append(dotted(path))
        else:
            labels.append(path)
            made[dotted(path)] = "label" if len(set(keys)) > 1 else "constant"

    layout = Layout(order, copies, [], scores, left_out)
    outcomes = np.zeros(len(examples), int)
    parts: list[tuple[Hashable, ...]] = []
    alike = defaultdict(list)
    for index, example in enumerate(examples):
        alike[tuple(_key(read(example.answer, path, _ABSENT)) for path in labels)].append(index)
    scales = {path: _scale([read(e.answer, path) for e in examples]) for path in scores}
    for label_keys, members in alike.items():
        group = [examples[index] for index in members]
        marks = [_scores_of(example, group, scores, left_out, route_of) for example in group]
        bands = _bands(group, marks, left_out, route_of)
        # Counted from the top, so that a band's number means the same whatever the labels are.
        ranked = dict.fromkeys(b for _, b in sorted(zip(marks, bands, strict=True), reverse=True))
        for rank, band in enumerate(ranked):
            outcomes[[i for i, b in zip(members, bands, strict=True) if b == band]] = len(parts)
            typical, own = _own_scores(marks, [b == band for b in bands], scales)
            layout.outcomes.append(Outcome([*_values(group[0].answer, labels), *typical], own))
            parts.append((*label_keys, rank))
    names = [*map(dotted, labels), ", ".join(map(dotted, scores))]
    columns = [_numbered(column) for column in zip(*parts, strict=True)]
    varied = [index for index, column in enumerate(columns) if max(column)]
    table = np.array(columns).T[:, varied]
    return Decisions(layout, made, unlearnable, outcomes, table, [names[i] for i in varied])


def _key(value: Any) -> bytes:
    return b"" if value is _ABSENT else identity(value)


def _numbered(values: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def _values(answer: Data, paths: Sequence[Path]) -> list[tuple[Path, Any]]:
    return [(path, v) for path in paths if (v := read(answer, path, _ABSENT)) is not _ABSENT]


def _copy(path: Path, sample: Sequence[Example], sources: Sequence[Path]) -> Copy | None:
    """The best way to make the field from the input, if it beats a constant and rarely fails."""
    values = [read(example.answer, path, _ABSENT) for example in sample]
    guesses = Counter(
        _pieces(value, example.input, sources)
        for value, example in zip(values, sample, strict=True)
        if isinstance(value, str)
    )
    candidates = [Copy(path, (source,)) for source in sources]
    candidates += [Copy(path, pieces) for pieces, _ in guesses.most_common(3) if len(pieces) > 1]

    def matches(copy: Copy) -> int:
        return sum(equal(copy.value(e.input), v) for e, v in zip(sample, values, strict=True))

    best = max(candidates, key=matches, default=None)
    keys = list(map(_key, values))
    # A label that only mostly follows an input field is better learned, exceptions and all.
    enough = len(sample) * (0.8 if lone_share(keys) > _MOSTLY_NEW / 3 else 1)
    return best if best and matches(best) >= enough and len(set(keys)) > 1 else None


def _pieces(text: str, given: Data, sources: Sequence[Path]) -> tuple[str | Path, ...]:
    quoted = {found: path for path in sources if (found := as_text(read(given, path))) in text}
    pieces: list[str | Path] = [text]
    for found in sorted(filter(None, quoted), key=len, reverse=True):
        split: list[str | Path] = []
        for piece in pieces:
            if isinstance(piece, str):
                split += [x for part in piece.split(found) for x in (part, quoted[found])][:-1]
            else:
                split.append(piece)
        pieces = split
    return tuple(filter(None, pieces))


def _is_score(path: Path, values: list[Any], sample: Sequence[Example], route_of: RouteOf) -> bool:
    """A score need not be matched, so an amount or a grade must never pass for one."""
    numbers = sorted(filter(is_number, values))
    if len(numbers) < 0.8 * len(values):
        return False
    if _CERTAINTY.search(path[-1]):
        return True
    named, many = bool(_SCORE.search(path[-1])), len(set(numbers)) > _FEW_VALUES
    fraction = numbers[0] >= 0 and numbers[-1] <= 1 and any(number % 1 for number in numbers)
    if named + many + fraction < 2:
        return False
    probes = numbers[:: len(numbers) // 20 + 1] + numbers[-1:]
    return any(
        len({_route(example, [(path, number)], [], route_of) for number in probes}) > 1
        for example in sample[:50]
    )


def _route(
    example: Example, changes: list[tuple[Path, Any]], left_out: list[Path], route_of: RouteOf
) -> str:
    answer = without(example.answer, [*left_out, *(path for path, _ in changes)])
    for path, value in changes:
        write(answer, path, value)
    return route_of(Example(example.input, answer, ""))


def _scores_of(
    example: Example,
    group: Sequence[Example],
    scores: list[Path],
    left_out: list[Path],
    route_of: RouteOf,
) -> Marks:
    """A person may give no score. Then one that leads to the same route stands in."""
    for donor in (example, *group[:_SAMPLE]):
        marks = [(path, read(donor.answer, path)) for path in scores]
        if all(is_number(value) for _, value in marks) and (
            donor is example or _route(example, marks, left_out, route_of) == example.route
        ):
            return marks
    return []


def _bands(
    group: Sequence[Example], marks: list[Marks], left_out: list[Path], route_of: RouteOf
) -> list[tuple[str, ...]]:
    """Where each example's scores would send the same few inputs.

    The example's own route will not do, because that may depend on its input too.
    """
    by_route = {example.route: example for example in group}
    probes = [by_route[route] for route in sorted(by_route)[:_PROBES]]
    routes = {
        mark: tuple(_route(probe, list(mark), left_out, route_of) for probe in probes)
        for mark in set(map(tuple, marks))
        if mark
    }
    return [routes.get(tuple(mark), ()) for mark in marks]


def _scale(values: list[Any]) -> int:
    most = max(filter(is_number, values))
    return next((scale for scale in (1, 5, 10) if most <= scale), 100)


def _own_scores(
    marks: list[Marks], inside: list[bool], scales: dict[Path, int]
) -> tuple[Marks, OwnScore | None]:
    """The middle scores of a band, and the range in which a certainty can replace one."""
    ranked = sorted(zip(marks, inside, strict=True))
    places = [place for place, (_, within) in enumerate(ranked) if within]
    low = high = places[len(places) // 2]
    typical = ranked[low][0]
    if len(typical) != 1 or not _CERTAINTY.search(typical[0][0][-1]):
        return typical, None
    while low > 0 and ranked[low - 1][1]:
        low -= 1
    while high + 1 < len(ranked) and ranked[high + 1][1]:
        high += 1
    (path, least), (_, most) = ranked[low][0][0], ranked[high][0][0]
    return typical, OwnScore(path, scales[path], least, most)
