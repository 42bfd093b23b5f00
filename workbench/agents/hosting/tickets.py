"""A ticket is a host's hold on one fire: a guest worker of its own, with a long lease."""

import secrets
import threading
import time
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from workbench.agents.hosting.relay import Relay
from workbench.core.events import FIRES, Event
from workbench.core.outcome import Usage
from workbench.core.plan import Plan
from workbench.core.values import decode, encode
from workbench.engine import claims
from workbench.engine.catalog import Catalog
from workbench.engine.claims import Claim, Outcome, Report
from workbench.engine.state import LaneState, Wiring
from workbench.engine.tokens import read_versions
from workbench.engine.transaction import Transaction
from workbench.errors import Refused
from workbench.nets.guests import Guest, worker_id
from workbench.runner import Call
from workbench.runner.attempt import action_of, lack_of
from workbench.runner.presence import WorkerState, forget, heartbeat, last_heard
from workbench.store import schema, statements

LEASE_SECONDS = 900.0
KINDS = ("llm", "agent")

Json = dict[str, Any]

_steps: WeakValueDictionary[str, Any] = WeakValueDictionary()


def obstacle(call: Call, tx: Transaction, plan: Plan) -> str:
    """Why the caller may not host this version of a lane, if it may not."""
    if plan.kind not in KINDS:
        return f"It is a {plan.kind} lane, and only llm and agent lanes have an LLM."
    action, principal = action_of(plan), call.principal.within(tx)
    if call.runner.lacks(plan) is None:
        other = action.uses(call.runner.resources)
        return f'{other} answers it. To reserve it for hosts, give its action "model": "host".'
    if outage := lack_of(action, Relay(call.actor).resources(call.runner)):
        return outage.message
    try:
        principal.require_wiring(Wiring.of(plan))
    except Refused as refusal:
        return str(refusal)
    limited = principal.reads is not None or principal.writes is not None
    if limited and plan.kind == "agent" and not action.spec.one_shot:  # type: ignore[attr-defined]
        return f"{call.actor} is limited to some places, and an agent's tools may reach others."
    return ""


class _Host(Guest):
    def __init__(self, call: Call, ticket: str, lane: str, state: WorkerState) -> None:
        super().__init__(call, f"ticket {ticket}", state)
        self._call, self._lane = call, lane

    def lanes(self, catalog: Catalog) -> Iterable[LaneState]:
        return [catalog.lanes[self._lane]]

    def takes(self, tx: Transaction, plan: Plan) -> bool:
        return not obstacle(self._call, tx, plan)


class Ticket:
    def __init__(self, call: Call, ticket: str | None = None) -> None:
        self._call, self._writer = call, call.runner.writer
        self.id = ticket or secrets.token_hex(6)
        self._worker = worker_id(call, f"ticket {self.id}")
        self.lock = _steps.setdefault(self._worker, threading.Lock())
        """A client may send a step twice, or two at once."""
        self.state = WorkerState()

    def claim(self, lane: str, seconds: float, lease: float) -> Claim | None:
        # At first the usual lease: a short one could lapse before the host has its prompt.
        self.state = WorkerState(lease=lease, ticket=(self._call.actor, self.id))
        host = _Host(self._call, self.id, lane, replace(self.state, lease=LEASE_SECONDS))
        deadline = time.monotonic() + seconds
        while not (claimed := host.poll(1, [], [], max(deadline - time.monotonic(), 0)).claimed):
            if time.monotonic() >= deadline or self._call.runner.performer.stopping:
                self._writer.call(lambda tx: forget(tx, self._worker))
                return None
        return claimed[0]

    def resume(self) -> Claim | Json:
        """The fire, for another step; or the receipt of a ticket that has ended."""
        return self._writer.call(self._resume)

    def _resume(self, tx: Transaction) -> Claim | Json:
        tx.flush()
        row = tx.session.row(statements.claims_of_worker, of_worker=self._worker)
        state = last_heard(tx, self._worker)[1]
        if row is None or state is None:
            if receipt := tx.session.row(statements.read_request, of_key=self._worker):
                return dict(decode(receipt[1]))
            raise self._lapsed()
        if why := obstacle(self._call, tx, tx.plan(row[1], row[2])):
            self._close(tx, Report(claims.read_claim(tx, row), claims.Abandoned()), None)
            return {"status": "abandoned", "lane": row[1], "error": why}
        self.state = state
        heartbeat(tx, self._worker, state)
        # As a new attempt, which fences a step that another process may still be taking.
        lane = tx.lanes[row[1]]
        lane.working, lane.waiting = lane.working - 1, lane.waiting + 1
        return claims.resume(tx, lane, row, self._worker)

    def keep(self, claim: Claim, turn: int) -> float:
        """Hold the fire while the host thinks. Gives the time at which the ticket lapses."""

        def renew(tx: Transaction) -> float:
            if not tx.session.column(statements.held_attempts, attempts=[claim.attempt]):
                raise self._lapsed()
            heartbeat(tx, self._worker, replace(self.state, poll=turn))
            return tx.now + self.state.lease

        return self._writer.call(renew)

    @property
    def turn(self) -> int:
        """How many replies the fire has had."""
        return self.state.poll

    def end(self, claim: Claim, outcome: Outcome, usage: Usage | None, receipt: Json) -> Json:
        def end(tx: Transaction) -> Json:
            return self._close(tx, Report(claim, outcome, tx.now - claim.started, usage), receipt)

        return self._writer.call(end)

    def _close(self, tx: Transaction, report: Report, receipt: Json | None) -> Json:
        tx.flush()
        before = tx.last_event
        if not claims.conclude(tx, [report]):
            raise self._lapsed()
        forget(tx, self._worker)
        if receipt is None:
            return {}
        tx.flush()
        receipt = receipt | _fire_after(tx, before)
        tx.session.insert(schema.requests, [(self._worker, tx.now, "ticket", encode(receipt))])
        return receipt

    def _lapsed(self) -> Refused:
        return Refused(
            f"{self._call.actor} holds no ticket {self.id!r}. If it has lapsed, its tokens went "
            "back to wait, and nothing was emitted. Prepare a fire again."
        )


def _fire_after(tx: Transaction, before: int) -> Json:
    """The emit rules have the last word: they may park an answer that passed every check."""
    rows = tx.session.rows(statements.events_after, after=before, limit=tx.last_event - before)
    for event in map(Event._make, rows):
        if event.type in FIRES:
            outputs = read_versions(tx.session, event.produced()).values()
            error = event.details().get("error")
            return {
                "status": event.type.removeprefix("fire."),
                "fire": event.id,
                "wrote_to": sorted({token.place for token in outputs}),
            } | ({"error": error} if error else {})
    return {}
