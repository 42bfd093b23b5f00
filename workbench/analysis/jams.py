"""Checks for capacities that can block lanes for good."""

from collections import Counter
from collections.abc import Iterator

from workbench.analysis import firing
from workbench.analysis.finding import Finding, listed
from workbench.analysis.graphs import cycles
from workbench.analysis.net import Lane, Net
from workbench.analysis.search import search

CHECK = "capacity_deadlock"
MARKINGS_FOR_ALL_LOOPS = 50_000
MARKINGS_FOR_A_LOOP = 200


def capacity_deadlocks(net: Net) -> Iterator[Finding]:
    limited: dict[str, list[Lane]] = {}
    for lane in net.lanes:
        for place in _can_block(lane):
            limited.setdefault(place, []).append(lane)
    for place, lanes in limited.items():
        if place in net.writers and not (place in net.consumers or place in net.callers):
            ids, most = [lane.id for lane in lanes], min(x.capacities[place] for x in lanes)
            message = f"Nothing drains {place!r}, so {listed(ids)} will stop at its capacity"
            fix = "Add a lane that consumes from it, or use retain in place of capacity."
            yield Finding("warning", CHECK, ids, [place], f"{message} of {most:,}.", fix)
    yield from _batches_that_never_fill(net)
    loops = _loops_of_full_places(net, set(limited))
    for loop in loops:
        limit = max(MARKINGS_FOR_ALL_LOOPS // len(loops), MARKINGS_FOR_A_LOOP)
        if finding := _jam(net, loop, limit):
            yield finding


def _can_block(lane: Lane) -> list[str]:
    """The places whose capacity it can run into. A lane that consumes there makes its own room."""
    consumed = {step.place for step in lane.steps if step.consumes}
    return [
        place
        for place, most in lane.capacities.items()
        if place not in consumed and lane.retains.get(place, most) >= most
    ]


def _batches_that_never_fill(net: Net) -> Iterator[Finding]:
    for place, writers in net.writers.items():
        fills = [_fills_to(lane, place) for lane in writers]
        if None in fills:
            continue
        most = max(net.marking[place], *filter(None, fills), 0)
        for lane in net.readers.get(place, ()):
            if (needed := lane.needs.get(place, 0)) > most:
                ids = [writer.id for writer in writers]
                message = (
                    f"Lane {lane.id!r} can never fire: it needs {needed:,} tokens in {place!r}, "
                    f"which {listed(ids)} will fill only to {most:,}."
                )
                fix = f"Raise the capacity or retain to {needed:,}, or take fewer tokens."
                yield Finding("error", CHECK, [lane.id, *ids], [place], message, fix)


def _fills_to(lane: Lane, place: str) -> int | None:
    """The most tokens that a place can hold after the lane has written there, if that is known."""
    if place in lane.retains:
        return lane.retains[place]
    outputs = [[o for o in route.outputs if o.place == place] for route in lane.routes]
    varies = any(o.guessed or (o.each and not firing.is_fixed(lane)) for r in outputs for o in r)
    if place not in lane.capacities or varies or lane.plan.kind == "python":
        return None
    taken = firing.bind_least(lane) or firing.Taken({}, Counter())
    most = max(firing.produced(route, taken)[place] for route in lane.routes)
    return lane.capacities[place] - 1 + most


def _loops_of_full_places(net: Net, limited: set[str]) -> list[set[str]]:
    """Groups of places that only lanes which wait for room in the group can drain."""
    jammed = limited & net.consumers.keys()
    pending = list(jammed)
    while pending:
        place = pending.pop()
        if place in jammed and any(jammed.isdisjoint(_can_block(x)) for x in net.consumers[place]):
            jammed.remove(place)
            pending += [step.place for lane in net.writers.get(place, ()) for step in lane.steps]
    return cycles(
        (place, blocker)
        for place in sorted(jammed)
        for lane in net.consumers[place]
        for blocker in _can_block(lane)
        if blocker in jammed
    )


def _jam(net: Net, loop: set[str], limit: int) -> Finding | None:
    """A loop is safe if too few tokens can get in. A search of the lanes around it tells."""
    places = sorted(loop)
    inside = list(dict.fromkeys(lane for place in places for lane in net.consumers[place]))
    writers = (lane for place in places for lane in net.writers.get(place, ()))
    lanes = list(dict.fromkeys([*inside, *writers]))
    around = _surroundings(net, loop, lanes)
    found = search(around, limit)
    full = [(p, most) for lane in inside for p, most in lane.capacities.items() if p in loop]
    jams = [end for end in found.deadlocks if any(end.marking.get(p, 0) >= n for p, n in full)]
    all_seen = found.stopped_by is None and found.deadlock_count == len(found.deadlocks)
    # With no token and no lane that leads in, people fill it, and a put ignores capacities.
    if not jams and all_seen and any(found.bounds[place] for place in places):
        return None
    ids = [lane.id for lane in inside]
    can = "can" if jams else "may"
    message = f"{listed(ids)} {can} wait for each other for good once {listed(places)} are full."
    fix = "Remove a capacity from the loop, or give the lanes that lead into it a lower one."
    return Finding("error" if jams else "warning", CHECK, ids, places, message, fix)


def _surroundings(net: Net, loop: set[str], lanes: list[Lane]) -> Net:
    """These lanes, with the loop and any place that only they fill. The rest never runs out."""
    among = set(lanes)
    kept = loop | {
        place
        for lane in lanes
        for place in lane.needs
        if place in net.writers and among.issuperset(net.writers[place])
    }
    cut = [lane.within(kept) for lane in lanes]
    return Net({place: net.marking[place] for place in sorted(kept)}, cut)
