"""Ranked full-text search over a place, by BM25.

An index lives in this process's memory, so both stores search alike and neither keeps a second
copy. It is built at the first search, and brought up to date from the versions written since.
"""

import math
import threading
from array import array
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select

from workbench.core.values import Data, decode
from workbench.engine.transaction import Transaction
from workbench.language.words import STEM, differ_in_ending, may_inflect, words
from workbench.runner import Runner
from workbench.store import blobs
from workbench.store.schema import tokens, versions
from workbench.store.session import Row

MAX_INDEXES = 64
"""For each model."""
SATURATION, LENGTH_PENALTY = 1.2, 0.75
OTHER_FORM = 0.4
"""What "refunds" counts for in a search for "refund"."""

_PAGE = 2000
_LONGEST_CACHED = 24
_LOW = 2**32 - 1

_document = select(versions.c.seq, versions.c.token, versions.c.data).limit(bindparam("limit"))
_in_place = tokens.c.place == bindparam("of_place")
_waiting = (
    _document.select_from(tokens.join(versions, versions.c.seq == tokens.c.seq))
    .where(_in_place, tokens.c.id > bindparam("after"))
    .order_by(tokens.c.id)
)
_written = _document.where(
    versions.c.place == bindparam("of_place"), versions.c.seq > bindparam("after")
).order_by(versions.c.seq)
_waiting_ids = select(tokens.c.id).where(_in_place)

Describe = Callable[[Data], tuple[str, Iterable[str]]]
"""Gives a token's text, and its labels: terms that are matched exactly, and do not rank."""


class _Postings(NamedTuple):
    keys: NDArray[np.int64]
    """Sorted. A term's number is in the high half, and a document's in the low."""
    counts: NDArray[np.int32]


class _Vocabulary(dict[str, bytes]):
    """For what stands between two spaces, the numbers of its words. Most of it recurs."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._by_stem: dict[str, list[str]] = defaultdict(list)

    def __missing__(self, chunk: str) -> bytes:
        packed = self.pack(words(chunk))
        if len(chunk) <= _LONGEST_CACHED:
            self[chunk] = packed
        return packed

    def pack(self, terms: Iterable[str]) -> bytes:
        numbers, packed = self.numbers, array("i")
        for term in terms:
            if term not in numbers:
                numbers[term] = len(numbers)
                if may_inflect(term):
                    self._by_stem[term[:STEM]].append(term)
            packed.append(numbers[term])
        return packed.tobytes()

    def forms(self, word: str) -> Iterator[tuple[str, float]]:
        yield word, 1.0
        for other in self._by_stem.get(word[:STEM], ()) if may_inflect(word) else ():
            if other != word and differ_in_ending(word, other):
                yield other, OTHER_FORM


class TextIndex:
    """A document is one version of a token. One that has gone keeps its number, with id 0."""

    def __init__(self, place: str, describe: Describe) -> None:
        self._place, self._describe, self.lock = place, describe, threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._vocabulary = _Vocabulary()
        self._postings: list[_Postings] = []
        self._ids, self._lengths = array("q"), array("i")
        self._documents: dict[int, int] = {}
        self._last_version = 0

    def catch_up(self, tx: Transaction) -> None:
        size = tx.place(self._place).count
        try:
            if len(self._ids) > 2 * size + _PAGE:
                self._clear()
            if self._last_version < tx.last_version:
                self._read(tx, self._last_version)
            # It has every token that arrived, so any more than the place holds have left.
            if len(self._documents) != size:
                waiting = tx.session.column(_waiting_ids, of_place=self._place)
                for gone in self._documents.keys() - waiting:
                    self._ids[self._documents.pop(gone)] = 0
        except BaseException:
            self._clear()
            raise
        self._last_version = tx.last_version

    def _read(self, tx: Transaction, after: int) -> None:
        statement, cursor = (_written, 0) if after else (_waiting, 1)
        while rows := tx.session.rows(statement, of_place=self._place, after=after, limit=_PAGE):
            self._add(tx, rows)
            after = rows[-1][cursor]

    def _add(self, tx: Transaction, rows: Sequence[Row]) -> None:
        vocabulary, first, terms = self._vocabulary, len(self._ids), []
        for document, (_, token, stored) in zip(count(first), rows):
            text, labels = self._describe(decode(blobs.join(tx.session, stored)))
            packed = b"".join(map(vocabulary.__getitem__, text.split()))
            terms.append(packed + vocabulary.pack(labels) if labels else packed)
            if token in self._documents:
                self._ids[self._documents[token]] = 0
            self._documents[token] = document
            self._ids.append(token)
            self._lengths.append(len(packed) // 4)
        documents = np.repeat(np.arange(first, len(self._ids)), [len(one) // 4 for one in terms])
        numbers = np.frombuffer(b"".join(terms), np.int32).astype(np.int64)
        keys, counts = np.unique(numbers << 32 | documents, return_counts=True)
        self._merge(_Postings(keys, counts.astype(np.int32)))

    def _merge(self, new: _Postings) -> None:
        """Each run is over twice the size of the next, so they are few, and a write is cheap."""
        while self._postings and len(self._postings[-1].keys) <= 2 * len(new.keys):
            old = self._postings.pop()
            keys = np.concatenate([old.keys, new.keys])
            order = np.argsort(keys, kind="stable")
            new = _Postings(keys[order], np.concatenate([old.counts, new.counts])[order])
        self._postings.append(new)

    def _frequencies(self, forms: Iterable[tuple[str, float]]) -> NDArray[np.float32]:
        found = np.zeros(len(self._ids), np.float32)
        for term, weight in forms:
            if (number := self._vocabulary.numbers.get(term)) is not None:
                for keys, counts in self._postings:
                    start, end = keys.searchsorted([number << 32, number + 1 << 32])
                    found[keys[start:end] & _LOW] += weight * counts[start:end]
        return found

    def search(
        self, query: str, labels: Iterable[str], limit: int | None
    ) -> list[tuple[int, float]]:
        """Ids and scores of the tokens that have all the labels: best first, then newest first.

        A blank query matches every token.
        """
        ids = np.array(self._ids)
        wanted = ids > 0
        scores = self._scores(query, wanted)
        if query.strip():
            wanted &= scores > 0
        for label in labels:
            wanted &= self._frequencies([(label, 1)]) > 0
        ids, scores = ids[wanted], scores[wanted]
        if limit and len(ids) > limit:
            contenders = scores >= np.partition(scores, -limit)[-limit]
            ids, scores = ids[contenders], scores[contenders]
        best = np.lexsort((ids, scores))[::-1][:limit]
        return list(zip(ids[best].tolist(), scores[best].tolist(), strict=True))

    def _scores(self, query: str, present: NDArray[np.bool_]) -> NDArray[np.float64]:
        scores, lengths = np.zeros(len(present)), np.array(self._lengths)
        usual = lengths.sum(where=present) / max(len(self._documents), 1)
        for word in dict.fromkeys(words(query)):
            frequencies = self._frequencies(self._vocabulary.forms(word))
            holders = np.flatnonzero(present & (frequencies > 0))
            rarity = math.log((len(self._documents) + 1) / (len(holders) + 0.5))
            often, length = frequencies[holders], lengths[holders] / (usual or 1)
            damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * length)
            scores[holders] += rarity * often * (SATURATION + 1) / (often + damping)
        return scores


_indexes: WeakKeyDictionary[Runner, OrderedDict[Any, TextIndex]] = WeakKeyDictionary()
_lock = threading.Lock()


@contextmanager
def searching(
    runner: Runner, place: str, describe: Describe
) -> Iterator[tuple[TextIndex, Transaction]]:
    """A place's index, and a snapshot that agrees with it."""
    with _lock:
        known, name = _indexes.setdefault(runner, OrderedDict()), (place, describe)
        index = known[name] = known.get(name) or TextIndex(place, describe)
        known.move_to_end(name)
        if len(known) > MAX_INDEXES:
            known.popitem(last=False)
    # In this order, no snapshot is older than the index.
    with index.lock, runner.reader.snapshot() as tx:
        index.catch_up(tx)
        yield index, tx
