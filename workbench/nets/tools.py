"""Registering, listing and removing the tools of the catalog."""

from typing import Any

from workbench.core.inscription import Inscription
from workbench.engine import lanes, tokens
from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.nets.lanes import remove as remove_lane
from workbench.operations import operation, owner
from workbench.runner import Call
from workbench.tools import catalog
from workbench.tools.catalog import Tool
from workbench.tools.definitions import Container, Definition, Script, Service, ToolNet
from workbench.tools.global_file import changing_global_settings, global_settings

CALLS = ":calls"
"""Direct calls are fires of the lane "tool:ID", whose place has this ending."""


def find(tx: Transaction, reference: str) -> Tool:
    return catalog.find(tx, reference, lambda: _ids(tx))


def _ids(tx: Transaction) -> set[str]:
    shared = global_settings()
    own = catalog.ids(tx, [*tx.catalog.settings, *tx.changed_settings])
    return own | catalog.ids(shared, shared.values)


def _checked(name: str, given: dict[str, Any]) -> Definition:
    definition = catalog.checked(name, given)
    if isinstance(definition, Service):
        from workbench.kinds.tool_service import service_action

        try:
            service_action(definition, Inscription(id=name, kind="tool"))
        except Invalid as error:
            why = str(error).removeprefix(f"Lane {name!r}: ")
            raise Invalid(f"Tool {name!r}: {why}") from None
    return definition


def _saved_from(definition: Definition) -> str | None:
    function = definition.function if isinstance(definition, Script) else None
    return function.lane if function else None


def _callers(tx: Transaction, name: str) -> list[LaneState]:
    return [
        lane
        for lane in tx.lanes.current()
        if lane.wiring.kind == "tool"
        if catalog.split_reference(tx.plan(lane.id, lane.version).inscription.action["tool"])[0]
        == name
    ]


@operation("tool.register", "admin")
def register(
    call: Call,
    tool: str,
    definition: dict[str, Any],
    force: bool = False,
    origin: str = lanes.THIS_PROCESS,
) -> dict[str, Any]:
    """Add a tool to the model's catalog, or give it a new version.

    The definition is one of:

    {"kind": "script", "source": TEXT, "runtime": "python" or "bash" or another program}
    {"kind": "http", "request": {"url": ..., and other fields of an http action}}
    {"kind": "container", "image": NAME, "command": [...]}
    {"kind": "net", "inbox": PLACE, "outbox": PLACE}

    Each takes description, inputSchema, timeoutMs and idempotent. A script or container gets JSON
    on stdin, and prints its answer. An earlier version does not replace one from another `origin`
    unless `force` is set.
    """
    tx, parsed = call.tx, _checked(tool, definition)
    before = find(tx, tool).definition if catalog.ids(tx, [catalog.PREFIX + tool]) else None
    if before and _saved_from(parsed) and not (_saved_from(before) or force):
        raise Refused(
            f"Saving the function would replace the tool {tool!r}. Give the lane another name, or "
            "pass force=True."
        )
    version, outcome = catalog.register(tx, tool, parsed, call.actor, origin, force)
    leaves_net = outcome != "superseded" and isinstance(parsed, Script | Container)
    if leaves_net and any(lane.waiting and lane.awaits for lane in _callers(tx, tool)):
        # An executor would take up those fires, and do again what the net was asked to do.
        raise Refused(f"Calls of the tool net {tool!r} wait for answers. Let them end first.")
    if isinstance(parsed, ToolNet) and outcome != "superseded":
        call.principal.require_places([parsed.inbox, parsed.outbox], writing=True)
        tokens.add_place(tx, parsed.inbox, call.actor)
        tokens.add_place(tx, parsed.outbox, call.actor)
    if outcome in ("created", "changed"):
        _wake_callers(tx, tool)
    return {"id": tool, "version": version, "outcome": outcome}


def _wake_callers(tx: Transaction, name: str) -> None:
    for lane in _callers(tx, name):
        lanes.end_hold(tx, tx.lanes[lane.id])
        tx.woken.add(lane.id)


def _require_owner(call: Call) -> None:
    if call.actor != owner().name:
        raise Refused(
            f"The global catalog serves every model on its machine, so {call.actor} may not change "
            "it. Register the tool in this model, or ask the machine's owner.",
            right="admin",
        )


@operation("tool.register_global", "admin", "own")
def register_global(
    call: Call,
    tool: str,
    definition: dict[str, Any],
    force: bool = False,
    origin: str = lanes.THIS_PROCESS,
) -> dict[str, Any]:
    """Like tool.register, for every model on this machine that has no tool of this id.

    Only the machine's owner may, and not through a server.
    """
    _require_owner(call)
    parsed = _checked(tool, definition)
    with changing_global_settings() as shelf:
        version, outcome = catalog.register(shelf, tool, parsed, call.actor, origin, force)
    call.runner.writer.call(lambda tx: _wake_callers(tx, tool))
    return {"id": tool, "version": version, "outcome": outcome}


def _unused(tx: Transaction, name: str) -> list[str]:
    """Refuses if a lane needs the tool. Gives the lanes that only direct calls have made."""
    callers = _callers(tx, name)
    if users := [c.id for c in callers if c.in_flight or not c.id.startswith(catalog.PREFIX)]:
        raise Refused(
            f"Tool {name!r} is used by {', '.join(map(repr, sorted(users)))}. Remove or change "
            "those lanes first, and let their fires end.",
            tool=name,
        )
    return [lane.id for lane in callers]


def _remove_call_lanes(call: Call, names: list[str]) -> None:
    for name in names:
        remove_lane(call, name)

    def remove_places(tx: Transaction) -> None:
        for place in (tx.places.peek(f"{name}{CALLS}") for name in names):
            if place and not place.count and not tx.arcs.readers.get(place.id):
                tokens.remove_place(tx, place.id, call.actor)

    call.runner.writer.call(remove_places)


@operation("tool.remove", "admin", "own")
def remove(call: Call, tool: str) -> None:
    """Remove a tool that no lane uses from the model's catalog, with its credentials."""

    def take_out(tx: Transaction) -> list[str]:
        catalog.remove(tx, "model", tool, call.actor)
        return _unused(tx, tool)

    _remove_call_lanes(call, call.runner.writer.call(take_out))


@operation("tool.remove_global", "admin", "own")
def remove_global(call: Call, tool: str) -> None:
    """Remove a tool from the global catalog. Other models' lanes that call it will wait."""
    _require_owner(call)
    with call.runner.reader.snapshot() as tx:
        leftovers = _unused(tx, tool) if find(tx, tool).scope == "global" else []
    with changing_global_settings() as shelf:
        catalog.remove(shelf, "global", tool, call.actor)
    _remove_call_lanes(call, leftovers)


def _summary(tool: Tool) -> dict[str, Any]:
    definition = tool.definition
    return {
        "id": tool.id,
        "kind": definition.kind,
        "version": tool.version,
        "scope": tool.scope,
        "description": definition.description,
        "input_schema": definition.input_schema,
        "at": tool.at,
        "actor": tool.actor,
    }


def _in_full(call: Call, tool: Tool) -> dict[str, Any]:
    # Source and addresses belong to no place, so whoever sees only some places sees neither.
    shown = tool.definition.document if call.principal.reads is None else None
    return _summary(tool) | {"definition": shown}


@operation("tool.list", "read")
def list_tools(call: Call) -> list[dict[str, Any]]:
    """The tools that this model can call: its own, and the global ones that they do not hide."""
    return [_summary(find(call.tx, name)) for name in sorted(_ids(call.tx))]


@operation("tool.inspect", "read")
def inspect(call: Call, tool: str) -> dict[str, Any]:
    """A tool's newest version with its definition, or for "ID@N" its version N."""
    return _in_full(call, find(call.tx, tool))


@operation("tool.versions", "read")
def versions(call: Call, tool: str) -> list[dict[str, Any]]:
    """Every version of a tool, oldest first."""
    return [_in_full(call, each) for each in catalog.versions(call.tx, find(call.tx, tool).id)]
