"""Places and their tokens."""

from collections.abc import Iterator
from heapq import nsmallest
from itertools import islice
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from workbench.core import events
from workbench.core.tokens import ANSWERS, DECISIONS
from workbench.engine import tokens, trust
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, Refused
from workbench.language import NOW, Query, compile_query
from workbench.nets import lookups
from workbench.nets.lookups import Found
from workbench.operations import ReadablePlace, WritablePlace, operation
from workbench.operations.principal import ACCESS, APP
from workbench.runner import Call
from workbench.store import statements
from workbench.store.blobs import read_token

LOADED_FILES = ""
PAGE_BYTES = 32 * 1024 * 1024


@operation("place.add", "design")
def add(call: Call, place: WritablePlace, label: str | None = None) -> None:
    """Create a place. One that exists already is left as it is, but for its label."""
    state = tokens.add_place(call.tx, place, call.actor)
    state.label = label or state.label


@operation("place.remove", "design")
def remove(call: Call, place: WritablePlace) -> None:
    """Remove a place that is empty and that no lane uses."""
    tokens.remove_place(call.tx, place, call.actor)


@operation("place.restrict", "admin")
def restrict(
    call: Call, place: str, readers: list[str] | None = None, writers: list[str] | None = None
) -> None:
    """Let only these clients, or "agent:LANE", read or write a place. Null means all who may."""
    tx = call.tx
    access = {name: lists for name, lists in (tx.setting(ACCESS) or {}).items() if name != place}
    if place not in (tx.setting(ACCESS) or {}):
        tx.place(place)
    if readers is not None or writers is not None:
        trust.require_makers_among(tx, place, readers, writers)
        access[place] = {"readers": readers, "writers": writers}
    tx.change_setting(ACCESS, access or None, call.actor)


@operation("place.hold_decisions", "admin")
def hold_decisions(call: Call, place: str, holds: bool = True) -> None:
    """Mark a place as holding human decisions, which closes it to agents outright."""
    if holds:
        call.tx.place(place)
    trust.mark_decisions(call.tx, place, holds, call.actor)


def gate_behind(tx: Transaction, place: str) -> str | None:
    """The application whose actions alone write their decisions to this place."""
    if trust.holds_decisions(tx, place):
        for name, app in (tx.catalog.settings | tx.changed_settings).items():
            if app and name.startswith(APP) and place in app["decides"]:
                return name.removeprefix(APP)
    return None


def _refuse_decisions(tx: Transaction, place: str) -> None:
    if app := gate_behind(tx, place):
        raise Refused(f"{place!r} takes only the decisions of {app!r}. Do one of its actions.")
    if place == DECISIONS:
        raise Refused(f"{place!r} is a record. Decide with a proposal's approve() or reject().")
    if place == ANSWERS:
        raise Refused(f"{place!r} takes only answers to agents' questions. Use answer().")


@operation("place.put", "write")
def put(
    call: Call,
    place: WritablePlace,
    items: list[Any],
    key: str | None = None,
    name: str | None = None,
) -> dict[str, Any]:
    """Add tokens, all or none. With `key`, skip those whose key the place has ever accepted."""
    _refuse_decisions(call.tx, place)
    descent = call.principal.descent
    ids = tokens.put(call.tx, place, items, call.actor, key, name, call.progress, descent)
    return {"ids": ids, "skipped": len(items) - len(ids)}


@operation("place.load", "write")
def load(
    call: Call,
    place: WritablePlace,
    items: list[Any],
    file: str,
    digest: str,
    key: str | None = None,
    again: bool = False,
) -> dict[str, Any]:
    """Add a file's rows, unless the place has loaded that exact content before."""
    tx = call.tx
    tx.place(place)
    if not again and tokens.known_keys(tx, place, LOADED_FILES, [digest]):
        return {"ids": [], "skipped": len(items), "repeat": True}
    outcome = put(call, place, items, key)
    tx.keys.add((place, LOADED_FILES, digest))
    detail = {"file": file, "added": len(outcome["ids"]), "skipped": outcome["skipped"]}
    detail["digest"] = digest
    tx.record(events.PLACE_LOADED, call.actor, place=place, detail=detail)
    return outcome | {"repeat": False}


def _matching(tx: Transaction, candidates: Iterator[Found], query: Query) -> Iterator[Found]:
    accepts, joins, scope = query.accepts, query.joins, {NOW: tx.now}
    for found in candidates:
        data = found[0].data
        if (accepts is None or accepts(data)) and (joins is None or joins(data, scope)):
            yield found


def _select(
    tx: Transaction, candidates: Iterator[Found], query: Query, limit: int | None = None
) -> Iterator[Found]:
    """What the query selects, in its order; at most `limit` of them."""
    limits = [most for most in (limit, query.limit) if most is not None]
    found, most, rank = _matching(tx, candidates, query), min(limits, default=None), query.rank
    if rank is None:
        return islice(found, most)
    if most is None:
        return iter(sorted(found, key=lambda one: rank(one[0].data)))
    return iter(nsmallest(most, found, key=lambda one: rank(one[0].data)))


@operation("place.count", "read")
def count(call: Call, place: ReadablePlace, arcql: str | None = None) -> int:
    """How many tokens wait in a place, or match a query there."""
    if not arcql:
        return call.tx.place(place).count
    query = compile_query(arcql)
    found = _matching(call.tx, lookups.candidates(call, place, query), query)
    return sum(1 for _ in islice(found, query.limit))


@operation("place.query", "read")
def query(
    call: Call,
    place: ReadablePlace,
    arcql: str | None = None,
    limit: PositiveInt | None = 100,
    cursor: tuple[NonNegativeInt, NonNegativeInt] = (0, 0),
    meta: bool = True,
) -> dict[str, Any]:
    """A page of the tokens that match a query. While `next` is set, pass it as `cursor`."""
    compiled, (after, served) = compile_query(arcql or ""), cursor
    candidates = lookups.candidates(call, place, compiled, 0 if compiled.rank else after)
    if compiled.rank:
        ranked = _select(call.tx, candidates, compiled, limit and served + limit + 1)
        found = islice(ranked, served, None)
    else:
        left = None if compiled.limit is None else max(compiled.limit - served, 0)
        found = islice(_matching(call.tx, candidates, compiled), left)
    page: list[dict[str, Any]] = []
    size = 0
    for token, claimed in found:
        if limit and (len(page) == limit or size > PAGE_BYTES):
            return {"tokens": page, "next": (page[-1]["id"], served + len(page))}
        size += len(token.text)
        page.append({"id": token.id, "data": token.data})
        if meta:
            page[-1]["meta"] = token.meta() | {"claimed": claimed}
    return {"tokens": page, "next": None}


def _chosen(call: Call, place: str, ids: list[int] | None, arcql: str | None) -> Iterator[Found]:
    tx = call.tx
    call.principal.require_places([place], writing=False)
    _refuse_decisions(tx, place)
    tx.place(place)
    tx.flush()
    # As a query, blank text would choose every token.
    if (ids is None) != bool(arcql and arcql.strip()):
        raise Invalid('Say which tokens: give their ids, or a query. "FROM $" means all of them.')
    if ids is None:
        compiled = compile_query(arcql or "")
        return _select(tx, tokens.scan(tx.session, place, 0, compiled.needles), compiled)
    rows = tx.session.rows(statements.read_tokens, of_lane="", of_place=place, ids=ids)
    if missing := set(ids) - {row[1] for row in rows}:
        raise NotFound(
            f"There is no token {min(missing)} in {place!r}, so nothing was changed. A lane may "
            "have consumed it: see lineage().",
            token=min(missing),
        )
    return ((read_token(tx.session, row), bool(row[11])) for row in rows)


@operation("place.update", "write")
def update(
    call: Call,
    place: WritablePlace,
    data: dict[str, Any],
    ids: list[int] | None = None,
    arcql: str | None = None,
    replace: bool = False,
) -> int:
    """Lay `data` over the chosen tokens' fields, or replace them. Gives how many were chosen."""
    chosen = tokens.refuse_claimed(_chosen(call, place, ids, arcql), "updated")
    changes = [(token, data if replace else token.data | data) for token in chosen]
    tokens.update(call.tx, changes, call.actor)
    return len(changes)


@operation("place.delete", "write")
def delete(
    call: Call, place: WritablePlace, ids: list[int] | None = None, arcql: str | None = None
) -> int:
    """Delete the chosen tokens. History keeps what they held. Gives how many there were."""
    chosen = tokens.refuse_claimed(_chosen(call, place, ids, arcql), "deleted")
    for token in chosen:
        tokens.delete(call.tx, place, token.id, token.seq, call.actor, events.TOKEN_DELETED)
    return len(chosen)
