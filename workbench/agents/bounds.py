"""Nobody gives themselves power: the checks around every operation that an agent runs.

They judge what the operation did, by its events, in its own transaction. So they hold for any
spelling of the arguments, for each step of a batch, and whatever has changed a moment before.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from workbench.agents import powers
from workbench.agents.roles import FLAGS
from workbench.core import events
from workbench.core.events import Event
from workbench.core.plan import Plan
from workbench.core.tokens import AGENT_AUTHOR
from workbench.engine import trust
from workbench.engine.flow import Flow, flow_of, listed_in, memory_of
from workbench.engine.state import Wiring
from workbench.engine.transaction import Transaction
from workbench.errors import Refused
from workbench.nets.drawing import NETS
from workbench.nets.proposals import PROPOSALS
from workbench.nets.tools import find
from workbench.operations import LaneId, Operation, Principal, WritablePlace
from workbench.operations.principal import ACCESS
from workbench.runner import Call, Runner
from workbench.store import statements
from workbench.tools.catalog import PREFIX
from workbench.tools.definitions import Container, ToolNet

T = TypeVar("T")

MAX_GENERATIONS = 4
FLAG_OF_KIND = {"container": "d", "script": "s", "http": "t", "net": "t"}

_OPERATIONS = {
    "r": "model.overview place.query place.count place.links lane.versions model.check "
    "model.export_pnml",
    "w": "place.put place.update place.delete place.add place.remove lane.add lane.deploy "
    "lane.remove net.build proposal.add",
    "x": "lane.start lane.stop lane.fire lane.retry",
    "l": "history.trail history.lineage history.usage lane.diagnose lane.parked",
    "c": "agent.list agent.delegate agent.collect",
    "dts": "tool.list tool.call tool.result",
    "wx": "batch",
}
_FLAGS_FOR = {name: flags for flags, names in _OPERATIONS.items() for name in names.split()}
# Each touches a closed place, in one fixed way: its own call, its own answer, a new proposal.
_NOT_JUDGED_BY_EVENTS = ("tool.call", "tool.result", "agent.collect", "proposal.add")
_RESERVED = ("workbench-", PREFIX)


def principal_of(
    tx: Transaction, agent: Plan, descent: tuple[str, str] = ("", ""), operation: str = ""
) -> Principal:
    """The agent, as the one who runs an operation."""
    line = trust.line_of(tx, agent)
    # Colleagues and the catalog have places of their own, of which it sees only its own call.
    reads, writes = (None, None) if operation.startswith(("agent.", "tool.")) else _reach(line)
    return Principal(
        AGENT_AUTHOR + agent.id,
        ("read", "write", "design", "control"),
        reads,
        writes,
        acts_for=tuple(AGENT_AUTHOR + maker.id for maker in line[1:]),
        descent=descent,
        bounds=_run_bounded(line, descent),
    )


def _reach(line: list[Plan]) -> tuple[set[str] | None, set[str] | None]:
    """The places that its tools may read, and those that they may change. None is any."""
    reads, writes = [], []
    for spec in map(powers.spec_of, line):
        if spec.reads is not None:
            reads.append({*spec.reads, *filter(None, [spec.memory])})
            writes.append({*reads[-1], *spec.writes, *spec.require_writes_to, PROPOSALS})
    return (set.intersection(*reads), set.intersection(*writes)) if reads else (None, None)


def _run_bounded(line: list[Plan], descent: tuple[str, str]) -> Callable[..., Any]:
    def run(step: Operation, call: Call, arguments: dict[str, Any]) -> Any:
        runner = call.runner
        own_memory = step.name.startswith("memory.") and arguments["place"] == memory_of(line[0])
        if not own_memory:
            Bounds(call, line).require_flag(_FLAGS_FOR.get(step.name, ""), step.name)
        if step.right == "read" or step.name == "batch":
            return step.function(call, **arguments)
        if step.mode == "write":
            return Bounds(call, line).judge(
                step, arguments, lambda: step.function(call, **arguments)
            )

        def guarded(job: Callable[[Transaction], T], tx: Transaction) -> T:
            now = Call(principal_of(tx, line[0], descent, step.name).within(tx), runner, tx)
            call.principal = now.principal
            step.authorize(now, arguments)
            return Bounds(now, line).judge(step, arguments, lambda: job(tx))

        call = replace(call, runner=_GuardedRunner(runner, guarded))  # type: ignore[arg-type]
        return step.function(call, **arguments)

    return run


class _GuardedWriter:
    """An operation that opens its own transactions is judged again in each of them."""

    def __init__(self, runner: Runner, guarded: Callable[..., Any]) -> None:
        self._writer, self._guarded, self.catalog = runner.writer, guarded, runner.writer.catalog

    def call(self, job: Callable[[Transaction], Any]) -> Any:
        return self._writer.call(lambda tx: self._guarded(job, tx))


class _GuardedRunner:
    def __init__(self, runner: Runner, guarded: Callable[..., Any]) -> None:
        self._runner, self.writer = runner, _GuardedWriter(runner, guarded)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)


class Bounds:
    """What one agent may do, in one transaction. `line` is the agent, and then its makers."""

    def __init__(self, call: Call, line: list[Plan]) -> None:
        self._call, self._tx, self._line, self._agent = call, call.tx, line, line[0]
        self._flows: list[Flow] = []

    def _refused(self, what: str, cause: str, **facts: Any) -> Refused:
        return Refused(f"The agent {self._agent.id!r} may not {what}", cause=cause, **facts)

    def require_flag(self, any_of: str, action: str) -> None:
        if not any_of:
            raise self._refused(f"run {action}: no role allows that. Ask a person.", "role")
        if not any(map(powers.spec_of(self._agent).role.has, any_of)):
            needs = " or ".join(f"{flag!r} ({FLAGS[flag]})" for flag in any_of)
            raise self._refused(f"run {action}: its role lacks the flag {needs}.", "role")

    def judge(self, step: Operation, arguments: dict[str, Any], act: Callable[[], T]) -> T:
        tx = self._tx
        self._flows = [flow_of(tx)]
        for place in step.named(WritablePlace, arguments):
            self.require_open(place)
        for lane in step.named(LaneId, arguments):
            self._require_lane(tx.plan(lane, tx.lane(lane).version), "manage")
        if step.name == "tool.call":
            self.require_tool(arguments["tool"], arguments["args"])
        if step.name == "proposal.add":
            self._call.principal.require_places([PROPOSALS], writing=True)
        before, result = tx.last_event, act()
        # Before and after: or the edit that removes a gate would open the place behind it.
        self._flows = list(dict.fromkeys([*self._flows, flow_of(tx)]))
        if step.name not in _NOT_JUDGED_BY_EVENTS:
            self._require_all(list(self._events_after(before)))
        return result

    def _events_after(self, before: int) -> Iterator[Event]:
        tx = self._tx
        count = tx.last_event - before
        unsaved = tx.events[max(len(tx.events) - count, 0) :]
        if saved := count - len(unsaved):
            rows = tx.session.rows(statements.events_after, after=before, limit=saved)
            yield from map(Event._make, rows)
        yield from map(Event._make, unsaved)

    def _require_all(self, happened: list[Event]) -> None:
        tx, places, deployed = self._tx, dict[str, None](), []
        for event in happened:
            if event.type == events.LANE_DEPLOYED:
                self._require_deploy(event.lane, event.version)
                deployed.append(event.lane)
            elif event.lane:
                if event.type == events.LANE_STARTED:
                    self.require_flag("x", "a lane")
                self._require_lane(tx.plan(event.lane, event.version), "manage")
            elif event.place:
                places[event.place] = None
            elif event.details().get("name") != NETS:
                raise self._refused("change the model's settings.", "role")
        for place in places:
            self.require_open(place)
        for lane in deployed:
            trust.review(tx, lane)

    def _require_deploy(self, lane: str, version: int) -> None:
        tx = self._tx
        if version > 1:
            self._require_lane(tx.plan(lane, version - 1), "replace")
        if tx.lanes[lane].running:
            self.require_flag("x", "a new version of a started lane")
        plan = tx.plan(lane, version)
        if plan.kind == "agent" and len(self._line) >= MAX_GENERATIONS:
            raise self._refused(
                f"make agents: agents may nest {MAX_GENERATIONS} deep. Do the work here.", "powers"
            )
        self._require_lane(plan, "deploy")

    def _require_lane(self, plan: Plan, verb: str) -> None:
        if any(plan.id == agent.id for agent in self._line):
            excess: str | None = "that is its own lane, or its maker's"
        elif plan.id.startswith(_RESERVED):
            excess = "that name is reserved"
        else:
            excess = next(powers.excesses(self._tx, plan, self._line), None)
        if excess is None and self._call.runner.resources.secrets(plan.id):
            excess = "it has credentials"
        if excess:
            what = f"{verb} the lane {plan.id!r}: {excess}. Leave that out, or ask a person."
            raise self._refused(what, "powers", lane=plan.id)
        wiring = Wiring.of(plan)
        self._call.principal.require_places(wiring.reads.values(), writing=False)
        for place in (*wiring.consumes, *listed_in(plan)) if plan.kind != "link" else ():
            self.require_open(place)

    def require_open(self, place: str) -> None:
        self._call.principal.require_places([place], writing=True)
        if trust.holds_decisions(self._tx, place):
            raise self._refused(
                f"change {place!r}: it holds human decisions, which only people write.",
                "closed_place",
                place=place,
            )
        if place in trust.granted(self._line):
            return
        reasons = (trust.why_closed(self._tx, flow, place, self._is_wider) for flow in self._flows)
        reserved = "its name is reserved" if place.startswith(_RESERVED) else None
        if why := reserved or next(filter(None, reasons), None):
            raise self._refused(
                f"change {place!r}: {why}. A person can list it in the agent's 'writes'.",
                "closed_place",
                place=place,
            )

    def _is_wider(self, other: Plan) -> bool:
        mine, access = {AGENT_AUTHOR + one.id for one in self._line}, self._tx.setting(ACCESS) or {}
        lists = (names or () for place in access.values() for names in place.values())
        return any(powers.reaches_further(other, self._agent)) or any(
            AGENT_AUTHOR + other.id in names and not mine.issubset(names) for names in lists
        )

    def require_tool(self, tool: str, args: list[str] | None) -> None:
        found = find(self._tx, tool)
        definition = found.definition
        self.require_flag(FLAG_OF_KIND.get(definition.kind, ""), f"the {definition.kind} {tool!r}")
        if tool != found.id:
            raise self._refused(f"choose a version of a tool. Call {found.id!r}.", "powers")
        if args and isinstance(definition, Container) and not definition.command:
            raise self._refused(
                f"pass args to {tool!r}: it has no command, so they would choose the program. Give "
                "'input' instead.",
                "powers",
            )
        if isinstance(definition, ToolNet):
            self.require_open(definition.inbox)
