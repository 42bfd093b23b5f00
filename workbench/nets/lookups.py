"""Finding tokens by their fields' values in a large place, without reading them all each time.

An index lives in this process's memory, and is filled by the scans that queries make anyway. It
only narrows the candidates: they are read from the caller's snapshot, and the query decides.
"""

import threading
from array import array
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from itertools import islice
from weakref import WeakKeyDictionary

from sqlalchemy import literal_column

from workbench.core.tokens import Token
from workbench.engine import tokens
from workbench.engine.transaction import Transaction
from workbench.language.query import Lookup, Query
from workbench.runner import Call, Runner
from workbench.store import statements
from workbench.store.blobs import read_token
from workbench.store.schema import versions

LARGE_PLACE = 2000
MAX_INDEXES = 16
"""For each model."""

Found = tuple[Token, bool]

# "!=" keeps the planner on the new rows, and off the index of all that were ever revised.
_revised_since = statements.versions_in_place.where(versions.c.version != literal_column("1"))


class _Index:
    """Pairs of a hash and a token's id, at 16 bytes each. One that goes stale does no harm."""

    def __init__(self, tx: Transaction) -> None:
        self._lock = threading.Lock()
        self._hashes, self.ids = bytearray(), array("q")
        # It has every token with an id up to `_upto`, as they were at this tick.
        self._upto, self._tick, self._last_version = 0, tx.tick, tx.last_version

    def candidates(
        self, tx: Transaction, place: str, lookup: Lookup, after: int
    ) -> Iterator[Found]:
        with self._lock:
            # An older snapshot may hold tokens that were gone when the index was filled.
            upto = self._catch_up(tx, place, lookup) if tx.tick >= self._tick else 0
            count = len(self.ids) if upto else 0
        yield from _read(tx, place, self._holders(lookup.wanted, count, after, upto))
        previous = max(after, upto)
        for found in tokens.scan(tx.session, place, previous):
            with self._lock:
                if (self._upto, self._tick) == (previous, tx.tick):
                    self._add(lookup, found[0])
                    self._upto = found[0].id
            previous = found[0].id
            yield found

    def _add(self, lookup: Lookup, token: Token) -> None:
        self._hashes += _hashed(lookup.key_of(token.data))
        self.ids.append(token.id)

    def _catch_up(self, tx: Transaction, place: str, lookup: Lookup) -> int:
        after, session = self._last_version, tx.session
        while rows := session.rows(_revised_since, of_place=place, after=after, limit=512):
            for row in rows:
                self._add(lookup, read_token(session, row))
            after = rows[-1][0]
        self._tick, self._last_version = tx.tick, tx.last_version
        return self._upto

    def _holders(self, key: Hashable, count: int, after: int, upto: int) -> list[int]:
        wanted, found, at = _hashed(key), set(), -1
        while (at := self._hashes.find(wanted, at + 1, count * 8)) >= 0:
            found.add(self.ids[at // 8])
        return sorted(token_id for token_id in found if after < token_id <= upto)


def _hashed(key: Hashable) -> bytes:
    return hash(key).to_bytes(8, signed=True)


def _read(tx: Transaction, place: str, ids: list[int]) -> Iterator[Found]:
    left, session = iter(ids), tx.session
    while some := list(islice(left, 64)):
        for row in session.rows(statements.read_tokens, of_lane="", of_place=place, ids=some):
            yield read_token(session, row), bool(row[11])


_indexes: WeakKeyDictionary[Runner, OrderedDict[Hashable, _Index]] = WeakKeyDictionary()
_lock = threading.Lock()


def candidates(call: Call, place: str, query: Query, after: int = 0) -> Iterator[Found]:
    """Every token that may match, oldest first. Only for an operation that reads a snapshot."""
    tx, lookup = call.tx, query.lookup
    size = tx.place(place).count
    if lookup and size >= LARGE_PLACE:
        with _lock:
            known, name = _indexes.setdefault(call.runner, OrderedDict()), (place, lookup.fields)
            index = known.pop(name, None)
            # The first query only asks for an index, since alone it is quicker without.
            if index and len(index.ids) <= 3 * size:
                known[name] = index
                return index.candidates(tx, place, lookup, after)
            known[name] = _Index(tx)
            if len(known) > MAX_INDEXES:
                known.popitem(last=False)
    return tokens.scan(tx.session, place, after, query.needles)
