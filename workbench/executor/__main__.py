"""The local executor. A runner starts it, and it lives while it is wanted or has commands."""

import signal
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from workbench.assembly import Opened
from workbench.connection.local import LocalConnection
from workbench.core.command import LOCAL_PRINCIPAL
from workbench.core.values import decode
from workbench.executor.executor import Executor
from workbench.operations import Principal
from workbench.runner.launcher import ALIVE, is_wanted

LOOK_SECONDS = 0.1


def _identity(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


def main() -> None:
    target, name, lock_folder = decode(sys.stdin.buffer.read())
    locks = Path(lock_folder)
    files = [locks / ALIVE] if "://" in target else [locks / ALIVE, Path(target)]
    identities = list(map(_identity, files))
    if None in identities or not is_wanted(locks):
        return  # opening a model that has just been deleted would make a new one
    leaving = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: leaving.set())
    principal = Principal(LOCAL_PRINCIPAL, {"execute"})
    with closing(LocalConnection(Opened(target, name, run=False), principal)) as connection:
        connection.runner.presence.houses_guests = True
        executor = Executor(connection, local=True)
        while list(map(_identity, files)) == identities:
            if leaving.is_set():
                executor.take_no_more()
            if (leaving.is_set() or not is_wanted(locks)) and executor.close_if_idle():
                return
            time.sleep(LOOK_SECONDS)
        executor.close()


if __name__ == "__main__":
    main()
