"""Recent events in a form that can be read as it is."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from sqlalchemy import ColumnElement, Select, bindparam, exists, or_, select

from workbench.core.events import Event
from workbench.core.values import iso
from workbench.errors import NotFound
from workbench.history.tables import FILTERS, filters
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.schema import events, versions
from workbench.store.session import Row, Session

TOKENS_SHOWN = 10
_BOOKKEEPING = ("kept", "parked", "freed", "still_parked", "state")


class _Version(NamedTuple):
    seq: int
    token: int
    place: str
    event: int
    correlation: str


_versions = select(*(versions.c[name] for name in _Version._fields))
_numbered = _versions.where(Among(versions.c.seq, "seqs")).order_by(versions.c.seq)
_correlated = _versions.where(versions.c.correlation == bindparam("correlation"))
_wrote_there = exists().where(
    versions.c.seq >= events.c.output,
    versions.c.seq < events.c.output + events.c.outputs,
    versions.c.place == bindparam("place"),
)
# An event's own columns tell only of its first input, so one with several is always a candidate.
_has_several_inputs = events.c.inputs.like("%,%")
_NARROWING: dict[str, ColumnElement[bool]] = FILTERS | {
    "before": events.c.id < bindparam("before"),
    "place": or_(events.c.place == bindparam("place"), _has_several_inputs, _wrote_there),
    "makers": or_(Among(events.c.id, "makers"), _has_several_inputs, Among(events.c.token, "ids")),
}


@cache
def _newest_where(*names: str) -> "Select[*Row]":
    conditions = (_NARROWING[name] for name in names if name != "ids")
    newest = select(*statements.EVENT_COLUMNS).where(*conditions).order_by(events.c.id.desc())
    return newest.limit(bindparam("limit"))


@operation("history.trail", "read")
def trail(
    call: Call,
    lane: str | None = None,
    place: str | None = None,
    correlation_id: str | int | None = None,
    types: list[str] | None = None,
    limit: Annotated[int, Field(ge=1, le=1000)] = 20,
    cursor: Serial | None = None,
) -> dict[str, Any]:
    """What happened, newest first: in the model, or to a lane, a place or a correlation id.

    Each event names the tokens that it read and wrote. While `next` is set, pass it as `cursor`.
    """
    session = call.tx.session
    correlation = None if correlation_id is None else str(correlation_id)
    given = filters(call, lane=lane, types=types or None, place=place)
    if correlation is not None:
        given |= _line_of(call, correlation)

    def matching(before: int) -> Iterator[dict[str, Any]]:
        statement = _newest_where("before", *given)
        while rows := session.rows(statement, before=before, limit=limit + 1, **given):
            for event in map(Event._make, rows):
                read, wrote = _read(session, event.read()), _read(session, event.produced())
                touched = (*read, *wrote)
                if place in (None, event.place, *(version.place for version in touched)) and (
                    correlation in (None, *(version.correlation for version in touched))
                ):
                    yield _row(event, read, wrote)
            if len(rows) <= limit:
                return
            before = rows[-1][0]

    page = list(islice(matching(call.tx.last_event + 1 if cursor is None else cursor), limit + 1))
    return {"events": page[:limit], "next": page[limit - 1]["id"] if len(page) > limit else None}


def _line_of(call: Call, correlation: str) -> dict[str, Any]:
    """The filters for the events that made or took the tokens that have this correlation id."""
    rows = [] if "\0" in correlation else call.tx.session.rows(_correlated, correlation=correlation)
    line = [v for v in map(_Version._make, rows) if v.place and call.principal.sees(v.place)]
    if not line:
        raise NotFound(
            f"No token has had the correlation id {correlation[:200]!r}. Take one from a token's "
            "meta, or from an event."
        )
    makers = sorted({version.event for version in line})
    return {"after": makers[0] - 1, "makers": makers, "ids": [version.token for version in line]}


def _read(session: Session, seqs: Iterable[int]) -> list[_Version]:
    wanted = list(seqs)
    return list(map(_Version._make, session.rows(_numbered, seqs=wanted))) if wanted else []


def _row(event: Event, read: list[_Version], wrote: list[_Version]) -> dict[str, Any]:
    details = event.details()
    row = {
        "id": event.id,
        "at": iso(event.at),
        "type": event.type,
        "actor": event.actor,
        "lane": event.lane,
        "version": event.version,
        "place": event.place,
        "correlation_id": next((version.correlation for version in (*read, *wrote)), None),
        **_listed("inputs", read),
        **_listed("outputs", wrote),
        "seconds": round(event.duration, 3),
        "detail": {name: value for name, value in details.items() if name not in _BOOKKEEPING},
    }
    return {name: value for name, value in row.items() if value}


def _listed(name: str, tokens: list[_Version]) -> dict[str, Any]:
    shown = [{"place": version.place, "token": version.token} for version in tokens[:TOKENS_SHOWN]]
    return {name: shown, f"{name}_cut_from": len(tokens) > TOKENS_SHOWN and len(tokens)}
