"""The servers that this user runs on this machine."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from workbench.home import home
from workbench.private_files import replace_privately
from workbench.store.turnstile import FileLock, is_held


class Record(msgspec.Struct, frozen=True):
    url: str
    pid: int
    models: dict[str, str]
    """Each model's name, and the address of its store."""


def server_folder() -> Path:
    return home() / "server"


def credential_path(client: str) -> Path:
    return server_folder() / "credentials" / client


def _path(pid: int, suffix: str) -> Path:
    return server_folder() / "running" / f"{pid}{suffix}"


def publish(url: str, models: dict[str, str]) -> None:
    pid = os.getpid()
    replace_privately(_path(pid, ".json"), msgspec.json.encode(Record(url, pid, models)))


@contextmanager
def alive() -> Iterator[None]:
    """What is published counts while this lock is held, so a killed server leaves no ghost."""
    path = _path(os.getpid(), ".lock")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    record = path.with_suffix(".json")
    record.unlink(missing_ok=True)
    with closing(FileLock(path)) as lock:
        lock.acquire()
        try:
            yield
        finally:
            record.unlink(missing_ok=True)
            path.unlink(missing_ok=True)


def is_alive(pid: int) -> bool:
    return is_held(_path(pid, ".lock"))


def running() -> list[Record]:
    records = []
    for path in sorted((server_folder() / "running").glob("*.json")):
        with suppress(FileNotFoundError):  # it has just stopped
            if is_held(path.with_suffix(".lock")):
                records.append(msgspec.json.decode(path.read_bytes(), type=Record))
    return records
