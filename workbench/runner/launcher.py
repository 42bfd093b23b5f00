"""Starts the local executor, and tells it for how long it is wanted.

Two file locks do the talking. The executor holds one for as long as it lives, and each runner that
wants it shares the other. So there is one executor to a model and machine, whoever dies when.
"""

import fcntl
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from workbench.core.command import LOCAL_PRINCIPAL, is_addressed
from workbench.core.values import encode, shorten
from workbench.engine.catalog import Catalog
from workbench.engine.reader import Reader
from workbench.engine.state import LaneState
from workbench.kinds.protocol import EXECUTOR_KINDS
from workbench.runner.attempt import executor_action
from workbench.runner.presence import may_launch
from workbench.store.base import Store
from workbench.store.turnstile import FileLock, is_held

ALIVE, WANTED, LOG = "executor", "executor-wanted", "executor.log"
LINGER_SECONDS = 60.0
RELAUNCH_SECONDS = 5.0
LEAVING_SECONDS = 3.0


def is_wanted(lock_folder: Path) -> bool:
    try:
        with (lock_folder / WANTED).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


class Launcher:
    def __init__(self, store: Store, reader: Reader, catalog: Catalog) -> None:
        self._store, self._reader, self._catalog = store, reader, catalog
        self._folder = store.lock_folder
        self._wanted: FileLock | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._needed_at = self._launch_at = 0.0
        self._failure = ""

    @property
    def failure(self) -> str:
        """Why the last one did not start, until it is time to try again."""
        return self._failure if time.monotonic() < self._launch_at else ""

    def _local(self, lanes: list[LaneState]) -> Iterator[LaneState]:
        """Those of them that the local executor would run."""
        compiled = self._catalog.plans.compiled
        for lane in lanes:
            if (plan := compiled.get((lane.id, lane.version))) is None:
                with self._reader.snapshot() as tx:
                    plan = tx.plan(lane.id, lane.version)
            action = executor_action(plan, self)
            if action and is_addressed(action.executor, LOCAL_PRINCIPAL):
                yield lane

    def setting(self, name: str) -> object:
        return self._catalog.settings.get(name)

    def _lanes(self) -> list[LaneState]:
        return [it for it in list(self._catalog.lanes.values()) if it.wiring.kind in EXECUTOR_KINDS]

    def tend(self, active: bool) -> None:
        """It is kept up while a lane is started, so that no command waits for Python to load."""
        due = [lane for lane in self._lanes() if (active and lane.running) or lane.waiting]
        if due and may_launch() and any(self._local(due)):
            self._needed_at = time.monotonic()
            try:
                self._keep_up()
            except OSError as error:
                self._failed(str(error))
        elif time.monotonic() - self._needed_at > LINGER_SECONDS:
            self._let_go()

    def _keep_up(self) -> None:
        if self._wanted is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._wanted = FileLock(self._folder / WANTED)
            fcntl.flock(self._wanted, fcntl.LOCK_SH)
        if self._child and (status := self._child.poll()) is not None:
            self._child = None
            if status > 0:
                log = (self._folder / LOG).read_text(errors="replace")
                self._failed(log.strip().rpartition("\n")[2])
        if self._child is None and time.monotonic() >= self._launch_at:
            with closing(FileLock(self._folder / ALIVE)) as alive, suppress(BlockingIOError):
                fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._launch(alive.fileno())

    def _failed(self, why: str) -> None:
        self._failure, self._launch_at = shorten(why, 600), time.monotonic() + RELAUNCH_SECONDS

    def _launch(self, alive: int) -> None:
        store = self._store
        with (self._folder / LOG).open("wb") as log:
            child = self._child = subprocess.Popen(
                # -P, or a file such as random.py beside the notebook would be imported.
                [sys.executable, "-P", "-m", "workbench.executor"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[alive],
                start_new_session=True,
            )
        threading.Thread(target=child.wait, name="workbench-executor", daemon=True).start()
        assert child.stdin
        with child.stdin:  # not as arguments, where every user could read a database's password
            target = store.url or store.address
            child.stdin.write(encode([target, store.name, str(self._folder)]).encode())

    def _let_go(self) -> None:
        if self._wanted:
            self._wanted.close()
            self._wanted = None

    def close(self) -> None:
        """Wait for an idle executor to leave, so that a closed model's file is whole and free."""
        wanted = self._wanted is not None
        self._let_go()
        if not wanted or is_wanted(self._folder):
            return
        if any(lane.working for lane in self._lanes()):
            return
        if self._child:
            self._child.terminate()  # it may still be loading; once loaded, it ends no command
        deadline = time.monotonic() + LEAVING_SECONDS
        while is_held(self._folder / ALIVE) and time.monotonic() < deadline:
            time.sleep(0.005)
