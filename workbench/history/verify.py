"""Replaying the log, and holding the result against the model."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlalchemy import bindparam, select

from workbench.core.events import BASELINE, Event, Mismatch, Replay
from workbench.core.values import decode
from workbench.engine.state import SEEN
from workbench.engine.transaction import Transaction
from workbench.errors import StorageError
from workbench.operations import operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.schema import events
from workbench.store.session import Session

_latest_baseline = (
    select(events.c.id)
    .where(events.c.type == BASELINE, events.c.id <= bindparam("up_to"))
    .order_by(events.c.id.desc())
    .limit(1)
)


def latest_baseline(session: Session, up_to: int) -> int:
    """The id of the event that stands for all before it; 0 if nothing has been pruned."""
    return int((session.row(_latest_baseline, up_to=up_to) or (0,))[0])


def _read_log(session: Session, up_to: int) -> Iterator[Event]:
    """The events that lead to event `up_to`. Raises Mismatch at a gap.

    Those that pruning has spared lie before the baseline, which has their effect already.
    """
    after = max(latest_baseline(session, up_to) - 1, 0)
    while after < up_to:
        rows = session.rows(statements.events_after, after=after, limit=min(up_to - after, 10_000))
        if not rows:
            raise Mismatch(f"the events after {after} are gone")
        for event in map(Event._make, rows):
            after += 1
            if event.id != after:
                raise Mismatch(f"event {after} is gone")
            yield event


def replay(session: Session, up_to: int, state: Replay) -> int:
    """Bring a new state to event `up_to`. Gives how many events that took. Raises Mismatch."""
    count = 0
    for event in _read_log(session, up_to):
        state.apply(event)
        count += 1
    return count


@operation("history.verify", "admin", "read")
def verify(call: Call) -> dict[str, int]:
    """Replay every event, and raise if the result is not the model as it stands."""
    tx, state = call.tx, Replay()
    try:
        count = replay(tx.session, tx.last_event, state)
        problems = [*call.runner.store.check_integrity(), *_differences(tx, state)]
    except (Mismatch, KeyError) as mismatch:
        problems = [str(mismatch)]
    if problems:
        raise StorageError(
            f"The model does not match its history: {'; '.join(problems[:5])}. Stop its lanes, "
            "keep a copy of it, and restore a backup.",
            problems=problems,
        )
    return {"events": count, "tokens": len(state.live)}


def _differences(tx: Transaction, state: Replay) -> Iterator[str]:
    session, marking = tx.session, tx.session.rows(statements.marking)
    places, lanes = tx.places.current(), tx.lanes.current()
    seq_of = {row[1]: row[2] for row in marking}
    marks = [mark for mark in session.rows(statements.all_marks) if mark[3] != SEEN]
    claimed, in_flight = _claimed(tx)
    compared: dict[str, tuple[Any, Any]] = {
        "token versions": (state.live, {row[2] for row in marking}),
        "token places": ({row[4:] for row in marking}, {row[:2] for row in marking}),
        "places": (state.places, {place.id for place in places}),
        "counts": (
            set(Counter(row[0] for row in marking).items()),
            {(place.id, place.count) for place in places if place.count},
        ),
        "lanes": (
            {(name, lane["version"], lane["running"]) for name, lane in state.lanes.items()},
            {(lane.id, lane.version, lane.running) for lane in lanes},
        ),
        "settings": (
            {(name, repr(value)) for name, value in state.settings.items()},
            {(n, repr(v)) for n, v in tx.catalog.settings.items() if v is not None},
        ),
        "parked tokens": (
            {(seq, lane) for seq, holders in state.parked.items() for lane in holders},
            {(seq_of.get(mark[0]), mark[1]) for mark in marks},
        ),
        "claimed tokens": (claimed, {row[2] for row in marking if row[3]}),
        "fires in flight": (
            set(in_flight.items()),
            {(lane.id, lane.in_flight) for lane in tx.lanes.everything() if lane.in_flight},
        ),
    }
    for name, (expected, found) in compared.items():
        if expected != found:
            missing, extra = list(expected - found)[:3], list(found - expected)[:3]
            yield f"its {name} differ (missing {missing}, unexpected {extra})"


def _claimed(tx: Transaction) -> tuple[set[int], Counter[str]]:
    claimed: set[int] = set()
    rows = tx.session.rows(statements.all_claims)
    for _, lane, version, *_, inputs, _ in rows:
        kept = tx.plan(lane, version).presets.kept
        for alias, seqs in decode(inputs).items():
            if alias not in kept:
                claimed.update(seqs if isinstance(seqs, list) else [seqs])
    return claimed, Counter(row[1] for row in rows)
