"""A place, used as a memory."""

from collections.abc import Iterable, Mapping
from operator import index
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.feedback import warn
from workbench.api.handle import Handle
from workbench.connection.protocol import Connection

if TYPE_CHECKING:
    from pandas import DataFrame


def _several(given: Any) -> list[Any]:
    one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    return [given] if one else list(given)


def _plain(id: Any) -> Any:
    """An id that was taken from a DataFrame is a numpy integer."""
    if isinstance(id, Mapping):
        return {name: _plain(value) for name, value in id.items()}
    return index(id) if hasattr(id, "__index__") else id


def _frame(rows: list[dict[str, Any]], **types: str) -> "DataFrame":
    import pandas as pd

    types = {"id": "int64", **types, "author": "str", "at": "datetime64[us, UTC]"}
    if not rows:
        return pd.DataFrame(columns=["text", *types]).astype({"text": "str", **types})
    about = [{name: row[name] for name in types} | {"at": pd.Timestamp(row["at"])} for row in rows]
    return frames.beside([row["data"] for row in rows], about, types)


class Memory(Handle):
    def __init__(self, connection: Connection, place: str) -> None:
        self.connection, self._place = connection, place

    def remember(
        self,
        text: str,
        *,
        tags: str | Iterable[str] = (),
        links: int | Mapping[str, Any] | Iterable[int | Mapping[str, Any]] = (),
        replaces: int | None = None,
        pinned: bool | None = None,
    ) -> int:
        """Keep a text, once, and give its id. A link is an id, or {"to": id, "relation": ...}."""
        written = self._call(
            "memory.write",
            place=self._place,
            text=text,
            tags=_several(tags),
            links=list(map(_plain, _several(links))),
            replaces=_plain(replaces),
            pinned=pinned,
        )
        return int(written["id"])

    def recall(
        self, query: str = "", *, tags: str | Iterable[str] = (), limit: int = 10
    ) -> "DataFrame":
        """The memories that best match some words, best first. With no words, the newest."""
        asked = {"query": query, "tags": _several(tags), "limit": limit}
        return _frame(self._call("memory.recall", place=self._place, **asked), score="float64")

    def follow(
        self, id: int, depth: int = 1, *, relation: str | None = None, limit: int = 1000
    ) -> "DataFrame":
        """The memories within `depth` links of one, in either direction, nearest first."""
        asked = {"id": _plain(id), "depth": depth, "relation": relation, "limit": limit}
        found = self._call("memory.follow", place=self._place, **asked)
        if found["more"]:
            warn(f"Only the nearest {limit:,} linked memories are shown.")
        link = {"from": "int64", "relation": "str", "direction": "str", "depth": "int64"}
        return _frame(found["memories"], **link)

    def forget(self, ids: int | Iterable[int]) -> int:
        """Delete memories. History keeps what they said, until it is pruned."""
        chosen = list(map(_plain, _several(ids)))
        return int(self._call("memory.forget", place=self._place, ids=chosen))

    def __repr__(self) -> str:
        return f"<Memory {self._place!r}>"
