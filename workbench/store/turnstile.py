"""File locks, which the system releases when their process dies."""

import fcntl
import os
import weakref
from pathlib import Path

_open_locks: "weakref.WeakSet[FileLock]" = weakref.WeakSet()


class FileLock:
    """Waits in the kernel and stays open between uses, as a commit cannot afford polling."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
        _open_locks.add(self)

    def fileno(self) -> int:
        return self._descriptor

    def acquire(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def _close_inherited() -> None:
    # A forked child that kept them would hold its parent's locks after the parent died.
    for lock in list(_open_locks):
        lock.close()


os.register_at_fork(after_in_child=_close_inherited)


class Turnstile:
    """Lets processes write in turn.

    A waiter holds the gate while it waits for the door, so a busy writer that has just left
    cannot walk straight back in ahead of it.
    """

    def __init__(self, folder: Path) -> None:
        self._gate, self._door = FileLock(folder / "gate"), FileLock(folder / "door")

    def enter(self) -> None:
        self._gate.acquire()
        try:
            self._door.acquire()
        finally:
            self._gate.release()

    def leave(self) -> None:
        self._door.release()

    def close(self) -> None:
        self._gate.close()
        self._door.close()
