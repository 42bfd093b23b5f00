"""Turns a place/transition net into places, lanes and tokens."""

from hashlib import sha256
from typing import Any

from workbench.analysis.finding import listed
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.formats.pnml import PetriNet, Transition
from workbench.operations import find_operation
from workbench.runner import Call

MAX_NODES = 20_000
MAX_TOKENS = 1_000_000
MAX_WEIGHT = 10_000
TICK_MS = 1000
IMPORTED = "pnml:"


def check_size(net: PetriNet) -> None:
    if len(net.places) + len(net.transitions) > MAX_NODES:
        raise Invalid(f"it has over {MAX_NODES:,} places and transitions. Split the net.")
    tokens = sum(place.tokens for place in net.places)
    if max(tokens, sum(t.gives.total() for t in net.transitions)) > MAX_TOKENS:
        raise Invalid(
            f"its marking or its output arcs come to over {MAX_TOKENS:,} tokens. Scale it down."
        )
    for transition in net.transitions:
        weights = transition.takes | transition.gives | transition.reads
        if any(weight > MAX_WEIGHT for weight in weights.values()):
            raise Invalid(f"an arc of {transition.id!r} weighs over {MAX_WEIGHT:,}. Scale it down.")


def inscription_of(transition: Transition, prefix: str) -> dict[str, Any]:
    """A map lane, as a pass lane would emit once for each token that it took."""
    presets = [(place, _count(n)) for place, n in transition.takes.items()]
    presets += [(place, _count(n) | {"consume": False}) for place, n in transition.reads.items()]
    postsets: dict[str, dict[str, Any]] = {place: {} for place in transition.gives}
    for place, below in transition.below.items():
        if below == 0:
            presets.append((place, {"consume": False}))  # with `absent`, it can never fire
        # A capacity blocks at that many tokens, less those that the fire consumes.
        if below > 1 and (capacity := below - transition.takes[place]) > 0:
            postsets[place] = {"capacity": capacity}
        else:
            presets.append((place, {"absent": True}))
    for place in transition.resets:
        if transition.below.get(place, 1) != 1:
            raise Invalid(
                f"{transition.id!r} both resets {place!r} and limits it. Use two transitions."
            )
        presets.append((place, {"take": "ALL", "optional": True}))
    aliases = {place: f"out{n}" for n, place in enumerate(postsets, 1)}
    lane = {
        "id": prefix + transition.id,
        "kind": "map",
        "presets": {f"in{n}": {"placeId": prefix + p} | s for n, (p, s) in enumerate(presets, 1)},
        "postsets": {aliases[p]: {"placeId": prefix + p} | spec for p, spec in postsets.items()},
        "action": {"template": {}},
        "emit": [
            {"to": aliases[place]} | ({"from": [{}] * n, "fanOut": True} if n > 1 else {})
            for place, n in transition.gives.items()
        ],
    }
    if transition.name not in (None, transition.id):
        lane["label"] = transition.name
    if not transition.takes:
        # Nothing that it uses up can set its pace, so ticks do.
        lane["schedule"] = {"type": "interval", "intervalMs": TICK_MS}
    return lane


def _count(weight: int) -> dict[str, Any]:
    return {"count": weight} if weight > 1 else {}


def install(call: Call, net: PetriNet, lanes: list[dict[str, Any]], prefix: str) -> dict[str, Any]:
    """In the caller's transaction, so all of it or none."""
    tx, name = call.tx, prefix + net.id
    places, lane_ids = [prefix + place.id for place in net.places], [lane["id"] for lane in lanes]
    call.principal.require_places(places, writing=True)
    outcome = {"net": name, "places": places, "lanes": lane_ids}
    record = IMPORTED + sha256(repr((net.places, lanes, prefix)).encode()).hexdigest()
    taken = _taken(tx, places, lane_ids)
    if taken and tx.setting(record):
        return outcome | {"tokens": 0, "repeat": True}
    if taken:
        raise Refused(
            f"Nothing was imported: this model already uses {listed(taken)}. Import into another "
            "model, or give the net's ids a prefix, such as prefix='v2-'.",
            ids=taken,
        )

    def run(verb: str, **given: Any) -> None:
        step = find_operation(verb)
        step.run(call, step.check(call.principal, given))

    for place, given in zip(places, net.places, strict=True):
        run("place.add", place=place, label=None if given.name == given.id else given.name)
    for lane in lanes:
        run("lane.deploy", inscription=lane)
    for place, given in zip(places, net.places, strict=True):
        if given.tokens:
            run("place.put", place=place, items=[{}] * given.tokens)
    run("net.draw", net=name, members=places + lane_ids, description=net.name)
    tx.change_setting(record, True, call.actor)
    return outcome | {"tokens": sum(place.tokens for place in net.places), "repeat": False}


def _taken(tx: Transaction, places: list[str], lanes: list[str]) -> list[str]:
    """An empty place that no lane uses may be shared."""
    busy = {name for lane in tx.lanes.current() for name in (lane.id, *lane.wiring.places)}
    busy |= {place.id for place in tx.places.current() if place.count}
    return [name for name in places if name in busy] + [
        name for name in lanes if name in busy or tx.places.peek(name)
    ]
