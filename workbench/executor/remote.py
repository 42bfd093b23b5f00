"""An executor on another machine: it serves every model that its credential reaches."""

import logging
import signal
import time
from collections.abc import Collection

from workbench.connection.http import HttpConnection, list_models
from workbench.errors import NotFound, Refused, StorageError, counted, suggest
from workbench.executor.executor import Executor

LOOK_SECONDS = 0.1
LIST_SECONDS = 3.0
KILLING_SECONDS = 8.0

log = logging.getLogger("workbench.executor")


class Remote:
    def __init__(
        self, url: str, models: Collection[str], slots: int, pass_env: Collection[str]
    ) -> None:
        self._url, self._models, self._slots, self._pass_env = url, models, slots, pass_env
        self._executors: dict[str, Executor] = {}
        self._signals = 0
        self._reached: bool | None = None

    def serve(self) -> None:
        """Until a signal, after which running commands finish; a second signal ends them."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._signalled)
        try:
            while not self._signals:
                self._find_models()
                self._pause(LIST_SECONDS if self._reached else LIST_SECONDS / 6, signals=1)
            self._finish()
        finally:
            for executor in self._executors.values():
                executor.close()

    def _signalled(self, *_: object) -> None:
        self._signals += 1

    def _pause(self, seconds: float, signals: int) -> None:
        until = time.monotonic() + seconds
        while self._signals < signals and time.monotonic() < until:
            time.sleep(LOOK_SECONDS)

    def _find_models(self) -> None:
        try:
            names = list_models(self._url, role="executor")
        except StorageError as error:
            if self._reached is None:
                log.warning("%s Trying again.", error)
                self._reached = False
            return
        except Refused:
            if any(executor.running for executor in self._executors.values()):
                return  # the mistake may be the server's, and their results can wait
            raise
        if not self._reached:
            for name in set(self._models) - set(names):
                raise NotFound(f"This credential reaches no model {name!r}. {suggest(name, names)}")
        self._reached = True
        for name in set(self._models or names) - self._executors.keys():
            connection = HttpConnection(self._url, name, role="executor")
            # Refused at once, if the credential is not an executor's.
            connection.call("executor.withdraw", {"worker": "new", "serial": 0, "holding": []})
            self._executors[name] = Executor(connection, slots=self._slots, pass_env=self._pass_env)
            log.info("%s: taking commands from %s", name, connection.url)

    def _finish(self) -> None:
        for executor in self._executors.values():
            executor.take_no_more()
        if running := sum(executor.running for executor in self._executors.values()):
            log.info("Waiting for %s. Interrupt again to end them.", counted(running, "command"))
        deadline = float("inf")
        while self._executors and time.monotonic() < deadline:
            if self._signals > 1 and deadline == float("inf"):
                deadline = time.monotonic() + KILLING_SECONDS
                for executor in self._executors.values():
                    executor.end_commands()
            for name, executor in list(self._executors.items()):
                if executor.close_if_idle():
                    del self._executors[name]
            time.sleep(LOOK_SECONDS)
