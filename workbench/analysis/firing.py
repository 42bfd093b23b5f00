"""The firing rule on counts of tokens: what the engine would do if every query matched."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from workbench.analysis.net import Lane
from workbench.analysis.outcomes import Route


class Taken(NamedTuple):
    bound: dict[str, int]
    """Tokens, by alias."""
    consumed: Counter[str]
    """Tokens, by place."""


def bind(lane: Lane, count: Callable[[str], int]) -> Taken | None:
    """What a fire would bind, leaving aside what `ceilings` forbids."""
    taken, used = Taken({}, Counter()), Counter[str]()
    for step in lane.steps:
        if step.absent:
            continue
        free = count(step.place) - used[step.place]
        tokens = min(free, (free if step.limit is None else step.limit) if step.many else 1)
        if tokens < step.needs:
            if not step.optional:
                return None
            tokens = 0
        taken.bound[step.alias] = tokens
        used[step.place] += tokens
        if step.consumes and tokens:
            taken.consumed[step.place] += tokens
    return None if lane.must_take and not taken.consumed else taken


def ceilings(lane: Lane, taken: Taken) -> dict[str, int]:
    """The lane fires only while each of these places holds fewer tokens than this."""
    below = {place: most + taken.consumed[place] for place, most in lane.capacities.items()}
    return below | dict.fromkeys(lane.empty, 1)


def produced(route: Route, taken: Taken) -> Counter[str]:
    tokens = Counter[str]()
    for place, weight, each, _ in route.outputs:
        tokens[place] += weight * (1 if each is None else taken.bound.get(each, 0))
    return +tokens


def is_fixed(lane: Lane) -> bool:
    """Whether each of its fires binds the same number of tokens."""
    return not any(s.optional or (s.many and s.limit != s.needs) for s in lane.steps)


def bind_least(lane: Lane) -> Taken | None:
    """What it binds when its places hold only what it needs."""
    return bind(lane, lambda place: lane.needs.get(place, 0))
