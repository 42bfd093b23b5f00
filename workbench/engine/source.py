"""The tokens that one preset may bind, in order, without ever looking twice at a rejected one.

A cursor marks how far the lane has examined the place. What lies behind the cursor and still
matters is on the lane's agenda: READY to bind, WAITING for a partner, or CHANGED since.

When a partner arrives for a crowd of WAITING tokens, their key is OPEN: they count as READY where
they lie, until the partners run out. So a pool of workers never shuffles the jobs that wait for it.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from heapq import merge
from operator import attrgetter, itemgetter
from typing import Any, Final

from workbench.core.presets import Step
from workbench.core.tokens import Token, is_own
from workbench.engine.state import BLOCKING, CHANGED, OPEN, READY, SEEN, WAITING, LaneState
from workbench.engine.transaction import Transaction
from workbench.store import schema, statements
from workbench.store.blobs import read_token
from workbench.store.session import Row

MAX_CHUNK = 1024
MAX_CHUNK_BYTES = 8 * 1024 * 1024
RANK_BYTES = 1024  # PostgreSQL refuses an index entry much longer
CROWD = 16
MAX_OPEN_KEYS = 512
_NO_TOKEN: Final = 0

Entry = tuple[bytes, int, Token]
_token_id = attrgetter("id")
_extra = attrgetter("extra")
_position = itemgetter(0, 1)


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


class _Stored:
    """What has been read of one key of one shelf."""

    __slots__ = ("after", "complete", "entries", "limit", "start")

    def __init__(self, limit: int) -> None:
        self.entries: list[Entry] = []
        self.start, self.limit, self.complete = 0, limit, False
        self.after = (b"", 0)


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
        self._watches, self._horizon, self._chunk = watches, horizon, min(chunk, MAX_CHUNK)
        self._place = tx.places[step.place]
        self._unavailable = tx.taken if step.consumes else tx.gone
        self._cursor = lane.cursors.get(step.alias, 0)
        self._floor = self._cursor
        """The cursor may move back as far as this: nothing after it was rejected or passed."""
        self._shelves = self._stored_shelves = lane.shelves.get(step.alias, 0)
        self._queues: dict[str, _Queue] = {}
        self._streamed: list[Token] = []
        self._stored: dict[tuple[int, str], _Stored] = {}
        self._ready: dict[str, dict[int, Entry]] = defaultdict(dict)
        self._aside: dict[int, tuple[Token, set[str]]] = {}
        self._aside_under: dict[str, list[int]] = defaultdict(list)
        self._changed: list[int] = []
        self._unshelved: set[int] = set()
        self._passed: set[int] = set()
        """Done with, or set aside."""
        self._done: set[int] = set()
        self._open: set[str] = set()
        if self._shelves & OPEN:
            self._open.update(self._on_shelf(statements.shelved_keys, OPEN, limit=MAX_OPEN_KEYS))
        self._stored_open = frozenset(self._open)
        self._must_save = False
        self.blockers: dict[int, str] = {}
        """The news that each of these tokens makes by leaving."""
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
        # Its mark is not saved yet, so only this keeps a wake-up from firing it again.
        self._done.add(token.id)
        self._pass(token)

    def _pass(self, token: Token) -> None:
        self._passed.add(token.id)
        self._floor = max(self._floor, token.id)

    def set_aside(self, token: Token, wants: set[str], hopeless: set[str]) -> None:
        """Keep it until there is news of `wants`. No token can bind under `hopeless` keys."""
        if closing := wants & self._open:
            self._open -= closing
            self._wake_stored(list(closing - hopeless))
        self._pass(token)
        self._aside[token.id] = (token, wants)
        for want in wants:
            self._aside_under[want].append(token.id)
        self._spend(1)

    def holds_aside(self, want: str) -> bool:
        if self._aside_under.get(want):
            return True
        return bool(
            self._stored_shelves & WAITING
            and self._on_shelf(statements.some_shelved_under, WAITING, keys=[want], limit=1)
        )

    def wake(self, news: set[str]) -> None:
        """Bring back the tokens that were set aside for any of this."""
        if self._stored_shelves & WAITING and (keys := list(news - self._open)):
            crowd = CROWD + len(keys)
            ids = self._on_shelf(statements.some_shelved_under, WAITING, keys=keys, limit=crowd)
            if len(ids) < crowd:
                self._look_again(ids)
            elif len(self._open) + len(keys) <= MAX_OPEN_KEYS:
                self._open.update(keys)
                self._requeue("")
            else:
                self._wake_stored(keys)
        for want in news:
            if len(self._aside_under.get(want, ())) > CROWD and len(self._open) < MAX_OPEN_KEYS:
                self._open.add(want)
                self._must_save = True
                continue
            for token_id in self._aside_under.pop(want, ()):
                if aside := self._aside.pop(token_id, None):
                    self._admit(aside[0])

    def _wake_stored(self, keys: list[str]) -> None:
        if keys:
            self._look_again(self._on_shelf(statements.shelved_under, WAITING, keys=keys))

    def _look_again(self, ids: list[int]) -> None:
        self._changed += [token_id for token_id in ids if token_id not in self._unshelved]

    def catch_up(self) -> None:
        """Look again at what has changed and, if there is an index to keep, at what is new."""
        if self._must_save:
            raise Behind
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

    def _on_shelf(self, statement: statements.Statement, shelf: int, **given: object) -> list[Any]:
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
                self.report_removal(self._changed)
        ids, self._changed = self._changed[-MAX_CHUNK:], self._changed[:-MAX_CHUNK]
        self._unshelved.update(ids)
        self._effort.left -= len(ids)
        for row in self._read([token_id for token_id in ids if token_id <= self._cursor]):
            self._aside.pop(row[1], None)
            if self._is_free(row) and self._accepts(token := read_token(self._tx.session, row)):
                self._admit(token)

    def report_removal(self, ids: list[int]) -> None:
        alias = self._step.alias
        self.news.update([f"{alias}:*", *(f"{alias}#{token_id}" for token_id in ids)])
        self.news.update(self.blockers.pop(id_) for id_ in self.blockers.keys() & ids)
        if self._stored_shelves & BLOCKING:
            negated = [-token_id for token_id in ids]
            self._unshelved.update(negated)
            self.news.update(
                self._tx.session.column(
                    statements.keys_of_tokens, of_lane=self._lane.id, of_alias=alias, ids=negated
                )
            )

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
        if self._watches and is_own(token, self._lane.id):
            return False
        if token.extra and step.takes and token.extras().get("only") not in (None, self._lane.id):
            return False
        return step.query.accepts is None or step.query.accepts(token.data)

    def _admit(self, token: Token) -> None:
        if token.id in self._done:
            return
        step = self._step
        key = step.key_of(token) if step.key_of else ""
        self._passed.discard(token.id)
        self._ready[key][token.id] = (self._rank(token), token.id, token)
        self._requeue(key)
        if not step.absent:
            self.news.add(f"{step.alias}:{key}")

    def _requeue(self, key: str) -> None:
        if self._queues.pop(key, None) and self._streamed:
            self._ready[""].update({t.id: (b"", t.id, t) for t in self._streamed})
            self._streamed = []
        self._floor = self._cursor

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
        takes_any = self._step.query.accepts is None and not self._watches
        if takes_any and not any(map(_extra, tokens)):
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
        runs = [self._run(WAITING, want) for want in self._open]
        if self._stored_shelves & READY:
            runs.append(self._run(READY, key))
        if unsaved := self._ready.get(key):
            for token_id in unsaved.keys() & self._unavailable:
                del unsaved[token_id]
            runs.append(iter(sorted(unsaved.values())))
        entries = runs[0] if len(runs) == 1 else merge(*runs, key=_position)
        return (token for _, _, token in entries)

    def _run(self, shelf: int, key: str) -> Iterator[Entry]:
        """The stored entries under one key, in order. No row is read twice."""
        stored = self._stored.get((shelf, key))
        if stored is None:
            stored = self._stored[shelf, key] = _Stored(self._chunk if shelf == READY else 2)
        position = stored.start
        while shelf == READY or key in self._open:
            if position < len(stored.entries):
                entry = stored.entries[position]
                position += 1
                if not (self._is_spent(entry[1]) or entry[1] in self._unshelved):
                    yield entry
                elif stored.start == position - 1:
                    stored.start = position
            elif stored.complete:
                return
            else:
                self._read_page(stored, shelf, key)

    def _is_spent(self, token_id: int) -> bool:
        return token_id in self._unavailable or token_id in self._passed

    def _read_page(self, stored: _Stored, shelf: int, key: str) -> None:
        session = self._tx.session
        page = session.rows(
            statements.shelved_in_order,
            of_lane=self._lane.id,
            of_alias=self._step.alias,
            of_shelf=shelf,
            of_key=key,
            of_place=self._step.place,
            rank=stored.after[0],
            after=stored.after[1],
            limit=stored.limit,
        )
        stored.complete = len(page) < stored.limit
        stored.limit = min(stored.limit * 4, 256, MAX_CHUNK)
        for entry in page:
            stored.after, row = entry[:2], entry[2:]
            if row[0] and self._is_free(row) and self._accepts(token := read_token(session, row)):
                stored.entries.append((entry[0], entry[1], token))
            else:
                self._unshelved.add(entry[1])

    def _clear_spent(self) -> None:
        for (shelf, key), stored in self._stored.items():
            ids = [token_id for _, token_id, _ in stored.entries]
            self._unshelved.update(filter(self._is_spent, ids))
            if stored.complete and self._unshelved.issuperset(ids):
                if shelf == READY and self._step.key_of is None:
                    self._shelves &= ~READY
                elif shelf == WAITING and key not in self._aside_under:
                    self._open.discard(key)

    def _rank(self, token: Token) -> bytes:
        rank = self._step.query.rank
        return rank(token.data)[:RANK_BYTES] if rank else b""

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
        for token_id, (token, wants) in self._aside.items():
            if token_id not in spent:
                rank = self._rank(token)
                rows += [(lane.id, alias, WAITING, want, rank, token_id) for want in wants]
        rows += [(lane.id, alias, CHANGED, "", b"", token_id) for token_id in self._changed]
        rows += [(lane.id, alias, BLOCKING, key, b"", -id_) for id_, key in self.blockers.items()]

        self._clear_spent()
        if self._open != self._stored_open:
            self._shelves &= ~OPEN
            self._unshelved.add(_NO_TOKEN)
            rows += [(lane.id, alias, OPEN, want, b"", _NO_TOKEN) for want in self._open]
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
