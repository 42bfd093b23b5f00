"""What differs between two models, two moments, or two versions of a lane."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import select

from workbench.core.events import FIRE_SUCCEEDED, FIRES
from workbench.core.outcome import Usage
from workbench.engine.pump import PAUSED
from workbench.errors import NotFound, Refused
from workbench.history.past import ask
from workbench.history.recollection import spent_by
from workbench.history.tables import each_event
from workbench.language import identity
from workbench.operations import LaneId, Serial, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.schema import versions

Json = dict[str, Any]
Ask = Callable[[str, Json], Any]
"""Runs a reading operation on one side."""

TOKENS_PER_PAGE = 20_000
_MISSING: Any = object()
_places = select(versions.c.event, versions.c.place).where(Among(versions.c.seq, "seqs"))


@operation("history.outline", "read")
def outline(call: Call) -> Json:
    """A model less its tokens: places, lanes with their inscriptions, and an admin's settings."""
    tx, principal = call.tx, call.principal
    lanes = list(filter(principal.sees_lane, tx.lanes.current()))
    parked = dict[str, int](
        tx.session.rows(statements.parked_counts, lanes=[lane.id for lane in lanes])
    )
    trusted = "admin" in principal.rights and principal.reads is None
    settings = {n: v for n, v in tx.catalog.settings.items() if trusted and v is not None}
    return {
        "place": {p.id: {"count": p.count} for p in tx.places.current() if principal.sees(p.id)},
        "lane": {
            lane.id: {"version": lane.version, "running": lane.running}
            | {"fires": lane.on_demand.fires + lane.scheduled.fires}
            | {"parked": parked.get(lane.id, 0)}
            | {"inscription": tx.plan(lane.id, lane.version).document}
            for lane in lanes
        },
        "setting": settings | {PAUSED: bool(tx.setting(PAUSED))},
    }


def differences(before: Ask, after: Ask) -> Iterator[Json]:
    old, new = before("history.outline", {}), after("history.outline", {})
    for kind in old:
        for name in old[kind] | new[kind]:
            sides = (side[kind].get(name, _MISSING) for side in (old, new))
            yield from _changes({"kind": kind, "id": name, "token": None}, *sides)
    for place in old["place"] | new["place"]:
        held = [
            _tokens(a, place) if place in s["place"] else []
            for a, s in ((before, old), (after, new))
        ]
        yield from _token_changes(place, *held)


def _changes(about: Json, old: Any, new: Any, field: str = "") -> Iterator[Json]:
    if type(old) is dict and type(new) is dict:
        for name in old | new:
            inner = f"{field}.{name}" if field else name
            yield from _changes(about, old.get(name, _MISSING), new.get(name, _MISSING), inner)
    elif type(old) is list and type(new) is list and len(old) == len(new):
        for position, sides in enumerate(zip(old, new, strict=True)):
            yield from _changes(about, *sides, field=f"{field}[{position}]")
    elif old is _MISSING or new is _MISSING or identity(old) != identity(new):
        change = "added" if old is _MISSING else "removed" if new is _MISSING else "changed"
        old, new = (None if side is _MISSING else side for side in (old, new))
        yield about | {"field": field or None, "change": change, "before": old, "after": new}


def _tokens(side: Ask, place: str) -> list[Json]:
    found, cursor = list[Json](), (0, 0)
    while cursor:
        page = side("place.query", {"place": place, "limit": TOKENS_PER_PAGE, "cursor": cursor})
        found += (
            {"id": token["id"], "data": token["data"], "line": token["meta"]["correlation_id"]}
            for token in page["tokens"]
        )
        cursor = page["next"]
    return found


def _token_changes(place: str, old: list[Json], new: list[Json]) -> Iterator[Json]:
    """Ids part ways at a fork, so tokens are matched by their data and their line of descent."""
    for token in (*old, *new):
        token["content"] = identity(token["data"])
    _, old, new = _match(old, new, lambda token: (token["line"], token["content"]))
    changed, old, new = _match(old, new, lambda token: token["line"])
    _, old, new = _match(old, new, lambda token: token["content"])
    pairs = [*changed, *((token, None) for token in old), *((None, token) for token in new)]
    for was, now in pairs:
        about = {"kind": "token", "id": place, "token": (now or was or {})["id"]}
        yield from _changes(about, *(side["data"] if side else _MISSING for side in (was, now)))


def _match(
    old: list[Json], new: list[Json], key: Callable[[Json], Any]
) -> tuple[list[tuple[Json, Json]], list[Json], list[Json]]:
    """The pairs that share a key, oldest with oldest, and what is left of each side."""
    waiting = defaultdict(list)
    for token in reversed(old):
        waiting[key(token)].append(token)
    pairs, added = [], []
    for token in new:
        if partners := waiting.get(key(token)):
            pairs.append((partners.pop(), token))
        else:
            added.append(token)
    paired = {was["id"] for was, _ in pairs}
    return pairs, [token for token in old if token["id"] not in paired], added


@operation("history.compare", "read")
def compare(
    call: Call,
    before: Serial,
    after: Serial | None = None,
    limit: Annotated[int, Field(ge=1, le=100_000)] = 100,
) -> Json:
    """What differs between the moments after two events; by default, between one and now.

    Gives the first `limit` changes to places, lanes, settings and tokens, and their `total`.
    """

    def at(event: int) -> Ask:
        return lambda name, arguments: ask(call, event, name, arguments)

    changes = list(differences(at(before), at(call.tx.last_event if after is None else after)))
    return {"changes": changes[:limit], "total": len(changes)}


@operation("lane.compare", "read")
def compare_versions(
    call: Call, lane: LaneId, before: Serial | None = None, after: Serial | None = None
) -> Json:
    """How two versions of a lane differ, in inscription and in what their fires did.

    By default, the current version and the one before it.
    """
    tx = call.tx
    newest = tx.lane(lane).version
    if newest == 1 and before is None:
        raise Refused(f"Lane {lane!r} has only one version, so there is nothing to compare.")
    after = newest if after is None else after
    before = after - 1 if before is None else before
    for version in (before, after):
        if not 1 <= version <= newest:
            raise NotFound(f"Lane {lane!r} has versions 1 to {newest}, not {version}.")
        if not call.principal.sees_version(tx.plan(lane, version)):
            raise Refused(f"Version {version} of {lane!r} uses places that you may not see.")
    about = {"id": lane, "token": None}
    old, new = (tx.plan(lane, version).document for version in (before, after))
    changes = [*_changes({"kind": "lane"} | about, old, new)]
    old, new = (_conduct(call, lane, version) for version in (before, after))
    changes += _changes({"kind": "fires"} | about, old, new)
    return {"before": before, "after": after, "changes": changes}


def _conduct(call: Call, lane: str, version: int) -> Json:
    count, failed, seconds, used, routes = 0, 0, 0.0, Usage(), Counter[str]()
    for fires in each_event(call, lane=lane, version=version, types=list(FIRES)):
        seqs = [seq for fire in fires for seq in fire.produced()]
        routes.update(place for _, place in sorted(set(call.tx.session.rows(_places, seqs=seqs))))
        count += len(fires)
        for fire in fires:
            failed += fire.type != FIRE_SUCCEEDED
            seconds += fire.duration
            if usage := spent_by({"usage": fire.details().get("usage")}):
                used += usage
    if not count:
        return {"count": 0}
    return {
        "count": count,
        "failure_rate": failed / count,
        "seconds_per_fire": seconds / count,
        "cost_usd_per_fire": used.cost_usd and used.cost_usd / count,
        "share_routed_to": {place: fires / count for place, fires in routes.items()},
    }
