"""Ends a program's whole process tree. Run as a program, it clears up after a dead parent."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "WORKBENCH_COMMAND_DIR"
GRACE_SECONDS = 2.0


def _members(mark: str, leader: int | None, known: set[psutil.Process]) -> set[psutil.Process]:
    """A process can leave its session, its parent or its environment, but seldom all three."""
    found: set[psutil.Process] = set()
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                children.setdefault(process.ppid(), []).append(process)
                ours = process in known or os.getsid(pid) == leader
                if ours or process.environ().get(MARK) == mark:
                    found.add(process)
    parents = list(found)
    while parents:
        parents += (more := children.pop(parents.pop().pid, []))
        found.update(more)
    return found


def _send(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def end_tree(mark: str, leader: int | None = None) -> None:
    """Ask first, so that they can clear up. `leader` must not have been waited for yet."""
    members = _members(mark, leader, set())
    _send(members, signal.SIGTERM)
    began = time.monotonic()
    # Bounded, since one that runs as another user cannot be ended.
    while (members := _members(mark, leader, members)) and (
        waited := time.monotonic() - began
    ) < 2 * GRACE_SECONDS:
        if waited > GRACE_SECONDS:
            _send(members, signal.SIGKILL)
        time.sleep(0.02)


def watch_over(folder: Path) -> "subprocess.Popen[bytes]":
    """If this process dies, nobody would enforce a time-out, so a watcher ends its commands."""
    on_death = [sys.executable, "-P", "-m", __name__, str(folder)]
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _ || exec "$@"', "workbench-watcher", *on_death],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


if __name__ == "__main__":
    for running in Path(sys.argv[1]).iterdir():
        end_tree(str(running))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
