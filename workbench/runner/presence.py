"""Which workers are alive, and taking back the claims of those that are not."""

import math
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from workbench.core.values import encode
from workbench.engine import claims
from workbench.engine.claims import Abandoned, Crashed, Report
from workbench.engine.transaction import Transaction
from workbench.store import schema, statements
from workbench.store.base import Store
from workbench.store.session import Row
from workbench.store.turnstile import FileLock, is_held

LEASE_SECONDS = 15.0
HEARTBEAT_SECONDS = 3.0
OVERDUE_SECONDS = 2.0  # a live worker ends its own attempt at the deadline, and is given time to
KILLING_SECONDS = 10.0  # an executor first ends a process tree
UNHEARD_SECONDS = 3600.0


class WorkerState(msgspec.Struct, omit_defaults=True):
    machine: str = ""
    """Where it holds its file lock. Empty for a worker that holds none."""
    active: bool = False
    lacks: dict[str, tuple[str, str]] = {}
    """The lanes that it has found it cannot run: the reason, and the next step."""
    server: str = ""
    """The public URL, if it is a server."""
    launches: bool = False
    """It starts the local executor when a lane needs one."""
    offers: list[tuple[str, str]] = []
    """What a guest would run: lanes, each with the digest of a function's source, or none."""
    executor: str = ""
    """An executor's principal."""
    host: str = ""
    accepts: bool = False
    """A guest that takes new fires."""
    poll: int = 0
    """A guest's latest poll. No earlier one may claim for it."""
    lease: float = 0
    """Seconds, for a host: it sends no heartbeats, and nothing is under way while it is silent."""
    ticket: tuple[str, str] | None = None
    """A host's principal, and what it calls the fire that it holds."""


_decode_worker = msgspec.json.Decoder(WorkerState).decode


def may_launch() -> bool:
    """Whether this process may start the local executor."""
    chosen = os.environ.get("WORKBENCH_LOCAL_EXECUTOR", "")
    return chosen.strip().lower() not in ("0", "false", "no", "off")


class Presence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.worker = uuid4().hex[:12]
        self.machine = "local" if store.one_machine else socket.gethostname()
        self.server = ""
        self.houses_guests = False
        """This process is the local executor, so a file lock shows that its guest lives."""
        self._locks: dict[str, FileLock] = {}
        self._last_look = self._watching_since = self._serving_since = 0.0

    def _lock_path(self, worker: str) -> Path:
        return self._store.lock_folder / f"worker-{worker}"

    def announce(self, tx: Transaction, active: bool, lacks: dict[str, tuple[str, str]]) -> None:
        self._hold_lock(self.worker)
        if self.server and not self._serving_since:
            self._serving_since = time.monotonic()
        state = WorkerState(self.machine, active, lacks, self.server, may_launch())
        heartbeat(tx, self.worker, state)

    def greet(self, tx: Transaction, guest: str, state: WorkerState) -> None:
        """A guest's heartbeat, which is written only if it tells the others something."""
        if self.houses_guests:
            self._hold_lock(guest)
            state = replace(state, machine=self.machine, poll=0)
        beat, known = last_heard(tx, guest)
        needs_no_beat = self.houses_guests and self._store.one_machine
        if state != known or not (needs_no_beat or 0 <= tx.now - beat < HEARTBEAT_SECONDS / 2):
            heartbeat(tx, guest, state)

    def _hold_lock(self, worker: str) -> None:
        if worker not in self._locks:
            self._store.lock_folder.mkdir(parents=True, exist_ok=True)
            self._locks[worker] = FileLock(self._lock_path(worker))
            self._locks[worker].acquire()

    def withdraw(self, tx: Transaction) -> None:
        for worker in self._locks:
            forget(tx, worker)

    def close(self) -> None:
        for lock in self._locks.values():
            lock.path.unlink(missing_ok=True)
            lock.close()

    def _is_local(self, worker: str, state: WorkerState) -> bool:
        # Containers and cloned machines share host names, but not their lock files.
        return state.machine == self.machine and (
            self._store.one_machine or self._lock_path(worker).exists()
        )

    def others(
        self, tx: Transaction, lease: Callable[[WorkerState], float] = lambda _: LEASE_SECONDS
    ) -> dict[str, WorkerState]:
        """The other workers that are alive."""
        alive = {}
        for worker, beat, text in tx.session.rows(statements.all_workers):
            if worker != self.worker:
                state = _decode_worker(text)
                if self._is_local(worker, state):
                    lives = is_held(self._lock_path(worker))
                else:
                    lives = tx.now - beat < (state.lease or lease(state))
                if lives:
                    alive[worker] = state
        return alive

    def _not_known_dead(self, tx: Transaction) -> dict[str, WorkerState]:
        """Silence counts only once we have watched it for a while without a break.

        After a restart of the database, a long transaction or a jump of its clock, every
        heartbeat is old, and the first runner back would take all the others for dead.
        """
        if abs(tx.now - self._last_look) > HEARTBEAT_SECONDS:
            self._watching_since = tx.now
        self._last_look = tx.now
        watched = tx.now - self._watching_since >= LEASE_SECONDS / 3
        return self.others(tx, self._lease_of if watched else lambda _: math.inf)

    def _lease_of(self, state: WorkerState) -> float:
        """A remote executor is silent while its server is down, and its commands go on."""
        if not state.executor or state.machine:
            return LEASE_SECONDS
        if not self._serving_since:
            return UNHEARD_SECONDS
        return LEASE_SECONDS if time.monotonic() - self._serving_since > LEASE_SECONDS else math.inf

    def lost_claims(self, tx: Transaction) -> list[tuple[Row, str]]:
        """The claims whose workers have died or frozen, and which of the two."""
        return self._lost(tx, self._not_known_dead(tx))

    def _lost(self, tx: Transaction, alive: dict[str, WorkerState]) -> list[tuple[Row, str]]:
        local = {worker for worker, state in alive.items() if self._is_local(worker, state)}
        lost = []
        for row in tx.session.rows(statements.all_claims):
            if (worker := row[3]) in ("", self.worker):
                continue
            if worker not in alive:
                lost.append((row, "its worker died or lost touch"))
            elif worker in local:
                deadline = claims.progress_of(row).deadline
                slack = KILLING_SECONDS if alive[worker].executor else OVERDUE_SECONDS
                if deadline and time.monotonic() > deadline + slack:
                    lost.append((row, "its worker froze past 'timeoutMs'"))
        return lost

    def recover(self, tx: Transaction) -> None:
        tx.flush()
        alive = self._not_known_dead(tx)
        lost = self._lost(tx, alive)
        workers = tx.session.rows(statements.all_workers)
        hosts = {worker for worker, _, text in workers if _decode_worker(text).lease}
        ended = [(row, Abandoned() if row[3] in hosts else Crashed(why)) for row, why in lost]
        claims.conclude(tx, [Report(claims.read_claim(tx, row), how) for row, how in ended])
        for worker, _, _ in workers:
            if worker != self.worker and worker not in alive:
                forget(tx, worker)
                self._lock_path(worker).unlink(missing_ok=True)


def heartbeat(tx: Transaction, worker: str, state: WorkerState) -> None:
    tx.session.insert(schema.workers, [(worker, tx.now, encode(state))], "replace")
    tx.wrote = True


def last_heard(tx: Transaction, worker: str) -> tuple[float, WorkerState | None]:
    for name, beat, text in tx.session.rows(statements.all_workers):
        if name == worker:
            return beat, _decode_worker(text)
    return 0.0, None


def forget(tx: Transaction, worker: str) -> None:
    tx.session.run(statements.forget_worker, of_id=worker)
    tx.wrote = True
