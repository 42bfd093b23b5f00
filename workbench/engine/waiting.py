"""Picks up the fires that wait: for a retry, after a crash, or suspended."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from workbench.core import events
from workbench.core.tokens import LANE_AUTHOR, Token
from workbench.core.values import encode
from workbench.engine.claims import progress_of
from workbench.engine.state import LaneState, Progress
from workbench.engine.tokens import delete, scan
from workbench.engine.transaction import Transaction
from workbench.language import NOW, Query, compile_query
from workbench.store import statements
from workbench.store.blobs import read_token
from workbench.store.session import Row


def wake_suspended(tx: Transaction, lane: LaneState) -> None:
    """Hand each suspended fire the first token that it asked for."""
    # A task that fails may make no token, so an agent looks whether or not there is a new one.
    delegates = lane.wiring.kind == "agent"
    news = [
        place
        for place, seen in lane.awaits.items()
        if seen < tx.last_version or (delegates and _agents_at(tx, place))
    ]
    if not news:
        return
    tx.flush()
    rows = tx.session.rows(statements.waiting_claims, of_lane=lane.id)
    asleep = {row[0]: progress for row in rows if (progress := progress_of(row)).awaits}
    for place in news:
        queries: dict[int, Query] = {}
        callers: dict[str, int] = {}
        collectors: dict[int, int] = {}
        for attempt, progress in asleep.items():
            if progress.awaits and progress.awaits[0] == place:
                if progress.task:
                    collectors[attempt] = progress.task
                elif progress.correlation:
                    callers[progress.correlation] = attempt
                else:
                    queries[attempt] = compile_query(progress.awaits[1])
        unfinished = unfinished_tasks(tx, place, [*collectors.values()]) if collectors else set()
        for attempt, task in collectors.items():
            if task not in unfinished:
                _wake(tx, lane, attempt, asleep[attempt], None)
        answers = []
        for token in _arrivals(tx, place, lane.awaits[place]) if queries or callers else ():
            for attempt in [a for a, query in queries.items() if _fits(query, token, tx.now)]:
                _wake(tx, lane, attempt, asleep[attempt], token)
                del queries[attempt]
            if caller := callers.pop(token.correlation, 0):
                _wake(tx, lane, caller, asleep[caller], token)
                answers.append(token.id)
            if not (queries or callers):
                break
        _take(tx, lane, place, answers)
        lane.awaits = lane.awaits | {place: tx.last_version}
        if not (queries or callers or unfinished):
            del lane.awaits[place]
            tx.rewire()


def _agents_at(tx: Transaction, place: str) -> list[str]:
    lanes = filter(None, map(tx.lanes.peek, tx.arcs.readers.get(place, ())))
    return [it.id for it in lanes if it.wiring.kind == "agent" and place in it.wiring.places]


def unfinished_tasks(tx: Transaction, place: str, tasks: list[int]) -> set[int]:
    """Those that are still in the place, and that no agent has parked or passed."""
    left = set(tasks)
    for agent in _agents_at(tx, place):
        rows = tx.session.rows(statements.read_tokens, of_lane=agent, of_place=place, ids=tasks)
        left &= {row[1] for row in rows if row[11] or not row[12]}
    return left


def _fits(query: Query, token: Token, now: float) -> bool:
    return (query.accepts is None or query.accepts(token.data)) and (
        query.joins is None or query.joins(token.data, {NOW: now})
    )


def _wake(
    tx: Transaction, lane: LaneState, attempt: int, progress: Progress, by: Token | None
) -> None:
    view = by and {"data": by.data, "_meta": by.meta()}
    woken = encode(replace(progress, awaits=None, woken_by=view))
    tx.session.run(statements.wake_claim, of_attempt=attempt, progress=woken, wake_at=tx.now)
    lane.retry_at, lane.retry_set = tx.now, tx.now


def _take(tx: Transaction, lane: LaneState, place: str, answers: list[int]) -> None:
    """An answer has one reader, unless a lane has already consumed or claimed it."""
    if answers:
        for row in tx.session.rows(statements.read_tokens, of_lane="", of_place=place, ids=answers):
            if not row[11]:
                delete(tx, place, row[1], row[0], LANE_AUTHOR + lane.id, events.TOKEN_DELETED)
        tx.flush()


def only_awaits_answers(tx: Transaction, lane: LaneState) -> bool:
    """Whether the lane's waiting fires are all suspended, with time left."""
    if not (lane.waiting and lane.awaits):
        return False
    rows = tx.session.rows(statements.waiting_claims, of_lane=lane.id)
    return all(progress_of(row).awaits and row[5] > tx.now for row in rows)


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
