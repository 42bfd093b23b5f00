"""Results rewritten for a reader that pays by the word, and that acts through tools."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from workbench.core.values import decode, iso

Json = dict[str, Any]

_NEXT_STEP = {
    "stopped": "start_lane, or fire_once.",
    "paused": "Someone may have paused it on purpose. Ask the user before you call resume.",
    **dict.fromkeys(
        ("budget", "no_provider", "no_executor", "no_host"),
        "Tell the user what is missing. The tokens wait, and the lane resumes by itself.",
    ),
    "no_tokens": "put_tokens, or diagnose the lane that feeds this one.",
    "no_match": "Compare the query with the nearest miss. Then update_tokens, or add_lane again.",
    "claimed": "settle.",
    "capacity": "diagnose the lane that empties the full place, or raise the capacity.",
    "schedule": "Wait for the tick, or fire_once.",
    "parked": "parked_tokens gives the causes. Fix the lane or the tokens, or retry_parked.",
}


def under(name: str) -> Callable[[Any], Json]:
    return lambda result: {name: result}


def _stated(row: Json) -> Json:
    return {name: value for name, value in row.items() if value not in (None, "")}


def rows_under(name: str) -> Callable[[list[Json]], Json]:
    return lambda rows: {name: [_stated(row) for row in rows]}


def newest_first(name: str) -> Callable[[list[Json]], Json]:
    return lambda rows: rows_under(name)(rows[::-1])


def overview(result: Json) -> Json:
    """Each lane with its own arcs."""
    arcs: defaultdict[str, defaultdict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for arc in result["arcs"]:
        style = None if arc["style"] in ("consume", "emit") else arc["style"]
        shown = {"place": arc["place"], "when": arc["label"], "style": style}
        side = "reads" if arc["direction"] == "in" else "writes"
        arcs[arc["lane"]][side].append(_stated(shown | {"capacity": arc["capacity"]}))
    lanes = [
        {name: value for name, value in lane.items() if value} | arcs[lane["id"]]
        for lane in result["lanes"]
    ]
    rest = {name: value for name, value in result.items() if name != "arcs"}
    return rest | {"places": [_stated(place) for place in result["places"]], "lanes": lanes}


def diagnosis(result: Json) -> Json:
    return _stated(result | {"next_step": _NEXT_STEP.get(result["reason"])})


def deployed(result: Json) -> Json:
    if result["outcome"] != "superseded":
        return result
    note = (
        "Nothing changed: this is an earlier version, and someone else made the current one. "
        "Read it with lane_versions, and set force to go back all the same."
    )
    return result | {"note": note}


def built(result: Json) -> Json:
    return result | {"lanes": [deployed(lane) for lane in result["lanes"]]}


def settled(result: Json) -> Json:
    """The reason matters only for a lane that has work left."""
    lanes = [
        lane
        if lane["blocked"] or (lane["waiting"] and result["settled"])
        else {name: value for name, value in lane.items() if name not in ("reason", "why")}
        for lane in result["lanes"]
    ]
    return result | {"lanes": [_stated(lane) for lane in lanes]}


def events(result: Json) -> Json:
    columns = result["columns"]
    columns["at"] = [iso(microseconds / 1e6) for microseconds in columns["at"]]
    columns["detail"] = [decode(detail or "{}") for detail in columns["detail"]]
    rows = [
        {name: value for name, value in zip(columns, row, strict=True) if value}
        for row in zip(*columns.values(), strict=True)
    ]
    return {"events": rows, "next": result["next"], "latest": result["latest"]}
