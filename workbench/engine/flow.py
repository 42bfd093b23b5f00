"""Where a place's tokens can get to, and where they can have come from."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from workbench.core.plan import Plan
from workbench.engine.catalog import Arcs
from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction


class Passage(NamedTuple):
    """A lane, as a way from some places to others."""

    lane: str
    version: int
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    runs_commands: bool


def listed_in(plan: Plan) -> list[str]:
    """The places that an inscription says its lane writes to."""
    inscription = plan.inscription
    by_tool = inscription.action.get("writes", ()) if plan.kind == "agent" else ()
    postsets = (postset.place_id for postset in inscription.postsets.values())
    return [*postsets, *by_tool, *filter(None, [memory_of(plan)])]


def memory_of(plan: Plan) -> str | None:
    return plan.inscription.action.get("memory") if plan.kind == "agent" else None


def passage_of(tx: Transaction, lane: LaneState) -> Passage:
    kind, inputs, outputs = lane.wiring.kind, tuple(lane.wiring.reads.values()), lane.wiring.writes
    tool_net: tuple[str, ...] = ()
    if kind in ("agent", "tool"):
        plan = tx.plan(lane.id, lane.version)
        outputs = tuple(listed_in(plan))
        tool_net = plan.effect.reaches(tx) if plan.effect and kind == "tool" else ()
    # Any other tool may be a script by its next fire.
    runs_commands = kind == "command" or (kind == "tool" and not tool_net)
    ends = (inputs + tool_net, outputs + tool_net)
    return Passage(lane.id, lane.version, kind, *ends, runs_commands)


def is_dead_end(tx: Transaction, passage: Passage) -> bool:
    """Whether no lane can read its results. Much cheaper than building the whole flow."""
    untouched = set(passage.outputs).isdisjoint
    wirings = (lane.wiring for lane in tx.lanes.current())
    return all(it.kind != "tool" and untouched(it.reads.values()) for it in wirings)


class Flow:
    def __init__(self, tx: Transaction) -> None:
        lanes = (lane for lane in tx.lanes.current() if lane.wiring.kind != "link")
        self.passages = {lane.id: passage_of(tx, lane) for lane in lanes}
        self._out_of: dict[str, list[Passage]] = defaultdict(list)
        self._into: dict[str, list[Passage]] = defaultdict(list)
        for passage in self.passages.values():
            for place in passage.inputs:
                self._out_of[place].append(passage)
            for place in passage.outputs:
                self._into[place].append(passage)

    def downstream(self, places: Iterable[str]) -> Iterator[Passage]:
        """The lanes that the places' data can reach, nearest first."""
        return _walk(places, self._out_of, "outputs")

    def upstream(self, places: Iterable[str]) -> Iterator[Passage]:
        """The lanes whose results can reach the places, nearest first."""
        return _walk(places, self._into, "inputs")


def _walk(places: Iterable[str], lanes_at: dict[str, list[Passage]], on: str) -> Iterator[Passage]:
    queue, seen = deque(places), set[str]()
    while queue:
        for passage in lanes_at.get(queue.popleft(), ()):
            if passage.lane not in seen:
                seen.add(passage.lane)
                queue.extend(getattr(passage, on))
                yield passage


_flows: WeakKeyDictionary[Arcs, tuple[dict[str, Any], Flow]] = WeakKeyDictionary()


def flow_of(tx: Transaction) -> Flow:
    """Built again when a lane changes, or a setting: those say which tools are nets."""
    if tx.changed_settings:
        return Flow(tx)
    known = _flows.get(tx.arcs)
    if known is None or known[0] is not tx.catalog.settings:
        known = _flows[tx.arcs] = tx.catalog.settings, Flow(tx)
    return known[1]
