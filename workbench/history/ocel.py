"""The log as the events and objects of OCEL 2.0, the standard of object-centric process mining."""

from collections import defaultdict
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from workbench.core import events
from workbench.core.events import Event
from workbench.core.tokens import Token
from workbench.core.values import iso
from workbench.engine.tokens import read_versions
from workbench.history.lineage import revisions
from workbench.history.tables import MAX_PAGE, PAGE_BYTES, page_of_events
from workbench.operations import Serial, operation
from workbench.runner import Call

Json = dict[str, Any]
EVENTS_PER_READ = 256

_VERBS = {
    events.TOKEN_ADDED: "added to",
    events.TOKEN_UPDATED: "updated in",
    events.TOKEN_DELETED: "deleted from",
    events.TOKEN_EVICTED: "evicted from",
    events.TOKEN_WITHDRAWN: "withdrawn from",
    events.TOKEN_RESTORED: "restored to",
}
_OUTCOMES = {
    events.FIRE_SUCCEEDED: "",
    events.FIRE_FAILED: " (failed)",
    events.FIRE_PARKED: " (parked)",
}
_time = lru_cache(maxsize=1024)(iso)


@operation("history.ocel", "read")
def ocel(
    call: Call,
    since: float | None = None,
    until: float | None = None,
    after: Serial = 0,
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 20,
) -> Json:
    """A page of OCEL 2.0 events, and the objects that they touch, which later pages may repeat.

    `since` and `until` are seconds since 1970. While `next` is set, pass it as `after`.
    """
    wanted = {"since": since, "until": until, "types": [*_VERBS, *_OUTCOMES]}
    page, more = page_of_events(call, after, limit, **wanted)
    session, rows, read, size = call.tx.session, list[Json](), dict[int, Token](), 0
    while len(rows) < len(page) and size < PAGE_BYTES:
        some = page[len(rows) : len(rows) + EVENTS_PER_READ]
        seqs = {seq for event in some for seq in (*event.read(), *event.produced())}
        found = read_versions(session, seqs - read.keys())
        ids = list({token.id for token in found.values()})
        found |= read_versions(session, {*ids, *revisions(session, ids)} - found.keys())
        size += sum(len(token.text) for token in found.values())
        read |= found
        rows += (_event(event, read) for event in some)
    following = page[len(rows) - 1].id if more or len(rows) < len(page) else None
    return {
        "events": rows,
        "objects": _objects(read),
        "next": following,
        "latest": call.tx.last_event,
    }


def _event(event: Event, read: dict[int, Token]) -> Json:
    details, facts = event.details(), dict[str, Any](actor=event.actor)
    if event.type in _OUTCOMES:
        kind = event.lane + _OUTCOMES[event.type]
        facts |= {"lane_version": event.version, "duration": event.duration}
        if usage := details.get("usage"):
            facts |= {"llm": usage["llm"], "cost_usd": usage.get("cost_usd", 0.0)}
        facts["cause"] = details.get("cause")
    else:
        kind = f"{_VERBS[event.type]} {event.place}"
    roles = dict.fromkeys(event.read(), "read")
    roles |= dict.fromkeys(event.read(but=details.get("kept", ())), "consumed")
    roles |= dict.fromkeys(event.produced(), "produced")
    related = {f"token {read[seq].id}": role for seq, role in roles.items()}
    if event.type == events.TOKEN_UPDATED:
        related = dict.fromkeys(related, "updated")
    # What a fire only consults, such as a table of rules, is no case of its own.
    own = [s for s, role in roles.items() if role != "read" or read[s].id == event.token]
    related |= {f"case {read[seq].correlation}": "case" for seq in own}
    return {
        "id": f"event {event.id}",
        "type": kind,
        "time": _time(event.at),
        "attributes": [{"name": n, "value": v} for n, v in facts.items() if v is not None],
        "relationships": _relationships(related),
    }


def _relationships(related: dict[str, str]) -> list[Json]:
    return [{"objectId": name, "qualifier": role} for name, role in related.items()]


def _objects(read: dict[int, Token]) -> list[Json]:
    lives = defaultdict(list)
    for _, version in sorted(read.items()):
        lives[version.id].append(version)
    cases = {f"case {version.correlation}": None for version in read.values()}
    objects: list[Json] = [
        {"id": case, "type": "case", "attributes": [], "relationships": []} for case in cases
    ]
    for token, life in lives.items():
        attributes, before = list[Json](), dict[str, Any]()
        for version in life:
            attributes += (
                {"name": name, "time": _time(version.at), "value": value}
                for name, value in version.data.items()
                if value is not None and (name not in before or before[name] != value)
            )
            before = version.data
        belongs = {f"case {version.correlation}": "case" for version in life}
        objects.append(
            {"id": f"token {token}", "type": f"{life[0].place} token", "attributes": attributes}
            | {"relationships": _relationships(belongs)}
        )
    return objects
