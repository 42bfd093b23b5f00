"""Turns places and lanes into the place/transition net that `explore` sees."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, product
from math import prod

from workbench.analysis import firing
from workbench.analysis.finding import listed
from workbench.analysis.net import Lane, Net
from workbench.core.presets import Step
from workbench.formats.pnml import PetriNet, Place, Transition

MAX_VARIANTS = 64


def petri_net(net: Net, name: str) -> tuple[PetriNet, list[str]]:
    """The net, and a note on each thing that it only approximates."""
    places = [Place(place, net.labels.get(place), n) for place, n in net.marking.items()]
    ids, transitions = {*net.marking, *(lane.id for lane in net.lanes)}, []
    losses: dict[str, list[str]] = {}
    for lane in net.lanes:
        names = (name for n in count(2) if (name := f"{lane.id[:190]}.{n}") not in ids)
        for position, transition in enumerate(_transitions(lane)):
            transition.id = next(names) if position else lane.id
            ids.add(transition.id)
            transitions.append(transition)
        for loss in _losses(lane):
            losses.setdefault(loss, []).append(lane.id)
    notes = [loss.format(listed(lanes)) for loss, lanes in losses.items()]
    return PetriNet(name, None, places, transitions), notes


def _transitions(lane: Lane) -> Iterator[Transition]:
    """One for each route, and for each number of tokens that the lane can bind."""
    label = lane.plan.inscription.label or lane.id
    resets = _resets(lane)
    ranges = _ranges(lane)
    if prod(map(len, ranges.values())) > MAX_VARIANTS:
        ranges = {
            place: counts[:2] if not counts[0] else counts[:1] for place, counts in ranges.items()
        }
    seen = set()
    for _, counts in zip(range(MAX_VARIANTS), product(*ranges.values()), strict=False):
        marking = dict(zip(ranges, counts, strict=True))
        taken = firing.bind(lane, marking.__getitem__)
        if taken is None:
            continue
        for route in lane.routes:
            name = f"{label} ({route.name})" if len(lane.routes) > 1 else label
            made = Transition("", name, taken.consumed, firing.produced(route, taken))
            made.reads, made.resets = Counter(marking) - taken.consumed, resets
            made.below = firing.ceilings(lane, taken)
            for place, tokens in marking.items():
                if tokens < ranges[place][-1]:
                    made.inhibit(place, tokens + 1)
            # A fire that empties a place finds room there, and takes whatever the count.
            made.below = {p: n for p, n in made.below.items() if p not in resets or p in lane.empty}
            if (key := repr((made.takes, made.gives, made.reads, made.below))) not in seen:
                seen.add(key)
                yield made


def _takes_all(step: Step) -> bool:
    return step.many and step.limit is None


def _resets(lane: Lane) -> list[str]:
    return [step.place for step in lane.steps if _takes_all(step) and step.consumes]


def _ranges(lane: Lane) -> dict[str, range]:
    """The counts at which it binds differently. The last stands for all that are higher."""
    most = Counter[str]()
    for step in (step for step in lane.steps if not step.absent):
        if _takes_all(step):
            most[step.place] += not step.optional or (lane.must_take and not lane.needs)
        else:
            most[step.place] += (step.limit or 0) if step.many else 1
    least = lane.needs
    return {p: range(least.get(p, 0), max(n, least.get(p, 0)) + 1) for p, n in most.items()}


def _losses(lane: Lane) -> Iterator[str]:
    lists = {step.alias for step in lane.steps if _takes_all(step) or step.place in _resets(lane)}
    per_token = any(out.each in lists for route in lane.routes for out in route.outputs)
    if per_token or prod(map(len, _ranges(lane).values())) > MAX_VARIANTS:
        yield "An arc has a fixed weight, so in the file {} moves the fewest tokens that it can."
    if lane.watched:
        yield "A transition has no memory, so in the file {} fires on one token again and again."
    if lane.retains:
        yield "A net evicts no tokens, so the file leaves out the retain of {}."
