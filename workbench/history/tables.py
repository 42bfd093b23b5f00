"""Events, fires, usage and schedules."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import PositiveInt
from sqlalchemy import BigInteger, ColumnElement, Select, Text, bindparam, cast, func, or_, select

from workbench.core import events as event_types
from workbench.core.events import FIRES, Event
from workbench.core.outcome import Usage
from workbench.engine import claims
from workbench.engine.state import LaneState
from workbench.errors import Invalid, NotFound, suggest
from workbench.operations import operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.schema import events, versions
from workbench.store.session import Row

MAX_PAGE = 50_000
PAGE_BYTES = 32 * 1024 * 1024
EVENTS_PER_READ = 10_000
TYPES = {kind for name, kind in vars(event_types).items() if name.isupper() and type(kind) is str}
EVENT_COLUMNS = [
    events.c.id,
    cast(func.round(events.c.at * 1e6), BigInteger).label("at"),
    *events.c["type", "actor", "lane", "version", "place", "token", "outputs"],
    *events.c["duration", "detail"],
]
USAGE_COLUMNS = [
    *("llm", "calls", "input_tokens", "output_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "cost_usd"),
]


_wrote_there = select(versions.c.event).where(versions.c.place == bindparam("place"))
_lane_version = cast(events.c.version, Text).concat(" ").concat(events.c.lane)
_paid = events.c.detail.like('%"usage":%') & (events.c.lane != "")
FILTERS: dict[str, ColumnElement[bool]] = {
    "after": events.c.id > bindparam("after"),
    "lane": events.c.lane == bindparam("lane"),
    "version": events.c.version == bindparam("version"),
    "paid": _paid,
    "worked": or_(*(events.c.type == kind for kind in FIRES), _paid),
    "place": or_(events.c.place == bindparam("place"), events.c.id.in_(_wrote_there)),
    "since": events.c.at >= bindparam("since"),
    "until": events.c.at < bindparam("until"),
    "types": Among(events.c.type, "types"),
    "places": Among(events.c.place, "places") & or_(events.c.place != "", events.c.lane != ""),
    "lanes": Among(_lane_version, "lanes"),
}


@cache
def _events_where(*filters: str) -> "Select[*Row]":
    conditions = (FILTERS[name] for name in filters)
    return select(*EVENT_COLUMNS).where(*conditions).order_by(events.c.id).limit(bindparam("limit"))


@cache
def _whole_events_where(*filters: str) -> "Select[*Row]":
    return _events_where(*filters).with_only_columns(*statements.EVENT_COLUMNS)


def visibility(call: Call) -> dict[str, list[str]]:
    """The filters that keep a principal to its places, and to the lane versions within them."""
    tx, principal = call.tx, call.principal
    if principal.reads is None:
        return {}
    lanes = [
        f"{version} {lane.id}"
        for lane in filter(principal.sees_lane, tx.lanes.everything())
        for version in range(lane.version + 1)
        if not version or principal.sees_version(tx.plan(lane.id, version))
    ]
    return {"places": ["", *principal.reads], "lanes": ["0 ", *lanes]}


def require_known(call: Call, lane: str | None, place: str | None) -> None:
    """A misspelt filter must not pass for an empty history. Removed ones keep theirs."""
    catalog, principal = call.tx.catalog, call.principal
    if lane is not None:
        known = [state.id for state in catalog.lanes.values() if principal.sees_lane(state)]
        if lane not in known:
            raise NotFound(f"There is no lane {lane!r}. {suggest(lane, known)}", lane=lane)
    if place is not None:
        principal.require_places([place], writing=False)
        if place not in catalog.places:
            call.tx.place(place)


def filters(call: Call, **wanted: Any) -> dict[str, Any]:
    """Those of FILTERS that are given, checked, and those that the caller's view adds."""
    require_known(call, wanted.get("lane"), wanted.get("place"))
    for kind in wanted.get("types") or ():
        if kind not in TYPES:
            raise Invalid(f"There is no type of event {kind[:80]!r}. {suggest(kind[:80], TYPES)}")
    return {name: value for name, value in wanted.items() if value is not None} | visibility(call)


def page_of_events(call: Call, after: int, limit: int, **wanted: Any) -> tuple[list[Event], bool]:
    """The next events that pass the filters, and whether more may follow."""
    given = filters(call, after=after, **wanted)
    rows = call.tx.session.rows(_whole_events_where(*given), limit=limit, **given)
    return list(map(Event._make, rows)), len(rows) == limit and rows[-1][0] < call.tx.last_event


def each_event(call: Call, **wanted: Any) -> Iterator[list[Event]]:
    """All the events that pass the filters, some at a time."""
    page, more = page_of_events(call, 0, EVENTS_PER_READ, **wanted)
    yield page
    while more:
        page, more = page_of_events(call, page[-1].id, EVENTS_PER_READ, **wanted)
        yield page


@operation("history.events", "read")
def read_events(
    call: Call,
    lane: str | None = None,
    place: str | None = None,
    since: float | None = None,
    until: float | None = None,
    types: list[str] | None = None,
    after: int = 0,
    limit: PositiveInt = 1000,
) -> dict[str, Any]:
    """A page of events, oldest first, as columns. While `next` is set, pass it as `after`.

    `since` and `until` are seconds since 1970, `at` is microseconds, and `detail` is JSON text.
    `latest` is the newest event's id.
    """
    given = filters(
        call, after=after, lane=lane, place=place, since=since, until=until, types=types
    )
    columns = call.tx.session.columns(_events_where(*given), limit=limit, **given)
    ids = columns["id"]
    more = len(ids) == limit and ids[-1] < call.tx.last_event
    return {"columns": columns, "next": ids[-1] if more else None, "latest": call.tx.last_event}


@operation("history.in_flight", "read")
def in_flight(call: Call) -> list[dict[str, Any]]:
    """The fires that have begun and not ended."""
    rows = []
    for row in call.tx.session.rows(statements.all_claims):
        if call.principal.sees_lane(call.tx.lanes[row[1]]):
            progress = claims.progress_of(row)
            status = "running" if row[3] else "suspended" if progress.awaits else "retrying"
            about = {"lane": row[1], "version": row[2], "status": status, "started": row[4]}
            rows.append(about | {"attempts": progress.failures + progress.crashes + 1})
    return rows


@operation("history.usage", "read")
def usage(call: Call) -> list[dict[str, Any]]:
    """What each lane has ever done and spent, costliest first. An unknown cost is null."""
    lanes = filter(call.principal.sees_lane, call.tx.lanes.everything())
    rows = [_usage(lane) for lane in lanes if lane.turn or not lane.removed]
    return sorted(
        rows,
        key=lambda row: (
            row["cost_usd"] is None,
            row["cost_usd"] or 0,
            row["input_tokens"] + row["output_tokens"],
            row["fires"],
        ),
        reverse=True,
    )


def _usage(lane: LaneState) -> dict[str, Any]:
    asked, ticked = lane.on_demand, lane.scheduled
    used: Usage = asked.usage + ticked.usage
    return {
        "lane": lane.id,
        "kind": lane.wiring.kind,
        "trigger": "scheduled" if lane.wiring.scheduled else "on demand",
        "fires": asked.fires + ticked.fires,
        "failures": asked.failures + ticked.failures,
        **{name: getattr(used, name) for name in USAGE_COLUMNS},
        "seconds": asked.seconds + ticked.seconds,
        "scheduled_fires": ticked.fires,
        "scheduled_cost_usd": ticked.usage.cost_usd,
        "on_demand_fires": asked.fires,
        "on_demand_cost_usd": asked.usage.cost_usd,
    }


@operation("history.schedules", "read")
def schedules(call: Call) -> list[dict[str, Any]]:
    """Each scheduled lane, with its last tick and its next."""
    return [
        {
            "lane": lane.id,
            "schedule": str(call.tx.plan(lane.id, lane.version).inscription.schedule),
            "running": lane.running,
            "next": lane.due or None,
            "last": lane.last_tick or None,
            "fires": lane.scheduled.fires,
            "failures": lane.scheduled.failures,
        }
        for lane in call.tx.lanes.current()
        if lane.wiring.scheduled and call.principal.sees_lane(lane)
    ]
