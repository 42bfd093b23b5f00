"""Results rewritten for a reader that pays by the word."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from workbench.operations.schemas import Json


def under(name: str) -> Callable[[Any], Json]:
    return lambda result: {name: result}


def filled(row: Json) -> Json:
    return {name: value for name, value in row.items() if value not in (None, "")}


def rows_under(name: str) -> Callable[[list[Json]], Json]:
    return lambda rows: {name: [filled(row) for row in rows]}


def newest_first(name: str) -> Callable[[list[Json]], Json]:
    return lambda rows: rows_under(name)(rows[::-1])


def overview(result: Json) -> Json:
    """Each lane with its own arcs."""
    arcs: defaultdict[str, defaultdict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for arc in result["arcs"]:
        style = None if arc["style"] in ("consume", "emit") else arc["style"]
        shown = {"place": arc["place"], "when": arc["label"], "style": style}
        side = "reads" if arc["direction"] == "in" else "writes"
        arcs[arc["lane"]][side].append(filled(shown | {"capacity": arc["capacity"]}))
    lanes = [
        {name: value for name, value in lane.items() if value} | arcs[lane["id"]]
        for lane in result["lanes"]
    ]
    rest = {name: value for name, value in result.items() if name != "arcs"}
    return rest | {"places": [filled(place) for place in result["places"]], "lanes": lanes}
