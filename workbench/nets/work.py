"""The work protocol, for workers outside any runner.

A worker claims a fire, sends heartbeats and checkpoints, and ends the attempt by completing,
failing, suspending or abandoning it. Its claims end 15 s after its last call.
"""

from hashlib import sha256
from typing import Any

from workbench.core.outcome import Fault, Result
from workbench.core.values import decode, encode_checked
from workbench.engine import claims
from workbench.engine.claims import Abandoned, Claim, Outcome, Report, Suspended
from workbench.engine.pump import Pump
from workbench.engine.state import Wiring
from workbench.engine.transaction import Transaction
from workbench.errors import Refused
from workbench.language import compile_query
from workbench.operations import LaneId, ReadablePlace, Serial, operation
from workbench.runner import Call
from workbench.runner.attempt import action_of, idempotency_key
from workbench.runner.presence import LEASE_SECONDS, WorkerState, heartbeat
from workbench.store import statements


class _Guest:
    """Takes one fire at a time, of whichever lane it asks for."""

    active = True

    def __init__(self, worker: str, tx: Transaction) -> None:
        self.worker, self._tx, self._before = worker, tx, len(tx.claimed)

    def can_run(self, plan: Any) -> bool:
        return len(self._tx.claimed) == self._before

    def claims_ahead(self, plan: Any) -> int:
        return 1

    def spare(self, tx: Transaction, plan: Any, limit: int) -> int:
        return limit

    def can_isolate(self, claimed: list[Claim]) -> bool:
        return True

    def announce(self, tx: Transaction) -> None:
        heartbeat(tx, self.worker, WorkerState())


def _worker(call: Call, name: str) -> str:
    # With the principal in it, nobody can end another's attempt by guessing a name.
    return sha256(f"{call.actor}\n{name}".encode()).hexdigest()[:16]


@operation("work.claim", "work")
def claim(call: Call, lane: LaneId, worker: str) -> dict[str, Any] | None:
    """Claim a running lane's next fire. Null if it has none to give."""
    tx, state = call.tx, call.tx.lane(lane)
    if tx.plan(lane, state.version).effect is None:
        raise Refused(f"Lane {lane!r} is a {state.wiring.kind} lane, which needs no worker.")
    guest, before = _Guest(_worker(call, worker), tx), len(tx.claimed)
    Pump(tx, guest).take_one(state)
    if len(tx.claimed) == before:
        return None
    guest.announce(tx)
    claimed = tx.claimed.pop()
    # A resumed fire may be of an earlier version, or have been suspended by another worker.
    call.principal.require_wiring(Wiring.of(claimed.plan))
    if woken_by := claimed.progress.woken_by:
        call.principal.require_places([woken_by["_meta"]["place"]], writing=False)
    scope = claimed.plan.scope(claimed.binding, claimed.started, meta=True)
    return {
        "attempt": claimed.attempt,
        "version": claimed.plan.version,
        "inputs": {alias: scope[alias] for alias in claimed.binding},
        "request": action_of(claimed.plan).describe(scope),
        "idempotency_key": idempotency_key(tx.uid, claimed),
        "saved": claimed.progress.saved,
        "woken_by": claimed.progress.woken_by,
        "lease_seconds": LEASE_SECONDS,
    }


def _held(call: Call, worker: str, attempt: Serial) -> Claim:
    tx, name = call.tx, _worker(call, worker)
    tx.flush()
    row = tx.session.row(statements.read_claims, attempts=[attempt])
    if row is None or row[3] != name:
        raise claims.fenced(attempt)
    heartbeat(tx, name, WorkerState())
    return claims.read_claim(tx, row)


def _end(call: Call, worker: str, attempt: Serial, outcome: Outcome) -> None:
    held = _held(call, worker, attempt)
    claims.conclude(call.tx, [Report(held, outcome, call.tx.now - held.started)])


def _json(value: Any) -> Any:
    return decode(encode_checked(value))


@operation("work.heartbeat", "work")
def keep_alive(call: Call, worker: str, attempt: Serial) -> None:
    """Keep the worker's claims. Refused if this attempt has lost its own."""
    _held(call, worker, attempt)


@operation("work.checkpoint", "work")
def checkpoint(call: Call, worker: str, attempt: Serial, saved: Any) -> None:
    """Commit progress, for a later attempt to resume from."""
    claims.checkpoint(call.tx, _held(call, worker, attempt), _json(saved))


@operation("work.suspend", "work")
def suspend(
    call: Call,
    worker: str,
    attempt: Serial,
    place: ReadablePlace,
    arcql: str = "",
    saved: Any = None,
) -> None:
    """Keep the tokens but free the worker, until `place` holds a token that matches."""
    compile_query(arcql)
    _end(call, worker, attempt, Suspended(call.tx.place(place).id, arcql, _json(saved)))


@operation("work.complete", "work")
def complete(call: Call, worker: str, attempt: Serial, result: Any) -> None:
    """End the fire with a result, which the lane's emit rules route."""
    _end(call, worker, attempt, Result(_json(result)))


@operation("work.fail", "work")
def fail(call: Call, worker: str, attempt: Serial, error: str, passing: bool = False) -> None:
    """End the attempt with an error. A passing one is retried."""
    _end(call, worker, attempt, Fault("worker_error", error, passing=passing))


@operation("work.abandon", "work")
def abandon(call: Call, worker: str, attempt: Serial) -> None:
    """Give back a fire whose action never took effect."""
    _end(call, worker, attempt, Abandoned())
