"""A net: a named drawing of some places and lanes, or the whole model's."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.connection.protocol import Connection
from workbench.errors import counted

if TYPE_CHECKING:
    from networkx import MultiDiGraph
    from pandas import DataFrame

    from workbench.api.mock_report import MockReport
    from workbench.widgets import Canvas

_LANE_COLUMNS = (
    *("id", "kind", "version", "running", "state", "in_flight", "parked", "fires"),
    *("cost_usd", "llm", "crystallized", "schedule", "label", "relation", "note"),
)


class Drawing:
    """What a model and a net both show."""

    def __init__(self, connection: Connection, net: str | None) -> None:
        self.connection, self._net = connection, net
        self._canvas: Canvas | None = None

    def _overview(self) -> dict[str, Any]:
        return dict(self.connection.call("model.overview", {"net": self._net}))

    def places(self) -> "DataFrame":
        """A row for each place, with its count of tokens."""
        return frames.table(self._overview()["places"], ("id", "count", "label"))

    def lanes(self) -> "DataFrame":
        """A row for each lane, with its kind, version and state."""
        return frames.table(self._overview()["lanes"], _LANE_COLUMNS)

    def graph(self) -> "MultiDiGraph[str]":
        """The places and lanes as a networkx graph. Each node's `type` says which it is."""
        from networkx import MultiDiGraph

        overview = self._overview()
        graph: MultiDiGraph[str] = MultiDiGraph(name=overview["name"])
        graph.add_nodes_from((p["id"], p | {"type": "place"}) for p in overview["places"])
        graph.add_nodes_from((lane["id"], lane | {"type": "lane"}) for lane in overview["lanes"])
        for arc in overview["arcs"]:
            ends = arc.pop("place"), arc.pop("lane")
            graph.add_edge(*(ends if arc.pop("direction") == "in" else ends[::-1]), **arc)
        return graph

    def mock_run(
        self,
        inputs: Mapping[Any, Any] | None = None,
        *,
        answers: Mapping[Any, Any] | None = None,
        expect: Mapping[Any, Any] | None = None,
        seed: int = 0,
        max_fires: int | None = None,
    ) -> "MockReport":
        """Run it in a scratch copy, where no LLM, request, command, tool or function runs.

        inputs: tokens by place. With none, it takes those that wait, or shapes some.
        answers: by lane, a value, an exception or a function of the input. Other lanes give their
        recorded answers, or else shaped ones.
        expect: by place, a count, a list of fields to find, or a function of the tokens.
        """
        from workbench.api.mock_report import MockReport
        from workbench.api.mock_run import MockCase, run_case

        case = MockCase(self, inputs=inputs, answers=answers, expect=expect)
        return MockReport([run_case(case, seed, max_fires)])

    def canvas(self) -> "Canvas":
        """The live canvas, which is also what displaying this shows."""
        from workbench.widgets import Canvas

        if self._canvas is None or self._canvas.comm is None:
            self._canvas = Canvas(self.connection, self._net)
        return self._canvas

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return None if self.connection.closed else self.canvas()._repr_mimebundle_(**options)

    def __repr__(self) -> str:
        title = f"{type(self).__name__} {self._net or self.connection.name!r}"
        if self.connection.closed:
            return f"<{title}: closed>"
        overview = self._overview()
        places, lanes = overview["places"], overview["lanes"]
        tokens = sum(place["count"] for place in places)
        notes = ["paused"] if overview["paused"] else []
        notes += sorted({lane["llm"] for lane in lanes if lane["llm"].startswith("mock:")})
        notes += [f"{lane['id']} is failing" for lane in lanes if lane["state"] == "failing"]
        counts = [
            counted(len(places), "place"),
            counted(len(lanes), "lane"),
            counted(tokens, "token"),
        ]
        return f"<{title}: {', '.join(counts + notes)}>"


class Net(Drawing):
    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection, name)
        self.name = name

    def add(self, *members: Any) -> "Net":
        """Draw these places and lanes, given as ids or handles. A lane brings its places."""
        ids = [getattr(member, "id", member) for member in members]
        self.connection.call("net.draw", {"net": self.name, "members": ids})
        return self

    def remove(self) -> None:
        """Remove the drawing. Its places, lanes and tokens stay."""
        self.connection.call("net.remove", {"net": self.name})
