"""How work has flowed: waiting times, bottlenecks, and fires and spending over time."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from statistics import median
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from sqlalchemy import BigInteger, Select, bindparam, case, cast, func, select

from workbench.core.events import FIRE_SUCCEEDED, FIRES, Event
from workbench.core.outcome import Usage
from workbench.engine import tokens
from workbench.engine.pump import lacks_tokens
from workbench.engine.state import LaneState
from workbench.errors import Invalid
from workbench.history.recollection import spent_by
from workbench.history.tables import FILTERS, MAX_PAGE, each_event, filters, page_of_events
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.schema import events, versions
from workbench.store.session import Row

MAX_PERIODS = 20_000
USUAL_PERIODS = 60
_ROUND_SECONDS = (
    *(0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600),
    *(86_400, 7 * 86_400, 30 * 86_400, 365 * 86_400),
)

_arrivals = select(*versions.c["seq", "token", "place", "at"]).where(Among(versions.c.seq, "seqs"))
_micros = cast(func.round(events.c.at * 1e6), BigInteger)


class Wait(NamedTuple):
    fire: int
    lane: str
    place: str
    token: int
    arrived: float
    started: float
    waited: float
    queued: float


def _waits(call: Call, fires: list[Event]) -> Iterator[Wait]:
    @cache
    def context(lane: str, version: int) -> list[str]:
        """What a fire only consults was not waiting for it, nor was what a tick sweeps."""
        presets = call.tx.plan(lane, version).presets
        sweeps = presets.progress == "sweep"
        return [alias for alias, step in presets.steps.items() if sweeps or not step.takes]

    own = [list(fire.read(but=context(fire.lane, fire.version))) for fire in fires]
    rows = call.tx.session.rows(_arrivals, seqs=[seq for seqs in own for seq in seqs])
    arrivals = {row[0]: row for row in rows}
    for fire, seqs in zip(fires, own, strict=True):
        if seqs:
            complete = max([arrivals[seq][3] for seq in seqs])
            started = max(fire.at - fire.duration, complete)
            for seq in seqs:
                _, token, place, at = arrivals[seq]
                times = at, started, started - at, started - complete
                yield Wait(fire.id, fire.lane, place, token, *times)


@operation("history.waits", "read")
def waits(
    call: Call,
    lane: str | None = None,
    since: float | None = None,
    until: float | None = None,
    after: Serial = 0,
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 100,
) -> dict[str, Any]:
    """How long each token `waited` for its fire, in seconds, for a page of fires, as columns.

    It was `queued` only once the fire's other inputs were there too. Times are seconds since
    1970. While `next` is set, pass it as `after`.
    """
    wanted = {"lane": lane, "since": since, "until": until, "types": list(FIRES)}
    fires, more = page_of_events(call, after, limit, **wanted)
    found = list(_waits(call, fires))
    columns = {name: [wait[index] for wait in found] for index, name in enumerate(Wait._fields)}
    return {
        "columns": columns,
        "next": fires[-1].id if more else None,
        "latest": call.tx.last_event,
    }


@operation("history.bottlenecks", "read")
def bottlenecks(
    call: Call, since: float | None = None, until: float | None = None
) -> list[dict[str, Any]]:
    """The lanes, by the seconds that tokens have lost to each: queued, worked on, still waiting.

    `since` and `until` are seconds since 1970. With `until`, what waits now is left out.
    """
    queued: dict[str, array[float]] = defaultdict(lambda: array("d"))
    worked: dict[str, array[float]] = defaultdict(lambda: array("d"))
    for fires in each_event(call, since=since, until=until, types=list(FIRES)):
        for wait in _waits(call, fires):
            queued[wait.lane].append(wait.queued)
        for fire in fires:
            worked[fire.lane].append(fire.duration)
    rows: list[dict[str, Any]] = []
    for lane in filter(call.principal.sees_lane, call.tx.lanes.everything()):
        ages = [] if until is not None or lane.removed else list(_backlog(call, lane))
        line, work = sorted(queued[lane.id]), worked[lane.id]
        lost = {"queued": sum(line), "worked": sum(work), "backlog": sum(ages)}
        if work or ages:
            rows.append(
                {"lane": lane.id, "seconds": sum(lost.values()), **lost, "fires": len(work)}
                | {"median_queued": median(line) if line else None}
                | {"p95_queued": line[len(line) * 95 // 100] if line else None}
                | {"median_duration": median(work) if work else None}
                | {"waiting": len(ages), "oldest": max(ages, default=None)}
            )
    total = sum(row["seconds"] for row in rows)
    rows.sort(key=lambda row: -row["seconds"])
    return [row | {"share": row["seconds"] / total if total else 0.0} for row in rows]


def _backlog(call: Call, lane: LaneState) -> Iterator[float]:
    """The ages of the tokens that the lane has yet to start on."""
    tx = call.tx
    presets = tx.plan(lane.id, lane.version).presets
    first = presets.first
    if not first or lane.wiring.kind == "link" or lacks_tokens(tx, lane):
        return
    if presets.progress in ("consume", "watch"):
        marked = {mark[0] for mark in tx.session.rows(statements.all_marks) if mark[1] == lane.id}
        for token, claimed in tokens.scan(tx.session, first.place):
            own_write = presets.progress == "watch" and token.author == f"lane:{lane.id}"
            wanted = first.query.accepts is None or first.query.accepts(token.data)
            if wanted and not (claimed or own_write or token.id in marked):
                yield max(tx.now - token.at, 0)


@cache
def _extent(*names: str) -> "Select[*Row]":
    return select(func.min(events.c.at), func.max(events.c.at)).where(
        *map(FILTERS.__getitem__, names)
    )


@cache
def _counts(*names: str) -> "Select[*Row]":
    period = (_micros // bindparam("micros", type_=BigInteger)).label("period")
    failed = func.count(case((events.c.type != FIRE_SUCCEEDED, 1)))
    return (
        select(period, events.c.lane, func.count(), failed)
        .where(*map(FILTERS.__getitem__, names))
        .group_by(period, events.c.lane)
    )


@operation("history.over_time", "read")
def over_time(
    call: Call,
    lane: str | None = None,
    since: float | None = None,
    until: float | None = None,
    every: Annotated[float, Field(ge=0.001, le=1e9)] | None = None,
) -> dict[str, Any]:
    """Fires, failures and LLM spending for each lane and period of `every` seconds.

    A period with nothing is left out. Times are seconds since 1970. An unknown cost is null.
    """
    session, wanted = call.tx.session, {"lane": lane, "since": since, "until": until}
    given = filters(call, types=list(FIRES), **wanted)
    active = filters(call, worked=True, **wanted)
    [(first, last)] = session.rows(_extent(*active), **active)
    span = (last or 0) - (first or 0)
    every = every or next((s for s in _ROUND_SECONDS if span / s <= USUAL_PERIODS), span)
    if span / every > MAX_PERIODS:
        raise Invalid(
            f"That makes {span / every:,.0f} periods, and the limit is {MAX_PERIODS:,}. Choose a "
            "longer 'every', or a later 'since'."
        )
    micros = round(every * 1e6)
    counts = {row[:2]: row[2:] for row in session.rows(_counts(*given), micros=micros, **given)}
    spent: dict[Row, Usage] = defaultdict(Usage)
    for page in each_event(call, paid=True, **wanted):
        for event in page:
            if usage := spent_by(event.details()):
                spent[round(event.at * 1e6) // micros, event.lane] += usage
    rows = []
    for period, name in sorted(counts.keys() | spent.keys()):
        (fires, failures), used = counts.get((period, name), (0, 0)), spent[period, name]
        rows.append(
            {"from": period * micros / 1e6, "lane": name, "fires": fires, "failures": failures}
            | {"calls": used.calls, "tokens": used.tokens, "cost_usd": used.cost_usd}
        )
    return {"every": every, "periods": rows}
