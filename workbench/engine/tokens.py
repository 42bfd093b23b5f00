"""Changes to places and their tokens that no fire makes."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

from workbench.core import events
from workbench.core.inscription import check_id
from workbench.core.tokens import Token
from workbench.core.values import Data, decode, encode, encode_given
from workbench.engine.state import PARKED_UNKNOWN, PlaceState
from workbench.engine.transaction import Transaction, key_of
from workbench.errors import Invalid, Refused, suggest
from workbench.store import schema, statements
from workbench.store.blobs import read_token
from workbench.store.session import Session

CHUNK = 4096


def add_place(tx: Transaction, name: str, actor: str) -> PlaceState:
    if tx.places.peek(name) is None:
        try:
            check_id(name)
        except ValueError as error:
            raise Invalid(f"Place {error}") from None
        if tx.lanes.peek(name):
            raise Refused(f"{name!r} is a lane, so a place cannot have that id. Choose another.")
        tx.places[name] = PlaceState(name)
        tx.record(events.PLACE_ADDED, actor, place=name)
    return tx.places[name]


def remove_place(tx: Transaction, name: str, actor: str) -> None:
    place = tx.place(name)
    if place.count:
        raise Refused(
            f"Place {name!r} still holds {place.count:,} tokens. Export or delete them first.",
            place=name,
        )
    users = [lane.id for lane in tx.lanes.current() if name in lane.wiring.places]
    for attempt in tx.session.rows(statements.all_claims):
        postsets = tx.plan(*attempt[1:3]).inscription.postsets.values()
        users += [attempt[1] for postset in postsets if postset.place_id == name]
    if users:
        raise Refused(
            f"Place {name!r} is used by {', '.join(map(repr, sorted(set(users))))}. Remove or "
            "change those lanes first, and let their fires end.",
            place=name,
        )
    tx.flush()
    tx.session.run(statements.forget_place_keys, of_place=name)
    tx.places[name] = PlaceState(name, removed=True)
    tx.record(events.PLACE_REMOVED, actor, place=name)


def correlation_of(data: Data) -> str:
    given = data.get("_correlationId")
    return str(given)[:200].replace("\0", "") if type(given) in (str, int) else ""


def put(
    tx: Transaction,
    name: str,
    items: Sequence[Any],
    actor: str,
    key: str | None = None,
    token_name: str | None = None,
    progress: Callable[[int], None] | None = None,
    descent: tuple[str, str] = ("", ""),
) -> list[int]:
    """The ids of the tokens added. With `key`, those that the place has had are left out.

    `descent` is the visits and correlation id of the fire that puts them, if one does.
    """
    visits, inherited = descent
    tx.place(name)
    if key is not None:
        remember_keys(tx, name, key)
    extra = encode({"name": token_name}) if token_name else ""
    ids: list[int] = []
    for start in range(0, len(items), CHUNK):
        if start:
            tx.flush()
        chunk = items[start : start + CHUNK]
        entries: Iterable[tuple[str, Data]] = map(_checked, chunk, range(start, len(items)))
        if key is not None:
            entries = _unseen(tx, name, key, list(entries), start)
        for text, data in entries:
            correlation = correlation_of(data) if "_correlationId" in data else ""
            token = tx.keep(0, 1, name, actor, correlation or inherited, visits, extra, text, data)
            tx.add(token)
            tx.record(events.TOKEN_ADDED, actor, place=name, token=token.id, output=token.seq)
            ids.append(token.id)
        if progress:
            progress(start + len(chunk))
    return ids


def _checked(item: Any, position: int) -> tuple[str, Data]:
    try:
        text = encode_given(item)
        if text[0] != "{":
            raise Invalid(
                f"A token is a JSON object, not a {type(item).__name__}. "
                'Give a dict, such as {"value": ...}.'
            )
    except Invalid as error:
        raise Invalid(f"Item {position + 1}: {error} Nothing was added.", **error.facts) from None
    return text, decode(text)


def _unseen(
    tx: Transaction, place: str, field: str, entries: list[tuple[str, Data]], start: int
) -> Iterator[tuple[str, Data]]:
    keys = []
    for position, (_, data) in enumerate(entries, start + 1):
        if (key := key_of(data, field)) is None:
            hint = "It is empty there." if field in data else suggest(field, data)
            raise Invalid(f"Item {position} has no key {field!r}, so nothing was added. {hint}")
        keys.append(key)
    known = known_keys(tx, place, field, keys)
    for key, entry in zip(keys, entries, strict=True):
        if key not in known:
            known.add(key)
            yield entry


def known_keys(tx: Transaction, place: str, field: str, keys: list[str]) -> set[str]:
    stored = tx.session.column(
        statements.accepted_keys, of_place=place, of_field=field, values=keys
    )
    return {*stored, *(key for key in keys if (place, field, key) in tx.keys)}


def remember_keys(tx: Transaction, name: str, field: str) -> None:
    """From now on the place keeps this field's values, starting with all that it has held."""
    place = tx.places[name]
    if field in place.keyed:
        return
    if not field or not field.isprintable() or len(field) > 200:
        raise Invalid(f"{field[:40]!r} is not a field name. Name the field that holds the key.")
    place.keyed += (field,)
    after = 0
    if place.newest:
        tx.flush()
    while place.newest and (
        rows := tx.session.rows(statements.versions_in_place, of_place=name, after=after, limit=512)
    ):
        keys = (key_of(read_token(tx.session, row).data, field) for row in rows)
        tx.session.insert(schema.accepted, [(name, field, key) for key in {*keys} if key], "ignore")
        after = rows[-1][0]


def scan(
    session: Session, place: str, after: int = 0, needles: Sequence[str] = ()
) -> Iterator[tuple[Token, bool]]:
    """The tokens of a place, oldest first, and whether each is claimed.

    Those that hold none of the `needles` as a string may be left out.
    """
    limit, given = 16, {"of_lane": "", "of_place": place}
    statement = statements.tokens_after
    if needles:
        statement = statements.tokens_containing
        given["needle"] = re.sub(r"[%_!]", r"!\g<0>", encode(max(needles, key=len))[:200])
    while rows := session.rows(statement, after=after, limit=limit, **given):
        for row in rows:
            yield read_token(session, row), bool(row[11])
        if len(rows) < limit:
            return
        after, limit = rows[-1][1], min(limit * 8, 1024)


def read_versions(session: Session, seqs: Iterable[int]) -> dict[int, Token]:
    rows = session.rows(statements.read_versions, seqs=list(seqs))
    return {row[0]: read_token(session, row) for row in rows}


def refuse_claimed(found: Iterable[tuple[Token, bool]], verb: str) -> list[Token]:
    tokens = []
    for token, claimed in found:
        if claimed:
            raise Refused(
                f"Token {token.id} in {token.place!r} is claimed by a fire in flight, so nothing "
                f"was {verb}. Stop the lane, let the fire end, and try again.",
                token=token.id,
            )
        tokens.append(token)
    return tokens


def next_version(tx: Transaction, old: Token, data: Data, actor: str, only: str = "") -> Token:
    """A person's version of a token, whose line of descent starts afresh."""
    extras = {"created": old.at} | old.extras() | {"only": only}
    extra = encode({name: value for name, value in extras.items() if value})
    text = encode_given(data)
    correlation = correlation_of(data) or old.correlation
    return tx.keep(
        old.id, old.version + 1, old.place, actor, correlation, "", extra, text, decode(text)
    )


def update(tx: Transaction, changes: list[tuple[Token, Data]], actor: str) -> None:
    """The caller has flushed, and has checked that none of the tokens is claimed."""
    ids = [token.id for token, _ in changes]
    # An effect that may have happened must not be repeated just because its input was edited.
    held = [
        mark for mark in tx.session.rows(statements.marks_on, ids=ids) if mark[3] == PARKED_UNKNOWN
    ]
    holders = defaultdict(list)
    for mark in held:
        holders[mark[0]].append(mark[1])
    tx.session.run(statements.unmark_tokens, ids=ids)
    tx.marks += held
    for old, data in changes:
        new = next_version(tx, old, data, actor)
        tx.revise(new)
        tx.record(
            events.TOKEN_UPDATED,
            actor,
            place=old.place,
            token=old.id,
            inputs={"token": old.seq},
            output=new.seq,
            detail={"still_parked": holders[old.id]} if old.id in holders else None,
        )
    tx.flush()


def share_reserved(tx: Transaction, lane: str, places: Iterable[str], actor: str) -> None:
    """Let any lane have the inputs that `redo` returned for one that no longer takes them."""
    tx.flush()
    for place in sorted(places):
        rows = tx.session.rows(statements.reserved_tokens, of_lane="", of_place=place)
        free = [read_token(tx.session, row) for row in rows if not row[11]]
        if stranded := [token for token in free if token.extras().get("only") == lane]:
            update(tx, [(token, token.data) for token in stranded], actor)


def delete(tx: Transaction, place: str, token_id: int, seq: int, actor: str, kind: str) -> None:
    tx.remove(place, token_id, seq)
    tx.record(kind, actor, place=place, token=token_id, inputs={"token": seq})


def evict(tx: Transaction, among: Container[str] | None = None) -> None:
    """Bring the places that lanes have just written to back within their `retain`."""
    for place in [place for place in tx.retain if among is None or place in among]:
        if (excess := tx.places[place].count - tx.retain.pop(place)) > 0:
            tx.flush()
            oldest = tx.session.rows(statements.evictable_tokens, of_place=place, limit=excess)
            for token_id, seq in oldest:
                delete(tx, place, token_id, seq, "system", events.TOKEN_EVICTED)
