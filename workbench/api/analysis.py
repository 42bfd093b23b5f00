"""Checking and exploring a net."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.analysis.verbs import DEFAULT_LIMIT
from workbench.api.feedback import warn
from workbench.api.handle import Handle
from workbench.errors import Invalid, counted

if TYPE_CHECKING:
    from workbench.api.exploration import Exploration
    from workbench.api.findings import Findings


@dataclass(frozen=True, repr=False)
class Imported:
    net: str
    places: list[str]
    lanes: list[str]
    tokens: int
    repeat: bool
    """The model had imported this net before, and is unchanged."""

    def __repr__(self) -> str:
        if self.repeat:
            return f"Nothing changed: this model has already imported the net {self.net!r}."
        places, lanes = counted(len(self.places), "place"), counted(len(self.lanes), "stopped lane")
        return f"Imported the net {self.net!r}: {places}, {lanes}, {counted(self.tokens, 'token')}."


class Analysis(Handle):
    def check(self) -> "Findings":
        """A row for each fault in the net's design, worst first, with its elements and a fix.

        `.ok` is true when there are only notes, as on an inbox or a final place.
        """
        from workbench.api.findings import Findings

        return Findings.of(self._call("model.check"))

    def explore(
        self,
        limit: int = DEFAULT_LIMIT,
        *,
        tokens: Mapping[str, int] | None = None,
        timeout: float | None = None,
    ) -> "Exploration":
        """Visit up to `limit` of the markings that the model can reach, ignoring token data.

        Gives `.states`, `.deadlock`, `.dead_lanes` and `.bound`, each "unknown" if it is not
        proven by then. `tokens` replaces some of the current counts: {"inbox": 2}.
        """
        from workbench.api.exploration import Exploration

        given = tokens and dict(tokens)
        return Exploration.of(
            self._call("model.explore", limit=limit, tokens=given, seconds=timeout)
        )

    def install(self, path: str | os.PathLike[str]) -> Imported:
        """Add the net in a .pnml file, all or none. Its lanes stay stopped."""
        if Path(path).suffix.lower() != ".pnml":
            raise Invalid(
                f"Cannot install '{Path(path).name}': only a .pnml file can be installed. For "
                "PNML under another name, call import_pnml()."
            )
        return self.import_pnml(path)

    def import_pnml(
        self,
        path: str | os.PathLike[str],
        *,
        net: str | None = None,
        prefix: str = "",
        encoding: str | None = None,
    ) -> Imported:
        """Add a place/transition net with its tokens, all or none. Its lanes stay stopped.

        Importing it again changes nothing. `net` chooses among several in the file, and `prefix`
        goes before each id.
        """
        from workbench.formats import pnml

        document, file = pnml.read_text(path, encoding), Path(path).name
        return Imported(
            **self._call("net.import_pnml", document=document, net=net, prefix=prefix, file=file)
        )

    def export_pnml(self, path: str | os.PathLike[str]) -> Path:
        """Write the structure and the token counts as PNML, without data, prompts or code."""
        from workbench.files.writing import write_text

        exported, path = self._call("model.export_pnml"), Path(path).expanduser()
        write_text(path, exported["document"])
        for note in exported["notes"]:
            warn(note)
        return path
