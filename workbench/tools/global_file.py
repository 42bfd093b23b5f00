"""The global catalog: one file of settings, which every model on this machine falls back on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from workbench.errors import StorageError
from workbench.home import home
from workbench.private_files import locked, replace_privately


class GlobalSettings:
    def __init__(self, values: dict[str, dict[str, Any]]) -> None:
        self.values, self.now = values, time.time()

    def setting(self, name: str) -> Any:
        return self.values.get(name)

    def change_setting(self, name: str, value: Any, actor: str) -> None:
        self.values[name] = value


def _path() -> Path:
    return home() / "tools.json"


def global_settings() -> GlobalSettings:
    """As they are now, whichever process changed them."""
    path = _path()
    try:
        status = path.stat()
        return _read(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    except FileNotFoundError:
        return GlobalSettings({})
    except (OSError, msgspec.DecodeError) as error:
        raise StorageError(
            f"The global tool catalog {path} cannot be read: {error}. Restore it, or move it "
            "aside and register its tools again."
        ) from None


@lru_cache(maxsize=1)
def _read(path: Path, stamp: tuple[int, ...]) -> GlobalSettings:
    return GlobalSettings(msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, Any]]))


@contextmanager
def changing_global_settings() -> Iterator[GlobalSettings]:
    with locked(path := _path()):
        before = global_settings().values
        yield (draft := GlobalSettings(dict(before)))
        if draft.values != before:
            replace_privately(path, msgspec.json.encode(draft.values))
