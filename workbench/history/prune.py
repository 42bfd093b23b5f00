"""Replacing old history with a baseline.

Every step is a short transaction that leaves a valid model. The baseline comes first; then go
events, the versions that only they referred to, and the blobs that only those needed.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from sqlalchemy import Column, bindparam, delete, exists, select, update

from workbench.core.events import BASELINE, FIRE_PARKED, FIRES, Event, Mismatch
from workbench.core.values import decode, encode
from workbench.engine.claims import progress_of, transcript_to
from workbench.engine.transaction import Transaction
from workbench.errors import StorageError
from workbench.history.recollection import Recollection
from workbench.history.verify import latest_baseline, replay
from workbench.operations import operation
from workbench.runner import Call
from workbench.store import blobs as blob_forms
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.schema import blobs, claims, events, marks, requests, tokens, versions
from workbench.store.session import Session

ROWS_PER_STEP = 2000
BLOBS_PER_STEP = 32

_first_since = (
    select(events.c.id).where(events.c.at >= bindparam("at")).order_by(events.c.id).limit(1)
)
_parking = select(events.c.id).where(events.c.id == bindparam("id"), events.c.type == FIRE_PARKED)
_later_inputs = (
    select(events.c.id, events.c.inputs)
    .where(events.c.id > bindparam("after"))
    .order_by(events.c.id)
    .limit(10_000)
)
_in_parts = (
    select(versions.c.seq, versions.c.data)
    .where(versions.c.seq > bindparam("after"), ~versions.c.data.like("{%"))
    .order_by(versions.c.seq)
    .limit(256)
)
_BASELINE_FIELDS = [name for name in Event._fields if name not in ("id", "at")]
_write_baseline = (
    update(events)
    .where(events.c.id == bindparam("of_id"))
    .values({name: bindparam(name) for name in _BASELINE_FIELDS})
)


class _Survey(NamedTuple):
    cut: int
    """The event that the baseline takes the place of."""
    state: dict[str, Any] | None
    """None if that event is a baseline already."""
    events: set[int]
    versions: set[int]
    """Those from before the cut that must stay."""
    keys_before: float
    """An agent that is still at work needs the idempotency keys of its writes."""


@operation("history.prune", "admin", "own")
def prune(call: Call, before: Annotated[float, Field(allow_inf_nan=False)]) -> dict[str, int]:
    """Replace the events before a time, in seconds since 1970, with a baseline.

    Tokens, pending work and usage totals stay. Gives how many rows of each sort went.
    """
    with call.runner.reader.snapshot() as tx:
        try:
            survey = _survey(tx, before)
        except (Mismatch, KeyError) as mismatch:
            raise StorageError(
                f"The history is damaged ({mismatch}), so nothing was pruned. Call verify()."
            ) from None
    cut, sweeper = survey.cut, _Sweeper(call)
    if survey.state is not None:
        detail = encode({"state": survey.state})
        baseline = Event(cut, 0, BASELINE, call.actor, "", 0, "", 0, "", 0, 0, 0, 0, detail)
        fields = {name: getattr(baseline, name) for name in _BASELINE_FIELDS}
        call.runner.writer.call(lambda tx: _write(tx, _write_baseline, of_id=cut, **fields))
    removed = {
        "events": sweeper.sweep(events.c.id, 0, events.c.id < cut, survey.events),
        "versions": sweeper.sweep(versions.c.seq, 0, versions.c.event <= cut, survey.versions),
        "blobs": sweeper.sweep_blobs(),
        "requests": sweeper.sweep(requests.c.key, "", requests.c.at < survey.keys_before, set()),
    }
    if any(removed.values()):
        call.runner.store.reclaim_space()
    return removed


def _survey(tx: Transaction, before: float) -> _Survey:
    """What stays covers later events too: they can only refer to what waits or is in flight now."""
    session = tx.session
    baseline = latest_baseline(session, tx.last_event)
    newer = session.row(_first_since, at=before)
    cut = max(newer[0] - 1 if newer else tx.last_event, baseline)
    kept = _fires_on_waiting_tokens(session, cut)
    for row in session.rows(statements.all_claims):
        if (progress := progress_of(row)).transcript:
            kept.update(step.id for step in transcript_to(session, progress.saved["last"]))
            before = min(before, row[4])
    # A moment after the cut needs the event that parked a token, even if it has been freed since.
    while cut in kept or session.row(_parking, id=cut):
        cut -= 1
    state = Recollection(tx)
    replay(session, cut, state)
    kept |= state.parking_events()
    needed = set(state.live)
    for row in session.rows(statements.read_events, ids=list(kept)):
        fire = Event._make(row)
        needed.update(fire.read(), fire.produced(), [fire.result])
    # A fire may have read its context long before it ended, and the context be gone by then.
    in_flight = session.column(select(claims.c.inputs))
    for inputs in chain(in_flight, _inputs_after(session, cut)):
        for seqs in decode(inputs).values() if inputs else ():
            needed.update(seqs if isinstance(seqs, list) else [seqs])
    return _Survey(cut, state.snapshot() if cut > baseline else None, kept, needed, before)


def _fires_on_waiting_tokens(session: Session, cut: int) -> set[int]:
    """Why each parked token is parked, and each watcher's latest answer for what it watches."""
    waits = exists().where(tokens.c.place == events.c.place, tokens.c.id == events.c.token)
    fires = select(events.c.lane, events.c.token, events.c.id).where(
        events.c.id <= cut, Among(events.c.type, "types"), waits
    )
    rows = session.rows(fires.order_by(events.c.id), types=list(FIRES))
    latest = {(lane, token): event for lane, token, event in rows}
    return {*latest.values(), *session.column(select(marks.c.event).where(marks.c.event > 0))}


def _inputs_after(session: Session, after: int) -> Iterator[str]:
    while rows := session.rows(_later_inputs, after=after):
        yield from (inputs for _, inputs in rows)
        after = rows[-1][0]


def _write(tx: Transaction, statement: statements.Statement, **given: Any) -> None:
    tx.session.run(statement, **given)
    tx.wrote = True


class _Sweeper:
    def __init__(self, call: Call) -> None:
        self._runner, self._progress, self._removed = call.runner, call.progress, 0
        self._needed_blobs: set[str] = set()
        self._seen_version = 0

    def sweep(self, key: Column[Any], after: Any, old: Any, spared: set[Any]) -> int:
        """Delete the old rows of a table, in the order of their keys."""
        page = select(key).where(key > bindparam("after"), old).order_by(key).limit(ROWS_PER_STEP)
        removal, count = delete(key.table).where(Among(key, "keys")), 0
        while True:
            with self._runner.reader.snapshot() as tx:
                keys = tx.session.column(page, after=after)
            if doomed := [one for one in keys if one not in spared]:
                self._runner.writer.call(lambda tx: _write(tx, removal, keys=doomed))
                count += self._tally(len(doomed))
            if len(keys) < ROWS_PER_STEP:
                return count
            after = keys[-1]

    def sweep_blobs(self) -> int:
        with self._runner.reader.snapshot() as tx:
            if not (stored := tx.session.column(select(blobs.c.digest))):
                return 0
            self._seen_version = self._note_needed_blobs(tx)
        with self._runner.reader.snapshot() as tx:  # so that the writer has little to catch up on
            self._seen_version = self._note_needed_blobs(tx)
        unused = [digest for digest in stored if digest not in self._needed_blobs]
        steps = range(0, len(unused), BLOBS_PER_STEP)
        return sum(self._delete_blobs(unused[start : start + BLOBS_PER_STEP]) for start in steps)

    def _delete_blobs(self, digests: list[str]) -> int:
        def remove(tx: Transaction) -> tuple[int, int]:
            # A token added since the last look may share one of them.
            tx.flush()
            seen = self._note_needed_blobs(tx)
            doomed = [digest for digest in digests if digest not in self._needed_blobs]
            _write(tx, delete(blobs).where(Among(blobs.c.digest, "keys")), keys=doomed)
            return seen, len(doomed)

        self._seen_version, count = self._runner.writer.call(remove)
        return self._tally(count)

    def _note_needed_blobs(self, tx: Transaction) -> int:
        after = self._seen_version
        while rows := tx.session.rows(_in_parts, after=after):
            for _, stored in rows:
                self._needed_blobs.update(blob_forms.digests(tx.session, stored))
            after = rows[-1][0]
        return tx.last_version

    def _tally(self, count: int) -> int:
        self._removed += count
        if self._progress:
            self._progress(self._removed)
        return count
