"""Trying a lane on a few inputs, without consuming or emitting anything."""

import asyncio
import math
import time
from itertools import islice
from typing import Annotated, Any

import msgspec
from pydantic import Field

from workbench.core import events
from workbench.core.outcome import Fault, Outage, Result, Usage
from workbench.core.plan import Plan
from workbench.core.tokens import Binding, tokens_of
from workbench.engine import claims
from workbench.engine.answers import latest_answers
from workbench.engine.binder import Binder
from workbench.engine.claims import Claim
from workbench.engine.lanes import read_result, same_versions
from workbench.engine.recorder import AT_FIRST, Recorder, add_totals, fault_of
from workbench.engine.state import LaneState, Totals
from workbench.engine.tokens import scan
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.operations import LaneId, operation
from workbench.runner import Call
from workbench.runner.attempt import action_of, executor_action
from workbench.store import statements

Count = Annotated[int, Field(ge=1, le=10_000)]


class Trial(msgspec.Struct):
    binding: Binding
    outcome: Result | Fault | Outage | None = None
    usage: Usage = Usage()
    seconds: float = 0.0
    reused: bool = False


@operation("lane.preview", "control", "own")
def preview(call: Call, lane: LaneId, n: Count = 20) -> dict[str, Any]:
    """Answers for the next `n` inputs, with the projected cost and time for all that wait.

    The lane reuses these LLM answers when it runs. With nothing waiting, it tries past inputs.
    """
    runner = call.runner
    with runner.reader.snapshot() as call.tx:
        plan = call.tx.plan(lane, call.tx.lane(lane).version)
        if plan.kind == "link":
            raise Refused(f"Lane {lane!r} is a link, which relates places and never fires.")
        if plan.effect and (executor_action(plan, call.tx) or not _is_harmless(plan, call.tx)):
            raise Refused(f"A preview of lane {lane!r} would have real effects. Use dry_run().")
        llm = action_of(plan).uses(runner.resources) if plan.effect else ""
        trials, waiting = _choose(call, plan, n, llm)
    pending = [trial for trial in trials if trial.outcome is None]
    if pending and (outage := runner.lacks(plan)):
        raise Refused(f"Lane {lane!r} cannot be previewed. {outage.message}")
    runner.loop.run(_try_all(call, plan, pending))
    return summary(plan, trials, waiting, llm)


@operation("work.preview", "work", "read")
def preview_inputs(call: Call, lane: LaneId, n: Count = 20) -> dict[str, Any]:
    """What lane.preview would try, for a worker that holds the lane's function. Claims nothing."""
    plan = call.tx.plan(lane, call.tx.lane(lane).version)
    trials, waiting = _choose(call, plan, n, "") if plan.kind == "python" else ([], 0)
    bindings = msgspec.to_builtins([trial.binding for trial in trials])
    return {"inscription": plan.document, "bindings": bindings, "waiting": waiting}


def _choose(call: Call, plan: Plan, n: int, llm: str) -> tuple[list[Trial], int]:
    """What to try, and how many fires wait."""
    trials = _waiting(call.tx, call.tx.lane(plan.id), plan, n)
    waiting = _fires_ahead(call.tx, plan, trials[0].binding) if len(trials) == n else 0
    return trials or _past(call, plan, n, llm), max(waiting, len(trials))


def summary(plan: Plan, trials: list[Trial], waiting: int, llm: str = "") -> dict[str, Any]:
    for trial in trials:
        if isinstance(trial.outcome, Outage):
            raise Refused(f"Lane {plan.id!r} cannot be previewed. {trial.outcome.message}")
    rows = [_row(plan, trial) for trial in trials]
    errors = sum(row["error"] is not None for row in rows)
    return {"rows": rows, "llm": llm, "errors": errors, **_project(plan, trials, waiting)}


def _is_harmless(plan: Plan, tx: Transaction) -> bool:
    action = action_of(plan)
    return action.previewable and action.may_repeat(tx)


def _fires_ahead(tx: Transaction, plan: Plan, sample: Binding) -> int:
    """Going by the leading preset, and taking it that every token finds its partners."""
    if (first := plan.presets.first) is None:
        return 1
    if accepts := first.query.accepts:
        matching = sum(accepts(token.data) for token, _ in scan(tx.session, first.place))
    else:
        matching = tx.places[first.place].count
    marks = tx.session.rows(statements.all_marks) if plan.presets.progress != "sweep" else ()
    passed = sum(mark[1:3] == (plan.id, first.place) for mark in marks)
    return math.ceil((matching - passed) / (len(tokens_of(sample.get(first.alias, []))) or 1))


def _waiting(tx: Transaction, lane: LaneState, plan: Plan, n: int) -> list[Trial]:
    if plan.presets.progress in ("sweep", "none"):
        binder = Binder.afresh(tx, lane, plan)
    else:
        binder = Binder(tx, lane, plan, expect=n, effort=math.inf)
    trials = []
    for binding in islice(binder.bindings(), n if plan.presets.taking else 1):
        binder.pass_over(binding)
        trials.append(Trial(binding))
    return trials


def _past(call: Call, plan: Plan, n: int, llm: str) -> list[Trial]:
    """What this version has answered; or, if nothing yet, the inputs of earlier versions."""
    tx, same = call.tx, same_versions(call.tx, plan.id)
    answers = latest_answers(tx, plan.id, call.principal.sees_version)
    fires = list(dict.fromkeys(answer.fire for _, answer in sorted(answers.items())))
    current = [
        fire
        for fire in fires
        if fire.version in same and fire.result and llm
        if fire.details().get("usage", {}).get("llm") == llm
    ]
    fitting = (fire for fire in fires if fire.bound().keys() == plan.presets.steps.keys())
    return [
        Trial(
            claims.read_binding(tx.session, fire.inputs),
            read_result(tx.session, fire.result) if current else None,
            msgspec.convert(fire.details().get("usage", {}) if current else {}, Usage),
            fire.duration,
            reused=bool(current),
        )
        for fire in islice(current or fitting, n)
    ]


async def _try_all(call: Call, plan: Plan, trials: list[Trial]) -> None:
    slots, done = asyncio.Semaphore(1 if plan.single else plan.inscription.concurrency), 0

    async def run(trial: Trial) -> None:
        nonlocal done
        async with slots:
            await _try(call, plan, trial)
        done += 1
        if call.progress:
            call.progress(done)

    await asyncio.gather(*map(run, trials))


async def _try(call: Call, plan: Plan, trial: Trial) -> None:
    began, runner = time.perf_counter(), call.runner
    if plan.evaluate:
        try:
            trial.outcome = plan.evaluate(plan.scope(trial.binding, time.time()))
        except Invalid as error:
            trial.outcome = fault_of(error)
        trial.seconds = time.perf_counter() - began
        return
    inputs = Recorder(call.tx, call.tx.lanes[plan.id], plan, leased=False).inputs(trial.binding)
    claim = Claim(0, plan, trial.binding, time.time(), inputs, AT_FIRST)
    attempt, trial.outcome = await runner.performer.rehearse(claim)
    trial.reused = attempt.reused is not None
    fresh = attempt.usage or Usage(), time.perf_counter() - began
    trial.usage, trial.seconds = attempt.reused or fresh
    if usage := attempt.usage:

        def account(tx: Transaction) -> None:
            add_totals(tx.lanes[plan.id], plan, Totals(usage=usage))
            about = {"lane": plan.id, "version": plan.version}
            tx.record(events.LANE_PREVIEWED, call.actor, **about, detail={"usage": usage})  # type: ignore[arg-type]

        await asyncio.wrap_future(runner.writer.submit(account))


def _row(plan: Plan, trial: Trial) -> dict[str, Any]:
    first, outcome = plan.presets.first, trial.outcome
    inputs = tokens_of(trial.binding.get(first.alias, [])) if first else []
    data = inputs[0].data if len(inputs) == 1 else {"inputs": [token.data for token in inputs]}
    row: dict[str, Any] = {"input": data, "answer": {}, "routed_to": None, "error": None}
    if not isinstance(outcome, Result):
        return row | {"error": str(outcome)}
    row["answer"] = outcome.value if isinstance(outcome.value, dict) else {"value": outcome.value}
    try:
        emissions = plan.router.success(outcome, plan.scope(trial.binding, time.time()))
    except Invalid as error:
        return row | {"error": str(error)}
    if emissions is None:
        return row | {"error": "The result matches no emit rule."}
    return row | {"routed_to": ", ".join({to.place_id: None for to, _ in emissions}) or None}


def _project(plan: Plan, trials: list[Trial], waiting: int) -> dict[str, Any]:
    used = sum((trial.usage for trial in trials), Usage())
    scale = waiting / len(trials) if trials else 0
    at_once = 1 if plan.single or plan.evaluate else min(plan.inscription.concurrency, waiting or 1)
    return {
        "waiting": waiting,
        "reused": sum(trial.reused for trial in trials),
        "cost_usd": used.cost_usd,
        "projected_cost_usd": None if used.cost_usd is None else used.cost_usd * scale,
        "projected_tokens": round(used.tokens * scale),
        "projected_seconds": sum(trial.seconds for trial in trials) * scale / at_once,
    }
