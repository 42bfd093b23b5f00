"""The answers that a search proves, with "unknown" for the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from workbench.analysis import firing
from workbench.analysis.finding import listed
from workbench.analysis.net import Lane, Net
from workbench.analysis.search import Deadlock, Found, search
from workbench.errors import NotFound, suggest

UNKNOWN = "unknown"


def with_tokens(net: Net, tokens: Mapping[str, int]) -> Net:
    for place in tokens.keys() - net.marking.keys():
        raise NotFound(f"There is no place {place!r}. {suggest(place, net.marking)}", place=place)
    unseen = {
        lane.id: tokens.get(lane.watched.place, net.unseen[lane.id])
        for lane in net.lanes
        if lane.watched
    }
    return replace(net, marking=net.marking | dict(tokens), unseen=unseen)


def explore(net: Net, limit: int, seconds: float | None) -> dict[str, Any]:
    found = search(net, limit, seconds)
    complete, most = found.stopped_by is None, max(found.bounds.values(), default=0)
    unfired = [lane for lane in net.lanes if lane.id not in found.fired]
    stocked = (place for place, count in net.marking.items() if count)
    all_dead = complete or set(unfired) <= set(net.starved(stocked))
    settled = complete or found.deadlocks or any(map(_always_fires, net.lanes))
    return {
        "complete": complete,
        "states": found.markings if complete else UNKNOWN,
        "deadlock": bool(found.deadlocks) if settled else UNKNOWN,
        "dead_lanes": [lane.id for lane in unfired] if all_dead else UNKNOWN,
        "bound": most if complete else UNKNOWN,
        "bounds": found.bounds if complete else UNKNOWN,
        "deadlocks": [_deadlock(deadlock) for deadlock in found.deadlocks],
        "stopped_by": found.stopped_by,
        "so_far": _so_far(found, most, unfired),
        "notes": list(_notes(net)),
    }


def _so_far(found: Found, most: int, unfired: list[Lane]) -> dict[str, Any]:
    return {
        "states": found.markings,
        "deadlocks": found.deadlock_count,
        "bound": most,
        "unfired_lanes": [lane.id for lane in unfired],
    }


def _always_fires(lane: Lane) -> bool:
    taken = None if lane.needs else firing.bind_least(lane)
    return bool(taken and lane.routes and not firing.ceilings(lane, taken))


def _deadlock(deadlock: Deadlock) -> dict[str, Any]:
    return {
        "sequence": [lane for lane, _ in deadlock.moves],
        "routes": [route for _, route in deadlock.moves],
        "marking": deadlock.marking,
        "stuck": deadlock.stuck,
    }


def _notes(net: Net) -> Iterator[str]:
    yield "Token data is ignored: any token satisfies a query, and a fire may take any route."
    if guessed := [lane.id for lane in net.lanes if _guesses(lane)]:
        yield f"The data decide how many tokens come out of {listed(guessed)}. One is assumed."
    if any(lane.plan.inscription.priority for lane in net.lanes):
        yield "Priorities are ignored: lanes may fire in any order."
    if net.partial:
        yield "Only the places and lanes that you may see are included."


def _guesses(lane: Lane) -> bool:
    outputs = (output for route in lane.routes for output in route.outputs)
    return any(output.guessed or lane.plan.kind == "python" for output in outputs)
