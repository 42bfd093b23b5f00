"""Workers outside any runner: who they are, and how they wait for fires."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, NamedTuple

from pydantic import Field

from workbench.core.outcome import Fault
from workbench.core.plan import Plan
from workbench.engine import claims
from workbench.engine.catalog import Catalog
from workbench.engine.claims import Abandoned, Claim, Crashed, Outcome, Report
from workbench.engine.pump import Pump
from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid
from workbench.runner import Call
from workbench.runner.presence import HEARTBEAT_SECONDS, WorkerState, forget, last_heard
from workbench.store import statements

WorkerName = Annotated[str, Field(min_length=1, max_length=200)]
Slots = Annotated[int, Field(ge=0, le=10_000)]
Wait = Annotated[float, Field(ge=0, allow_inf_nan=False)]
"""Seconds. A poll is also a heartbeat, so it never waits longer than the time between two."""


def worker_id(call: Call, name: str) -> str:
    # With the principal in it, nobody can end another's attempt by guessing a name.
    return sha256(f"{call.actor}\n{name}".encode(errors="replace")).hexdigest()[:16]


class Polled(NamedTuple):
    claimed: list[Claim]
    lost: list[int]
    cancelled: list[int]


class Guest(ABC):
    """Stands where a runner would, in a lane's turn."""

    def __init__(self, call: Call, name: str, state: WorkerState) -> None:
        self.worker, self.active = worker_id(call, name), True
        self._runner, self._state, self.screen = call.runner, state, call.runner.screen
        self._tx: Transaction
        self._before = 0

    @abstractmethod
    def lanes(self, catalog: Catalog) -> Iterable[LaneState]:
        """Those that it may be able to run."""

    @abstractmethod
    def takes(self, tx: Transaction, plan: Plan) -> bool: ...

    def may_begin_fires(self, tx: Transaction) -> bool:
        """If not, it takes only those made by hand."""
        return True

    def can_run(self, plan: Plan) -> bool:
        return len(self._tx.claimed) == self._before and self.takes(self._tx, plan)

    def expects_guest(self, tx: Transaction, plan: Plan) -> bool:
        return False

    def may_fire(self, plan: Plan) -> bool:
        return False

    def is_stranded(self, plan: Plan) -> bool:
        return False

    def claims_ahead(self, plan: Plan) -> int:
        return 1

    def spare(self, tx: Transaction, plan: Plan, limit: int) -> int:
        return limit

    def can_isolate(self, claimed: list[Claim]) -> bool:
        return True

    def announce(self, tx: Transaction) -> None:
        self._runner.presence.greet(tx, self.worker, self._state)

    def take_one(self, tx: Transaction, lane: str) -> Claim | None:
        self._tx, self._before = tx, len(tx.claimed)
        Pump(tx, self).take_one(tx.lanes[lane])
        claimed: Claim | None = tx.claimed.pop() if len(tx.claimed) > self._before else None
        return claimed

    def turn_down(self, claim: Claim, outcome: Outcome) -> None:
        """End an attempt that could not be handed over."""
        self._runner.writer.call(lambda tx: claims.conclude(tx, [Report(claim, outcome)]))

    def _stirring(self, catalog: Catalog) -> list[LaneState]:
        return [
            lane
            for lane in self.lanes(catalog)
            if lane.in_flight
            or (lane.running and lane.wiring.scheduled)
            or (lane.running and not catalog.stocked.isdisjoint(lane.wiring.reads.values()))
        ]

    def _take(self, tx: Transaction, room: int) -> list[Claim]:
        lanes = sorted(self._stirring(tx.catalog), key=lambda it: (-it.wiring.priority, it.turn))
        self.active = bool(lanes) and self.may_begin_fires(tx)
        queue, claimed = [lane.id for lane in lanes], list[Claim]()
        while queue and len(claimed) < room:
            if claim := self.take_one(tx, lane := queue.pop(0)):
                claimed.append(claim)
                queue.append(lane)
        return claimed

    def _look(self, tx: Transaction, slots: int, holding: list[int], *, first: bool) -> Polled:
        tx.flush()
        known = last_heard(tx, self.worker)[1]
        # A poll whose caller has given up on it must not touch what a later one was handed.
        if (known and known.poll > self._state.poll) or not (known or first):
            return Polled([], [], [])
        rows = tx.session.rows(statements.claims_of_worker, of_worker=self.worker)
        held = {row[0]: row for row in rows}
        if first:
            self.announce(tx)
            unheard = [held.pop(attempt) for attempt in held.keys() - set(holding)]
            # The reply that carried these never arrived, so they provably never ran.
            claims.conclude(tx, [Report(claims.read_claim(tx, r), Abandoned()) for r in unheard])
        cancelled = [attempt for attempt, r in held.items() if claims.progress_of(r).cancelled_by]
        lost = [attempt for attempt in holding if attempt not in held]
        return Polled(self._take(tx, slots - len(held)), lost, cancelled)

    def poll(self, slots: int, holding: list[int], ending: list[int], seconds: float) -> Polled:
        """Wait for fires, or for a cancel that is not among those it is `ending` already."""
        runner, catalog = self._runner, self._runner.writer.catalog
        deadline, first = time.monotonic() + min(seconds, HEARTBEAT_SECONDS), True
        polled = Polled([], [], [])

        def look(tx: Transaction) -> tuple[Polled, int, float]:
            room = 0 if runner.performer.stopping else slots
            return self._look(tx, room, holding, first=first), tx.tick, tx.now

        while True:
            tick, now = catalog.tick, time.time() + runner.writer.clock_offset
            if first or self._stirring(catalog):
                polled, tick, now = runner.writer.call(look)
                first = False
            if polled.claimed or set(polled.cancelled) - set(ending):
                return polled
            alarms = [lane.alarm - now for lane in self.lanes(catalog) if lane.alarm > now]
            with runner.changed:
                runner.changed.wait_for(
                    lambda seen=tick: catalog.tick != seen or runner.performer.stopping,  # type: ignore[misc]
                    max(min([deadline - time.monotonic(), *alarms]), 0),
                )
            if runner.performer.stopping or time.monotonic() >= deadline:
                return polled


def as_fault(error: Invalid | Fault) -> Fault:
    if isinstance(error, Fault):
        return error
    return Fault(error.facts.get("code", "bad_input"), str(error))


def held_claim(tx: Transaction, worker: str, attempt: int) -> Claim:
    tx.flush()
    row = tx.session.row(statements.read_claims, attempts=[attempt])
    if row is None or row[3] != worker:
        raise claims.fenced(attempt)
    return claims.read_claim(tx, row)


def end(tx: Transaction, worker: str, attempt: int, outcome: Outcome) -> None:
    held = held_claim(tx, worker, attempt)
    claims.conclude(tx, [Report(held, outcome, tx.now - held.started)])


def withdraw(tx: Transaction, worker: str, holding: list[int]) -> None:
    tx.flush()
    for row in tx.session.rows(statements.claims_of_worker, of_worker=worker):
        outcome = Crashed("its worker left") if row[0] in holding else Abandoned()
        claims.conclude(tx, [Report(claims.read_claim(tx, row), outcome)])
    forget(tx, worker)
