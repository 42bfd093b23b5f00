"""Waiting times, bottlenecks, throughput and spend, as frames that can draw themselves."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.api import frames, plots
from workbench.connection.protocol import Connection
from workbench.errors import Invalid, suggest
from workbench.history.flow import Wait
from workbench.history.tables import MAX_PAGE
from workbench.nets.short_form import duration_of

THROUGHPUT = {"fires": "Fires", "failures": "Failed fires"}
SPEND = {
    "cost_usd": "USD",
    "cost_per_fire": "USD a fire",
    "tokens": "LLM tokens",
    "calls": "LLM calls",
}
_WAIT_TYPES = {"fire": "int64", "token": "int64", "lane": "str", "place": "str"}
_BOTTLENECK_TYPES = {
    "lane": "str",
    **dict.fromkeys(("share", "seconds", "queued", "worked", "backlog"), "float64"),
    "fires": "int64",
    **dict.fromkeys(("median_queued", "p95_queued", "median_duration"), "float64"),
    "waiting": "int64",
    "oldest": "float64",
}


def waiting_times(connection: Connection, **filters: Any) -> pd.DataFrame:
    types = {name: _WAIT_TYPES.get(name, "float64") for name in Wait._fields}
    pages = frames.pages(connection, "history.waits", MAX_PAGE, filters)
    frame = pd.concat([pd.DataFrame(p["columns"]).astype(types) for p in pages], ignore_index=True)
    for name in ("arrived", "started"):
        frame[name] = frames.times_of(frame[name])
    return plots.Drawn.by(plots.waits, frame)


def bottlenecks(connection: Connection, **filters: Any) -> pd.DataFrame:
    rows = connection.call("history.bottlenecks", filters)
    frame = pd.DataFrame(rows, columns=list(_BOTTLENECK_TYPES)).astype(_BOTTLENECK_TYPES)
    return plots.Drawn.by(plots.bottlenecks, frame)


def over_time(
    connection: Connection,
    measures: dict[str, str],
    measure: str,
    every: Any,
    filters: dict[str, Any],
) -> pd.DataFrame:
    if measure not in measures:
        raise Invalid(f"There is no measure {measure!r}. {suggest(measure, measures)}")
    seconds = every if isinstance(every, int | float | None) else duration_of(every)
    if seconds is None and every is not None:
        raise Invalid(f"{every!r} is not a span. Give one such as '30s', '15m', '1h' or '7d'.")
    found = connection.call("history.over_time", filters | {"every": seconds})
    rows, seconds = found["periods"], found["every"]
    first, last = (rows[0]["from"], rows[-1]["from"]) if rows else (0, -seconds)
    if measures is SPEND:
        payers = {row["lane"] for row in rows if row["calls"]} | {filters["lane"]}
        rows = [row for row in rows if row["lane"] in payers]
    starts = first + seconds * np.arange(round((last - first) / seconds) + 1)
    empty = np.nan if measure == "cost_per_fire" else 0.0 if measure == "cost_usd" else 0
    lanes = {lane: np.full(len(starts), empty) for lane in {row["lane"]: None for row in rows}}
    for row in rows:
        lanes[row["lane"]][round((row["from"] - first) / seconds)] = _amount(row, measure)
    frame = pd.DataFrame(lanes, index=frames.times_of(starts).rename("from"))
    frame.columns = pd.Index(list(lanes), dtype="str", name="lane")
    unit = measures[measure]
    if measure != "cost_per_fire":
        unit += f" in {plots.span(seconds)}"
    return plots.Drawn.by(plots.over_time, frame, every=seconds, unit=unit)


def _amount(row: dict[str, Any], measure: str) -> float:
    if measure == "cost_per_fire":
        return _amount(row, "cost_usd") / row["fires"] if row["fires"] else np.nan
    return np.nan if row[measure] is None else row[measure]
