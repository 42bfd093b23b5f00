"""Trying a candidate on a lane's recorded inputs, and comparing its answers with the lane's."""

import re
from collections import Counter
from typing import Annotated, Any

from pydantic import Field

from workbench.core.outcome import Fault, Result, Usage
from workbench.core.plan import Plan
from workbench.core.spec import Spec
from workbench.core.tokens import Binding, tokens_of
from workbench.core.values import decode, encode_checked
from workbench.crystal.backtest_buying import Order, usage_of
from workbench.crystal.recorded import Recorded, recorded
from workbench.engine.answers import fields_of
from workbench.engine.recorder import fault_of
from workbench.errors import Invalid, Refused, suggest
from workbench.language import identity
from workbench.nets.hand import shown
from workbench.operations import LaneId, Serial, operation
from workbench.runner import Call

Size = Annotated[int, Field(ge=1, le=1_000_000)]
Json = dict[str, Any]
Answer = Result | Fault | None
"""None where the candidate leaves the input alone."""


class Given(Spec):
    """What the caller's own function made of one recorded fire."""

    fire: int
    value: Any = None
    each: bool = False
    error: str | None = None


@operation("lane.recorded_inputs", "read")
def recorded_inputs(call: Call, lane: LaneId, n: Size = 10_000) -> dict[str, Any]:
    """The inputs of a lane's last `n` successful fires, for a backtest of the caller's own code."""
    current = call.tx.plan(lane, call.tx.lane(lane).version)
    fitted = ((past, _fitted(past, current)) for past in recorded(call, lane, n, None))
    return {
        "until": call.tx.last_event,
        "aliases": [step.alias for step in current.presets.steps.values() if not step.absent],
        "frame": bool(current.inscription.action.get("frame")),
        "fires": [{"fire": p.fire.id, "inputs": shown(b)} for p, b in fitted if b is not None],
    }


@operation("lane.backtest", "design", "own")
def backtest(
    call: Call,
    lane: LaneId,
    candidate: str | dict[str, Any] | None = None,
    n: Size = 10_000,
    fields: list[str] | None = None,
    max_usd: Annotated[float, Field(ge=0)] = 1.0,
    estimate: bool = False,
    given: list[Given] | None = None,
    until: Serial | None = None,
) -> dict[str, Any]:
    """Compare a candidate with what a lane answered in its last `n` fires. No token moves.

    `candidate` is a prompt, or an inscription; fields that it leaves out are the lane's own. It is
    refused if it is likely to cost over `max_usd`, and `estimate` only says what it would cost.
    In its place, `given` holds answers that the caller made for recorded_inputs, up to `until`.
    """
    if (candidate is None) == (given is None):
        raise Invalid("Give one candidate: a prompt, an inscription or a function.")
    with call.runner.reader.snapshot() as call.tx:
        current = call.tx.plan(lane, call.tx.lane(lane).version)
        plan = current if candidate is None else _compiled(call, current, candidate)
        if not (history := recorded(call, lane, n, until)):
            raise Refused(f"Lane {lane!r} has no successful fire to test against. Run it first.")
        bindings = {past.fire.id: _fitted(past, plan) for past in history}
        cases = [(p, binding) for p in history if (binding := bindings[p.fire.id]) is not None]
        order = Order(call, plan, cases) if plan.kind == "llm" and given is None else None
    compared = _compared_fields(history, fields)
    report = _quote(order) | {"lane": lane, "cut": len(history) == n}
    if estimate:
        return report
    if order:
        _require_affordable(report, max_usd)
        order.buy()
        answers = order.answers()
    elif given is None:
        answers = {past.fire.id: _evaluated(plan, past, binding) for past, binding in cases}
    else:
        answers = {one.fire: _as_answer(one) for one in given}
    rows = [_row(p, plan, bindings[p.fire.id], answers.get(p.fire.id), compared) for p in history]
    return report | {
        **_tally(rows, compared),
        "cost_usd": order.spent.cost_usd if order else 0.0,
        "candidate_cost_usd": order.running_cost() if order else 0.0,
        "recorded_cost_usd": sum(map(usage_of, history), Usage()).cost_usd,
        "disagreements": [row for row in rows if row["differs"] or row["error"]],
    }


def _compiled(call: Call, current: Plan, candidate: str | Json) -> Plan:
    own = current.document
    if isinstance(candidate, str):
        asked = current.inscription.action if current.kind == "llm" else {}
        kept = {name: value for name, value in asked.items() if name != "nl"}
        candidate = {"kind": "llm", "action": kept | {"prompt": candidate}}
    action = candidate.get("action")
    kind = (
        candidate.get("kind") or (isinstance(action, dict) and action.get("type")) or current.kind
    )
    if kind != current.kind:
        own = {name: value for name, value in own.items() if name != "action"}
    document = decode(encode_checked(own | candidate | {"id": current.id, "kind": kind}))
    plan = Plan(document, 0, call.tx.catalog.plans.kinds)
    if plan.kind != "llm" and plan.evaluate is None:
        raise Refused(
            f"A backtest has no outside effects, so it cannot run a {plan.kind} lane. Give a "
            "prompt, a function, or the inscription of a pass, map or llm lane."
        )
    needed, known = plan.presets.steps.keys(), current.presets.steps.keys()
    if not (needed <= known or len(needed) == len(known) == 1):
        raise Invalid(
            f"The recorded fires bound {sorted(known)}. Give the candidate those aliases."
        )
    return plan


def _fitted(past: Recorded, plan: Plan) -> Binding | None:
    """The recorded tokens under the candidate's aliases; None if it would not have bound them."""
    steps, binding = plan.presets.steps, past.binding
    if len(steps) == len(binding) == 1:
        binding = dict(zip(steps, binding.values(), strict=True))
    fitted: Binding = {}
    for alias, step in steps.items():
        bound, accepts = binding.get(alias), step.query.accepts
        if bound is None:
            if not (step.optional or step.absent):
                return None
        elif isinstance(bound, list) != step.many or (
            accepts and not all(accepts(token.data) for token in tokens_of(bound))
        ):
            return None
        else:
            fitted[alias] = bound
    return fitted


def _quote(order: Order | None) -> Json:
    if order is None:
        return {"llm": "", "calls": 0, "likely_cost_usd": 0.0}
    return {
        "llm": order.llm.label,
        "calls": len(order.to_buy),
        "likely_cost_usd": order.likely_cost(),
    }


def _require_affordable(quote: Json, max_usd: float) -> None:
    likely = quote["likely_cost_usd"]
    if quote["calls"] and (max_usd == 0 if likely is None else likely > max_usd):
        price = "an unknown price" if likely is None else f"about {likely:,.4g} USD"
        raise Refused(
            f"This backtest needs {quote['calls']:,} calls to {quote['llm']}, at {price}. That is "
            f"over max_usd={max_usd:g}, so nothing was bought. Raise max_usd, or lower n.",
            **quote,
        )


def _evaluated(plan: Plan, past: Recorded, binding: Binding) -> Answer:
    assert plan.evaluate
    try:
        return plan.evaluate(plan.scope(binding, past.fire.at))
    except Invalid as error:
        return fault_of(error)


def _as_answer(given: Given) -> Answer:
    if given.error is not None:
        return Fault("exception", given.error)
    return Result(given.value, each=given.each and isinstance(given.value, list))


def _compared_fields(history: list[Recorded], chosen: list[str] | None) -> dict[str, bool]:
    """Each recorded field, and whether overall agreement needs it to be the same."""
    values = {
        name: value for past in history for name, value in fields_of(past.result.value).items()
    }
    for name in chosen or ():
        if name not in values:
            raise Invalid(f"The recorded answers have no field {name!r}. {suggest(name, values)}")
    if chosen is not None:
        return {name: name in chosen for name in values}
    # No two answers give the same confidence. What matters is the route that it decides.
    last = history[-1].plan
    conditions = " ".join(rule.when or "" for rule in last.router.written if last.kind == "llm")
    scores = set(
        re.findall(r"(\w+)\s*[<>]", conditions) + re.findall(r"[<>]=?\s*(\w+)", conditions)
    )
    return {name: name not in scores for name in values}


def _route(plan: Plan, result: Result, binding: Binding, now: float) -> str:
    emissions = plan.router.success(result, plan.scope(binding, now))
    if emissions is None:
        raise Invalid("The answer matches no emit rule.")
    return ", ".join(sorted({postset.place_id for postset, _ in emissions})) or "(nowhere)"


def _row(
    past: Recorded, plan: Plan, binding: Binding | None, answer: Answer, compared: dict[str, bool]
) -> Json:
    inputs, was = shown(past.binding), fields_of(past.result.value)
    sole = next(iter(inputs.values())) if len(inputs) == 1 else None
    row: Json = {"fire": past.fire.id, "input": sole if isinstance(sole, dict) else inputs}
    row |= {"recorded": was, "route": _route(past.plan, past.result, past.binding, past.fire.at)}
    row |= {"answer": None, "new_route": None, "differs": [], "unlike": [], "error": None}
    if isinstance(answer, Fault):
        return row | {"error": answer.message}
    if (
        answer is None
        or binding is None
        or (answer.value is None and past.result.value is not None)
    ):
        return row
    try:
        row["new_route"] = _route(plan, answer, binding, past.fire.at)
    except Invalid as error:
        return row | {"error": str(error)}
    now = row["answer"] = fields_of(answer.value)
    row["unlike"] = [name for name in was if identity(was[name]) != identity(now.get(name))]
    row["differs"] = [name for name in row["unlike"] if compared[name]]
    row["differs"] += ["(route)"] * (row["new_route"] != row["route"])
    return row


def _tally(rows: list[Json], compared: dict[str, bool]) -> Json:
    answered = [row for row in rows if row["answer"] is not None]
    had = Counter(name for row in answered for name in row["recorded"])
    unlike = Counter(name for row in answered for name in row.pop("unlike"))
    routes = Counter((row["route"], row["new_route"]) for row in rows)
    return {
        "fires": len(rows),
        "answered": len(answered),
        "agreed": sum(not row["differs"] for row in answered),
        "errors": sum(row["error"] is not None for row in rows),
        "fields": [
            {
                "field": name,
                "answered": had[name],
                "agreed": had[name] - unlike[name],
                "counts": counts,
            }
            for name, counts in compared.items()
        ],
        "routes": [
            {"route": route, "new_route": new, "fires": count}
            for (route, new), count in routes.items()
        ],
    }
