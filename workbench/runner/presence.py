"""Which workers are alive, and taking back the claims of those that are not."""

import socket
import time
from pathlib import Path
from uuid import uuid4

import msgspec

from workbench.core.values import encode
from workbench.engine import claims
from workbench.engine.claims import Crashed, Report
from workbench.engine.transaction import Transaction
from workbench.store import schema, statements
from workbench.store.base import Store
from workbench.store.session import Row
from workbench.store.turnstile import FileLock, is_held

LEASE_SECONDS = 15.0
HEARTBEAT_SECONDS = 3.0
OVERDUE_SECONDS = 2.0  # a live worker ends its own attempt at the deadline, and is given time to


class WorkerState(msgspec.Struct, omit_defaults=True):
    machine: str = ""
    """Where it holds its file lock. Empty for a worker that holds none."""
    active: bool = False
    lacks: dict[str, tuple[str, str]] = {}
    """The lanes that it has found it cannot run: the reason, and the next step."""


_decode_worker = msgspec.json.Decoder(WorkerState).decode


class Presence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.worker = uuid4().hex[:12]
        self.machine = "local" if store.one_machine else socket.gethostname()
        self._lock: FileLock | None = None
        self._last_look = self._watching_since = 0.0

    def _lock_path(self, worker: str) -> Path:
        return self._store.lock_folder / f"worker-{worker}"

    def announce(self, tx: Transaction, active: bool, lacks: dict[str, tuple[str, str]]) -> None:
        if self._lock is None:
            self._store.lock_folder.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self._lock_path(self.worker))
            self._lock.acquire()
        heartbeat(tx, self.worker, WorkerState(self.machine, active, lacks))

    def withdraw(self, tx: Transaction) -> None:
        if self._lock:
            tx.session.run(statements.forget_worker, of_id=self.worker)
            tx.wrote = True

    def close(self) -> None:
        if self._lock:
            self._lock.path.unlink(missing_ok=True)
            self._lock.close()

    def _is_local(self, worker: str, state: WorkerState) -> bool:
        # Containers and cloned machines share host names, but not their lock files.
        return state.machine == self.machine and (
            self._store.one_machine or self._lock_path(worker).exists()
        )

    def others(self, tx: Transaction, *, trust_silent: bool = False) -> dict[str, WorkerState]:
        """The other workers that are alive."""
        alive = {}
        for worker, beat, text in tx.session.rows(statements.all_workers):
            if worker != self.worker:
                state = _decode_worker(text)
                if self._is_local(worker, state):
                    lives = is_held(self._lock_path(worker))
                else:
                    lives = trust_silent or tx.now - beat < LEASE_SECONDS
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
        return self.others(tx, trust_silent=tx.now - self._watching_since < LEASE_SECONDS / 3)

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
                if deadline and time.monotonic() > deadline + OVERDUE_SECONDS:
                    lost.append((row, "its worker froze past 'timeoutMs'"))
        return lost

    def recover(self, tx: Transaction) -> None:
        tx.flush()
        alive = self._not_known_dead(tx)
        lost = self._lost(tx, alive)
        claims.conclude(tx, [Report(claims.read_claim(tx, row), Crashed(why)) for row, why in lost])
        for worker, _, _ in tx.session.rows(statements.all_workers):
            if worker != self.worker and worker not in alive:
                tx.session.run(statements.forget_worker, of_id=worker)
                tx.wrote = True
                self._lock_path(worker).unlink(missing_ok=True)


def heartbeat(tx: Transaction, worker: str, state: WorkerState) -> None:
    tx.session.insert(schema.workers, [(worker, tx.now, encode(state))], "replace")
    tx.wrote = True
