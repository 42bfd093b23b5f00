"""Verbs for a whole model: start, pause, LLMs and budgets."""

from typing import Annotated, Any

from pydantic import Field

from workbench.core.values import iso
from workbench.engine import budgets, lanes, tokens
from workbench.engine.pump import PAUSED
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused, suggest
from workbench.llm.choice import parse_llm, slot
from workbench.nets.diagnosis import Examiner
from workbench.operations import operation
from workbench.runner import Call

AUDIT_PLACE = "workbench-audit"
BUDGET_LIMITS = ("usd_per_day", "tokens_per_day", "usd_per_fire", "tokens_per_fire")
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@operation("model.start", "admin")
def start(call: Call) -> None:
    """Start every lane."""
    for lane in call.tx.lanes.current():
        lanes.set_running(call.tx, call.tx.lanes[lane.id], True, call.actor)


@operation("model.stop", "admin")
def stop(call: Call) -> None:
    """Stop every lane."""
    for lane in call.tx.lanes.current():
        lanes.set_running(call.tx, call.tx.lanes[lane.id], False, call.actor)


@operation("model.serve", "admin", "own")
def serve(call: Call) -> str:
    """Have this server run the model's lanes, if it does not yet. Gives its public URL."""
    runner = call.runner
    if not runner.presence.server or runner.performer.stopping:
        raise Refused("No server is at the other end of this call. Start one: workbench serve")
    runner.set_active(True)
    return runner.presence.server


@operation("model.pause", "admin")
def pause(call: Call, reason: str | None = None) -> None:
    """Halt every lane that is not marked pauseExempt. Fires in flight end as usual."""
    if not call.tx.setting(PAUSED):
        call.tx.change_setting(PAUSED, {"by": call.actor, "reason": reason}, call.actor)
        _audit(call.tx, call.actor, "pause", reason)


@operation("model.resume", "admin")
def resume(call: Call) -> None:
    """Let exactly the lanes that were running run again."""
    if paused := call.tx.setting(PAUSED):
        call.tx.change_setting(PAUSED, None, call.actor)
        # A fork or a move has stopped these, since a pause does not hold them.
        for name in filter(call.tx.lanes.peek, paused.get("stopped", ())):
            lanes.set_running(call.tx, call.tx.lanes[name], True, call.actor)
        _audit(call.tx, call.actor, "resume", None)


def _audit(tx: Transaction, actor: str, action: str, reason: str | None) -> None:
    running = [
        lane.id for lane in tx.lanes.current() if lane.running and not lane.wiring.pause_exempt
    ]
    entry = {"action": action, "by": actor, "at": iso(tx.now), "reason": reason, "lanes": running}
    tokens.add_place(tx, AUDIT_PLACE, actor)
    tokens.put(tx, AUDIT_PLACE, [entry], actor)


@operation("model.use_llm", "admin")
def use_llm(
    call: Call,
    llm: str,
    tier: str | None = None,
    group: str | None = None,
    base_url: str | None = None,
) -> None:
    """Choose the LLM, as "provider:NAME", for a tier, a group or by default."""
    chosen = (call.tx.setting("llms") or {}) | {slot(tier, group): parse_llm(llm, base_url)}
    call.tx.change_setting("llms", chosen, call.actor)
    try_again(call)


@operation("model.set_budget", "admin")
def set_budget(call: Call, limits: dict[str, Amount | None], lane: str | None = None) -> None:
    """Cap what the model, or one lane, spends on LLMs. A null limit restores the default."""
    for name in limits:
        if name not in BUDGET_LIMITS:
            raise Invalid(f"There is no budget {name!r}. {suggest(name, BUDGET_LIMITS)}")
    scope = budgets.MODEL if lane is None else budgets.lane_scope(call.tx.lane(lane).id)
    current = call.tx.setting(budgets.BUDGETS) or {}
    merged = budgets.limits_of(current, scope) | limits
    kept = {name: amount for name, amount in merged.items() if amount is not None}
    call.tx.change_setting(budgets.BUDGETS, current | {scope: kept}, call.actor)
    try_again(call)


@operation("model.try_again", "admin")
def try_again(call: Call) -> None:
    """End the wait of every lane that is sitting out an outage."""
    for lane in call.tx.lanes.current():
        if lane.hold:
            lanes.end_hold(call.tx, call.tx.lanes[lane.id])
    call.tx.woken.update(call.runner.lacking)


@operation("model.readiness", "read")
def readiness(call: Call) -> list[dict[str, Any]]:
    """For each lane, whether it has the LLM, credentials or function that it needs."""
    examiner, rows = Examiner(call.tx, call.runner), []
    for lane in filter(call.principal.sees_lane, call.tx.lanes.current()):
        outage = examiner.outage(lane, call.tx.plan(lane.id, lane.version))
        about = {"lane": lane.id, "kind": lane.wiring.kind, "ready": outage is None}
        rows.append(about | {"reason": outage and outage.reason, "why": outage and outage.message})
    return rows
