"""A place, and the tokens in it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from workbench.api import frames
from workbench.api.feedback import Bar, warn
from workbench.api.reports import Loaded, paragraph
from workbench.connection.protocol import Connection
from workbench.errors import Invalid, suggest

if TYPE_CHECKING:
    from pandas import DataFrame

SHOWN_TOKENS = 10
EXPORT_PAGE = 20_000
_PANDAS_OPTIONS = {"sep": "delimiter", "names": "columns", "dtype": "text", "nrows": "last_row"}
META_COLUMNS = (
    *("id", "name", "version", "created", "updated"),
    *("author", "fire", "correlation_id", "claimed"),
)


class Meta(dict[str, Any]):
    """A token's metadata. `meta["version"]` and `meta.version` are the same."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    data: dict[str, Any]
    meta: Meta

    def __repr__(self) -> str:
        return f"Token({self.id}, {self.data!r})"


Chosen = int | str | Token | Iterable[int | Token]


class Place:
    def __init__(self, connection: Connection, place: str) -> None:
        self._connection, self.id = connection, place

    def _call(self, verb: str, progress: Bar | None = None, /, **arguments: Any) -> Any:
        arguments["place"] = self.id
        return self._connection.call(f"place.{verb}", arguments, progress=progress)

    def put(
        self,
        tokens: "Mapping[str, Any] | Iterable[Mapping[str, Any]] | DataFrame",
        key: str | None = None,
        *,
        name: str | None = None,
    ) -> list[int]:
        """Add a dict, a list of dicts or a DataFrame's rows, all or none. Gives the new ids.

        With `key="field"`, a token whose key this place has ever accepted is skipped.
        """
        items = items_of(tokens)
        with Bar(f"Adding to {self.id}", len(items)) as bar:
            outcome = self._call("put", bar, items=items, key=key, name=name)
        if outcome["skipped"]:
            warn(
                f"Skipped {outcome['skipped']:,} of {len(items):,}: {self.id!r} has already "
                f"accepted their {key!r}."
            )
        ids: list[int] = outcome["ids"]
        return ids

    def load(
        self,
        path: str | os.PathLike[str],
        key: str | None = None,
        *,
        again: bool = False,
        **options: Any,
    ) -> Loaded:
        """Add the rows of a CSV, TSV, Excel, JSON or JSON Lines file, all or none.

        A file that this place has loaded before is skipped, unless `again` is set. `options` such
        as `sheet`, `encoding` and `header_row` settle what a file leaves ambiguous.
        """
        from workbench.files import read_records

        file = Path(path).name
        _check_options("load", read_records, options)
        read = read_records(path, **options)
        with Bar(f"Loading {file}", len(read.records)) as bar:
            outcome = self._call(
                "load", bar, items=read.records, file=file, digest=read.digest, key=key, again=again
            )
        loaded = Loaded(self.id, file, notes=list(read.notes), **outcome)
        if loaded.skipped:
            warn(repr(loaded))
        for note in () if loaded.repeat else loaded.notes:
            warn(note)
        return loaded

    def export(self, path: str | os.PathLike[str], arcql: str | None = None, **options: Any) -> int:
        """Write the tokens' data to a file, in the format of its extension. Gives the count."""
        from workbench.files import write_records

        _check_options("export", write_records, options)
        # One page, so that the file is of one moment even while lanes move tokens.
        found = self._find(arcql, meta=False)
        with Bar(f"Writing {Path(path).name}", len(found)) as bar:

            def records() -> Iterator[dict[str, Any]]:
                for start in range(0, len(found), EXPORT_PAGE):
                    bar(start)
                    yield from (token["data"] for token in found[start : start + EXPORT_PAGE])

            return write_records(path, records(), **options)

    def _find(self, arcql: str | None, *, meta: bool) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = self._call("query", arcql=arcql, limit=None, meta=meta)[
            "tokens"
        ]
        return found

    def count(self, arcql: str | None = None) -> int:
        """How many tokens wait here, or match the query."""
        return int(self._call("count", arcql=arcql))

    def query(self, arcql: str | None = None) -> list[Token]:
        """The tokens that match, oldest first unless the query has ORDER BY."""
        return [Token(t["id"], t["data"], Meta(t["meta"])) for t in self._find(arcql, meta=True)]

    def tokens(self, arcql: str | None = None, *, meta: bool = False) -> "DataFrame":
        """A row for each token that matches. `meta` adds `_id`, `_version` and the like."""
        found = self._find(arcql, meta=meta)
        data = [token["data"] for token in found]
        if not meta:
            return frames.table(data)
        about = [{f"_{name}": token["meta"][name] for name in META_COLUMNS} for token in found]
        frame = frames.beside(data, about, [f"_{name}" for name in META_COLUMNS])
        for name in frame.columns[-6:-4]:
            frame[name] = frame[name].astype("datetime64[us, UTC]")
        return frame

    def update(
        self,
        tokens: Chosen,
        data: Mapping[str, Any] | None = None,
        /,
        *,
        replace: bool = False,
        **fields: Any,
    ) -> int:
        """Set fields on tokens chosen by id or by query. Each keeps its id and gets a new version.

        >>> m["inbox"].update('$.status == "held"', status="new")
        """
        changes = {**(data or {}), **fields}
        if not changes and not replace:
            raise Invalid('Say what to change, as in update(token, {"status": "done"}).')
        return int(self._call("update", data=changes, replace=replace, **_chosen(tokens)))

    def delete(self, tokens: Chosen) -> int:
        """Delete tokens chosen by id or by query; "FROM $" means all. Gives the count."""
        return int(self._call("delete", **_chosen(tokens)))

    def links(
        self,
        relation: str | None = None,
        *,
        direction: Literal["out", "in", "both"] = "out",
        depth: int | None = None,
    ) -> "DataFrame":
        """The places that link lanes lead to: one step, on through transitive ones, or `depth`."""
        rows = self._call("links", relation=relation, direction=direction, depth=depth)
        return frames.table(rows, ["place", "relation", "from", "lane", "depth"])

    def restrict(
        self, *, readers: list[str] | None = None, writers: list[str] | None = None
    ) -> None:
        """Let only these clients, or "agent:LANE", read or write. With neither, lift the limits."""
        self._call("restrict", readers=readers, writers=writers)

    def hold_decisions(self, holds: bool = True) -> None:
        """Mark this place as one for human decisions. No agent can then change it."""
        self._call("hold_decisions", holds=holds)

    def remove(self) -> None:
        """Remove this place. It must be empty, and no lane may use it."""
        self._call("remove")

    def __repr__(self) -> str:
        count = self.count()
        return f"<Place {self.id!r}: {count:,} token{'s' * (count != 1)}>"

    def _repr_html_(self) -> str:
        count, shown = self.count(), self.tokens(f"FROM $ LIMIT {SHOWN_TOKENS}")
        cut = f"; the oldest {len(shown)} are shown" if count > len(shown) else ""
        heading = paragraph(f"{self.id}: {count:,} token{'s' * (count != 1)}{cut}")
        return heading + (shown._repr_html_() or "" if count else "")  # type: ignore[operator]


def items_of(tokens: Any) -> list[Any]:
    if isinstance(tokens, Mapping):
        return [dict(tokens)]
    if hasattr(tokens, "iterrows"):
        from workbench.files import frame_records

        return frame_records(tokens)
    if hasattr(tokens, "to_dict"):
        return [tokens.to_dict()]
    if isinstance(tokens, str | bytes | os.PathLike) or not isinstance(tokens, Iterable):
        raise Invalid(
            f"put() takes a dict, a list of dicts or a DataFrame, not a {type(tokens).__name__}. "
            "For a file, call load()."
        )
    return list(tokens)


def _chosen(tokens: Chosen) -> dict[str, Any]:
    if isinstance(tokens, str):
        return {"ids": [int(tokens)]} if tokens.isdecimal() else {"arcql": tokens.strip() or None}
    each = tokens if isinstance(tokens, Iterable) else [tokens]
    return {"ids": [token.id if isinstance(token, Token) else token for token in each]}


def _check_options(verb: str, function: Callable[..., Any], options: Iterable[str]) -> None:
    known = function.__kwdefaults__ or {}
    for name in options:
        if name not in known:
            alike = _PANDAS_OPTIONS.get(name, name)
            hint = suggest(alike if alike in known else name, known)
            raise Invalid(f"{verb}() has no option {name!r}. {hint}")
