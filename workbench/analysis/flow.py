"""Checks that tokens can get in, through and out."""

from collections.abc import Iterator
from difflib import get_close_matches

from workbench.analysis import conditions, firing
from workbench.analysis.finding import Finding, listed
from workbench.analysis.graphs import cycles
from workbench.analysis.net import Lane, Net, is_filtered
from workbench.core.routing import ERROR

_RECORDS = "workbench-"
"""How the places start that hold the runtime's own records."""
# Comparing every name with every other would make a large net slow to check.
_MAX_NAME_COMPARISONS = 10_000


def never_fires(net: Net) -> Iterator[Finding]:
    broken = {lane: fault for lane in net.lanes if (fault := _fault(lane))}
    yield from broken.values()
    for lane in net.lanes:
        if lane.plan.presets.progress == "none" and not lane.plan.inscription.schedule:
            message = f"Lane {lane.id!r} takes no token and has no schedule, so it never fires"
            fix = "Give it a place to read, or a schedule."
            yield Finding("warning", "never_fires", [lane.id], [], f"{message} by itself.", fix)
    stocked = [p for p, count in net.marking.items() if count or p not in net.writers]
    stocked += net.callers
    starved = net.starved(stocked)
    yield from _empty_loops(net, starved)
    for lane in set(net.starved(stocked, broken)).difference(starved) if broken else ():
        message = f"Lane {lane.id!r} gets its tokens only by way of a lane that can never fire."
        fix = f"Repair {listed(other.id for other in broken)}."
        yield Finding("warning", "never_fires", [lane.id], list(lane.needs), message, fix)


def _fault(lane: Lane) -> Finding | None:
    def never(place: str, why: str, fix: str) -> Finding:
        message = f"Lane {lane.id!r} can never fire: {why}."
        return Finding("error", "never_fires", [lane.id], [place], message, fix)

    for step in lane.steps:
        place = step.place
        if place in lane.empty and place in lane.needs:
            why = f"it needs a token in {place!r}, and needs that place to be empty"
            return never(place, why, "Give the absent preset a query, or another place.")
        if is_filtered(step) and not (step.absent or step.optional):
            test = conditions.tree_of(step.query.text, lane.plan.inscription.presets)
            if test and conditions.never_holds(test):
                why = f"no token can match its query on {place!r}, {step.query.text}"
                return never(place, why, "Correct the query. Did you mean OR for AND?")
    if firing.is_fixed(lane) and (taken := firing.bind_least(lane)):
        for place, below in firing.ceilings(lane, taken).items():
            if lane.needs.get(place, 0) >= below:
                why = f"{place!r} is at its capacity whenever it holds what the lane reads"
                return never(place, why, "Raise the capacity.")
    return None


def _empty_loops(net: Net, starved: list[Lane]) -> Iterator[Finding]:
    """A loop with no token is a fault if other work waits for it, as for a missing lock."""
    stuck = set(starved)
    empty = {
        place
        for place, writers in net.writers.items()
        if not net.marking[place] and stuck.issuperset(writers)
    }
    edges: list[tuple[str, str]] = [(p, lane.id) for lane in starved for p in lane.needs]
    edges += [(lane.id, p) for lane in starved for p in lane.writes if p in empty]
    by_id = {lane.id: lane for lane in starved}
    for loop in cycles(edges):
        places, lanes = sorted(loop & empty), [by_id[name] for name in sorted(loop - empty)]
        if any(writer.id not in loop for place in places for writer in net.writers[place]):
            continue  # it is empty only because a loop before it is
        joins = [lane for lane in lanes if not empty.issuperset(lane.needs)]
        ids = [lane.id for lane in lanes]
        why = f"no token is in {listed(places)}, and only this loop writes there."
        if joins:
            needed = next(place for place in joins[0].needs if place in loop)
            message = f"{listed(ids)} can never fire: {why}"
            fix = f"Put the first token: m[{needed!r}].put({{}})."
            yield Finding("warning", "never_fires", ids, places, message, fix)
        elif not any(place in net.used for place in places):
            message = f"{listed(ids)} cannot fire yet: {why}"
            yield Finding("note", "needs_input", ids, places, message, "Put tokens to start it.")


def open_ends(net: Net) -> Iterator[Finding]:
    """An inbox and a final place are normal, unless they look like two spellings of one place."""
    inboxes = [
        place
        for place, readers in net.readers.items()
        if not (place in net.writers or place in net.used or place in net.callers)
        and any(place in lane.needs for lane in readers)
    ]
    finals = [p for p in net.marking if p in net.writers or net.marking[p]]
    finals = [p for p in finals if not p.startswith(_RECORDS)]
    finals = [p for p in finals if not (p in net.readers or p in net.callers)]
    twins = _misspellings(inboxes, finals)
    for place in finals:
        lanes = [lane.id for lane in net.writers.get(place, ())]
        message = f"Nothing drains {place!r}"
        if twin := twins.get(place):
            readers = [lane.id for lane in net.readers[twin]]
            message += f", and nothing fills {twin!r}, which {listed(readers)} waits for."
            fix = "If they are meant to be one place, spell them alike."
            yield Finding("warning", "undrained", lanes + readers, [place, twin], message, fix)
        elif not any(place in lane.retains for lane in net.writers.get(place, ())):
            fix = "Unless it is a final place, add a lane that reads it."
            yield Finding("note", "undrained", lanes, [place], f"{message}.", fix)
    misspelt = set(twins.values())
    for place in (place for place in inboxes if place not in misspelt):
        lanes = [lane.id for lane in net.readers[place] if place in lane.needs]
        message = f"{listed(lanes)} cannot fire yet: {place!r} is empty, and no lane writes there."
        fix = "Put tokens there if it is an inbox, or else add a lane that writes there."
        yield Finding("note", "needs_input", lanes, [place], message, fix)


def _misspellings(inboxes: list[str], finals: list[str]) -> dict[str, str]:
    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    known = {letters(place): place for place in inboxes}
    twins = {}
    for place in finals:
        near = [name] if (name := letters(place)) in known else []
        if not near and len(inboxes) * len(finals) <= _MAX_NAME_COMPARISONS:
            close = get_close_matches(name, known, cutoff=0.8)
            near = [other for other in close if _is_slip(name, other)]
        if near:
            twins[place] = known[near[0]]
    return twins


def _is_slip(one: str, other: str) -> bool:
    """A letter left out, or two swapped. 'step1' and 'step2', or 'new' and 'renew', are not."""
    if len(one) == len(other):
        differ = [i for i, pair in enumerate(zip(one, other, strict=True)) if pair[0] != pair[1]]
        swapped = len(differ) == 2 and differ[1] == differ[0] + 1 and sorted(one) == sorted(other)
        return swapped and one[differ[0]].isalpha()
    short, long = sorted((one, other), key=len)
    return any(long[i].isalpha() and long[:i] + long[i + 1 :] == short for i in range(1, len(long)))


def no_route(net: Net) -> Iterator[Finding]:
    for lane in net.lanes:
        outcomes, rules = lane.outcomes, lane.plan.router.rules
        if outcomes.may_be_unrouted and outcomes.texts:
            cases = " or ".join(outcomes.texts)
            message = f"Lane {lane.id!r} has no route for a result, and parks it, unless {cases}."
            fix = 'Add an "otherwise" route: to a place, or to None to discard such results.'
            yield Finding("warning", "no_route", [lane.id], lane.writes, message, fix)
        elif outcomes.may_be_unrouted:
            message = f"Lane {lane.id!r} has a route only for errors, so it parks every result."
            fix = 'Add an emit rule with "when": "success".'
            yield Finding("error", "no_route", [lane.id], lane.writes, message, fix)
        elif lane.traits.asks_llm and not any(r.postset for r in rules if r.when != ERROR):
            message = f"Lane {lane.id!r} asks an LLM, and has no route for the answer."
            yield Finding("warning", "no_route", [lane.id], [], message, "Add writes= or routes=.")
