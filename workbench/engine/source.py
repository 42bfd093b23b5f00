"""The tokens that one preset may bind, in order, without ever looking twice at a rejected one.

A cursor marks how far the lane has examined the place. What lies behind the cursor and still
matters is on the lane's agenda: READY to bind, WAITING for a partner, or CHANGED since.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import merge
from operator import attrgetter

from workbench.core.presets import Step
from workbench.core.tokens import LANE_AUTHOR, Token
from workbench.engine.state import CHANGED, READY, SEEN, WAITING, LaneState
from workbench.engine.transaction import Transaction
from workbench.store import schema, statements
from workbench.store.blobs import read_token
from workbench.store.session import Row

MAX_CHUNK = 1024
MAX_CHUNK_BYTES = 8 * 1024 * 1024
RANK_BYTES = 1024  # PostgreSQL refuses an index entry much longer

Entry = tuple[bytes, int, Token]
_token_id = attrgetter("id")


class Behind(Exception):
    """The lane has more to examine than one transaction should. It goes on in the next."""


class Effort:
    def __init__(self, tokens: float) -> None:
        self.left = tokens


class _Queue:
    __slots__ = ("shelved", "start", "tokens")

    def __init__(self, shelved: Iterator[Token]) -> None:
        self.tokens: list[Token] = []
        self.start = 0
        self.shelved = shelved


class Source:
    def __init__(
        self,
        tx: Transaction,
        lane: LaneState,
        step: Step,
        effort: Effort,
        *,
        indexed: bool,
        watches: bool,
        horizon: float,
        chunk: int,
    ) -> None:
        self._tx, self._lane, self._step, self._effort = tx, lane, step, effort
        self._indexed = indexed or step.key_of is not None or step.query.rank is not None
        self._watches, self._horizon, self._chunk = watches, horizon, chunk
        self._place = tx.places[step.place]
        self._unavailable = tx.taken if step.consumes else tx.gone
        self._cursor = lane.cursors.get(step.alias, 0)
        self._floor = self._cursor
        """The cursor may move back as far as this: nothing after it was rejected or passed."""
        self._shelves = self._stored_shelves = lane.shelves.get(step.alias, 0)
        self._queues: dict[str, _Queue] = {}
        self._streamed: list[Token] = []
        self._loaded: list[int] = []
        self._ready: dict[str, dict[int, Entry]] = defaultdict(dict)
        self._aside: dict[int, tuple[Token, set[str]]] = {}
        self._aside_under: dict[str, list[int]] = defaultdict(list)
        self._changed: list[int] = []
        self._unshelved: set[int] = set()
        self._passed: set[int] = set()
        self._ready_read = False
        self.news: set[str] = set()
        """What tokens that wait for a partner in this preset may want to hear."""

    def candidates(self, key: str = "") -> Iterator[Token]:
        queue = self._queues.get(key)
        if queue is None:
            queue = self._queues[key] = _Queue(self._shelved(key))
        tokens, position = queue.tokens, queue.start
        unavailable, passed = self._unavailable, self._passed
        while position < len(tokens) or self._extend(queue):
            token = tokens[position]
            position += 1
            if token.id not in unavailable and token.id not in passed:
                yield token
            elif queue.start == position - 1:
                queue.start = position

    def pass_over(self, token: Token) -> None:
        """It stays in its place, but is no longer this preset's to bind."""
        self._passed.add(token.id)
        self._floor = max(self._floor, token.id)

    def set_aside(self, token: Token, wants: set[str]) -> None:
        self.pass_over(token)
        self._aside[token.id] = (token, wants)
        for want in wants:
            self._aside_under[want].append(token.id)
        self._spend(1)

    def wake(self, news: set[str]) -> None:
        """Bring back the tokens that were set aside for any of this."""
        if self._stored_shelves & WAITING:
            self._changed += self._on_shelf(statements.shelved_under, WAITING, keys=list(news))
        for want in news:
            for token_id in self._aside_under.pop(want, ()):
                if aside := self._aside.pop(token_id, None):
                    self._admit(aside[0])

    def catch_up(self) -> None:
        """Look again at what has changed and, if there is an index to keep, at what is new."""
        while self._changed or self._shelves & CHANGED:
            self._spend(0)
            self._reexamine()
        while self._indexed and (tokens := self._examine()) is not None:
            for token in tokens:
                self._admit(token)
            self._effort.left -= len(tokens)

    def _spend(self, tokens: int) -> None:
        self._effort.left -= tokens
        if self._effort.left < 0:
            raise Behind

    def _on_shelf(self, statement: statements.Statement, shelf: int, **given: object) -> list[int]:
        return self._tx.session.column(
            statement, of_lane=self._lane.id, of_alias=self._step.alias, of_shelf=shelf, **given
        )

    def _reexamine(self) -> None:
        if not self._changed:
            limit = len(self._unshelved) + MAX_CHUNK
            ids = self._on_shelf(statements.shelved_tokens, CHANGED, limit=limit)
            if len(ids) < limit:
                self._shelves &= ~CHANGED
            self._changed = [token_id for token_id in ids if token_id not in self._unshelved]
            if self._step.wakes_on_removal:
                alias = self._step.alias
                self.news.update([f"{alias}:*", *(f"{alias}#{token}" for token in self._changed)])
        ids, self._changed = self._changed[-256:], self._changed[:-256]
        self._unshelved.update(ids)
        self._effort.left -= len(ids)
        for row in self._read([token_id for token_id in ids if token_id <= self._cursor]):
            self._aside.pop(row[1], None)
            if self._is_free(row) and self._accepts(token := read_token(self._tx.session, row)):
                self._admit(token)

    def _read(self, ids: list[int]) -> list[Row]:
        return self._tx.session.rows(
            statements.read_tokens, of_lane=self._lane.id, of_place=self._step.place, ids=ids
        )

    def _is_free(self, row: Row) -> bool:
        claimed, mark = row[11:]
        if claimed and self._step.consumes:
            return False
        return mark is None or not self._step.takes or (mark == SEEN and not self._watches)

    def _accepts(self, token: Token) -> bool:
        step = self._step
        if self._watches and token.author == LANE_AUTHOR + self._lane.id:
            return False
        if token.extra and step.takes and token.extras().get("only") not in (None, self._lane.id):
            return False
        return step.query.accepts is None or step.query.accepts(token.data)

    def _admit(self, token: Token) -> None:
        step = self._step
        key = step.key_of(token) if step.key_of else ""
        rank = step.query.rank(token.data)[:RANK_BYTES] if step.query.rank else b""
        self._passed.discard(token.id)
        self._ready[key][token.id] = (rank, token.id, token)
        if self._queues.pop(key, None) and self._streamed:
            self._ready[""].update({t.id: (b"", t.id, t) for t in self._streamed})
            self._streamed = []
        self._floor = self._cursor
        if not step.absent:
            self.news.add(f"{step.alias}:{key}")

    def _extend(self, queue: _Queue) -> bool:
        if (token := next(queue.shelved, None)) is not None:
            queue.tokens.append(token)
            return True
        while not self._indexed and (tokens := self._examine()) is not None:
            if tokens:
                queue.tokens += tokens
                self._streamed += tokens
                return True
        return False

    def _examine(self) -> list[Token] | None:
        """The next tokens past the cursor that the query accepts; None at the end of the place."""
        tx, place = self._tx, self._place
        if self._cursor >= place.newest or self._cursor >= self._horizon:
            return None
        self._spend(0)
        stored = tx.stored_newest.get(place.id, place.newest)
        if self._cursor < stored:
            tokens = self._examine_stored(stored)
        else:
            fresh = tx.fresh[place.id]
            start = bisect_right(fresh, self._cursor, key=_token_id)
            end = bisect_right(fresh, self._horizon, key=_token_id)
            tokens = fresh[start : min(end, start + MAX_CHUNK)]
            self._cursor = tokens[-1].id if tokens else int(self._horizon)
        if self._step.query.accepts is None and not self._watches:
            if not any([token.extra for token in tokens]):  # noqa: C419 (a list is faster)
                return tokens
        accepted = []
        for token in tokens:
            if self._accepts(token):
                accepted.append(token)
            else:
                self._floor = token.id if token.id > self._floor else self._floor
                self._effort.left -= 1
        return accepted

    def _examine_stored(self, newest: int) -> list[Token]:
        session, limit = self._tx.session, self._chunk
        self._chunk = min(limit * 4, MAX_CHUNK)
        rows = session.rows(
            statements.tokens_after,
            of_lane=self._lane.id,
            of_place=self._step.place,
            after=self._cursor,
            limit=limit,
        )
        tokens, size = [], 0
        for row in rows:
            if row[1] > self._horizon:
                self._cursor = int(self._horizon)
                break
            if size > MAX_CHUNK_BYTES:
                break
            self._cursor = row[1]
            if (not row[11] and row[12] is None) or self._is_free(row):
                tokens.append(token := read_token(session, row))
                size += len(token.text)
            else:
                self._floor = max(self._floor, row[1])
                self._effort.left -= 1
        else:
            if len(rows) < limit:
                self._cursor = int(min(newest, self._horizon))
        self._effort.left -= size // 8192
        return tokens

    def _shelved(self, key: str) -> Iterator[Token]:
        unsaved = sorted(self._ready[key].values()) if key in self._ready else []
        entries: Iterable[Entry] = unsaved
        if self._stored_shelves & READY:
            entries = merge(self._stored_ready(key), unsaved)
        return (token for _, _, token in entries)

    def _stored_ready(self, key: str) -> Iterator[Entry]:
        session, after, limit = self._tx.session, (b"", 0), min(self._chunk, 256)
        while True:
            page = session.rows(
                statements.shelved_in_order,
                of_lane=self._lane.id,
                of_alias=self._step.alias,
                of_shelf=READY,
                of_key=key,
                of_place=self._step.place,
                rank=after[0],
                after=after[1],
                limit=limit,
            )
            for rank, token_id, *rest in page:
                if token_id in self._unshelved:
                    continue
                self._loaded.append(token_id)
                row = tuple(rest)
                if (
                    row[0]
                    and self._is_free(row)
                    and self._accepts(token := read_token(session, row))
                ):
                    yield rank, token_id, token
                else:
                    self._unshelved.add(token_id)
            if len(page) < limit:
                self._ready_read = self._step.key_of is None
                return
            after, limit = page[-1][:2], min(limit * 4, 256)

    def save(self) -> None:
        lane, alias, session = self._lane, self._step.alias, self._tx.session
        spent = self._unavailable
        rows: list[Row] = []
        for token in self._streamed:
            if token.id not in spent and token.id not in self._passed:
                if token.id > self._floor:
                    # Cheaper than shelving the rest, and it re-examines nothing that was rejected.
                    self._cursor = token.id - 1
                    break
                rows.append((lane.id, alias, READY, "", b"", token.id))
        for key, entries in self._ready.items():
            rows += [
                (lane.id, alias, READY, key, rank, token_id)
                for rank, token_id, _ in entries.values()
                if token_id not in spent and token_id not in self._passed
            ]
        for token_id, (_, wants) in self._aside.items():
            if token_id not in spent:
                rows += [(lane.id, alias, WAITING, want, b"", token_id) for want in wants]
        rows += [(lane.id, alias, CHANGED, "", b"", token_id) for token_id in self._changed]

        self._unshelved.update(t for t in self._loaded if t in spent or t in self._passed)
        if self._ready_read and self._unshelved.issuperset(self._loaded):
            self._shelves &= ~READY
        if self._unshelved:
            ids = list(self._unshelved)
            session.run(statements.unshelve_for_alias, of_lane=lane.id, of_alias=alias, ids=ids)
        session.insert(schema.agenda, rows, "ignore")
        self._tx.wrote |= bool(rows or self._unshelved)
        for shelf in {row[2] for row in rows}:
            self._shelves |= shelf
        if self._shelves != self._stored_shelves:
            lane.shelves = lane.shelves | {alias: self._shelves}
        if self._cursor != lane.cursors.get(alias, 0):
            lane.cursors = lane.cursors | {alias: self._cursor}
