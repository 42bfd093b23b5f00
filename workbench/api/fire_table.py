"""A lane's fires as one flat table."""

from collections.abc import Iterator
from typing import Any, Literal

import pandas as pd

from workbench.api import frames
from workbench.api.feedback import Bar
from workbench.connection.protocol import Connection
from workbench.errors import Invalid

Json = dict[str, Any]
FIRES_PER_PAGE = 20_000
_AMOUNTS = ("calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def history(connection: Connection, per: Literal["fire", "output"], **filters: Any) -> pd.DataFrame:
    if per not in ("fire", "output"):
        raise Invalid(f"A row is per 'fire' or per 'output', not per {per!r}.")
    fires: list[Json] = []
    with Bar("Reading history", unit="fires") as bar:
        for page in frames.pages(connection, "lane.history", FIRES_PER_PAGE, filters):
            fires += page["fires"]
            bar(len(fires))
    about = _about(fires, filters["lane"])
    if per == "output":
        about, fires = _for_each_output(about, fires)
    outputs = [fire["outputs"] for fire in fires]
    routes = [", ".join({token["place"]: None for token in its}) or None for its in outputs]
    about.insert(3, "route", pd.Series(routes, dtype="str"))
    ins = frames.table([_inputs(fire["inputs"]) for fire in fires])
    outs = frames.table([_flat("output", its[0]["data"], {}) if its else {} for its in outputs])
    if any(len(its) > 1 for its in outputs):
        outs["all_outputs"] = pd.Series([[t["data"] for t in its] for its in outputs], dtype=object)
    if any(fire["result"] is not None for fire in fires):
        outs["result"] = pd.Series([fire["result"] for fire in fires], dtype=object)
    return pd.concat([about.iloc[:, :4], ins, outs, about.iloc[:, 4:]], axis=1)


def _about(fires: list[Json], lane: str) -> pd.DataFrame:
    names = ("id", "type", "actor", "version", "token", "duration")
    columns = {name: [fire[name] for fire in fires] for name in names}
    columns["at"] = [round(fire["at"] * 1e6) for fire in fires]
    columns["outputs"] = [len(fire["outputs"]) for fire in fires]
    columns["lane"] = [lane] * len(fires)
    ended = frames.typed(columns) | {"detail": [fire["detail"] for fire in fires]}
    return frames.fires_of(ended).drop(columns="lane")


def _for_each_output(about: pd.DataFrame, fires: list[Json]) -> tuple[pd.DataFrame, list[Json]]:
    """A fire's amounts are shared among its rows, so that their sums stay true."""

    def rows(fire: Json) -> Iterator[Json]:
        return (
            (fire | {"outputs": [t]} for t in fire["outputs"]) if fire["outputs"] else iter([fire])
        )

    each = [row for fire in fires for row in rows(fire)]
    about = about.loc[about.index.repeat(about["outputs"].clip(lower=1))].reset_index(drop=True)
    for name in ("duration", "cost_usd", *_AMOUNTS):
        about[name] = about[name] / about["outputs"].clip(lower=1)
    ids = [row["outputs"][0]["id"] if row["outputs"] else None for row in each]
    about["output_token"] = pd.array(ids, dtype="Int64")
    return about, each


def _inputs(bound: Json) -> Json:
    row: Json = {}
    for alias, data in bound.items():
        name = "input" if len(bound) == 1 else f"input.{alias}"
        if type(data) is dict:
            _flat(name, data, row)
        elif data is not None:
            row[name] = data
    return row


def _flat(prefix: str, data: Json, row: Json) -> Json:
    for field, value in data.items():
        # Quoted, so that a field "a.b" stays apart from the "b" inside an "a".
        name = f"{prefix}.{field!r}" if "." in field or "'" in field[:1] else f"{prefix}.{field}"
        if type(value) is dict and value:
            _flat(name, value, row)
        else:
            row[name] = value
    return row
