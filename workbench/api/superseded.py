"""The version that a notebook means, where its deploy was turned down for being an earlier one.

Run again, the cells after that deploy are about the version they were first run on.
"""

from weakref import WeakKeyDictionary

from workbench.connection.protocol import Connection

_meant: WeakKeyDictionary[Connection, dict[str, int | None]] = WeakKeyDictionary()


def note_deploy(connection: Connection, lane: str, superseded: int | None) -> None:
    _meant.setdefault(connection, {})[lane] = superseded


def superseded_version(connection: Connection, lane: str) -> int | None:
    return _meant.get(connection, {}).get(lane)
