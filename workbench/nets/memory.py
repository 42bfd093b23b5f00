"""Memories: tokens with a text, tags and links to each other, in an ordinary place."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from workbench.core.spec import Spec
from workbench.core.tokens import Token
from workbench.core.values import Data, iso
from workbench.engine import tokens
from workbench.engine.transaction import Transaction, key_of
from workbench.errors import Invalid, NotFound
from workbench.nets import places
from workbench.operations import ReadablePlace, Serial, WritablePlace, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.blobs import read_token

if TYPE_CHECKING:
    from workbench.nets.text_index import TextIndex

SHARED = "memory"
"""The place that is meant where none is named. Whoever may write can create it."""
MAX_TEXT = 100_000
MAX_QUERY = 4000
RELATED = "related"

Label = Annotated[str, Field(min_length=1, max_length=100)]
Tags = Annotated[list[Label], Field(max_length=50)]
Limit = Annotated[int, Field(ge=1, le=1000, description="At most this many.")]


class Link(Spec):
    to: Annotated[int, Field(ge=1, lt=2**62)]
    relation: Label = RELATED


def _listed(value: Any) -> list[Any]:
    return value if type(value) is list else [] if value is None else [value]


def _links_in(data: Data) -> Iterator[tuple[int, Any]]:
    """Anyone may put a token in the place, so what is no link is passed over."""
    for link in _listed(data.get("links")):
        to = link.get("to") if type(link) is dict else link
        if type(to) is int and 0 < to < 2**62:
            yield to, link.get("relation", RELATED) if type(link) is dict else RELATED


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if type(value) in (str, int, float):
            yield str(value)
        elif type(value) in (list, dict):
            yield from _texts(value.values() if type(value) is dict else value)


def _tag(name: str) -> str:
    return f"#{name.strip().casefold()}"


def _describe(data: Data) -> tuple[str, list[str]]:
    if len(data) == 1 and type(text := data.get("text")) is str:
        return text, []
    labels = [_tag(tag) for tag in _listed(data.get("tags")) if type(tag) is str]
    links = [f">{to}" for to, _ in _links_in(data)]
    values = (value for name, value in data.items() if not (links and name == "links"))
    return " ".join(_texts(values)), labels + links


def _searching(call: Call, place: str) -> AbstractContextManager[tuple["TextIndex", Transaction]]:
    from workbench.nets.text_index import searching  # it loads numpy

    return searching(call.runner, place, _describe)


def _read(tx: Transaction, place: str, ids: Iterable[int]) -> dict[int, Token]:
    rows = tx.session.rows(statements.read_tokens, of_lane="", of_place=place, ids=list(ids))
    return {row[1]: read_token(tx.session, row) for row in rows}


def _require(tx: Transaction, place: str, ids: list[int]) -> dict[int, Token]:
    found = _read(tx, place, ids)
    if missing := set(ids) - found.keys():
        raise NotFound(
            f"There is no memory {min(missing)} in {place!r}. Take an id from what recall gives.",
            token=min(missing),
        )
    return found


def _row(token: Token) -> dict[str, Any]:
    return {"id": token.id, "data": token.data, "author": token.author, "at": iso(token.at)}


def _saying(tx: Transaction, place: str, text: str) -> Token | None:
    """The place's keys rule out a new text, so only a repeat costs a scan."""
    tokens.remember_keys(tx, place, "text")
    if not tokens.known_keys(tx, place, "text", [key_of({"text": text}, "text") or ""]):
        return None
    tx.flush()
    candidates = (token for token, _ in tokens.scan(tx.session, place, 0, [text]))
    return next((token for token in candidates if token.data.get("text") == text), None)


def _joined(old: Any, new: list[Any]) -> list[Any]:
    joined = list(_listed(old))
    joined.extend(item for item in new if item not in joined)
    return joined


@operation("memory.write", "write")
def write(
    call: Call,
    text: Annotated[
        str, Field(max_length=MAX_TEXT, description="One fact, in words that stand on their own.")
    ],
    tags: Annotated[Tags | None, Field(description="Labels to find it by.")] = None,
    links: Annotated[
        list[Serial | Link] | None,
        Field(
            max_length=100,
            description='Related memories: ids, or such as {"to": 12, "relation": "caused by"}.',
        ),
    ] = None,
    replaces: Annotated[
        Serial | None, Field(description="The id of a memory to correct. It keeps that id.")
    ] = None,
    pinned: Annotated[
        bool | None, Field(description="A persona is shown a pinned memory with every message.")
    ] = None,
    place: WritablePlace = SHARED,
) -> dict[str, Any]:
    """Remember something for later. The same text is kept once, and gains the tags and links."""
    tx = call.tx
    if not (text := text.strip()):
        raise Invalid("The memory has no text. Say what to remember.")
    call.principal.require_places([place], writing=False)
    if place == SHARED:
        tokens.add_place(tx, place, call.actor)
    tx.place(place)
    linked = [
        link if isinstance(link, Link) else Link.model_construct(to=link) for link in links or ()
    ]
    named = [link.to for link in linked] + ([] if replaces is None else [replaces])
    if named:
        tx.flush()
    known = _require(tx, place, named) if named else {}
    old = _saying(tx, place, text) if replaces is None else known[replaces]
    data = (old.data if old else {}) | {"text": text}
    for name, more in (("tags", tags), ("links", [link.model_dump() for link in linked])):
        if more:
            data[name] = _joined(data.get(name), more)
    if pinned is not None:
        data["pinned"] = pinned
    if old is None:
        return {"id": places.put(call, place, [data])["ids"][0], "outcome": "created"}
    if data == old.data:
        return {"id": old.id, "outcome": "unchanged"}
    places.update(call, place, data, ids=[old.id])
    return {"id": old.id, "outcome": "changed"}


@operation("memory.forget", "write")
def forget(
    call: Call,
    ids: Annotated[list[Serial], Field(description="The memories' ids.")],
    place: WritablePlace = SHARED,
) -> int:
    """Delete memories that are wrong or no longer needed. History keeps what they said."""
    return places.delete(call, place, ids=ids)


@operation("memory.recall", "read", "own")
def recall(
    call: Call,
    query: Annotated[
        str,
        Field(max_length=MAX_QUERY, description="Plain words. With none, the newest are given."),
    ] = "",
    tags: Annotated[Tags | None, Field(description="Only memories with all of these.")] = None,
    limit: Limit = 10,
    place: ReadablePlace = SHARED,
) -> list[dict[str, Any]]:
    """Search memories by their words, best match first."""
    if place == SHARED and call.tx.places.peek(place) is None:
        return []
    with _searching(call, place) as (index, tx):
        ranked = dict(index.search(query, map(_tag, tags or ()), limit))
        found = _read(tx, place, ranked)
    return [_row(found[one]) | {"score": round(score, 3)} for one, score in ranked.items()]


@operation("memory.follow", "read", "own")
def follow(
    call: Call,
    id: Annotated[Serial, Field(description="The memory to start from.")],
    depth: Annotated[int, Field(ge=1, le=100, description="How many links to go along.")] = 1,
    relation: Annotated[str | None, Field(description="Only links of this relation.")] = None,
    limit: Limit = 50,
    place: ReadablePlace = SHARED,
) -> dict[str, Any]:
    """The memories that one links to ("out") and that link to it ("in"), nearest first."""
    rows: list[dict[str, Any]] = []
    with _searching(call, place) as (index, tx):
        queue, seen = [(_require(tx, place, [id])[id], 0)], {id}
        for here, steps in queue:
            for there, name, way in _neighbours(index, tx, here) if steps < depth else ():
                if there.id in seen or relation not in (None, name):
                    continue
                if len(rows) == limit:
                    return {"memories": rows, "more": True}
                seen.add(there.id)
                queue.append((there, steps + 1))
                link = {"from": here.id, "relation": name, "direction": way, "depth": steps + 1}
                rows.append(_row(there) | link)
    return {"memories": rows, "more": False}


def _neighbours(
    index: "TextIndex", tx: Transaction, here: Token
) -> Iterator[tuple[Token, Any, str]]:
    outward = list(_links_in(here.data))
    targets = _read(tx, here.place, (to for to, _ in outward))
    yield from ((targets[to], name, "out") for to, name in outward if to in targets)
    inward = [one for one, _ in index.search("", [f">{here.id}"], None)]
    for start in range(0, len(inward), 256):
        for source in reversed(_read(tx, here.place, inward[start : start + 256]).values()):
            yield from (
                (source, name, "in") for to, name in _links_in(source.data) if to == here.id
            )
