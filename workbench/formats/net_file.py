"""Reads a list of inscriptions, one inscription or a compact net."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from workbench.core.inscription import Inscription
from workbench.core.spec import parse_spec
from workbench.errors import Invalid
from workbench.files import read_json
from workbench.files.source import Source
from workbench.formats import compact


@dataclass(frozen=True)
class NetFile:
    inscriptions: list[dict[str, Any]]
    places: dict[str, str | None]
    """Every place that the file names, with its label."""
    name: str | None = None
    description: str | None = None

    @property
    def lanes(self) -> list[str]:
        return [inscription["id"] for inscription in self.inscriptions]


def read_net(path: Path) -> NetFile:
    document = read_json(path)
    try:
        return _net_of(document, path.parent)
    except Invalid as error:
        raise Invalid(f"In '{path.name}': {error}", **error.facts) from None


def _net_of(document: Any, folder: Path) -> NetFile:
    if isinstance(document, dict) and document.keys() & {"net", "transitions"}:
        net = compact.parse(document)
        lanes = net.inscriptions(partial(_read_charter, folder))
        return NetFile(lanes, _places_of(lanes) | net.labels(), net.net, net.description)
    lanes = [document] if isinstance(document, dict) else document
    if not isinstance(lanes, list) or not lanes:
        raise Invalid("there is no net. Give a list of inscriptions, one, or a compact net.")
    return NetFile(lanes, _places_of(lanes))


def _read_charter(folder: Path, charter: str) -> str:
    """From beside the net or, for a net in a pack's `nets`, from the pack. Never from elsewhere."""
    folder = folder.resolve()
    root = folder.parent if folder.name == "nets" else folder
    name = charter if charter.lower().endswith(".md") else f"{charter}.md"
    for base in (folder, folder / "charters", root, root / "charters"):
        path = (base / name).resolve() if name.isprintable() and len(name) < 250 else root
        if path.is_relative_to(root) and path.is_file():
            return Source.read(path).text(None).replace("\r\n", "\n")
    raise Invalid(f"there is no charter {name!r}. Put it beside the net, or in 'charters'.")


def _places_of(lanes: list[Any]) -> dict[str, str | None]:
    places: dict[str, str | None] = {}
    for position, lane in enumerate(lanes, 1):
        named = isinstance(lane, dict) and "id" in lane
        subject = f"lane {lane['id']!r}" if named else f"inscription {position}"
        inscription = parse_spec(Inscription, lane, subject)
        places |= {preset.place_id: None for preset in inscription.presets.values()}
        places |= {postset.place_id: None for postset in inscription.postsets.values()}
    for name, count in Counter(lane["id"] for lane in lanes).items():
        if count > 1:
            raise Invalid(f"{count} lanes have the id {name!r}. Give each its own.")
    return places
