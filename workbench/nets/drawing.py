"""The shape of a model: nets, the overview that a canvas draws, and links."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import PositiveInt

from workbench.core.inscription import Id
from workbench.core.plan import Plan
from workbench.core.routing import ERROR, SUCCESS
from workbench.engine.pump import PAUSED, is_halted, lacks_tokens
from workbench.engine.state import LaneState
from workbench.errors import NotFound, suggest
from workbench.nets.diagnosis import Examiner
from workbench.operations import ReadablePlace, operation
from workbench.runner import Call
from workbench.runner.attempt import action_of

NETS = "nets"


@operation("net.draw", "design")
def draw(call: Call, net: Id, members: list[str], description: str | None = None) -> None:
    """Add places and lanes to a named drawing, creating it if need be."""
    tx, nets = call.tx, call.tx.setting(NETS) or {}
    for name in members:
        kind_of(call, name)
    old = nets.get(net, {"members": [], "description": None})
    members = list(dict.fromkeys([*old["members"], *members]))
    drawing = {"members": members, "description": description or old["description"]}
    tx.change_setting(NETS, nets | {net: drawing}, call.actor)


@operation("net.remove", "design")
def remove(call: Call, net: str) -> None:
    """Remove a drawing. Its places, lanes and tokens stay."""
    _members(call, net)
    nets = {name: drawing for name, drawing in call.tx.setting(NETS).items() if name != net}
    call.tx.change_setting(NETS, nets, call.actor)


def _members(call: Call, net: str) -> set[str]:
    nets = _visible_nets(call)
    if net not in nets:
        raise NotFound(f"There is no net {net!r}. {suggest(net, nets)}")
    return set(nets[net]["members"])


def _visible_nets(call: Call) -> dict[str, Any]:
    """Those that draw something that the caller may see."""
    nets: dict[str, Any] = call.tx.setting(NETS) or {}
    if call.principal.reads is None:
        return nets
    return {
        name: drawing
        for name, drawing in nets.items()
        if any(_visible_kind(call, member) for member in drawing["members"])
    }


def _visible_kind(call: Call, name: str) -> Literal["place", "lane"] | None:
    if call.tx.places.peek(name) and call.principal.sees(name):
        return "place"
    lane = call.tx.lanes.peek(name)
    return "lane" if lane and call.principal.sees_lane(lane) else None


@operation("model.ids", "read")
def ids(call: Call) -> dict[str, list[str]]:
    """The ids of the places and lanes, and the names of the nets."""
    tx, principal = call.tx, call.principal
    return {
        "places": [place.id for place in tx.places.current() if principal.sees(place.id)],
        "lanes": [lane.id for lane in tx.lanes.current() if principal.sees_lane(lane)],
        "nets": list(_visible_nets(call)),
    }


@operation("model.kind_of", "read")
def kind_of(call: Call, id: str) -> Literal["place", "lane"]:
    """Whether an id names a place or a lane."""
    if kind := _visible_kind(call, id):
        return kind
    known = ids(call)
    hint = suggest(id, known["places"] + known["lanes"])
    raise NotFound(f"There is no place or lane {id!r}. {hint}", id=id)


@operation("model.overview", "read")
def overview(call: Call, net: str | None = None, lane: str | None = None) -> dict[str, Any]:
    """The places, lanes and arcs of a model, a net or one lane, with counts and states."""
    tx, principal = call.tx, call.principal
    members = {lane} if lane else None if net is None else _members(call, net)
    lanes = [
        state
        for state in tx.lanes.current()
        if principal.sees_lane(state) and (members is None or state.id in members)
    ]
    touched = {place for state in lanes for place in state.wiring.places}
    examiner = Examiner(tx, call.runner)
    parked = examiner.parked(lanes)
    return {
        "name": net or call.runner.store.name,
        "paused": bool(tx.setting(PAUSED)),
        "places": [
            {"id": place.id, "label": place.label, "count": place.count}
            for place in tx.places.current()
            if principal.sees(place.id)
            and (members is None or place.id in members or place.id in touched)
        ],
        "lanes": [_lane(call, examiner, state, parked.get(state.id, 0)) for state in lanes],
        "arcs": [arc for state in lanes for arc in _arcs(tx.plan(state.id, state.version))],
    }


def _lane(call: Call, examiner: Examiner, lane: LaneState, parked: int) -> dict[str, Any]:
    plan = call.tx.plan(lane.id, lane.version)
    inscription, usage = plan.inscription, lane.on_demand.usage + lane.scheduled.usage
    state, note = _state(call, examiner, lane, plan)
    return {
        "id": lane.id,
        "label": inscription.label,
        "kind": plan.kind,
        "version": lane.version,
        "running": lane.running,
        "state": state,
        "note": f"{note} {examiner.notice(lane)}".strip(),
        "crystallized": lane.wiring.free_path,
        "in_flight": lane.in_flight,
        "parked": parked,
        "fires": lane.on_demand.fires + lane.scheduled.fires,
        "cost_usd": usage.cost_usd,
        "llm": action_of(plan).uses(call.runner.resources) if plan.effect else "",
        "schedule": str(inscription.schedule) if inscription.schedule else None,
        "relation": _relation(plan) if plan.kind == "link" else None,
    }


def _state(call: Call, examiner: Examiner, lane: LaneState, plan: Plan) -> tuple[str, str]:
    """From counts alone, as a canvas asks ten times a second."""
    tx = call.tx
    if not lane.running:
        return "stopped", ""
    if is_halted(tx, lane):
        return "paused", ""
    has_tokens = not lacks_tokens(tx, lane)
    if has_tokens and (outage := examiner.outage(lane, plan)):
        return "blocked", outage.message
    if lane.failing:
        return "failing", lane.last_error
    if lane.in_flight:
        return "running", ""
    for place, capacity in plan.capacities.items() if has_tokens else ():
        if tx.places[place].count >= capacity and place not in lane.wiring.consumes:
            return "blocked", f"{place!r} is at its capacity of {capacity:,}."
    return "idle", ""


def _arcs(plan: Plan) -> Iterator[dict[str, Any]]:
    link = plan.kind == "link"
    for preset in plan.inscription.presets.values():
        style = "absent" if preset.absent else "consume" if preset.consume else "read"
        _, _, condition = preset.arcql.partition("WHERE ")
        label = condition or ("" if preset.arcql.upper().startswith("FROM") else preset.arcql)
        arc = {"lane": plan.id, "place": preset.place_id, "direction": "in", "capacity": None}
        yield arc | {"style": "link" if link else style, "label": label.removesuffix(" LIMIT 1")}
    for alias, postset in plan.inscription.postsets.items():
        rules = zip(plan.router.written, plan.router.rules, strict=True)
        whens = [written.when or rule.when for written, rule in rules if written.to == alias]
        style = "link" if link else "error" if set(whens) == {ERROR} else "emit"
        label = "" if set(whens) == {SUCCESS} else ", ".join(whens)
        arc = {"lane": plan.id, "place": postset.place_id, "direction": "out"}
        yield arc | {"style": style, "label": label, "capacity": postset.capacity}


def _relation(plan: Plan) -> str:
    spec = plan.inscription.relation_spec
    return plan.inscription.relation or (spec and spec.name) or "related"


@operation("place.links", "read")
def links(
    call: Call,
    place: ReadablePlace,
    relation: str | None = None,
    direction: Literal["out", "in", "both"] = "out",
    depth: PositiveInt | None = None,
) -> list[dict[str, Any]]:
    """Walk the links from a place: `depth` steps, or else one and on through transitive ones."""
    call.tx.place(place)
    neighbours = defaultdict(list)
    for lane in filter(call.principal.sees_lane, call.tx.lanes.current()):
        if lane.wiring.kind != "link":
            continue
        plan = call.tx.plan(lane.id, lane.version)
        spec, name = plan.inscription.relation_spec, _relation(plan)
        two_way = spec is not None and (spec.symmetric or spec.directionality != "directed")
        link = (lane.id, name, spec is not None and spec.transitive)
        for source in lane.wiring.reads.values() if relation in (None, name) else ():
            for target in lane.wiring.writes:
                if two_way or direction != "in":
                    neighbours[source].append((target, *link))
                if two_way or direction != "out":
                    neighbours[target].append((source, *link))
    found: list[dict[str, Any]] = []
    seen, frontier = {(place, "")}, deque([(place, 0, "")])
    while frontier:
        here, steps, came_by = frontier.popleft()
        for there, lane_id, name, transitive in neighbours[here]:
            follows = steps < depth if depth else not steps or (transitive and name == came_by)
            if follows and there != place and (there, name) not in seen:
                seen.add((there, name))
                row = {"place": there, "relation": name, "from": here, "lane": lane_id}
                found.append(row | {"depth": steps + 1})
                frontier.append((there, steps + 1, name))
    return found
