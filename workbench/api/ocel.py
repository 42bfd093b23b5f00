"""Writing an OCEL 2.0 file. Pages wait on disk, since its first part depends on them all."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from workbench.api import frames
from workbench.api.feedback import Bar
from workbench.connection.protocol import Connection
from workbench.core.values import decode, encode
from workbench.errors import Invalid
from workbench.files.writing import write_text

Json = dict[str, Any]
EVENTS_PER_PAGE = 10_000
_TYPES = {str: "string", int: "integer", float: "float", bool: "boolean"}


class _Collection:
    """Events or objects, and the types that their attributes turn out to have."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self.count = spool, 0
        self._found: dict[str, dict[str, set[type]]] = defaultdict(lambda: defaultdict(set))

    def add(self, items: list[Json]) -> None:
        for item in items:
            found = self._found[item["type"]]
            for attribute in item["attributes"]:
                found[attribute["name"]].add(type(attribute["value"]))
        if items:
            self.count += len(items)
            self._spool.write(f"{encode(items)}\n".encode())

    def types(self) -> list[Json]:
        return [
            {"name": name, "attributes": [{"name": a, "type": _type(k)} for a, k in its.items()]}
            for name, its in self._found.items()
        ]

    def text(self) -> Iterator[str]:
        """The items, with commas between. What is declared a string but is none becomes JSON."""
        mixed = {
            (name, attribute)
            for name, its in self._found.items()
            for attribute, kinds in its.items()
            if kinds != {str} and _type(kinds) == "string"
        }
        self._spool.seek(0)
        for number, line in enumerate(self._spool):
            page = line.decode().rstrip("\n")
            if mixed:
                items = decode(page)
                for item in items:
                    for its in item["attributes"]:
                        if (item["type"], its["name"]) in mixed and type(its["value"]) is not str:
                            its["value"] = encode(its["value"])
                page = encode(items)
            yield ",\n" * bool(number) + page[1:-1]


def _type(kinds: set[type]) -> str:
    if len(kinds) == 1:
        return _TYPES.get(next(iter(kinds)), "string")
    return "float" if kinds == {int, float} else "string"


def export(connection: Connection, path: str | os.PathLike[str], filters: Json) -> dict[str, int]:
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".json", ".jsonocel"):
        raise Invalid("The export is OCEL 2.0 JSON. Give a path that ends in .json or .jsonocel.")
    with TemporaryFile() as one, TemporaryFile() as other, Bar("Exporting", unit="events") as bar:
        events, objects, seen = _Collection(one), _Collection(other), set[str]()
        for page in frames.pages(connection, "history.ocel", EVENTS_PER_PAGE, filters):
            events.add(page["events"])
            objects.add([item for item in page["objects"] if item["id"] not in seen])
            seen.update(item["id"] for item in page["objects"])
            bar(events.count)

        def document() -> Iterator[str]:
            yield f'{{"eventTypes":{encode(events.types())},\n'
            yield f'"objectTypes":{encode(objects.types())},\n"events":['
            yield from events.text()
            yield '],\n"objects":['
            yield from objects.text()
            yield "]}\n"

        write_text(file, document())
    return {"events": events.count, "objects": objects.count}
