"""What executors may do: take the commands addressed to them, and tell how each ended."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace
from pydantic import Field

from workbench.core.command import LOCAL, LOCAL_PRINCIPAL, Ending, Order, is_addressed
from workbench.core.outcome import Fault, Outage
from workbench.core.plan import Plan
from workbench.core.tokens import tokens_of
from workbench.core.values import encode
from workbench.engine import claims
from workbench.engine.catalog import Catalog
from workbench.engine.claims import Claim, Outcome, Report
from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused, WorkbenchError
from workbench.kinds.protocol import EXECUTOR_KINDS, ExecutorAction
from workbench.nets import guests
from workbench.nets.guests import Guest, Slots, Wait, WorkerName, worker_id
from workbench.operations import LaneId, Serial, operation
from workbench.runner import Call, Runner
from workbench.runner.attempt import executor_action, idempotency_key, lack_of, scrubbed
from workbench.runner.presence import WorkerState, heartbeat, last_heard
from workbench.store import statements
from workbench.vault import scrub

CANCEL_SECONDS = 10.0


class _Executor(Guest):
    def lanes(self, catalog: Catalog) -> Iterable[LaneState]:
        return [it for it in list(catalog.lanes.values()) if it.wiring.kind in EXECUTOR_KINDS]

    def takes(self, tx: Transaction, plan: Plan) -> bool:
        action = executor_action(plan, tx)
        if action is None or not is_addressed(action.executor, self._state.executor):
            return False
        return lack_of(action, self._runner.resources) is None

    def may_begin_fires(self, tx: Transaction) -> bool:
        """A model that nobody runs is at rest, though an executor may still be about."""
        runner = self._runner
        return runner.active or any(other.active for other in runner.presence.others(tx).values())


def _action(claim: Claim) -> ExecutorAction:
    if not isinstance(claim.plan.effect, ExecutorAction):
        raise claims.fenced(claim.attempt)
    return claim.plan.effect


def _order(runner: Runner, claim: Claim) -> Order:
    plan, action = claim.plan, _action(claim)
    secrets = runner.resources.secrets(plan.id)
    about = {
        "WORKBENCH_LANE": plan.id,
        "WORKBENCH_IDEMPOTENCY_KEY": idempotency_key(runner.uid, claim),
    }
    scope = plan.scope(claim.binding, claim.started, meta=True)
    try:
        commands = action.commands(runner.resources, scope, {**secrets, **about})
    except (Invalid, Fault) as error:
        raise scrubbed(guests.as_fault(error), secrets.values()) from None  # type: ignore[misc]
    return Order(
        claim.attempt, plan.id, commands, plan.timeout, action.local_folder, [*secrets.values()]
    )


# Not in mode "write": that takes an idempotency key, and would store the reply with its secrets.
@operation("executor.poll", "execute", "own")
def poll(
    call: Call,
    worker: WorkerName,
    serial: Serial,
    holding: list[Serial],
    ending: list[Serial],
    slots: Slots,
    host: Annotated[str, Field(max_length=255)] = "",
    seconds: Wait = 3,
) -> dict[str, Any]:
    """For executors: keep the claims in `holding`, and wait up to 3 s for `orders`.

    It follows the rules of work.poll. `stop` names the attempts whose commands must be ended,
    which later polls list as `ending`.
    """
    state = WorkerState(executor=call.actor, host=host, accepts=slots > 0, poll=serial)
    guest = _Executor(call, worker, state)
    polled, orders = guest.poll(slots, holding, ending, seconds), []
    for claim in polled.claimed:
        try:
            orders.append(_order(call.runner, claim))
        except (Fault, Outage) as setback:
            guest.turn_down(claim, setback)
        except WorkbenchError as error:
            guest.turn_down(claim, Outage("no_provider", str(error)))
    return {
        "orders": msgspec.to_builtins(orders),
        "stop": [*polled.lost, *polled.cancelled],
        "closing": call.runner.performer.stopping,
    }


@operation("executor.report", "execute", "own")
def report(
    call: Call,
    worker: WorkerName,
    attempt: Serial,
    endings: Annotated[list[Ending], Field(min_length=1)],
) -> None:
    """For executors: end an attempt with how its commands ended."""
    runner, name = call.runner, worker_id(call, worker)
    with runner.reader.snapshot() as tx:
        row = tx.session.row(statements.read_claims, attempts=[attempt])
        if row is None or row[3] != name:
            raise claims.fenced(attempt)
        claim = claims.read_claim(tx, row)
    secrets = list(runner.resources.secrets(claim.plan.id).values())
    # First as text, before anything is cut in two; and again once JSON has been read.
    clean = [_scrubbed_ending(ending, secrets, claim.progress.cancelled_by) for ending in endings]
    scope = claim.plan.scope(claim.binding, claim.started, meta=True)
    try:
        outcome: Outcome = scrubbed(_action(claim).result(runner.resources, scope, clean), secrets)
    except (Fault, Outage) as setback:
        outcome = scrubbed(setback, secrets)
    if claim.progress.cancelled_by and isinstance(outcome, Fault):
        outcome.passing = False
    seconds = sum(ending.seconds for ending in endings)
    ended = Report(claim, outcome, seconds, _action(claim).usage(clean))
    if not runner.writer.call(lambda tx: claims.conclude(tx, [ended])):
        raise claims.fenced(attempt)


def _scrubbed_ending(ending: Ending, secrets: list[str], cancelled_by: str) -> Ending:
    texts = {name: getattr(ending, name) for name in ("stdout", "stderr", "emitted", "why")}
    if ending.stop == "cancelled" and cancelled_by:
        texts["why"] = claims.cancelled(cancelled_by).message
    return ending.model_copy(update={name: scrub(text, secrets) for name, text in texts.items()})


@operation("executor.withdraw", "execute")
def withdraw(call: Call, worker: WorkerName, serial: Serial, holding: list[Serial]) -> None:
    """For executors: leave. The attempts in `holding` count as cut short."""
    guests.withdraw(call.tx, name := worker_id(call, worker), holding)
    if serial:  # a poll that is still on its way must not bring it back
        heartbeat(call.tx, name, WorkerState(poll=serial))


@operation("model.executors", "read")
def executors(call: Call) -> list[dict[str, Any]]:
    """The executors that are connected, and how many commands each is running."""
    tx, rows = call.tx, []
    held = tx.session.rows(statements.all_claims)
    seen = [row[3] for row in held if call.principal.sees_lane(tx.lanes[row[1]])]
    for worker, state in call.runner.presence.others(tx).items():
        if who := state.executor:
            rows.append(
                {
                    "name": LOCAL if who == LOCAL_PRINCIPAL else who.removeprefix("client:"),
                    "host": state.host,
                    "state": "ready" if state.accepts else "leaving",
                    "running": seen.count(worker),
                    "last_seen": tx.now if state.machine else last_heard(tx, worker)[0],
                }
            )
    return sorted(rows, key=lambda row: (row["name"], row["host"]))


@operation("lane.cancel", "control", "own")
def cancel(call: Call, lane: LaneId, token: Serial | None = None) -> int:
    """End a lane's running agents or commands, or the one for a token, with all they started.

    Each fire fails with the cause "cancelled". Gives how many there were, once they have ended.
    """
    runner = call.runner
    attempts = runner.writer.call(partial(_mark_cancelled, lane=lane, token=token, by=call.actor))
    deadline = time.monotonic() + CANCEL_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        with runner.reader.snapshot() as tx:
            if not tx.session.column(statements.held_attempts, attempts=attempts):
                return len(attempts)
        with runner.changed:
            if runner.writer.catalog.tick <= tx.tick:
                runner.changed.wait(left)

    def fence(tx: Transaction) -> None:
        tx.flush()
        fault = Fault(
            "cancelled",
            f"It was cancelled by {call.actor}, but its executor does not answer. That ends the "
            "command when it is back in touch.",
            outcome="unknown",
        )
        rows = tx.session.rows(statements.read_claims, attempts=attempts)
        claims.conclude(tx, [Report(claims.read_claim(tx, row), fault) for row in rows])

    runner.writer.call(fence)
    return len(attempts)


def _mark_cancelled(tx: Transaction, lane: str, token: int | None, by: str) -> list[int]:
    tx.flush()
    state, attempts = tx.lane(lane), []
    for row in tx.session.rows(statements.all_claims):
        if row[1] == lane and row[3] and _can_be_cancelled(tx, lane, row[2]):
            claim = claims.read_claim(tx, row)
            bound = (it.id for one in claim.binding.values() for it in tokens_of(one))
            if token is None or token in bound:
                progress = encode(replace(claim.progress, cancelled_by=by))
                tx.session.run(statements.save_progress, of_attempt=row[0], progress=progress)
                tx.wrote = True
                attempts.append(claim.attempt)
                if claim.plan.kind == "agent":  # the fence refuses its next step
                    claims.conclude(tx, [Report(claim, claims.cancelled(by))])
    if not attempts and not _can_be_cancelled(tx, lane, state.version):
        raise Refused(
            f"Only commands and agents can be cancelled, and lane {lane!r} runs none. Use stop()."
        )
    return attempts


def _can_be_cancelled(tx: Transaction, lane: str, version: int) -> bool:
    plan = tx.plan(lane, version)
    return plan.kind == "agent" or executor_action(plan, tx) is not None
