"""A copy of one model's credentials, which a thread keeps fresh."""

import threading
import time
from collections.abc import Callable, Mapping

from workbench.errors import StorageError
from workbench.vault.protocol import NO_SECRETS, Secrets

REFRESH_SECONDS = 2.0
STALE_SECONDS = 15.0


class PolledWatch:
    def __init__(self, read: Callable[[], Mapping[str, Secrets]]) -> None:
        self._read = read
        self._reading, self._closed = threading.Lock(), threading.Event()
        # Or a program that has just opened the model would find every lane without credentials.
        self.refresh()
        threading.Thread(target=self._poll, name="workbench-vault", daemon=True).start()

    def get(self, lane: str) -> Mapping[str, str]:
        read_at, lanes, failure = self._latest
        if failure:
            raise StorageError(failure)
        # The wall clock, since a secret may also be withdrawn while this machine sleeps.
        if abs(time.time() - read_at) > STALE_SECONDS:
            raise StorageError("The vault has not answered lately. Work goes on once it does.")
        return lanes.get(lane, NO_SECRETS)

    def refresh(self) -> None:
        # One at a time, or a slow read from before a change could replace one from after it.
        with self._reading:
            try:
                self._latest = time.time(), self._read(), ""
            except StorageError as error:
                self._latest = time.time(), {}, str(error)

    def _poll(self) -> None:
        while not self._closed.wait(REFRESH_SECONDS):
            self.refresh()

    def close(self) -> None:
        self._closed.set()
