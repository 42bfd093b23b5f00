"""A model as it was after one event, for the usual code to read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Table, bindparam, select

from workbench.core.events import Event, Mismatch
from workbench.core.values import encode, iso
from workbench.engine.catalog import Catalog, Plans
from workbench.engine.recorder import add_totals
from workbench.engine.state import SEEN, LaneState, PlaceState, Totals, Wiring
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, StorageError
from workbench.history.recollection import Recollection
from workbench.history.verify import latest_baseline, replay
from workbench.store import schema, statements
from workbench.store.among import Among
from workbench.store.base import Store
from workbench.store.overlay import overlay
from workbench.store.schema import events, inscriptions, versions
from workbench.store.session import Row

TOKENS_PER_READ = 20_000
_OVERLAID = "a past moment"
_HALF_A_MICROSECOND = 5e-7

_last_by = (
    select(events.c.id).where(events.c.at <= bindparam("at")).order_by(events.c.id.desc()).limit(1)
)
_last_version_by = (
    select(versions.c.seq)
    .where(versions.c.event <= bindparam("event"))
    .order_by(versions.c.seq.desc())
    .limit(1)
)
_whereabouts = select(versions.c.place, versions.c.token, versions.c.seq).where(
    Among(versions.c.seq, "seqs")
)


def locate(tx: Transaction, event: int | None = None, time: float | None = None) -> Event:
    """The event with this id, or the last one by this time. With neither, the latest."""
    if event is not None and time is not None:
        raise Invalid("Give an event or a time, not both.")
    if not tx.last_event:
        raise NotFound("Nothing has happened in this model yet, so it has no past.")
    if event is not None and not 1 <= event <= tx.last_event:
        raise NotFound(
            f"There is no event {event}: the ids go from 1 to {tx.last_event}. Take one from "
            "events(), or give a time."
        )
    if time is not None:
        event = (tx.session.row(_last_by, at=time + _HALF_A_MICROSECOND) or (0,))[0]
    wanted = tx.last_event if event is None else event
    baseline = latest_baseline(tx.session, tx.last_event)
    found = tx.session.row(statements.read_events, ids=[max(wanted, baseline, 1)])
    if found is None:
        raise StorageError(f"The history is damaged: event {wanted} is gone. Call verify().")
    if found[0] != wanted:
        why = "has been pruned" if baseline else "is before this model existed"
        raise NotFound(
            f"That moment {why}. The earliest that can be shown is event {found[0]}, at "
            f"{iso(found[1])}.",
            earliest=found[0],
        )
    return Event._make(found)


class Moment:
    """It holds a database connection until it is closed. One thread uses it at a time."""

    def __init__(self, store: Store, present: Transaction, event: Event) -> None:
        self.event = event
        state = Recollection(present)
        try:
            replay(present.session, event.id, state)
        except (Mismatch, KeyError) as mismatch:
            raise StorageError(f"The history is damaged ({mismatch}). Call verify().") from None
        self._start = latest_baseline(present.session, event.id) or 1
        self.catalog = Catalog(Plans(present.catalog.plans.kinds))
        self._session = store.connect()
        try:
            self._lay_out(present, state)
        except BaseException:
            self.close()
            raise

    def _lay_out(self, present: Transaction, state: Recollection) -> None:
        session, event = self._session, self.event
        last_version = (present.session.row(_last_version_by, event=event.id) or (0,))[0]
        live, found = sorted(state.live), []
        for start in range(0, len(live), TOKENS_PER_READ):
            found += present.session.rows(_whereabouts, seqs=live[start : start + TOKENS_PER_READ])
        marks = [
            (token, lane, place, *mark)
            for place, token, seq in found
            for lane, mark in state.marks.get(seq, {}).items()
        ]
        counts, parking = Counter(row[0] for row in found), {m[1] for m in marks if m[3] != SEEN}
        places = [
            PlaceState(p.id, p.label, counts[p.id], last_version, p.keyed, p.id not in state.places)
            for p in present.places.everything()
            if p.id in state.all_places
        ]
        lanes = [_lane(present, state, name, event, name in parking) for name in state.deployed]
        deployed = present.session.rows(select(inscriptions))
        rows: dict[Table, Sequence[Row]] = {
            schema.head: [(1, present.uid, _OVERLAID, 1, event.id, last_version, 0)],
            schema.places: [(place.id, 1, encode(place)) for place in places],
            schema.lanes: [(lane.id, 1, encode(lane)) for lane in lanes],
            schema.settings: [(name, 1, encode(value)) for name, value in state.settings.items()],
            schema.inscriptions: [r for r in deployed if r[1] <= state.deployed.get(r[0], 0)],
            schema.tokens: [(*row, 0) for row in found],
            schema.marks: marks,
        }
        try:
            overlay(session, event.id, last_version)
            for table, its in rows.items():
                session.insert(table, its)
            self.catalog.refresh(session, 1)
        except session.driver_error as error:
            raise session.explain(error) from error

    def is_intact(self, present: Transaction) -> bool:
        """Pruning deletes the oldest event first, so while ours is there, all that we need is."""
        return bool(present.session.rows(statements.read_events, ids=[self._start]))

    @contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        with self._session.transaction(write=False) as (head, _):
            # A session that has had to connect again would show the present.
            if head[1] != _OVERLAID:
                raise StorageError("The connection to the database was lost. Try again.")
            yield Transaction(self._session, self.catalog, head, self.event.at)

    def close(self) -> None:
        self._session.close()


def _lane(tx: Transaction, state: Recollection, name: str, event: Event, parks: bool) -> LaneState:
    plan, standing = tx.plan(name, state.deployed[name]), state.lanes.get(name)
    lane = LaneState(name, plan.version, Wiring.of(plan), removed=not standing, has_parked=parks)
    lane.running = bool(standing and standing["running"])
    for version in range(plan.version + 1):
        if record := state.records.get((name, version)):
            totals = Totals(record.fires, record.failures, record.seconds, record.usage)
            add_totals(lane, tx.plan(name, version or plan.version), totals)
            lane.turn += record.fires
            lane.last_tick = record.last_tick or lane.last_tick
            if version == plan.version:
                lane.recent, lane.last_error = record.recent, record.last_error
    if lane.running and (schedule := plan.inscription.schedule):
        lane.due, lane.armed = schedule.next_tick(event.at), event.at
    return lane
