"""Building lanes and whole nets from plain JSON, for callers that are not Python."""

from typing import Annotated, Any

from pydantic import Field

from workbench.core.inscription import Id
from workbench.core.values import iso
from workbench.errors import Invalid, WorkbenchError
from workbench.nets import drawing, lanes, places
from workbench.nets.short_form import inscription_of
from workbench.operations import LaneId, find_operation, operation
from workbench.runner import Call

Json = dict[str, Any]
Places = str | list[str | Json] | Json

_SCHEDULE = 'A cron of five fields, such as "0 2 * * *", or a span such as "90s", "15m" or "2h".'
Timezone = Annotated[str | None, Field(description='Of a cron, such as "Europe/Oslo". Else UTC.')]


@operation("lane.add", "design")
def add(
    call: Call,
    lane: Annotated[Id, Field(description="Its id. An existing lane gets a new version.")],
    reads: Annotated[
        Places | None,
        Field(
            description='The place that it consumes from, whose token is then called "input". For '
            "a join, by alias: "
            '{"a": "orders", "b": {"place": "paid", "where": "id == ${a.data.id}"}}'
        ),
    ] = None,
    watches: Annotated[Places | None, Field(description="As reads, but tokens stay.")] = None,
    where: Annotated[
        str | None, Field(description="Which tokens of the first place: status == 'new'")
    ] = None,
    map: Annotated[
        Json | str | None, Field(description='A template: {"total": "${input.data.units * 4}"}')
    ] = None,
    llm: Annotated[
        str | Json | None,
        Field(description="A prompt, such as 'Give JSON {topic} for: ${input.data.text}'."),
    ] = None,
    agent: Annotated[
        str | Json | None,
        Field(description='A task for an LLM with tools, or {"nl": task, "role": "rw", ...}.'),
    ] = None,
    http: Annotated[
        str | Json | None, Field(description="A URL to GET, or {url, method, headers, body, auth}.")
    ] = None,
    command: Annotated[
        list[str] | Json | None, Field(description='An argv: ["wc", "-l", "${input.data.file}"]')
    ] = None,
    tool: Annotated[
        str | Json | None, Field(description="The id of a tool in the catalog.")
    ] = None,
    writes: Annotated[Places | None, Field(description="Where every result goes.")] = None,
    routes: Annotated[
        Json | None,
        Field(description='Conditions on the result: {"total > 99": "big", "otherwise": "small"}'),
    ] = None,
    errors: Annotated[
        Places | None, Field(description="Where failures go. Without it, their inputs are parked.")
    ] = None,
    schedule: Annotated[str | None, Field(description=_SCHEDULE)] = None,
    timezone: Timezone = None,
    options: Annotated[
        Json | None,
        Field(
            description="Any other keyword: batch, fan_out, capacity, retain, unique, concurrency, "
            "priority, retry, timeout_ms, description, and for an LLM system, schema and tier."
        ),
    ] = None,
    net: Annotated[Id | None, Field(description="A net to draw it in.")] = None,
    start: Annotated[bool, Field(description="Start it. A new lane is otherwise stopped.")] = False,
    force: Annotated[
        bool, Field(description="Go back to an earlier version, over someone else's later one.")
    ] = False,
) -> Json:
    """Create a lane from keywords, or give it a new version. Creates the places that it names.

    Give at most one action: map, llm, agent, http, command or tool. With none, tokens pass.
    """
    keywords = {"reads": reads, "watches": watches, "where": where}
    actions = {"map": map, "llm": llm, "agent": agent, "http": http, "command": command}
    actions |= {"tool": tool}
    outputs = {"writes": writes, "routes": routes, "errors": errors}
    named = keywords | actions | outputs | {"schedule": schedule, "timezone": timezone}
    given = {name: value for name, value in named.items() if value is not None}
    if twice := given.keys() & (options or {}).keys():
        raise Invalid(f"Lane {lane!r} has {min(twice)!r} in its options too. Give it once.")
    if "id" in (options or {}):
        raise Invalid(f"Lane {lane!r} has an 'id' in its options. Give it as 'lane' only.")
    outcome = _deploy(call, inscription_of(lane, given | (options or {})), start, force)
    if net is not None:
        drawing.draw(call, net, [lane])
    return outcome


def _deploy(call: Call, inscription: Json, start: bool, force: bool) -> Json:
    tx = call.tx
    # A lane creates the places that it names, so a misspelt one would otherwise pass unseen.
    before = {place.id for place in tx.places.current()}
    deployed = lanes.deploy(call, inscription, force=force, origin=call.actor)
    state = tx.lane(deployed["id"])
    if start and deployed["outcome"] != "superseded":
        call.principal.require("control", "starting a lane")
        lanes.start(call, state.id)
    return deployed | {"running": state.running, "new_places": sorted(state.wiring.places - before)}


@operation("net.build", "design")
def build(
    call: Call,
    net: Annotated[Id, Field(description="Its name. An existing net is added to.")],
    description: str | None = None,
    lanes: Annotated[
        list[Json] | None,
        Field(
            description='Each is the arguments for adding a lane, such as {"lane": "copy", '
            '"reads": "a", "writes": "b"}, or an inscription, which has "id" and "kind".'
        ),
    ] = None,
    places: Annotated[list[Id] | None, Field(description="Places that no lane names.")] = None,
    start: Annotated[
        bool, Field(description="Start the lanes. New ones are else stopped.")
    ] = False,
) -> Json:
    """Create a named net with its lanes and places: all of them, or none."""
    _add_places(call, places or [])
    built = []
    for position, given in enumerate(lanes or [], 1):
        try:
            if "lane" in given or not given.keys() & {"kind", "presets", "action"}:
                arguments = find_operation("lane.add").check(
                    call.principal, {"start": start} | given
                )
                built.append(add(call, **arguments))
            else:
                built.append(_deploy(call, given, start, force=False))
        except WorkbenchError as error:
            message = f"Nothing was built, because of item {position} of lanes. {error}"
            raise type(error)(message, **error.facts) from None
    drawing.draw(call, net, [*(places or []), *(lane["id"] for lane in built)], description)
    return {"net": net, "lanes": built}


def _add_places(call: Call, names: list[str]) -> None:
    call.principal.require_places(names, writing=True)
    for name in names:
        places.add(call, name)


@operation("lane.schedule", "design")
def set_schedule(
    call: Call,
    lane: LaneId,
    schedule: Annotated[str | None, Field(description=f"{_SCHEDULE} Null removes the schedule.")],
    timezone: Timezone = None,
) -> Json:
    """Let a lane fire only on ticks, as a new version of it. It ticks while it is started."""
    tx = call.tx
    document = dict(tx.plan(lane, tx.lane(lane).version).document)
    old, grace = document.pop("schedule", None) or {}, document.pop("graceMs", None)
    written = inscription_of(lane, {"schedule": schedule, "timezone": timezone})
    if schedule is not None:
        grace = old.get("graceMs", grace)
        document["schedule"] = written["schedule"] | ({} if grace is None else {"graceMs": grace})
    deployed = lanes.deploy(call, document, force=True, origin=call.actor)
    state = tx.lane(lane)
    current = tx.plan(lane, state.version).inscription.schedule
    return deployed | {
        "schedule": current and str(current),
        "running": state.running,
        "next_tick": iso(state.due) if state.running and state.due else None,
    }
