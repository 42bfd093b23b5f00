"""What a lane's answers have cost, and which lanes a free path would help most."""

from collections.abc import Iterable, Iterator
from typing import Any

from workbench.core.events import Event
from workbench.core.plan import Plan
from workbench.crystal.lessons import History, Lesson
from workbench.engine.budgets import DAY_SECONDS
from workbench.kinds.questions import obstacle
from workbench.language import as_text, identity
from workbench.operations import operation
from workbench.runner import Call

SAMPLE = 2000
FEWEST_TO_TELL = 20


def spending(fires: Iterable[Event]) -> dict[str, Any]:
    """`cost_usd` is None if any price is unknown, and `fires_a_day` with under a day to go by."""
    count, tokens, seconds, times = 0, 0, 0.0, list[float]()
    cost: float | None = 0.0
    for fire in fires:
        usage = fire.details().get("usage", {})
        price = usage.get("cost_usd", 0.0)
        cost = None if cost is None or price is None else cost + price
        tokens += usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
        count, seconds = count + 1, seconds + fire.duration
        times = [min([fire.at, *times]), max([fire.at, *times])]
    days = (times[1] - times[0]) / DAY_SECONDS if times else 0
    totals = {"fires": count, "cost_usd": cost, "llm_tokens": tokens, "seconds": seconds}
    return totals | {"fires_a_day": count / days if days >= 1 else None}


@operation("crystal.candidates", "read")
def candidates(call: Call) -> list[dict[str, Any]]:
    """The lanes that a free path could stand in for, ranked by what their answers have cost.

    It learns nothing, so `could_save_usd` is a ceiling. A lane that writes prose ranks last.
    """
    tx = call.tx
    lanes = filter(call.principal.sees_lane, tx.lanes.current())
    plans = (tx.plan(lane.id, lane.version) for lane in lanes)
    rows = [_candidate(call, plan) for plan in plans if obstacle(plan) is None]
    return sorted(rows, key=_promise, reverse=True)


def _promise(row: dict[str, Any]) -> tuple[Any, ...]:
    saving = row["could_save_usd"]
    is_open = not (row["prose"] or row["crystallized"])
    return is_open, saving is None, saving or 0, row["llm_tokens"], row["seconds"]


def _candidate(call: Call, plan: Plan) -> dict[str, Any]:
    history = History(call, plan)
    spent, lessons = spending(history.paid()), history.lessons(most=SAMPLE)
    prose = prose_in(lessons)
    note = "crystallize() tells how much can be learned."
    if plan.free_path:
        note = "It has a free path. To learn from newer history: crystallize(again=True)."
    elif prose:
        note = f"It keeps giving new values for {', '.join(map(repr, prose))}, as with prose."
    elif len(lessons) < FEWEST_TO_TELL:
        note = "It has too little history to tell."
    del spent["fires_a_day"]
    return {
        "lane": plan.id,
        "kind": plan.kind,
        "llm": history.llm or None,
        **spent,
        "could_save_usd": 0.0 if prose or plan.free_path else spent["cost_usd"],
        "prose": prose,
        "crystallized": plan.free_path is not None,
        "note": note,
    }


def prose_in(lessons: list[Lesson]) -> list[str]:
    """The fields that are no number, no template of the inputs, and nearly always new."""
    inputs = {identity(lesson.asked): lesson for lesson in lessons}.values()
    values: dict[str, set[bytes]] = {}
    for lesson in inputs if len(inputs) >= FEWEST_TO_TELL else ():
        quotable = sorted(map(as_text, lesson.asked.values()), key=len, reverse=True)
        for name, value in _worded(lesson.answer):
            own = as_text(value)
            for quote in quotable:
                own = own.replace(quote, "")
            values.setdefault(name, set()).add(identity(own))
    return [name for name, seen in values.items() if len(seen) > 0.8 * len(inputs)]


def _worded(answer: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in answer.items():
        if isinstance(value, dict):
            yield from _worded(value, f"{prefix}{name}.")
        elif isinstance(value, str | list):
            yield prefix + name, value
