"""Agents' transcripts, as rows."""

from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import bindparam, select

from workbench.agents.journal import steps_of
from workbench.agents.steps import Briefed, Called, Replied, Step
from workbench.core import events as event_types
from workbench.core.events import FIRES, Event
from workbench.core.values import decode
from workbench.errors import NotFound, Refused
from workbench.history.tables import FILTERS, require_known
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.schema import events

COLUMNS = (
    *("transcript", "lane", "token", "turn", "kind", "text", "tool", "arguments", "result", "ok"),
    *("cause", "llm", "input_tokens", "output_tokens", "cost_usd", "at", "seconds", "event"),
)
_STEPS = [event_types.AGENT_PROMPT, event_types.AGENT_TURN, event_types.AGENT_TOOL]

_marked = select(*statements.EVENT_COLUMNS).where(events.c.detail.like(bindparam("mark")))
_newest_turn = (
    select(*statements.EVENT_COLUMNS)
    .where(FILTERS["lane"], events.c.type == event_types.AGENT_TURN)
    .order_by(events.c.id.desc())
    .limit(1)
)
_PAGES = {
    by_lane: _marked.where(
        *(FILTERS[name] for name in ("after", "types", "since", *["lane"] * by_lane))
    )
    .order_by(events.c.id)
    .limit(bindparam("limit"))
    for by_lane in (False, True)
}


@operation("agent.transcripts", "read")
def transcripts(
    call: Call,
    lane: str | None = None,
    fire: Serial | None = None,
    latest: bool = False,
    since: float = 0,
    cursor: Serial = 0,
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100,
) -> dict[str, Any]:
    """What agents were asked, replied and called, oldest first, with how each fire ended.

    For one transcript, give a fire's id or a transcript's as `fire`, or a lane with `latest`.
    While `next` is set, pass it as `cursor`.
    """
    require_known(call, lane, None)
    require_sees_transcripts(call)
    session = call.tx.session
    only = 0
    if fire is not None:
        rows = session.rows(statements.read_events, ids=[fire])
        event = Event._make(rows[0]) if rows else None
        if not (event and lane in (None, event.lane) and "transcript" in event.details()):
            raise NotFound(f"Fire {fire} has no transcript here. Take an id from fires().")
        only = event.details()["transcript"]
    elif latest and lane and (newest := session.row(_newest_turn, lane=lane)):
        only = Event._make(newest).details()["transcript"]
    given: dict[str, Any] = {"after": max(cursor, only - 1), "since": since, "limit": limit}
    given |= {"types": [*_STEPS, *FIRES], "mark": f'%"transcript":{only or ""}%'}
    given |= {} if lane is None else {"lane": lane}
    page = list(map(Event._make, session.rows(_PAGES[lane is not None], **given)))
    wanted = [e for e in page if (one := e.details().get("transcript")) and only in (0, one)]
    steps = iter(steps_of(session, [event for event in wanted if event.type in _STEPS]))
    return {
        "rows": [_row(event, next(steps) if event.type in _STEPS else None) for event in wanted],
        "next": page[-1].id if len(page) == limit else None,
    }


def require_sees_transcripts(call: Call) -> None:
    principal = call.principal
    if principal.reads is not None and not all(map(principal.sees, call.tx.catalog.places)):
        raise Refused(
            f"{principal.name} may read only some places, and a transcript may quote any. Ask the "
            "model's owner.",
            right="read",
        )


def _row(event: Event, step: Step | None) -> dict[str, Any]:
    details = event.details()
    row = {
        "transcript": details["transcript"],
        "lane": event.lane,
        "token": event.token or None,
        "at": event.at,
        "seconds": event.duration,
        "event": event.id,
    }
    match step:
        case Briefed():
            sent = {"system": step.system, "tools": step.tools}
            return row | {"kind": "prompt", "text": step.prompt, "arguments": sent}
        case Replied():
            names = ("llm", "input_tokens", "output_tokens", "cost_usd")
            used = {name: getattr(step.reply.usage, name) for name in names}
            return row | {"kind": "reply", "turn": step.turn, "text": step.reply.text, **used}
        case Called():
            made = {"tool": step.tool, "arguments": step.arguments, "result": decode(step.result)}
            ended = {"ok": not step.cause, "cause": step.cause or None}
            return row | {"kind": "tool", "turn": step.turn, **made, **ended}
        case _:
            ended = {"ok": event.type == event_types.FIRE_SUCCEEDED, "cause": details.get("cause")}
            return row | {"kind": "end", "text": details.get("error"), **ended}
