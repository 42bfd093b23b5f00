"""What the models have done, read from their events on a thread, so that no fire waits for it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import bindparam, select

from workbench.core import events
from workbench.core.events import Event
from workbench.engine.transaction import Transaction
from workbench.errors import WorkbenchError
from workbench.runner import Runner
from workbench.store import schema, statements
from workbench.store.among import Among

if TYPE_CHECKING:
    from workbench.server.gateway import Gateway

POLL_SECONDS = 0.25
CLOSING_SECONDS = 3.0
PAGE = 500
SCAN = 50_000
"""How many events one snapshot looks through."""
MAX_CAUSES = 16

log = logging.getLogger("workbench")

_wanted_events = statements.events_after.where(
    schema.events.c.id <= bindparam("until"), Among(schema.events.c.type, "types")
)
_last_before = (
    select(schema.events.c.id)
    .where(schema.events.c.at < bindparam("since"))
    .order_by(schema.events.c.id.desc())
    .limit(bindparam("limit"))
)
_origins = select(*schema.versions.c["seq", "token", "event", "correlation"]).where(
    Among(schema.versions.c.seq, "seqs")
)


class SpanId(NamedTuple):
    """Worked out from the model alone, so every reader of an event gives it the same one."""

    trace: int
    span: int


class Activity(NamedTuple):
    event: Event
    kind: str
    """The kind of its lane, if it has one."""
    id: SpanId | None
    """Set for a fire or an attempt."""
    causes: list[SpanId]
    """The fires that made its inputs, the leading input's first."""


Handler = Callable[[str, list[Activity]], None]


@contextmanager
def followed(gateway: "Gateway", types: Sequence[str], handle: Handler) -> Iterator[None]:
    """Hand over each model's new events of these types, in pages, until the block has ended."""
    follower = _Follower(gateway, list(types), handle)
    follower.start()
    try:
        yield
    finally:
        follower.finish()


class _Follower(threading.Thread):
    def __init__(self, gateway: "Gateway", types: list[str], handle: Handler) -> None:
        super().__init__(name="workbench-activity", daemon=True)
        self._gateway, self._types, self._handle = gateway, types, handle
        self._cursors: dict[str, int] = {}
        self._ticks: dict[str, int] = {}
        self._ending, self._deadline = threading.Event(), float("inf")
        self._began = time.monotonic()
        for name, connection in gateway.models.items():
            with connection.runner.reader.snapshot() as tx:
                self._cursors[name] = tx.last_event

    def run(self) -> None:
        while time.monotonic() < self._deadline:
            last = self._ending.is_set()
            if not self._round():
                if last:
                    return
                self._ending.wait(POLL_SECONDS)

    def finish(self) -> None:
        self._deadline = time.monotonic() + CLOSING_SECONDS
        self._ending.set()
        self.join(CLOSING_SECONDS)

    def _round(self) -> bool:
        """Whether any model has more."""
        behind = False
        for name, connection in list(self._gateway.models.items()):
            try:
                behind |= self._page(name, connection.runner)
            except WorkbenchError:
                pass  # the writer reports it, and the next round tries again
            except Exception:
                log.exception("Events could not be reported", extra={"model": name})
        return behind

    def _page(self, name: str, runner: Runner) -> bool:
        if self._ticks.get(name) == runner.writer.catalog.tick:
            return False
        with runner.reader.snapshot() as tx:
            after = self._cursors[name] if name in self._cursors else self._start(tx)
            until = min(after + SCAN, tx.last_event)
            rows = tx.session.rows(
                _wanted_events, after=after, until=until, types=self._types, limit=PAGE
            )
            page = _explain(tx, [Event._make(row) for row in rows])
        self._cursors[name] = rows[-1][0] if len(rows) == PAGE else until
        behind = self._cursors[name] < tx.last_event
        if not behind:
            self._ticks[name] = tx.tick
        if page:
            self._handle(name, page)
        return behind

    def _start(self, tx: Transaction) -> int:
        """For a model that opens later, whose lanes may fire before this thread sees it."""
        since = tx.now - (time.monotonic() - self._began)
        return max(tx.session.column(_last_before, since=since, limit=1), default=0)


def _explain(tx: Transaction, found: list[Event]) -> list[Activity]:
    ids, makers = _identify(tx, found)
    if earlier := {maker for its in makers.values() for maker in its} - ids.keys():
        rows = tx.session.rows(statements.read_events, ids=list(earlier))
        ids |= _identify(tx, [Event._make(row) for row in rows])[0]
    return [
        Activity(
            event,
            tx.plan(event.lane, event.version).kind if event.version else "",
            ids.get(event.id),
            [ids[maker] for maker in makers.get(event.id, ()) if maker in ids],
        )
        for event in found
    ]


def _identify(
    tx: Transaction, found: list[Event]
) -> tuple[dict[int, SpanId], dict[int, list[int]]]:
    """For each fire or attempt: its span, and the events that made its inputs."""
    fires = [event for event in found if event.type in (*events.FIRES, events.ATTEMPT_ENDED)]
    if not fires:
        return {}, {}
    inputs = {fire.id: list(_some_inputs(fire)) for fire in fires}
    seqs = {seq for fire in fires for seq in (*inputs[fire.id], fire.output)}
    origins = {row[0]: row for row in tx.session.rows(_origins, seqs=list(seqs))}
    ids, makers = {}, {}
    for fire in fires:
        read = [origins[seq] for seq in inputs[fire.id] if seq in origins]
        own = [row for row in read if row[1] == fire.token]
        # A fire that has no token of its own, as on a tick, starts the trace of what it makes.
        leading = own[0] if own else origins.get(fire.output)
        trace = f"correlation {leading[3]}" if leading else f"event {fire.id}"
        ids[fire.id] = SpanId(_number(tx.uid, trace, 16), _number(tx.uid, str(fire.id), 8))
        makers[fire.id] = list(dict.fromkeys(row[2] for row in (*own, *read)))
    return ids, makers


def _some_inputs(fire: Event) -> Iterator[int]:
    for seqs in fire.bound().values():
        yield from islice(seqs, MAX_CAUSES) if isinstance(seqs, list) else (seqs,)


def _number(uid: str, name: str, size: int) -> int:
    return int.from_bytes(blake2b(f"{uid} {name}".encode(), digest_size=size).digest())
