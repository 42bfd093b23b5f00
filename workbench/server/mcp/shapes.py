"""Results rewritten for a client that acts through these tools."""

from workbench.core.values import decode, iso
from workbench.operations.schemas import Json
from workbench.operations.shapes import filled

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


def diagnosis(result: Json) -> Json:
    return filled(result | {"next_step": _NEXT_STEP.get(result["reason"])})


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
    return result | {"lanes": [filled(lane) for lane in lanes]}


def events(result: Json) -> Json:
    columns = result["columns"]
    columns["at"] = [iso(microseconds / 1e6) for microseconds in columns["at"]]
    columns["detail"] = [decode(detail or "{}") for detail in columns["detail"]]
    rows = [
        {name: value for name, value in zip(columns, row, strict=True) if value}
        for row in zip(*columns.values(), strict=True)
    ]
    return {"events": rows, "next": result["next"], "latest": result["latest"]}
