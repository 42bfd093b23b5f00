"""The lanes that stand in for a crystallized agent start, stop and end with it.

The agent's inscription lists them. The first is the gate, which took over the agent's input place.
"""

import re

from workbench.core.plan import Plan
from workbench.core.routing import ERROR
from workbench.engine import lanes
from workbench.engine.state import LaneState
from workbench.errors import Refused
from workbench.runner import Call

CHAIN = "workbench-chain"


def lanes_of(agent: Plan | None) -> list[str]:
    """Only names of a chain's own count: whoever writes an agent may list any lane."""
    listed = agent.inscription.metadata.get(CHAIN) if agent and agent.kind == "agent" else None
    if not (agent and isinstance(listed, list)):
        return []
    own = rf"{re.escape(agent.id)}-v\d+-(gate|step\d+|answer|failed|back)"
    return [name for name in map(str, listed) if re.fullmatch(own, name)]


def _deployed(call: Call, names: list[str]) -> list[LaneState]:
    found = [call.tx.lanes[name] for name in names if call.tx.lanes.peek(name)]
    for lane in found:
        call.principal.require_lane(call.tx, lane)
    return found


def set_running(call: Call, lane: LaneState, running: bool) -> None:
    """Tokens that have passed the gate go on, as fires in flight do."""
    gate = _deployed(call, lanes_of(call.tx.plan(lane.id, lane.version))[:1])
    for one in (lane, *gate):
        lanes.set_running(call.tx, one, running, call.actor)


def require_nothing_half_done(call: Call, agent: LaneState) -> None:
    """A token that the agent fails on may stay in its place, where a new gate would find it."""
    tx, repeats = call.tx, "and the chain would repeat what the agent did. Nothing changed."
    if lanes.parked_fires(tx.session, agent.id):
        raise Refused(
            f"Lane {agent.id!r} has parked tokens, {repeats} See parked(), and retry or delete "
            "them first."
        )
    rules = tx.plan(agent.id, agent.version).router.rules
    if agent.in_flight and not any(rule.when == ERROR for rule in rules):
        raise Refused(
            f"Lane {agent.id!r} is at work and has no place for errors. A fire that failed would "
            f"leave its token, {repeats} Approve when it is idle, or after stop() and settle()."
        )


def follow(call: Call, before: Plan | None, lane: LaneState) -> bool:
    """After a lane has changed or gone. Says whether that ended a chain."""
    tx, had = call.tx, lanes_of(before)
    has = [] if lane.removed else lanes_of(tx.plan(lane.id, lane.version))
    if before is None or has == had:
        return False
    if has and not tx.lanes.peek(has[0]):
        raise Refused(
            f"That version of {lane.id!r} relies on a chain that has ended, so no token would "
            "reach it. Call crystallize(again=True)."
        )
    if not (had and tx.lanes.peek(had[0])):
        return False
    if lane.has_parked:
        raise Refused(
            f"Lane {lane.id!r} has parked tokens that may have had effects, which the end of its "
            "chain would repeat. See parked(), and retry or delete them first."
        )
    gate, *steps = _deployed(call, had)
    rest, inbox = [p.place_id for p in before.inscription.presets.values()], gate.wiring.consumes
    lanes.remove(tx, gate, call.actor)
    tx.flush()
    places = [*rest, *(place for step in steps for place in step.wiring.consumes)]
    if not any(tx.places[place].count for place in places):
        for step in steps:
            lanes.remove(tx, step, call.actor)
    elif rest and inbox:
        # Tokens on their way finish it, and those meant for the agent go to where it reads now.
        back = {
            "id": f"{gate.id}-return",
            "kind": "pass",
            "description": "Returns what an ended chain leaves for its agent.",
            "presets": {"input": {"placeId": rest[0]}},
            "postsets": {"agent": {"placeId": next(iter(inbox))}},
        }
        returning, _ = lanes.deploy(tx, back, call.actor, force=True)
        call.principal.require_lane(tx, returning)
        lanes.set_running(tx, returning, True, call.actor)
    return True
