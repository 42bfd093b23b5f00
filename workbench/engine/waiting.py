"""Picks up the fires that wait: for a retry, after a crash, or suspended."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from workbench.core.tokens import Token
from workbench.core.values import encode
from workbench.engine.claims import progress_of
from workbench.engine.state import LaneState
from workbench.engine.tokens import scan
from workbench.engine.transaction import Transaction
from workbench.language import NOW, compile_query
from workbench.store import statements
from workbench.store.blobs import read_token
from workbench.store.session import Row


def wake_suspended(tx: Transaction, lane: LaneState) -> None:
    """Hand each suspended fire the first token that it asked for."""
    news = [place for place, seen in lane.awaits.items() if seen < tx.last_version]
    if not news:
        return
    tx.flush()
    rows = tx.session.rows(statements.waiting_claims, of_lane=lane.id)
    asleep = {row[0]: progress for row in rows if (progress := progress_of(row)).awaits}
    for place in news:
        queries = {
            attempt: compile_query(progress.awaits[1])
            for attempt, progress in asleep.items()
            if progress.awaits and progress.awaits[0] == place
        }
        for token in _arrivals(tx, place, lane.awaits[place]):
            for attempt, query in list(queries.items()):
                if (query.accepts is None or query.accepts(token.data)) and (
                    query.joins is None or query.joins(token.data, {NOW: tx.now})
                ):
                    view = {"data": token.data, "_meta": token.meta()}
                    woken = encode(replace(asleep[attempt], awaits=None, woken_by=view))
                    tx.session.run(
                        statements.wake_claim, of_attempt=attempt, progress=woken, wake_at=tx.now
                    )
                    lane.retry_at, lane.retry_set = tx.now, tx.now
                    del queries[attempt]
            if not queries:
                break
        lane.awaits = lane.awaits | {place: tx.last_version}
        if not queries:
            del lane.awaits[place]
            tx.rewire()


def _arrivals(tx: Transaction, place: str, after: int) -> Iterator[Token]:
    """At first what waits there; then every new version, even one that is consumed already."""
    if not after:
        yield from (token for token, _ in scan(tx.session, place))
        return
    read = statements.versions_in_place
    while rows := tx.session.rows(read, of_place=place, after=after, limit=512):
        yield from (read_token(tx.session, row) for row in rows)
        after = rows[-1][0]


def due_claims(tx: Transaction, lane: LaneState, *, in_order: bool) -> Iterator[Row]:
    """The waiting fires whose time has come, oldest first. Sets the alarm for the others."""
    clock_went_back = tx.now < lane.retry_set - 1
    if not lane.retry_at or (tx.now < lane.retry_at and not clock_went_back):
        return
    if tx.claims:
        tx.flush()
    rows = tx.session.rows(statements.waiting_claims, of_lane=lane.id)
    rows = sorted((r for r in rows if r[5] < math.inf), key=lambda r: progress_of(r).first_attempt)
    left = []
    for row in rows[:1] if in_order else rows:
        before = lane.waiting
        if row[5] <= tx.now or clock_went_back:
            yield row
        if lane.waiting == before:
            left.append(row[5])
    if in_order and not left:
        left = [row[5] for row in rows[1:2]]
    lane.retry_at = min(left, default=0)
