"""Spending caps. A call reserves its worst case first, so a crash errs on the side of the cap."""

from typing import Any, NamedTuple

from workbench.core.outcome import Fault, Outage, Usage
from workbench.engine.transaction import Transaction
from workbench.store import schema, statements

BUDGETS = "budgets"
MODEL = "model"
DEFAULT_USD_PER_DAY = 10.0
DEFAULT_UNPRICED_TOKENS_PER_DAY = 5_000_000
DAY_SECONDS = 86_400


class Reservation(NamedTuple):
    day: int
    scopes: list[str]
    worst_case: Usage


def lane_scope(lane: str) -> str:
    return f"lane:{lane}"


def limits_of(budgets: dict[str, Any] | None, scope: str) -> dict[str, Any]:
    return dict((budgets or {}).get(scope, {}))


def is_capped(budgets: dict[str, Any] | None, lane: str) -> bool:
    """Whether a local or mock LLM has a daily cap. It has none by default."""
    return any("tokens_per_day" in limits_of(budgets, s) for s in (MODEL, lane_scope(lane)))


def reserve(tx: Transaction, lane: str, worst_case: Usage, *, free: bool) -> Reservation | Outage:
    budgets, day = tx.setting(BUDGETS), int(tx.now // DAY_SECONDS)
    caps = {
        MODEL: {"usd_per_day": DEFAULT_USD_PER_DAY} | limits_of(budgets, MODEL),
        lane_scope(lane): limits_of(budgets, lane_scope(lane)),
    }
    if worst_case.cost_usd is None and not free:
        limit = caps[MODEL].get("tokens_per_day", DEFAULT_UNPRICED_TOKENS_PER_DAY)
        caps[f"llm:{worst_case.llm}"] = {"tokens_per_day": limit}
    for scope, cap in caps.items():
        usd, tokens = spent(tx, day, scope)
        for name, used, wanted in (
            ("usd_per_day", usd, worst_case.cost_usd or 0.0),
            ("tokens_per_day", tokens, worst_case.tokens),
        ):
            if wanted and cap.get(name) is not None and used + wanted > cap[name]:
                return _spent_outage(tx, scope, name, cap[name], used, wanted)
    reservation = Reservation(day, list(caps), worst_case)
    _add(tx, reservation, worst_case.cost_usd or 0.0, worst_case.tokens)
    return reservation


def settle(tx: Transaction, reservation: Reservation, used: Usage) -> None:
    worst = reservation.worst_case
    usd = (used.cost_usd or 0.0) - (worst.cost_usd or 0.0)
    _add(tx, reservation, usd, used.tokens - worst.tokens)


def spent(tx: Transaction, day: int, scope: str) -> tuple[float, int]:
    usd, tokens = tx.session.row(statements.read_spend, of_day=day, of_scope=scope) or (0.0, 0)
    return usd, tokens


def _add(tx: Transaction, reservation: Reservation, usd: float, tokens: int) -> None:
    rows = []
    for scope in reservation.scopes:
        before = spent(tx, reservation.day, scope)
        rows.append((reservation.day, scope, max(before[0] + usd, 0.0), before[1] + tokens))
    tx.session.insert(schema.spend, rows, "replace")
    tx.wrote = True


def _spent_outage(
    tx: Transaction, scope: str, name: str, cap: float, used: float, wanted: float
) -> Outage:
    unit = "USD" if name == "usd_per_day" else "tokens"
    kind, _, which = scope.partition(":")
    owner = {"model": "The model's budget", "lane": f"The budget of lane {which!r}"}.get(
        kind, f"The budget for {which}, whose price is unknown,"
    )
    argument = f", lane={which!r}" if kind == "lane" else ""
    message = (
        f"{owner} is {cap:,.10g} {unit} a day. {used:,.7g} is used, and the next call could take "
        f"{wanted:,.7g}. Wait for midnight UTC, or raise it: set_budget({name}=...{argument})."
    )
    # Soon, since a budget may be raised just before this refusal is recorded.
    return Outage("budget", message, min(DAY_SECONDS - tx.now % DAY_SECONDS, 5))


def check_fire(budgets: dict[str, Any] | None, lane: str, so_far: Usage, next_call: Usage) -> None:
    """Refuse a call that could take one fire past its own budget."""
    cap = limits_of(budgets, MODEL) | limits_of(budgets, lane_scope(lane))
    worst = so_far + next_call
    for name, amount in (
        ("usd_per_fire", worst.cost_usd or 0.0),
        ("tokens_per_fire", worst.tokens),
    ):
        if name in cap and amount > cap[name]:
            raise Fault(
                "fire_budget",
                f"The next LLM call could bring this fire to {amount:,.7g}, past {name}="
                f"{cap[name]:,.10g}. Lower the action's 'maxTokens', or call set_budget().",
            )
