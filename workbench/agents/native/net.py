"""The tools of `r`, `w`, `x` and `l`: the net's own verbs."""

from typing import Any

from pydantic import Field

from workbench.agents.native.tool import Agent, Derived, NativeTool, Written
from workbench.core import events
from workbench.core.spec import Spec
from workbench.errors import Invalid
from workbench.operations.schemas import Json
from workbench.operations.shapes import filled, newest_first, overview, rows_under, under

_PLACE_ID = {"place": "placeId"}
_CHOICE = {"ids": "tokenId"}
_ONE_TOKEN = {"ids": {"type": "integer", "description": "The token's id. Give this, or query."}}
_INSCRIPTION = (
    'Such as {"id": "copy", "kind": "map", "presets": {"input": {"placeId": "a"}}, "postsets": '
    '{"out": {"placeId": "b"}}, "action": {"template": {"n": "${input.data.n}"}}}. The kinds are '
    "pass, map, link, llm, http and agent."
)


def _places(result: Json) -> Json:
    return {"places": [filled(place) for place in result["places"]]}


def _events(result: Json) -> Json:
    """A setting's value may be a tool's source and environment, which `l` does not grant."""
    for event in result["events"]:
        if event["type"] == events.SETTING_CHANGED:
            event["detail"] = {"name": event["detail"]["name"]}
    return result


class _Inscribing(Spec):
    inscription: Json = Field(description=f"The whole definition of the lane. {_INSCRIPTION}")
    transition_id: str | None = Field(None, description="The lane, if the inscription has no id.")


class _Deploying(Spec):
    transition_id: str | None = Field(None, description="The id of a lane.")
    inscription: Json | None = Field(None, description="To set first, as SET_INSCRIPTION does.")


def _deployment(agent: Agent, lane: str | None, inscription: Json) -> Json:
    if lane is not None and inscription.get("id", lane) != lane:
        raise Invalid(f"transitionId is {lane!r}, but the inscription's id is not. Give one id.")
    return {"inscription": ({"id": lane} if lane else {}) | inscription, "origin": agent.actor}


async def _inscribe(agent: Agent, given: _Inscribing, key: str) -> Any:
    arguments = _deployment(agent, given.transition_id, given.inscription)
    return await agent.operate("lane.deploy", arguments, key)


async def _deploy(agent: Agent, given: _Deploying, key: str) -> Any:
    lane = given.transition_id or (given.inscription or {}).get("id")
    if lane is None:
        raise Invalid("DEPLOY_TRANSITION needs 'transitionId', or an inscription with an id.")
    calls = [("lane.start", {"lane": lane})]
    if given.inscription is not None:
        calls.insert(0, ("lane.deploy", _deployment(agent, lane, given.inscription)))
    deployed, *_ = await agent.operate("batch", {"calls": calls}, key)
    return (deployed or {"id": lane}) | {"running": True}


TOOLS: list[NativeTool] = [
    Derived(
        "LIST_PLACES",
        "model.overview",
        "The places, with how many tokens each holds.",
        fixed={"net": None, "lane": None},
        shape=_places,
    ),
    Derived(
        "QUERY_TOKENS",
        "place.query",
        "The tokens that wait in a place, oldest first. While `next` is set, pass it as `cursor`.",
        {
            "limit": {"default": 20, "maximum": 1000},
            "meta": {"description": "Add each token's name, times and author.", "default": False},
        },
    ),
    Derived("COUNT_TOKENS", "place.count", shape=under("count")),
    Derived(
        "GET_LINKED_PLACES",
        "place.links",
        "The places that link lanes relate to a place.",
        {
            "relation": "Only links with this relation.",
            "direction": "Which way to follow them.",
            "depth": "How many steps.",
        },
        shape=rows_under("places"),
    ),
    Derived(
        "GET_NET_STRUCTURE",
        "model.overview",
        "The places, and the lanes with their states and the places that they read and write.",
        {"net": "Only this net.", "lane": "Only this lane."},
        shape=overview,
    ),
    Derived(
        "GET_INSCRIPTION",
        "lane.versions",
        "A lane's current definition.",
        shape=lambda versions: versions[-1],
    ),
    Derived(
        "VERIFY_NET",
        "model.check",
        "Find faults in the net's design, worst first. Each comes with a fix.",
        shape=under("findings"),
    ),
    Derived("EXPORT_PNML", "model.export_pnml"),
    Derived(
        "CREATE_TOKEN",
        "place.put",
        "Put one token in a place.",
        {"name": "A name for the token."},
        fixed={"key": None},
        shape=lambda result: {"tokenId": result["ids"][0]},
        names={"items": "tokenData", "name": "tokenName"},
        single={"items": {"type": "object", "description": "The token's fields."}},
    ),
    Derived(
        "UPDATE_TOKEN",
        "place.update",
        "Set fields of one token, or of all that match a query.",
        {"data": "The fields to set.", "replace": "Drop all other fields."},
        shape=under("updated"),
        names=_CHOICE | {"data": "tokenData"},
        single=_ONE_TOKEN,
    ),
    Derived(
        "DELETE_TOKEN",
        "place.delete",
        "Delete one token, or all that match a query.",
        shape=under("deleted"),
        names=_CHOICE,
        single=_ONE_TOKEN,
    ),
    Derived("CREATE_PLACE", "place.add", fields={"label": "A name to show."}, names=_PLACE_ID),
    Derived("DELETE_PLACE", "place.remove", names=_PLACE_ID),
    Derived(
        "CREATE_TRANSITION",
        "lane.add",
        "Create a lane, or give it a new version, with the places that it names. Give at most one "
        "action, such as map, llm or agent. With none, tokens pass through.",
        fixed={"command": None, "tool": None, "force": False},
    ),
    Written(
        "SET_INSCRIPTION",
        "Create a lane, stopped, from a whole inscription, or give it a new version.",
        _Inscribing,
        _inscribe,
    ),
    Derived("DELETE_TRANSITION", "lane.remove", "Remove a lane. Tokens and places stay."),
    Derived(
        "CREATE_NET",
        "net.build",
        fields={"description": "What the net is for."},
        names={"net": "netId"},
    ),
    Derived(
        "PROPOSE_CHANGE",
        "proposal.add",
        "Propose a lane, or a new version of one, that you may not deploy. A person decides.",
        {
            "inscription": {"type": "object", "description": "The whole definition of the lane."},
            "reason": "Why, for the person.",
        },
        fixed={"base": None, "evidence": None},
        shape=lambda made: {"proposalId": made["id"], "status": made["status"]},
    ),
    Written(
        "DEPLOY_TRANSITION",
        "Put a lane to work: set its inscription, if you give one, and start it.",
        _Deploying,
        _deploy,
    ),
    Derived("START_TRANSITION", "lane.start"),
    Derived("STOP_TRANSITION", "lane.stop"),
    Derived("FIRE_ONCE", "lane.fire"),
    Derived("RETRY_PARKED", "lane.retry", shape=under("freed")),
    Derived(
        "QUERY_EVENTS",
        "history.trail",
        fields={
            "lane": "Only this lane's events.",
            "place": "Only events that read or changed this place.",
            "correlation_id": "Follow one piece of work.",
            "types": 'Only these, such as ["fire.failed", "fire.parked"].',
        },
        shape=_events,
        names={"correlation_id": "correlationId"},
    ),
    Derived(
        "GET_LINEAGE",
        "history.lineage",
        "Where a token came from: each token that led to it, and the lane that made each.",
        {"direction": 'With "forward", what came of the token instead.'},
        shape=newest_first("versions"),
        names={"token": "tokenId"},
    ),
    Derived("DIAGNOSE_TRANSITION", "lane.diagnose", shape=filled),
    Derived("LIST_PARKED", "lane.parked", shape=rows_under("parked")),
    Derived("GET_USAGE", "history.usage", shape=rows_under("lanes")),
]
