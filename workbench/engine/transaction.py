"""One transaction: changes gather in memory and reach the database in bulk."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, Protocol, TypeVar

from workbench.core import events
from workbench.core.plan import Plan
from workbench.core.tokens import Token
from workbench.core.values import Data, encode
from workbench.engine.catalog import Arcs, Catalog, Changes
from workbench.engine.state import CHANGED, LaneState, PlaceState
from workbench.errors import NotFound, suggest
from workbench.language import identity
from workbench.store import blobs, schema, statements
from workbench.store.session import Row, Session

State = TypeVar("State", PlaceState, LaneState)


class Unsaved(Protocol):
    def save(self) -> None: ...


class _Copies(dict[str, State]):
    """Copies a state on first use, so that a rollback has nothing to undo."""

    def __init__(self, committed: Mapping[str, State]) -> None:
        self.committed: Mapping[str, State] = committed

    def __missing__(self, name: str) -> State:
        state = self[name] = copy(self.committed[name])
        return state

    def peek(self, name: str) -> State | None:
        state = self.get(name) or self.committed.get(name)
        return None if state is None or state.removed else state

    def everything(self) -> Iterator[State]:
        return iter({**self.committed, **self}.values())

    def current(self) -> list[State]:
        return [state for state in self.everything() if not state.removed]

    def changed(self) -> list[State]:
        return [state for name, state in self.items() if state != self.committed.get(name)]


class Transaction:
    """Over a read snapshot it is a rehearsal: it works the same, and is never flushed."""

    def __init__(self, session: Session, catalog: Catalog, head: Row, now: float) -> None:
        self.session, self.catalog, self.now = session, catalog, now
        self.uid: str = head[0]
        self.file: str = head[1]
        self.tick: int = head[2]
        self.last_event: int = head[3]
        self.last_version: int = head[4]
        self.last_attempt: int = head[5]
        self.attempts_before = self.last_attempt
        self.claimed: list[Any] = []
        """The claims to perform once this has committed."""
        self.audits: list[Any] = []
        """The audited fires that it has ended, until they are counted."""
        self.concluded: set[int] = set()
        """The attempts that it has ended."""
        self._counters = head[3:]
        self.places = _Copies(catalog.places)
        self.lanes = _Copies(catalog.lanes)
        self.changed_settings: dict[str, Any] = {}
        self.new_plans: dict[tuple[str, int], Plan] = {}
        self.stirred: set[str] = set()
        """Places that have gained something."""
        self.drained: set[str] = set()
        """Places that may have gained room."""
        self.woken: set[str] = set()
        self.wrote = False
        """Set by whoever writes through the session directly."""
        self.retain: dict[str, int] = {}
        self.bytes_added = 0
        self._arcs: Arcs | None = None
        self._rewired = False
        self._start_buffers()

    def _start_buffers(self) -> None:
        self.stored_version = self.last_version
        self.binders: dict[str, Unsaved] = {}
        self.fresh: dict[str, list[Token]] = {}
        self.stored_newest: dict[str, int] = {}
        self.gone: set[int] = set()
        self.taken: set[int] = set()
        """Gone, or claimed."""
        self.events: list[Row] = []
        self.claims: list[Row] = []
        self.marks: list[Row] = []
        self.rechecks: list[Row] = []
        self.keys: set[tuple[str, str, str]] = set()
        self._versions: list[Row] = []
        self._revised: list[Row] = []
        self._blobs: dict[str, str] = {}
        self._removed: dict[str, list[int]] = defaultdict(list)
        self._claimed: dict[tuple[str, int], list[int]] = defaultdict(list)

    def place(self, name: str) -> PlaceState:
        if self.places.peek(name) is None:
            hint = suggest(name, [place.id for place in self.places.current()])
            raise NotFound(f"There is no place {name!r}. {hint}", place=name)
        return self.places[name]

    def lane(self, name: str) -> LaneState:
        if self.lanes.peek(name) is None:
            hint = suggest(name, [lane.id for lane in self.lanes.current()])
            raise NotFound(f"There is no lane {name!r}. {hint}", lane=name)
        return self.lanes[name]

    def plan(self, lane: str, version: int) -> Plan:
        new = self.new_plans.get((lane, version)) if self.new_plans else None
        return new or self.catalog.plans.get(self.session, lane, version)

    def setting(self, name: str) -> Any:
        return self.changed_settings.get(name, self.catalog.settings.get(name))

    def change_setting(self, name: str, value: Any, actor: str) -> None:
        if value != self.setting(name):
            self.changed_settings[name] = value
            self.record(events.SETTING_CHANGED, actor, detail={"name": name, "value": value})

    @property
    def arcs(self) -> Arcs:
        if not self._rewired:
            return self.catalog.arcs
        if self._arcs is None:
            self._arcs = Arcs(self.lanes.everything())
        return self._arcs

    def rewire(self) -> None:
        self._rewired, self._arcs = True, None

    def record(
        self,
        kind: str,
        actor: str,
        *,
        lane: str = "",
        version: int = 0,
        place: str = "",
        token: int = 0,
        inputs: Any = None,
        output: int = 0,
        duration: float = 0.0,
        detail: dict[str, Any] | None = None,
    ) -> int:
        self.last_event += 1
        bound, details = encode(inputs) if inputs else "", encode(detail) if detail else ""
        about = (self.last_event, self.now, kind, actor, lane, version, place, token)
        self.events.append((*about, bound, output, 1 if output else 0, 0, duration, details))
        return self.last_event

    def keep(
        self,
        token_id: int,
        version: int,
        place: str,
        author: str,
        correlation: str,
        visits: str,
        extra: str,
        text: str,
        data: Data,
    ) -> Token:
        """Store a version, as part of the next event. An id of 0 starts a new token."""
        seq = self.last_version = self.last_version + 1
        row = (
            seq,
            token_id or seq,
            version,
            place,
            self.last_event + 1,
            self.now,
            author,
            correlation or str(seq),
            visits,
            extra,
            text,
        )
        if len(text) > blobs.INLINE_CHARACTERS:
            self.bytes_added += len(text)
            self._versions.append((*row[:-1], blobs.split(text, self._blobs)))
        else:
            self._versions.append(row)
        return Token(*row, data)

    def add(self, token: Token) -> None:
        """Put a new token in its place."""
        name = token.place
        place = self.places[name]
        fresh = self.fresh.get(name)
        if fresh is None:
            fresh = self.fresh[name] = []
            self.stored_newest[name] = place.newest
        fresh.append(token)
        place.newest = token.id
        place.count += 1
        self.stirred.add(name)
        if place.keyed:
            self._accept_keys(place, token)

    def revise(self, token: Token) -> None:
        """Put a later version in its place. Flush before any lane binds."""
        self._revised.append((token.place, token.id, token.seq, 0))
        self._accept_keys(self.places[token.place], token)
        self.recheck(token.place, token.id)

    def _accept_keys(self, place: PlaceState, token: Token) -> None:
        for field in place.keyed:
            if key := key_of(token.data, field):
                self.keys.add((place.id, field, key))

    def remove(self, place: str, token_id: int, seq: int) -> None:
        self.gone.add(token_id)
        self.taken.add(token_id)
        self.places[place].count -= 1
        self.drained.add(place)
        if seq <= self.stored_version:
            self._removed[place].append(token_id)
        if place in self.arcs.on_removal:
            for name in self.arcs.readers[place]:
                lane = self.lanes[name]
                for alias in lane.wiring.on_removal:
                    if lane.wiring.reads[alias] == place:
                        self.recheck_for(lane, alias, token_id)

    def lease(self, token: Token) -> None:
        self.taken.add(token.id)
        if token.seq <= self.stored_version:
            self._claimed[token.place, 1].append(token.id)

    def release(self, token: Token) -> None:
        """End a lease that an earlier transaction took."""
        self._claimed[token.place, 0].append(token.id)
        self.recheck(token.place, token.id)

    def recheck(self, place: str, token_id: int) -> None:
        """Have the lanes that have passed this token look at it again."""
        self.stirred.add(place)
        for name in self.arcs.readers.get(place, ()):
            lane = self.lanes[name]
            for alias, read in lane.wiring.reads.items():
                passed = lane.cursors.get(alias, 0) >= token_id
                if passed and read == place and alias != lane.wiring.sweeps:
                    self.recheck_for(lane, alias, token_id)

    def recheck_for(self, lane: LaneState, alias: str, token_id: int) -> None:
        self.rechecks.append((lane.id, alias, CHANGED, "", b"", token_id))

    def flush(self) -> None:
        """Write what has gathered, so that SQL sees it."""
        for binder in self.binders.values():
            binder.save()
        session = self.session
        self._flush_tokens()
        if self._blobs:
            known = session.column(statements.known_blobs, digests=list(self._blobs))
            for digest in self._blobs.keys() - set(known):
                session.insert(schema.blobs, [(digest, self._blobs[digest])])
        session.insert(schema.versions, self._versions)
        session.insert(schema.events, self.events)
        session.insert(schema.claims, self.claims)
        session.insert(schema.accepted, list(self.keys), "ignore")
        if self.marks:
            marks = [mark for mark in self.marks if mark[0] not in self.gone]
            session.insert(schema.marks, marks, "replace")
        if self.rechecks:
            session.insert(schema.agenda, self.rechecks, "ignore")
            for name, alias in {row[:2] for row in self.rechecks}:
                lane = self.lanes[name]
                lane.shelves = lane.shelves | {alias: lane.shelves.get(alias, 0) | CHANGED}
                self.woken.add(name)
            self.wrote = True
        self._start_buffers()

    def _flush_tokens(self) -> None:
        session, gone, taken = self.session, self.gone, self.taken
        for (place, claimed), ids in sorted(self._claimed.items()):
            session.run(statements.claim_tokens, of_place=place, ids=ids, claimed=claimed)
        for place, ids in self._removed.items():
            session.run(statements.delete_tokens, of_place=place, ids=ids)
        if self._removed:
            removed = encode([token for ids in self._removed.values() for token in ids])
            session.run(statements.unmark_tokens, ids=removed)
            session.run(statements.unshelve_tokens, ids=removed)
        if self.fresh:
            rows = [
                (place, token.id, token.seq, 1 if token.id in taken else 0)
                for place, tokens in self.fresh.items()
                for token in tokens
                if token.id not in gone
            ]
            session.insert(schema.tokens, rows)
        session.insert(schema.tokens, self._revised, "replace")

    def commit(self) -> bool:
        """Whether there was anything to commit."""
        self.flush()
        places, lanes = self.places.changed(), self.lanes.changed()
        counters = (self.last_event, self.last_version, self.last_attempt)
        if not (self.wrote or places or lanes or counters != self._counters):
            return False
        session, tick = self.session, self.tick + 1
        session.insert(schema.places, [(p.id, tick, encode(p)) for p in places], "replace")
        session.insert(schema.lanes, [(ln.id, tick, encode(ln)) for ln in lanes], "replace")
        settings = [(name, tick, encode(value)) for name, value in self.changed_settings.items()]
        session.insert(schema.settings, settings, "replace")
        session.run(
            statements.write_head,
            tick=tick,
            last_event=self.last_event,
            last_version=self.last_version,
            last_attempt=self.last_attempt,
        )
        session.commit()
        self.catalog.plans.compiled.update(self.new_plans)
        self.catalog.update(Changes(tick, places, lanes, self.changed_settings))
        return True


def key_of(data: Data, field: str) -> str | None:
    """What a place remembers of a token's key field; None if the token has none."""
    value: Any = data.get(field)
    if value is None and "." in field:
        value = data
        for part in field.removeprefix("$.").split("."):
            value = value.get(part) if type(value) is dict else None
    return None if value is None else identity(value).hex()
