"""Calling a tool directly.

A call is a fire, by hand, of the lane "tool:ID". So it reaches an executor, finds its credentials
and is recorded just as any other fire.
"""

import time
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from workbench.core import events
from workbench.core.events import Event
from workbench.core.tokens import Token
from workbench.core.values import encode
from workbench.engine import claims, lanes, tokens
from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction
from workbench.errors import NotFound, Refused
from workbench.nets import hand
from workbench.nets.diagnosis import Examiner
from workbench.nets.lanes import set_credentials as set_lane_credentials
from workbench.nets.tools import CALLS, find
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.tools.catalog import PREFIX
from workbench.tools.definitions import ToolNet

MAX_CALLS_AT_ONCE = 256

Wait = Annotated[float, Field(ge=0, le=25)]


def _calling_lane(call: Call, tx: Transaction, reference: str) -> LaneState:
    find(tx, reference)
    name = PREFIX + reference
    inscription = {
        "id": name,
        "kind": "tool",
        "description": "Direct calls of the tool.",
        # It binds nothing by itself, or the right to put a token would be the right to call.
        "presets": {"call": {"placeId": name + CALLS, "arcql": "FROM $ WHERE 0 == 1"}},
        "action": {"tool": reference, "input": "${call.data.input}", "args": "${call.data.args}"},
        "emit": [{"to": None, "when": "success"}, {"to": None, "when": "error"}],
        "mode": "FOREACH",
        "concurrency": MAX_CALLS_AT_ONCE,
    }
    lane = tx.lanes.peek(name)
    if lane is None or tx.plan(name, lane.version).document != inscription:
        lanes.deploy(tx, inscription, call.actor, force=True)
    call.principal.require_lane(tx, tx.lanes[name])
    return tx.lanes[name]


def _begin(call: Call, reference: str, request: dict[str, Any], tx: Transaction) -> Token:
    lane, definition = _calling_lane(call, tx, reference), find(tx, reference).definition
    is_net = isinstance(definition, ToolNet)
    if is_net and not (call.runner.active or Examiner(tx, call.runner).others):
        raise Refused(
            f"Tool {reference!r} is a net, and no process runs this model. Serve it, or open it "
            "with run=True."
        )
    [made] = tokens.put(tx, lane.id + CALLS, [request], call.actor)
    tx.flush()
    token, plan = tokens.read_versions(tx.session, [made])[made], tx.plan(lane.id, lane.version)
    if why := hand.obstacle(call, tx, lane, plan, {"call": token}):
        raise Refused(f"Tool {reference!r} cannot be called. {why}", tool=reference)
    hand.start(call, tx, lane, plan, {"call": token})
    tx.flush()
    return token


@operation("tool.call", "control", "own")
def call_tool(
    call: Call, tool: str, input: Any = None, args: list[str] | None = None, seconds: Wait = 20
) -> dict[str, Any]:
    """Call a tool with JSON `input`, and `args` for a script or container. Waits up to `seconds`.

    The status is "succeeded" with a result, "failed" with a failure, or still "running": then
    pass the call's number to tool.result.
    """
    request = {"input": {} if input is None else input, "args": args or []}
    token = call.runner.writer.call(partial(_begin, call, tool, request))
    return _wait(call, token, seconds)


@operation("tool.result", "control", "own")
def result(call: Call, call_id: Serial, seconds: Wait = 20) -> dict[str, Any]:
    """Wait up to `seconds` more for one of your calls that was still running."""
    with call.runner.reader.snapshot() as tx:
        token = tokens.read_versions(tx.session, [call_id]).get(call_id)
    is_call = token and token.place.startswith(PREFIX) and token.place.endswith(CALLS)
    if not (token and is_call and token.author == call.actor):
        raise NotFound(f"{call.actor} has made no call {call_id}. Give the number from tool.call.")
    call.principal.require_places([token.place], writing=False)
    return _wait(call, token, seconds)


def _wait(call: Call, token: Token, seconds: float) -> dict[str, Any]:
    runner, deadline = call.runner, time.monotonic() + seconds
    lane, inputs = token.place.removesuffix(CALLS), encode({"call": token.seq})
    state = {"call": token.id, "lane": lane, "status": "running", "result": None, "failure": None}
    while True:
        with runner.reader.snapshot() as tx:
            rows = tx.session.rows(statements.all_claims)
            held = next((row for row in rows if row[1] == lane and row[6] == inputs), None)
            if held is None and (ended := _end_of(tx, token, inputs)):
                return state | ended
            hold, tick = tx.lanes[lane].hold if lane in tx.catalog.lanes else None, tx.tick
            stranded = held and not held[3] and hand.lack(call, tx, tx.plan(lane, held[2]))
        if held is None or stranded:
            why = stranded or hold
            if runner.writer.call(partial(withdraw, token, held[0] if held else 0, call.actor)):
                raise Refused(
                    f"Tool {lane.removeprefix(PREFIX)!r} was not called. "
                    + (why.message if why else "It was changed or closed meanwhile. Call it again.")
                )
        if (left := deadline - time.monotonic()) <= 0 or runner.performer.stopping:
            return state
        with runner.changed:
            if runner.writer.catalog.tick <= tick:
                runner.changed.wait(min(left, 1))


def _end_of(tx: Transaction, token: Token, inputs: str) -> dict[str, Any] | None:
    after = token.event
    while rows := tx.session.rows(statements.events_after, after=after, limit=1000):
        after = rows[-1][0]
        for event in map(Event._make, rows):
            if event.inputs == inputs and event.type == events.FIRE_SUCCEEDED:
                kept = lanes.read_result(tx.session, event.result)
                return {"status": "succeeded", "result": kept and kept.value}
            if event.inputs == inputs and event.type in events.FIRES:
                return {"status": "failed", "failure": event.details()}
    return None


def withdraw(token: Token, attempt: int, actor: str, tx: Transaction) -> bool:
    """Nobody waits for a call that was refused, so it must not run later."""
    if attempt and not claims.withdraw_waiting(tx, attempt):
        return False
    tx.flush()
    read = statements.read_tokens
    for row in tx.session.rows(read, of_lane="", of_place=token.place, ids=[token.id]):
        if row[11]:
            return False
        tokens.delete(tx, token.place, token.id, row[0], actor, events.TOKEN_DELETED)
    return True


@operation("tool.set_credentials", "admin", "own")
def set_credentials(call: Call, tool: str, secrets: dict[str, Any]) -> None:
    """Keep secrets for direct calls of a tool. A lane that calls the tool uses its own."""
    call.runner.writer.call(lambda tx: _calling_lane(call, tx, tool))
    with call.runner.reader.snapshot() as call.tx:  # the first one may be older than the lane
        lane = call.tx.lane(PREFIX + tool)
    set_lane_credentials(call, lane.id, secrets)
