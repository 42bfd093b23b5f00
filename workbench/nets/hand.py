"""Firing a lane by hand, and seeing what a fire would do."""

from functools import partial
from typing import Any

from workbench.core.events import Event
from workbench.core.outcome import Fault, Outage
from workbench.core.plan import Plan
from workbench.core.tokens import Binding
from workbench.engine import claims, tokens
from workbench.engine.binder import Binder, full_place
from workbench.engine.pump import is_halted, lacks_tokens
from workbench.engine.recorder import Recorder
from workbench.engine.source import Behind
from workbench.engine.state import LaneState, Progress
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.nets.diagnosis import Examiner, pause_notice
from workbench.operations import LaneId, operation
from workbench.runner import Call
from workbench.runner.attempt import action_of, executor_action
from workbench.store import statements


@operation("lane.fire", "control", "own")
def fire(call: Call, lane: LaneId) -> dict[str, Any]:
    """Fire a lane once, even if it is stopped or between ticks, and wait for the outcome."""
    runner, begun = call.runner, None
    while begun is None:
        begun = runner.writer.call(lambda tx: _begin(call, tx, tx.lane(lane)))
    after, inputs = begun
    while True:
        stranded = None
        with runner.reader.snapshot() as tx:
            while rows := tx.session.rows(statements.events_after, after=after, limit=1000):
                after = rows[-1][0]
                for event in map(Event._make, rows):
                    ours = (event.lane, event.actor, event.inputs) == (lane, call.actor, inputs)
                    if ours and event.type.startswith("fire."):
                        return _outcome(tx, event)
            rows = tx.session.rows(statements.all_claims)
            held = next((row for row in rows if row[1] == lane and row[6] == inputs), None)
            if held is None:
                hold = tx.lanes[lane].hold
                why = hold.message if hold else "The lane was changed or closed meanwhile."
                raise Refused(f"Lane {lane!r} could not fire, and its tokens wait. {why}")
            if not held[3]:
                stranded = lack(call, tx, tx.plan(lane, held[2]))
                hold = tx.lanes[lane].hold
                outage = stranded or (hold if hold and hold.reason != "rate_limit" else None)
                if outage and claims.progress_of(held).transcript:
                    raise Refused(
                        f"The agent of lane {lane!r} has begun, and now waits. It goes on by "
                        f"itself, so do not fire it again. {outage.message}"
                    )
            tick = tx.tick
        if stranded and runner.writer.call(partial(claims.withdraw_waiting, attempt=held[0])):
            raise Refused(f"Lane {lane!r} could not fire, and its tokens wait. {stranded.message}")
        with runner.changed:
            if runner.writer.catalog.tick <= tick:
                runner.changed.wait(1)


def _begin(call: Call, tx: Transaction, lane: LaneState) -> tuple[int, str] | None:
    """Start the fire. Gives where to look for its end, or None if the lane must catch up first."""
    tx.flush()
    plan, before = tx.plan(lane.id, lane.version), tx.last_event
    try:
        binder, binding = _bind(tx, lane, plan)
    except Behind:
        return None
    if binding is None or (why := obstacle(call, tx, lane, plan, binding)) or plan.kind == "link":
        if binding is None or plan.kind == "link":
            lane.running, lane.permit = plan.kind != "link", None
            why = Examiner(tx, call.runner).explain(lane)["message"]
        raise Refused(f"Lane {lane.id!r} cannot fire. {why}", lane=lane.id)
    inputs = start(call, tx, lane, plan, binding)
    binder.pass_over(binding)
    tx.flush()
    return before, inputs


def start(call: Call, tx: Transaction, lane: LaneState, plan: Plan, binding: Binding) -> str:
    """Start a fire on these tokens. Gives its inputs, as its claim and its events spell them."""
    recorder, progress = Recorder(tx, lane, plan, leased=False), Progress(by=call.actor)
    if plan.effect is None:
        recorder.evaluate(binding, progress)
    elif call.runner.lacks(plan):
        claims.claim(tx, lane, recorder, plan, binding, "", progress)
        claims.leave_for_guest(tx, lane)
    else:
        call.runner.announce(tx)
        worker = call.runner.worker
        tx.claimed.append(claims.claim(tx, lane, recorder, plan, binding, worker, progress))
    recorder.close()
    return recorder.inputs(binding)


def _bind(tx: Transaction, lane: LaneState, plan: Plan, *, save: bool = True) -> Any:
    """What is due first; failing that, a lane that consumes nothing reads what it has seen."""
    binder, binding = Binder.afresh(tx, lane, plan), None
    if lacks_tokens(tx, lane):
        return binder, None
    if plan.presets.progress in ("consume", "watch") and lane.permit is None:
        own = Binder.of(tx, lane, plan) if save else Binder(tx, lane, plan, effort=float("inf"))
        binding = next(own.bindings(), None)
        if binding is not None or plan.presets.progress == "consume":
            return own, binding
    return binder, next(binder.bindings(), None)


def lack(call: Call, tx: Transaction, plan: Plan) -> Outage | None:
    """What keeps both this process and every guest from running the action."""
    examiner = Examiner(tx, call.runner)
    if action := executor_action(plan, tx):
        return examiner.want_of_executor(action)
    outage = call.runner.lacks(plan)
    return None if outage and examiner.has_guest(plan) else outage


def obstacle(call: Call, tx: Transaction, lane: LaneState, plan: Plan, binding: Binding) -> str:
    if is_halted(tx, lane):
        return pause_notice(tx)
    if outage := lack(call, tx, plan):
        return outage.message
    if place := full_place(tx, plan, binding):
        return f"{place!r} is at its capacity of {plan.capacities[place]:,}. Take tokens out of it."
    if lane.in_flight >= (1 if plan.single else plan.inscription.concurrency):
        return "It has as many fires in flight as it may. Try again when one has ended."
    return ""


def _outcome(tx: Transaction, event: Event) -> dict[str, Any]:
    outputs = tokens.read_versions(tx.session, event.produced())
    return {
        "fire": event.id,
        "status": event.type.removeprefix("fire."),
        "error": event.details().get("error"),
        "outputs": [
            {"place": token.place, "id": token.id, "data": token.data}
            for _, token in sorted(outputs.items())
        ],
    }


def shown(binding: Binding) -> dict[str, Any]:
    return {
        alias: [token.data for token in bound] if isinstance(bound, list) else bound.data
        for alias, bound in binding.items()
    }


@operation("lane.dry_run", "read")
def dry_run(call: Call, lane: LaneId) -> dict[str, Any]:
    """What the next fire would bind, and what it would emit or send. Nothing changes or is sent."""
    tx, state = call.tx, call.tx.lane(lane)
    plan = tx.plan(lane, state.version)
    binding = None if plan.kind == "link" else _bind(tx, state, plan, save=False)[1]
    run: dict[str, Any] = {"binds": binding is not None, "inputs": shown(binding or {})}
    run |= {"request": None, "outputs": None, "error": None}
    if binding is None:
        state.running = plan.kind != "link"
        return run | {"error": Examiner(tx, call.runner).explain(state)["message"]}
    scope = plan.scope(binding, tx.now, meta=True)
    try:
        if plan.evaluate is None:
            return run | {"request": action_of(plan).describe(scope)}
        emissions = plan.router.success(plan.evaluate(scope), scope)
    except (Invalid, Fault) as error:
        return run | {"error": str(error)}
    if emissions is None:
        return run | {"error": "The result would match no emit rule, and be parked."}
    return run | {"outputs": [{"place": to.place_id, "data": data} for to, data in emissions]}
