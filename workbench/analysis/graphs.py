"""The graph algorithms that the checks share."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def cycles(edges: Iterable[tuple[Node, Node]]) -> list[set[Node]]:
    """The largest groups of two or more nodes in which each leads to every other."""
    import networkx as nx

    groups = nx.strongly_connected_components(nx.DiGraph(list(edges)))
    return [group for group in groups if len(group) > 1]
