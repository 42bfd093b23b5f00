"""A token's lineage as a graph."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from workbench.api.lineage_picture import picture
from workbench.core.values import iso
from workbench.errors import Invalid, counted
from workbench.files.writing import write_text

if TYPE_CHECKING:
    _Graph = nx.DiGraph[int | str]
else:
    _Graph = nx.DiGraph


class Lineage(_Graph):
    """Token versions, and the events between them. Each node's `type` says which it is.

    A token's first version is the node with the token's id, and an event is "event ID".
    """

    def svg(self) -> str:
        """A self-contained picture, which reads the same on a light page and a dark one."""
        return picture(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file."""
        file = Path(path).expanduser()
        if file.suffix.lower() != ".svg":
            raise Invalid("The picture is an SVG. Give a path that ends in '.svg'.")
        write_text(file, self.svg())

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        tokens = sum(about.get("type") == "token" for about in self.nodes.values())
        counts = counted(tokens, "token version"), counted(len(self) - tokens, "event")
        return f"<Lineage of token {self.graph.get('token')}: {', '.join(counts)}>"


def lineage_of(token: int, found: dict[str, Any]) -> Lineage:
    graph = Lineage(token=int(token))
    for event in found["events"]:
        node, inputs = f"event {event['id']}", event.pop("inputs")
        graph.add_node(node, **event | {"type": "event", "at": iso(event["at"])})
        graph.add_edges_from((parent, node) for parent in inputs)
    for version in found["tokens"]:
        node, maker = version.pop("node"), f"event {version.pop('made_by')}"
        graph.add_node(node, **version | {"type": "token", "at": iso(version["at"])})
        if maker in graph:
            graph.add_edge(maker, node)
    return graph
