"""Which tools there are: a curated few, and one for every other operation."""

from functools import cache

import workbench.connection.local  # noqa: F401  (importing it registers every operation)
from workbench.core.inscription import Inscription
from workbench.operations import OPERATIONS
from workbench.operations.schemas import schema_of
from workbench.operations.shapes import newest_first, overview, rows_under, under
from workbench.operations.tool import Tool
from workbench.server.mcp import shapes

# Under the minute after which clients give up on a call.
MAX_WAIT_SECONDS = 25

_CHOICE = {
    "ids": "The tokens' ids. Give these, or arcql.",
    "arcql": 'A query that chooses the tokens. "FROM $" means all of them.',
}
_MEMORY = {"place": "The place that holds the memories, if not the shared one."}
_APP = {"app": "The name of an application."}

CURATED = (
    Tool("readiness", "model.status"),
    Tool(
        "overview",
        "model.overview",
        "The places with their token counts, and the lanes with their states and arcs. Start here.",
        {"net": "Only this net.", "lane": "Only this lane."},
        shape=overview,
    ),
    Tool(
        "create_net",
        "net.build",
        "Create a named net with its lanes and places in one call: all of them, or none. A lane "
        "is written as the arguments of add_lane. `guide` has starter patterns to pass here.",
        {"description": "What the net is for."},
        shape=shapes.built,
    ),
    Tool("add_place", "place.add", fields={"label": "A name to show."}, effect="sets"),
    Tool("add_lane", "lane.add", shape=shapes.deployed),
    Tool(
        "deploy_lane",
        "lane.deploy",
        "Create a lane from a whole inscription, or give it a new version. Creates the places "
        "that it names. Use it to edit what lane_versions gave; add_lane is shorter otherwise.",
        {
            "inscription": schema_of(Inscription)
            | {"description": "The lane's definition. See the guide 'inscriptions'."},
            "force": "Go back to an earlier version, over someone else's later one.",
            "start": "Start it, if it is new.",
        },
        shape=shapes.deployed,
    ),
    Tool(
        "lane_versions",
        "lane.versions",
        "A lane's inscription, then its earlier versions, with who made each.",
        shape=newest_first("versions"),
    ),
    Tool(
        "list_tools",
        "tool.list",
        "The scripts, services, containers and nets that a lane can call as its `tool`.",
        shape=rows_under("tools"),
    ),
    Tool("set_schedule", "lane.schedule", effect="sets"),
    Tool("start_lane", "lane.start", effect="sets"),
    Tool("stop_lane", "lane.stop", effect="sets"),
    Tool("remove_lane", "lane.remove"),
    Tool("fire_once", "lane.fire"),
    Tool(
        "put_tokens",
        "place.put",
        fields={
            "place": "The id of a place that add_place or a lane has created.",
            "items": {
                "description": "The tokens: one JSON object each.",
                "items": {"type": "object"},
                "examples": [[{"order": 17, "units": 2}]],
            },
            "key": "The name of a field that identifies a token, such as 'order'.",
            "name": "A name for the tokens' meta.",
        },
        effect="adds",
    ),
    Tool(
        "query_tokens",
        "place.query",
        "A page of the tokens that wait in a place, oldest first unless the query has ORDER BY. "
        "While `next` is set, pass it as `cursor`.",
        {
            "limit": {"default": 20, "maximum": 1000},
            "meta": {
                "description": "Add each token's times, author, correlation id and claim.",
                "default": False,
            },
        },
    ),
    Tool("count_tokens", "place.count", shape=under("count")),
    Tool(
        "update_tokens",
        "place.update",
        fields=_CHOICE | {"data": "The fields to set.", "replace": "Drop all other fields."},
        shape=under("updated"),
    ),
    Tool("delete_tokens", "place.delete", fields=_CHOICE, shape=under("deleted")),
    Tool(
        "settle",
        "model.settle",
        "Wait until only a person, a schedule or a missing resource could move anything. Says for "
        "each lane what is done, waiting and parked. If `settled` is false, call it again.",
        {"seconds": {"description": "The longest wait.", "maximum": MAX_WAIT_SECONDS}},
        fixed={"probe": False},
        shape=shapes.settled,
    ),
    Tool(
        "event_trail",
        "history.trail",
        fields={
            "lane": "Only this lane's events.",
            "place": "Only events that read or changed this place.",
            "correlation_id": "Follow one piece of work. A token that was put has its own id.",
            "types": 'Only these, such as ["fire.failed", "fire.parked", "lane.deployed"].',
        },
    ),
    Tool(
        "lineage",
        "history.lineage",
        "Where a token came from: its own versions, then each that led to it, with their data and "
        "the lane that made each. Works for a consumed token too.",
        fields={"direction": 'With "forward", what came of the token instead.'},
        shape=newest_first("versions"),
    ),
    Tool("diagnose", "lane.diagnose", shape=shapes.diagnosis),
    Tool("check", "model.check", shape=under("findings")),
    Tool("dry_run", "lane.dry_run"),
    Tool("parked_tokens", "lane.parked", shape=rows_under("parked")),
    Tool("retry_parked", "lane.retry", shape=under("freed")),
    Tool("usage", "history.usage", shape=under("lanes")),
    Tool(
        "backtest",
        "lane.backtest",
        "Try a candidate on the inputs of a lane's past fires, and compare the answers. No token "
        "moves. Ask with `estimate` first, as a prompt costs an LLM call for each input.",
        {
            "candidate": "A prompt, or an inscription. What it leaves out is the lane's own.",
            "n": {"description": "How many of the last fires.", "default": 200},
            "fields": "The answer's fields that must match. By default, all but a route's score.",
            "max_usd": "Refuse if it is likely to cost more.",
            "estimate": "Only say how many calls it needs, and their likely cost.",
        },
        fixed={"given": None, "until": None},
    ),
    Tool("crystallization_candidates", "crystal.candidates", shape=under("lanes")),
    Tool(
        "crystallize",
        "lane.crystallize",
        fields={
            "agreement": "The least share of free answers that must be what the lane would give.",
            "audit": "The share of sure cases that still go to the LLM, to notice a drift.",
            "fields": "Learn only these fields of the answer.",
            "embeddings": "Use sentence embeddings. By default, if they are installed.",
            "again": "Learn afresh from newer history, though there is a proposal.",
        },
        fixed={"version": None},
        effect="adds",
    ),
    Tool(
        "propose_change",
        "proposal.add",
        fields={
            "inscription": "The lane as it should be, in the form that deploy_lane takes.",
            "reason": "Why, for the person who decides.",
            "base": "The version that it was written against. By default, the current one.",
            "evidence": "Any JSON that supports it, such as a backtest's figures.",
        },
        effect="adds",
    ),
    Tool("list_proposals", "proposal.list", shape=rows_under("proposals")),
    Tool("host_list", "host.list", shape=under("lanes")),
    Tool("host_prepare", "host.prepare", fields={"seconds": {"maximum": MAX_WAIT_SECONDS}}),
    Tool("host_call", "host.call"),
    Tool("host_complete", "host.complete"),
    Tool("host_abandon", "host.abandon"),
    Tool("memory_write", "memory.write", fields=_MEMORY),
    Tool("memory_recall", "memory.recall", fields=_MEMORY, shape=rows_under("memories")),
    Tool("memory_follow", "memory.follow", fields=_MEMORY),
    Tool("memory_forget", "memory.forget", fields=_MEMORY, shape=under("forgotten")),
    Tool("spawn_persona", "persona.create"),
    Tool("list_personas", "persona.list", shape=rows_under("personas")),
    Tool("ask_persona", "persona.ask"),
    Tool("wait_for_persona", "persona.wait"),
    Tool(
        "add_app",
        "app.add",
        fields={
            "manifest": "{name, application: {stores: [{role, placeId}], actions: [{name, "
            "targetRole, inputSchema, defaults, guard: {role, matchKey, exists, where}, "
            "effects: [{updateRole, matchKey, set, setFromInput}]}]}}"
        },
    ),
    Tool("list_apps", "app.list", shape=rows_under("apps")),
    Tool("describe_app", "app.manifest", fields=_APP, shape=under("manifest")),
    Tool(
        "available_actions",
        "app.available",
        fields=_APP | {"role": "The role of the store that holds the token."},
        shape=under("actions"),
    ),
    Tool(
        "do_action",
        "app.act",
        fields=_APP
        | {
            "action": "The name of one of its actions.",
            "input": "What the action's inputSchema asks for. The actor is filled in.",
        },
    ),
    Tool("pause", "model.pause", fields={"reason": "For the audit token."}, effect="sets"),
    Tool("resume", "model.resume", effect="sets"),
)

# Outside the curated set, only an operation that suits no LLM as it stands needs a line.
_ADAPTED = (
    Tool(
        "history_events",
        "history.events",
        "A page of events, oldest first. `since` and `until` are seconds since 1970. While `next` "
        "is set, pass it as `after`. `latest` is the newest event's id.",
        {"limit": {"default": 100, "maximum": 1000}},
        shape=shapes.events,
    ),
    Tool(
        "batch",
        "batch",
        fields={
            "calls": "Pairs of an operation and its arguments, such as "
            '[["place.add", {"place": "a"}], ["place.put", {"place": "a", "items": [{"n": 1}]}]].'
        },
    ),
)


@cache
def tools(*, full: bool) -> dict[str, Tool]:
    if not full:
        return {tool.name: tool for tool in CURATED}
    written = {tool.runs: tool for tool in (*CURATED, *_ADAPTED)}
    derived = (Tool(name.replace(".", "_"), name) for name in sorted(OPERATIONS.keys() - written))
    return {tool.name: tool for tool in (*written.values(), *derived) if tool.suits_agents}
