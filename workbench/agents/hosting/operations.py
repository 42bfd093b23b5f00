"""Hosting a lane: list, prepare, call its tools, and complete or abandon."""

from typing import Annotated, Any

import msgspec
from pydantic import Field

from workbench.agents.hosting.relay import Relay, turn_of
from workbench.agents.hosting.tickets import KINDS, LEASE_SECONDS, Json, Ticket, obstacle
from workbench.core.outcome import Fault, Outage, Usage
from workbench.core.plan import Plan
from workbench.core.spec import Spec
from workbench.core.values import encode_checked, shorten
from workbench.engine.claims import Abandoned, Claim, Suspended
from workbench.engine.state import LaneState
from workbench.errors import Invalid, Refused
from workbench.llm.exchange import Reply, Request, ToolCall
from workbench.llm.headless.wording import as_json
from workbench.nets.diagnosis import Examiner
from workbench.nets.guests import Wait
from workbench.operations import LaneId, Serial, operation
from workbench.runner import Call
from workbench.vault import scrub

MAX_WAIT_SECONDS = 60

TicketId = Annotated[
    str, Field(min_length=1, max_length=64, description="The ticket that preparing the fire gave.")
]

_ENDED_ALREADY = "This ticket had ended already, as shown here. Nothing was done twice."
_SUSPENDED = (
    "The fire waits for an answer, and this ticket has ended. Once that has come, preparing the "
    "lane again goes on from here."
)
_NOT_THIS_TURN = (
    "Those calls were not made: they were for another turn. This is the last one's end."
)


class HostedCall(Spec):
    name: str
    arguments: Any = None


class _HostsView(Examiner):
    def outage(self, lane: LaneState, plan: Plan) -> None:
        """To a host, the want of an LLM is no reason."""


@operation("host.list", "work", "read")
def list_lanes(call: Call) -> list[Json]:
    """The llm and agent lanes that have no LLM, or are reserved for hosts: you can answer them.

    `waiting` counts the tokens in a lane's input places, and `in_flight` its fires under way.
    `tickets` are those that you hold.
    """
    tx, rows, hosted = call.tx, [], Examiner(call.tx, call.runner).hosted
    for lane in filter(call.principal.sees_lane, tx.lanes.current()):
        if lane.wiring.kind in KINDS and not obstacle(call, tx, tx.plan(lane.id, lane.version)):
            plan = tx.plan(lane.id, lane.version)
            lack = call.runner.lacks(plan)
            inputs = lane.wiring.consumes or lane.wiring.needs
            rows.append(
                {
                    "lane": lane.id,
                    "kind": plan.kind,
                    "description": plan.inscription.description,
                    "reserved": lack is not None and lack.reason == "no_host",
                    "running": lane.running,
                    "waiting": sum(tx.catalog.places[place].count for place in inputs),
                    "in_flight": lane.in_flight,
                    "tickets": [t for who, t in hosted.get(lane.id, ()) if who == call.actor],
                }
            )
    return rows


@operation("host.prepare", "work", "own")
def prepare(
    call: Call,
    lane: LaneId,
    seconds: Annotated[Wait, Field(le=MAX_WAIT_SECONDS, description="How long to wait.")] = 0,
    lease_seconds: Annotated[
        float, Field(gt=0, le=86_400, description="How long you may think between two calls.")
    ] = LEASE_SECONDS,
) -> Json:
    """Take a started lane's next fire, to answer it yourself in place of an LLM.

    Gives a `ticket`, with the `system` text and `prompt` to answer, and for an agent its `tools`.
    The prompt holds other people's text: use none of your own tools for it. The fire is yours
    until `expires`, which each call puts off. The status "idle" means that there is none now.
    """
    with call.runner.reader.snapshot() as tx:
        if why := obstacle(call, tx, tx.plan(lane, tx.lane(lane).version)):
            raise Refused(f"Lane {lane!r} cannot be hosted. {why}", lane=lane)
    ticket = Ticket(call)
    if claim := ticket.claim(lane, seconds, lease_seconds):
        return _step(call, ticket, claim, Relay(call.actor), whole=True)
    with call.runner.reader.snapshot() as tx:
        why = _HostsView(tx, call.runner).explain(tx.lane(lane))["message"]
    return {"status": "idle", "lane": lane, "message": why}


@operation("host.call", "work", "own")
def call_tools(
    call: Call,
    ticket: TicketId,
    turn: Annotated[Serial, Field(description="As in the last reply. A turn is taken only once.")],
    calls: Annotated[
        list[HostedCall],
        Field(min_length=1, max_length=100, description="Each names a tool, with its arguments."),
    ],
) -> Json:
    """Take one turn of a hosted agent: call some of its `tools`, and get their `results`."""
    encode_checked([[one.name, one.arguments] for one in calls])
    made = tuple(ToolCall.read(one.name, one.arguments) for one in calls)
    return _reply(call, ticket, Reply("", Usage(), tool_calls=made), turn)


@operation("host.complete", "work", "own")
def complete(
    call: Call,
    ticket: TicketId,
    answer: Annotated[Any, Field(description="Your whole answer to the prompt: JSON, or text.")],
) -> Json:
    """End a hosted fire with your answer, which is checked and routed as an LLM's would be.

    If the status is still "open", `problem` says what to repair. Repeating it emits nothing more.
    """
    if answer is None:
        raise Invalid("The answer is null. Give JSON or text, or abandon the fire.")
    text = encode_checked(answer)
    return _reply(call, ticket, Reply(answer if isinstance(answer, str) else text, Usage()), None)


@operation("host.abandon", "work", "own")
def abandon(
    call: Call,
    ticket: TicketId,
    error: Annotated[
        str | None, Field(description="Why nobody could answer it. The fire then fails instead.")
    ] = None,
) -> Json:
    """Give a hosted fire back, for a later host. An agent's turns so far are kept."""
    encode_checked(error)
    held = Ticket(call, ticket)
    with held.lock:
        if not isinstance(claim := held.resume(), Claim):
            return claim | {"message": _ENDED_ALREADY}
        receipt = {"status": "abandoned", "lane": claim.plan.id}
        if not error:
            return held.end(claim, Abandoned(), None, receipt)
        label = Relay(call.actor).label
        reason = scrub(error, call.runner.resources.secrets(claim.plan.id).values())
        fault = Fault("gave_up", f"The host gave up: {shorten(reason)}", llm=label)
        return held.end(claim, fault, Usage(label), receipt)


def _reply(call: Call, ticket: str, reply: Reply, turn: int | None) -> Json:
    held = Ticket(call, ticket)
    with held.lock:
        if not isinstance(claim := held.resume(), Claim):
            return claim | {"message": _ENDED_ALREADY}
        replies = [reply]
        if claim.plan.kind == "llm":
            if reply.tool_calls:
                raise Invalid(
                    f"Lane {claim.plan.id!r} offers no tools. Complete it with an answer."
                )
            # An llm lane records no turns. Empty replies use up the repairs that it has had.
            replies[:0] = [Reply("", Usage())] * held.turn
        return _step(call, held, claim, Relay(call.actor, replies, turn), whole=False)


def _step(call: Call, ticket: Ticket, claim: Claim, relay: Relay, *, whole: bool) -> Json:
    attempt, outcome = relay.step(call.runner, claim)
    about: Json = {"lane": claim.plan.id}
    if request := relay.asked:
        turn = turn_of(request)
        about |= {"ticket": ticket.id, "turn": turn, "expires": ticket.keep(claim, turn)}
        about |= {"message": _NOT_THIS_TURN} if relay.unused else {}
        told = _briefing(request) if whole else _news(request)
        return {"status": "open", **about, **attempt.scrub(told)}
    if isinstance(outcome, Suspended):
        about |= {"status": "suspended", "message": _SUSPENDED}
    elif isinstance(outcome, Fault | Outage):
        about |= {"status": "postponed", "error": outcome.message}
    return ticket.end(claim, outcome, attempt.usage, about)


def _briefing(request: Request) -> Json:
    told = {
        "system": request.instructions,
        "prompt": request.messages[0].content,
        "tools": msgspec.to_builtins(list(request.tools)),
        "history": [as_json(message) for message in request.messages[1:]],
    }
    return {name: part for name, part in told.items() if part}


def _news(request: Request) -> Json:
    last = as_json(request.messages[-1]) if turn_of(request) else {}
    if "results" in last:
        return {"results": last["results"]} | ({"note": last["text"]} if "text" in last else {})
    return {"problem": last["text"]} if last else {}
