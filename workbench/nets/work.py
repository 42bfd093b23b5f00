"""The work protocol, for workers outside any runner.

A worker claims a fire, sends heartbeats and checkpoints, and ends the attempt by completing,
failing, suspending or abandoning it. Its claims end 15 s after its last call.
"""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field

from workbench.core.outcome import Fault, Outage, OutageReason, Result
from workbench.core.plan import Plan
from workbench.core.spec import Spec
from workbench.core.values import decode, encode_checked
from workbench.engine import claims
from workbench.engine.catalog import Catalog
from workbench.engine.claims import Abandoned, Claim, Outcome, Suspended
from workbench.engine.state import LaneState, Wiring
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.language import compile_query
from workbench.nets import guests
from workbench.nets.guests import Guest, Slots, Wait, WorkerName, worker_id
from workbench.operations import LaneId, ReadablePlace, Serial, operation
from workbench.runner import Call
from workbench.runner.attempt import action_of, executor_action, idempotency_key
from workbench.runner.guests import offers_to_run, source_digest
from workbench.runner.presence import LEASE_SECONDS, WorkerState, heartbeat, last_heard

# The engine writes these in a fire's event, and reads them back.
_ENGINE_FACTS = frozenset(
    {"error", "cause", "kept", "parked", "usage", "tick", "attempts", "repeats", "freed"}
    | {"passing", "retry_after"}
)


class Offer(Spec):
    lane: str
    source: str | None = None
    """For a python lane, the source of the function that the worker holds."""


class _Worker(Guest):
    def __init__(self, call: Call, name: str, state: WorkerState) -> None:
        super().__init__(call, name, state)
        self._principal = call.principal

    def lanes(self, catalog: Catalog) -> Iterable[LaneState]:
        names = {lane for lane, _ in self._state.offers}
        return [lane for name in names if (lane := catalog.lanes.get(name))]

    def takes(self, tx: Transaction, plan: Plan) -> bool:
        if plan.effect is None or executor_action(plan, tx):
            return False
        return not self._state.offers or offers_to_run(self._state, plan)

    def take_one(self, tx: Transaction, lane: str) -> Claim | None:
        if claimed := super().take_one(tx, lane):
            # A resumed fire may be of an earlier version, or have been suspended by another worker.
            self._principal.require_wiring(Wiring.of(claimed.plan))
            if woken_by := claimed.progress.woken_by:
                self._principal.require_places([woken_by["_meta"]["place"]], writing=False)
        return claimed


def _described(uid: str, claimed: Claim) -> dict[str, Any]:
    """Raises Invalid or Fault if the action cannot be filled in from these tokens."""
    plan = claimed.plan
    scope = plan.scope(claimed.binding, claimed.started, meta=True)
    return {
        "attempt": claimed.attempt,
        "lane": plan.id,
        "version": plan.version,
        "source": plan.inscription.action.get("source"),
        "inputs": {alias: scope[alias] for alias in claimed.binding},
        "request": action_of(plan).describe(scope),
        "idempotency_key": idempotency_key(uid, claimed),
        "saved": claimed.progress.saved,
        "woken_by": claimed.progress.woken_by,
        "timeout": plan.timeout,
        "lease_seconds": LEASE_SECONDS,
    }


def _beat(call: Call, worker: str) -> str:
    name = worker_id(call, worker)
    heartbeat(call.tx, name, last_heard(call.tx, name)[1] or WorkerState())
    return name


@operation("work.claim", "work")
def claim(call: Call, lane: LaneId, worker: WorkerName) -> dict[str, Any] | None:
    """Claim a running lane's next fire. Null if it has none to give."""
    tx, state = call.tx, call.tx.lane(lane)
    plan = tx.plan(lane, state.version)
    if plan.effect is None:
        raise Refused(f"Lane {lane!r} is a {state.wiring.kind} lane, which needs no worker.")
    if executor_action(plan, tx):
        raise Refused(f"Lane {lane!r} runs commands, which only an executor may claim.")
    guest = _Worker(call, worker, WorkerState())
    while claimed := guest.take_one(tx, lane):
        _beat(call, worker)
        try:
            return _described(tx.uid, claimed)
        except (Invalid, Fault) as error:
            guests.end(tx, guest.worker, claimed.attempt, guests.as_fault(error))
    return None


@operation("work.poll", "work", "own")
def poll(
    call: Call,
    worker: WorkerName,
    serial: Serial,
    offers: Annotated[list[Offer], Field(max_length=10_000)],
    holding: list[Serial],
    slots: Slots = 64,
    seconds: Wait = 3,
) -> dict[str, Any]:
    """Offer to run some lanes, keep the worker's claims, and wait up to 3 s for new `fires`.

    Poll without a break, one poll at a time, with a higher `serial` each time. `holding` lists
    every attempt that the worker has received and whose end has not been accepted: any other is
    given back. `lost` names those that no longer hold their claims. `slots` is the most fires
    that the worker holds at once. After a reply with `closing`, pause before the next poll.
    """
    principal, offered = call.principal, []
    for offer in offers:
        lane = call.runner.writer.catalog.lanes.get(offer.lane)
        if lane and not lane.removed and principal.sees_lane(lane):
            principal.require_wiring(lane.wiring)
        elif principal.reads is not None:
            continue
        offered.append((offer.lane, source_digest(offer.source)))
    guest = _Worker(call, worker, WorkerState(offers=offered, accepts=slots > 0, poll=serial))
    polled, fires = guest.poll(slots, holding, [], seconds), []
    for claimed in polled.claimed:
        try:
            fires.append(_described(call.runner.uid, claimed))
        except (Invalid, Fault) as error:
            guest.turn_down(claimed, guests.as_fault(error))
    return {"fires": fires, "lost": polled.lost, "closing": call.runner.performer.stopping}


@operation("work.withdraw", "work")
def withdraw(call: Call, worker: WorkerName, holding: list[Serial]) -> None:
    """Take back the worker's offers. The attempts in `holding` count as cut short."""
    guests.withdraw(call.tx, worker_id(call, worker), holding)


def _end(call: Call, worker: str, attempt: Serial, outcome: Outcome) -> None:
    guests.end(call.tx, _beat(call, worker), attempt, outcome)


def _json(value: Any) -> Any:
    return decode(encode_checked(value))


@operation("work.heartbeat", "work")
def keep_alive(call: Call, worker: WorkerName, attempt: Serial) -> None:
    """Keep the worker's claims. Refused if this attempt has lost its own."""
    guests.held_claim(call.tx, _beat(call, worker), attempt)


@operation("work.checkpoint", "work")
def checkpoint(call: Call, worker: WorkerName, attempt: Serial, saved: Any) -> None:
    """Commit progress, for a later attempt to resume from."""
    held = guests.held_claim(call.tx, _beat(call, worker), attempt)
    claims.checkpoint(call.tx, held, _json(saved))


@operation("work.suspend", "work")
def suspend(
    call: Call,
    worker: WorkerName,
    attempt: Serial,
    place: ReadablePlace,
    arcql: str = "",
    saved: Any = None,
) -> None:
    """Keep the tokens but free the worker, until `place` holds a token that matches."""
    compile_query(arcql)
    _end(call, worker, attempt, Suspended(call.tx.place(place).id, arcql, _json(saved)))


@operation("work.complete", "work")
def complete(
    call: Call,
    worker: WorkerName,
    attempt: Serial,
    result: Any,
    each: bool = False,
    text: str | None = None,
) -> None:
    """End the fire with a result, which the lane's emit rules route: with `each`, item by item."""
    if each and not isinstance(result, list):
        raise Invalid("With 'each', the result is a list. Give one, or leave 'each' out.")
    _end(call, worker, attempt, Result(_json(result), _json(text), each=each))


@operation("work.fail", "work")
def fail(
    call: Call,
    worker: WorkerName,
    attempt: Serial,
    error: str,
    passing: bool = False,
    code: Annotated[str, Field(pattern=r"^[a-z_]{1,40}$")] = "worker_error",
    facts: dict[str, Any] | None = None,
) -> None:
    """End the attempt with an error. A passing one is retried. `facts` join the error token."""
    if taken := _ENGINE_FACTS.intersection(facts or ()):
        raise Invalid(f"A fact cannot be called {min(taken)!r}. Choose another name.")
    _end(call, worker, attempt, Fault(code, _json(error), passing=passing, **_json(facts or {})))


@operation("work.outage", "work")
def outage(
    call: Call,
    worker: WorkerName,
    attempt: Serial,
    reason: OutageReason,
    message: str,
    retry_after: Wait | None = None,
) -> None:
    """Give back a fire that the worker cannot run for now. It uses no attempt."""
    _end(call, worker, attempt, Outage(reason, _json(message), retry_after))


@operation("work.abandon", "work")
def abandon(call: Call, worker: WorkerName, attempt: Serial) -> None:
    """Give back a fire whose action never took effect."""
    _end(call, worker, attempt, Abandoned())
