"""Which workers are alive, and taking back the claims of those that are not."""

import socket
import time
from functools import cache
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
    """Equal for workers that see each other's file locks. Empty for one that holds no lock."""
    active: bool = False
    lacks: dict[str, tuple[str, str]] = {}
    """The lanes that it has found it cannot run: the reason, and the next step."""


_decode_worker = msgspec.json.Decoder(WorkerState).decode


@cache
def _machine(folder: Path) -> str:
    return f"{socket.gethostname()}:{folder}:{folder.stat().st_ino}"


class Presence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.worker = uuid4().hex[:12]
        store.lock_folder.mkdir(parents=True, exist_ok=True)
        self.machine = "local" if store.one_machine else _machine(store.lock_folder)
        self._lock = FileLock(self._lock_path(self.worker))
        self._lock.acquire()

    def _lock_path(self, worker: str) -> Path:
        return self._store.lock_folder / f"worker-{worker}"

    def announce(self, tx: Transaction, active: bool, lacks: dict[str, tuple[str, str]]) -> None:
        heartbeat(tx, self.worker, WorkerState(self.machine, active, lacks))

    def withdraw(self, tx: Transaction) -> None:
        tx.session.run(statements.forget_worker, of_id=self.worker)
        tx.wrote = True

    def close(self) -> None:
        self._lock.path.unlink(missing_ok=True)
        self._lock.close()

    def others(self, tx: Transaction) -> dict[str, WorkerState]:
        """The other workers that are alive."""
        alive = {}
        for worker, beat, text in tx.session.rows(statements.all_workers):
            if worker != self.worker:
                state = _decode_worker(text)
                if state.machine == self.machine:
                    lives = is_held(self._lock_path(worker))
                else:
                    lives = tx.now - beat < LEASE_SECONDS
                if lives:
                    alive[worker] = state
        return alive

    def lost_claims(self, tx: Transaction) -> list[tuple[Row, str]]:
        """The claims whose workers have died or frozen, and which of the two."""
        alive, lost = self.others(tx), []
        for row in tx.session.rows(statements.all_claims):
            if (worker := row[3]) in ("", self.worker):
                continue
            if worker not in alive:
                lost.append((row, "its worker died or lost touch"))
            elif alive[worker].machine == self.machine:
                deadline = claims.progress_of(row).deadline
                if deadline and time.monotonic() > deadline + OVERDUE_SECONDS:
                    lost.append((row, "its worker froze past 'timeoutMs'"))
        return lost

    def recover(self, tx: Transaction) -> None:
        tx.flush()
        lost = self.lost_claims(tx)
        claims.conclude(tx, [Report(claims.read_claim(tx, row), Crashed(why)) for row, why in lost])
        alive = {self.worker, *self.others(tx)}
        for worker, _, _ in tx.session.rows(statements.all_workers):
            if worker not in alive:
                tx.session.run(statements.forget_worker, of_id=worker)
                self._lock_path(worker).unlink(missing_ok=True)
                tx.wrote = True


def heartbeat(tx: Transaction, worker: str, state: WorkerState) -> None:
    tx.session.insert(schema.workers, [(worker, tx.now, encode(state))], "replace")
    tx.wrote = True
