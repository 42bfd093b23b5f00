"""Checks on what an LLM is left to do by itself."""

import re
from collections import deque
from collections.abc import Iterator

from workbench.analysis import conditions
from workbench.analysis.finding import Finding, listed
from workbench.analysis.graphs import cycles
from workbench.analysis.net import Lane, Net, is_filtered
from workbench.core.presets import Step

_INCREMENTED = re.compile(r"([^\W\d]\w*)[\"'\])]*(?:,\s*\d+\))?\s*[-+]=?\s*\d")


def unbounded_llm_loops(net: Net) -> Iterator[Finding]:
    pending = [net.lanes]
    while pending:
        for places, lanes in _loops(pending.pop()):
            counters = _counters(lanes)
            endless = [lane for lane in lanes if not _bounds(lane, places, counters)]
            if len(endless) < len(lanes):
                pending.append(endless)
                continue
            asking = [lane for lane in lanes if lane.traits.asks_llm]
            ids = [lane.id for lane in lanes]
            message = (
                f"{listed(lane.id for lane in asking)} asks an LLM on a cycle through "
                f"{listed(sorted(places))} with no bound of its own, so one token can cost "
                f"{asking[0].plan.inscription.max_visits:,} calls."
            )
            fix = f"Set max_visits on {asking[0].id!r}, or count the rounds and route on the count."
            yield Finding("warning", "unbounded_llm_loop", ids, sorted(places), message, fix)


def _loops(lanes: list[Lane]) -> Iterator[tuple[set[str], list[Lane]]]:
    """The cycles with an LLM, along the arcs by which a token causes a fire."""
    by_id = {lane.id: lane for lane in lanes}
    edges = [(step.place, lane.id) for lane in lanes for step in lane.plan.presets.taking]
    edges += [(lane.id, place) for lane in lanes for place in lane.writes]
    for loop in cycles(edges):
        members = [by_id[name] for name in sorted(loop) if name in by_id]
        ignores_itself = len(members) == 1 and members[0].watched
        if any(lane.traits.asks_llm for lane in members) and not ignores_itself:
            yield {name for name in loop if name not in by_id}, members


def _counters(lanes: list[Lane]) -> set[str]:
    """The fields that a template or a function adds to or subtracts from."""
    texts = [str(rule.source) for lane in lanes for rule in lane.plan.router.rules]
    texts += [str(lane.plan.inscription.action) for lane in lanes if not lane.traits.asks_llm]
    return {name for text in texts for name in _INCREMENTED.findall(text.replace("\\", ""))}


def _bounds(lane: Lane, places: set[str], counters: set[str]) -> bool:
    """Whether a token cannot go round through this lane as often and as fast as it likes."""
    inscription = lane.plan.inscription
    if "max_visits" in inscription.model_fields_set or inscription.schedule:
        return True
    if lane.traits.asks_person or any(_spends(s) and s.place not in places for s in lane.steps):
        return True
    queries = (step.query.text for step in lane.steps if counters and is_filtered(step))
    tests = [
        *lane.outcomes.conditions,
        *(conditions.tree_of(q, inscription.presets) for q in queries),
    ]
    return any(test and counters & conditions.compared_fields(test) for test in tests)


def _spends(step: Step) -> bool:
    return step.consumes and not step.optional


def ungated_commands(net: Net) -> Iterator[Finding]:
    """Follows LLM output from place to place, so that each finding has the shortest path."""
    came_from: dict[str, str | None] = {lane.id: None for lane in net.lanes if lane.traits.asks_llm}
    queue = deque(lane for lane in net.lanes if lane.id in came_from)
    while queue:
        lane = queue.popleft()
        if lane.traits.runs_commands:
            yield _ungated(lane, came_from)
        for place in [*lane.writes, *(lane.traits.calls or ())[:1]]:
            if place in came_from:
                continue
            came_from[place] = lane.id
            readers = [x for x in net.readers.get(place, ()) if not _is_gate(net, x, place)]
            readers += [
                x for x in net.callers.get(place, ()) if place in (x.traits.calls or ())[1:]
            ]
            for reader in readers:
                if reader.id not in came_from:
                    came_from[reader.id] = place
                    queue.append(reader)


def _is_gate(net: Net, lane: Lane, place: str) -> bool:
    """Whether each token from `place` waits for one that no lane can have written."""
    if lane.traits.asks_person:
        return True
    spent = filter(_spends, lane.steps)
    decisions = [s for s in spent if s.place not in net.writers and s.place not in net.callers]
    return all(
        any(
            step.consumes
            or step.alias in decision.query.references
            or decision.alias in step.query.references
            for decision in decisions
        )
        for step in lane.steps
        if step.place == place and not step.absent
    )


def _ungated(lane: Lane, came_from: dict[str, str | None]) -> Finding:
    path = [lane.id]
    while (before := came_from[path[-1]]) is not None:
        path.append(before)
    path.reverse()
    shown = path if len(path) < 12 else [*path[:5], "…", *path[-5:]]
    message = (
        f"What the LLM of {path[0]!r} writes reaches the command of {lane.id!r} with no human "
        f"gate: {' → '.join(shown)}."
    )
    fix = (
        f"Have {lane.id!r} read a place that only a person fills, or join {path[-2]!r} with a "
        "person's decision token."
    )
    return Finding("error", "ungated_command", path[::2], path[1::2], message, fix)
