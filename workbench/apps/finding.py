"""Finding the tokens that an action is about, without reading a large place each time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from workbench.engine.transaction import Transaction
from workbench.language import compile_query, identity
from workbench.language.query import Lookup
from workbench.nets import lookups
from workbench.nets.lookups import Found
from workbench.runner import Call
from workbench.store import statements
from workbench.store.blobs import read_token

Finder = Callable[[Call, str, str, Any], list[Found]]
"""Gives the tokens of a place whose field has a value, oldest first."""


def by_id(tx: Transaction, place: str, ids: list[int]) -> list[Found]:
    rows = tx.session.rows(statements.read_tokens, of_lane="", of_place=place, ids=ids)
    return [(read_token(tx.session, row), bool(row[11])) for row in rows]


def in_snapshot(call: Call, place: str, field: str, value: Any) -> list[Found]:
    lookup = Lookup(((field,),), lambda data: (identity(data.get(field)),), (identity(value),))
    needles = (value,) if isinstance(value, str) else ()
    query = replace(compile_query(""), lookup=lookup, needles=needles)
    found = lookups.candidates(call, place, query)
    return [one for one in found if lookup.key_of(one[0].data) == lookup.wanted]


def in_writer(call: Call, place: str, field: str, value: Any) -> list[Found]:
    """The index learns only what is committed, since this transaction may yet roll back."""
    tx, ids = call.tx, set[int]()
    tx.place(place)
    tx.flush()
    with call.runner.reader.snapshot() as committed:
        after = committed.last_version
        if committed.places.peek(place):
            found = in_snapshot(replace(call, tx=committed), place, field, value)
            ids.update(token.id for token, _ in found)
    since = statements.versions_in_place
    while rows := tx.session.rows(since, of_place=place, after=after, limit=512):
        ids.update(row[1] for row in rows)
        after = rows[-1][0]
    wanted = identity(value)
    return [
        one for one in by_id(tx, place, list(ids)) if identity(one[0].data.get(field)) == wanted
    ]
