"""Takes one model's commands, runs them, and sees each result through to the model."""

import itertools
import logging
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import msgspec

from workbench.connection.protocol import Connection
from workbench.core.command import Ending, Order
from workbench.errors import Invalid, WorkbenchError
from workbench.processes.environment import inherited
from workbench.processes.run import Run
from workbench.processes.tree import watch_over

DEFAULT_SLOTS = 32
RETRY_SECONDS = 0.5

log = logging.getLogger("workbench.executor")


class Executor:
    def __init__(
        self,
        connection: Connection,
        *,
        slots: int = DEFAULT_SLOTS,
        pass_env: Collection[str] = (),
        local: bool = False,
    ) -> None:
        self._connection, self._slots, self._local = connection, slots, local
        self._env = inherited(pass_env)
        self._worker, self._folder = uuid4().hex, Path.cwd()
        self._temp = Path(tempfile.mkdtemp(prefix="workbench-commands-"))
        self._watcher = watch_over(self._temp)
        self._runs: dict[int, Run] = {}
        """The attempts whose ends the model has not accepted yet."""
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._serials = itertools.count(1)
        self._polling = threading.Thread(target=self._poll, name="workbench-poll", daemon=True)
        self._polling.start()

    def _poll(self) -> None:
        host, troubled = socket.gethostname(), False
        for serial in self._serials:
            with self._lock:
                if self._closed.is_set():
                    return
                holding = list(self._runs)
                ending = [attempt for attempt, run in self._runs.items() if run.stop]
            asked = {"worker": self._worker, "serial": serial, "slots": self._slots, "host": host}
            try:
                reply = self._connection.call(
                    "executor.poll", asked | {"holding": holding, "ending": ending}
                )
                orders = msgspec.convert(reply["orders"], list[Order])
            except Exception as error:  # with this thread gone, every claim would lapse
                if not (troubled or self._closed.is_set()):
                    log.warning("%s: %s Trying again.", self._connection.name, error)
                troubled = True
                self._closed.wait(RETRY_SECONDS)
                continue
            if troubled:
                log.info("%s: connected again.", self._connection.name)
                troubled = False
            self._obey(orders, reply["stop"])
            if reply["closing"]:
                self._closed.wait(RETRY_SECONDS)

    def _obey(self, orders: list[Order], stop: list[int]) -> None:
        with self._lock:
            for attempt in stop:
                if run := self._runs.get(attempt):
                    run.stop = run.stop or "cancelled"
            for order in orders if not self._closed.is_set() else ():
                run = Run(order, self._env, self._base(order), self._temp)
                self._runs[order.attempt] = run
                threading.Thread(target=self._see_through, args=[run], daemon=True).start()

    def _base(self, order: Order) -> Path | None:
        if not (self._local and order.local_folder):
            return self._folder
        # Where that folder is on another machine, the command must not work on ours instead.
        return Path(order.local_folder) if os.path.isdir(order.local_folder) else None  # noqa: PTH112

    def _see_through(self, run: Run) -> None:
        order, model = run.order, self._connection.name
        try:
            endings = run.perform()
        except Exception as error:
            why = f"The executor lost track of the command ({type(error).__name__}). Check it."
            endings = [Ending(stop="shutdown", why=why)]
        last = endings[-1]
        log.info("%s: lane %r ended: %s", model, order.lane, last.stop or f"exit {last.exit_code}")
        try:
            self._report(order.attempt, endings)
        finally:
            with self._lock:
                del self._runs[order.attempt]

    def _report(self, attempt: int, endings: list[Ending]) -> None:
        while True:
            told = [ending.model_dump(by_alias=True) for ending in endings]
            try:
                arguments = {"worker": self._worker, "attempt": attempt, "endings": told}
                self._connection.call("executor.report", arguments)
                return
            except Invalid as error:
                why = f"The command ended, but the server refused its output: {error}"
                endings = [
                    Ending(exitCode=ending.exit_code, stop="shutdown", why=why)  # type: ignore[call-arg]
                    for ending in endings
                ]
            except WorkbenchError as error:
                if "attempt" in error.facts:
                    log.warning("%s: %s", self._connection.name, error)
                    return
            if self._closed.wait(RETRY_SECONDS):
                return

    def take_no_more(self) -> None:
        self._slots = 0

    def end_commands(self) -> None:
        self.take_no_more()
        with self._lock:
            for run in self._runs.values():
                run.stop = run.stop or "shutdown"

    @property
    def running(self) -> int:
        return len(self._runs)

    def close_if_idle(self) -> bool:
        with self._lock:
            if self._runs:
                return False
            self._closed.set()
        self.close()
        return True

    def close(self) -> None:
        """Commands that still run are ended, and their outcome is unknown."""
        with self._lock:
            self._closed.set()
            holding = list(self._runs)
        leaving = {"worker": self._worker, "serial": next(self._serials), "holding": holding}
        with suppress(WorkbenchError):
            self._connection.call("executor.withdraw", leaving)
        if not holding:
            shutil.rmtree(self._temp, ignore_errors=True)
        self._watcher.communicate(b"" if holding else b"\n")
