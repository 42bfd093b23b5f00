"""Scores, such as a confidence. What has to agree is the route that they lead to."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import Any

from workbench.learning.layout import OwnScore, without
from workbench.learning.results import Example, RouteOf
from workbench.learning.values import Path, is_number, read, write

Marks = tuple[tuple[Path, Any], ...]
"""The scores of one answer."""

_CERTAINTY = re.compile(r"confiden|certain|^conf$", re.I)
_SCORE = re.compile(r"score|prob|likel|risk", re.I)
_FEW_VALUES = 12
_PROBES = 3
_DONORS = 200
_STEPS = 20


@dataclass
class Band:
    """The examples whose scores lead to the same routes."""

    members: list[int]
    typical: Marks
    own: OwnScore | None


class Scoring:
    def __init__(
        self,
        paths: list[Path],
        examples: Sequence[Example],
        left_out: list[Path],
        route_of: RouteOf,
    ) -> None:
        self._scales = {path: _scale([read(e.answer, path) for e in examples]) for path in paths}
        self._left_out, self._route_of = left_out, route_of

    def bands(self, group: Sequence[Example]) -> list[Band]:
        """Of examples with the same labels. The highest is first, whatever the labels are."""
        # An example's own route will not do, because that may depend on its input too.
        by_route = {example.route: example for example in group}
        probes = [by_route[route] for route in sorted(by_route)[:_PROBES]]

        @cache
        def routes(marks: Marks) -> tuple[str, ...]:
            return tuple(self._route(probe, marks) for probe in probes) if marks else ()

        marks = [self._marks(example, group) for example in group]
        alike = defaultdict(list)
        for place in sorted(range(len(group)), key=marks.__getitem__, reverse=True):
            alike[routes(marks[place])].append(place)
        return [
            Band(members, typical := marks[members[len(members) // 2]], self._own(typical, routes))
            for members in alike.values()
        ]

    def _route(self, example: Example, marks: Marks) -> str:
        return _route(example, marks, self._left_out, self._route_of)

    def _marks(self, example: Example, group: Sequence[Example]) -> Marks:
        """A person may give no score. Then one that leads to the same route stands in."""
        for donor in (example, *group[:_DONORS]):
            marks = tuple((path, read(donor.answer, path)) for path in self._scales)
            if all(is_number(value) for _, value in marks) and (
                donor is example or self._route(example, marks) == example.route
            ):
                return marks
        return ()

    def _own(self, typical: Marks, routes: Callable[[Marks], tuple[str, ...]]) -> OwnScore | None:
        """How far a certainty may stray from the typical one before the route changes."""
        path = next((path for path, _ in typical if _CERTAINTY.search(path[-1])), None)
        if path is None:
            return None
        scale, middle = self._scales[path], dict(typical)[path]
        shares = (step / _STEPS for step in range(_STEPS + 1))
        steps = [share if scale == 1 else round(share * scale) for share in shares]

        def keeps_route(value: float) -> bool:
            return routes(tuple((dict(typical) | {path: value}).items())) == routes(typical)

        lower = takewhile(keeps_route, [step for step in reversed(steps) if step < middle])
        higher = takewhile(keeps_route, [step for step in steps if step > middle])
        return OwnScore(path, scale, min(lower, default=middle), max(higher, default=middle))


def is_score(path: Path, values: list[Any], sample: Sequence[Example], route_of: RouteOf) -> bool:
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
        len({_route(example, ((path, number),), [], route_of) for number in probes}) > 1
        for example in sample[:50]
    )


def _route(example: Example, changes: Marks, left_out: list[Path], route_of: RouteOf) -> str:
    answer = without(example.answer, [*left_out, *(path for path, _ in changes)])
    for path, value in changes:
        write(answer, path, value)
    return route_of(Example(example.input, answer, ""))


def _scale(values: list[Any]) -> int:
    most = max(filter(is_number, values))
    return next((scale for scale in (1, 5, 10) if most <= scale), 100)
