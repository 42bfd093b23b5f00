"""The DataFrames that the handles return. pandas is imported when the first is asked for."""

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from workbench.connection.protocol import Connection
from workbench.core.events import FIRES
from workbench.core.values import decode
from workbench.errors import Invalid
from workbench.nets.short_form import duration_of

if TYPE_CHECKING:
    from pandas import DataFrame

When = str | float | date | timedelta | None
EVENTS_PER_PAGE = 250_000
_STATUS = {kind: kind.removeprefix("fire.") for kind in FIRES}
_COUNTS = ("calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def table(
    rows: Sequence[dict[str, Any]], columns: Iterable[str] = (), times: Iterable[str] = ()
) -> "DataFrame":
    from workbench.files import records_frame

    frame = records_frame(list(rows), columns=tuple(columns))
    for name in times:
        frame[name] = times_of(frame[name])
    for name in frame.columns:
        if name.endswith("cost_usd"):
            frame[name] = frame[name].astype("float64")
    return frame


def times_of(seconds: Any) -> Any:
    import numpy as np
    import pandas as pd

    values = np.asarray(pd.Series(seconds, dtype="float64"))
    micros = np.nan_to_num(values * 1e6).round().astype("int64").view("datetime64[us]")
    return pd.DatetimeIndex(np.where(np.isnan(values), np.datetime64("NaT"), micros), tz="UTC")


def beside(
    data: list[dict[str, Any]], about: list[dict[str, Any]], names: Iterable[str]
) -> "DataFrame":
    """Users' fields, then our columns. One of ours yields its name to a field, and takes a '_'."""
    frame, ours = table(data), table(about, names)
    for name in names:
        label = name
        while label in frame.columns:
            label = f"_{label}"
        frame[label] = ours[name]
    return frame


def answers(rows: list[dict[str, Any]], names: Iterable[str]) -> "DataFrame":
    """Inputs with their answers laid over them. A field that an answer changed keeps a column."""
    changed = {
        name: None
        for row in rows
        for name, value in row["answer"].items()
        if name in row["input"] and row["input"][name] != value
    }
    data = [
        {(f"input_{n}" if n in changed else n): v for n, v in row["input"].items()}
        | (row["answer"] and row["input"] | row["answer"])
        for row in rows
    ]
    return beside(data, [{name: row.get(name) for name in names} for row in rows], names)


def seconds_of(when: When) -> float | None:
    """Seconds since 1970. A time with no zone is in UTC, and a span means that long ago."""
    if when is None or isinstance(when, int | float):
        return when
    if (span := duration_of(when)) is not None:
        return time.time() - span
    import pandas as pd

    try:
        return pd.Timestamp(when).timestamp()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise Invalid(
            f"{when!r} is not a time. Give a datetime, '2030-01-31 12:00', or a span such as '7d'."
        ) from None


def period(since: When, until: When) -> dict[str, float | None]:
    return {"since": seconds_of(since), "until": seconds_of(until)}


def pages(
    connection: Connection, operation: str, limit: int, filters: dict[str, Any]
) -> Iterator[Any]:
    """An operation's pages of the log. It ends even while lanes add to the log."""
    page = connection.call(operation, filters | {"limit": limit})
    latest = page["latest"]
    yield page
    while page["next"] and page["next"] < latest:
        page = connection.call(operation, filters | {"limit": limit, "after": page["next"]})
        yield page


def _event_columns(connection: Connection, **filters: Any) -> dict[str, list[Any]]:
    filters |= period(filters["since"], filters["until"])
    each = pages(connection, "history.events", EVENTS_PER_PAGE, filters)
    columns: dict[str, list[Any]] = next(each)["columns"]
    for page in each:
        for name, values in page["columns"].items():
            columns[name] += values
    return columns


def typed(columns: dict[str, list[Any]]) -> dict[str, Any]:
    import numpy as np
    import pandas as pd

    made: dict[str, Any] = {}
    for name, values in columns.items():
        if name == "at":
            made[name] = pd.DatetimeIndex(np.array(values, dtype="datetime64[us]"), tz="UTC")
        elif name in ("type", "actor", "lane", "place"):
            codes, names = pd.factorize(np.array(values, dtype=object))
            made[name] = pd.array([text or None for text in names], dtype="str").take(codes)
        elif name in ("version", "token"):
            numbers = np.array(values, dtype="int64")
            made[name] = pd.arrays.IntegerArray(numbers, numbers == 0)
        elif name == "detail":
            made[name] = pd.Series(
                [decode(text) if text else None for text in values], dtype=object
            )
        else:
            made[name] = np.array(values, dtype="float64" if name == "duration" else "int64")
    return made


def events(connection: Connection, **filters: Any) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(typed(_event_columns(connection, **filters)), copy=False)


def fires(connection: Connection, **filters: Any) -> "DataFrame":
    return fires_of(typed(_event_columns(connection, types=list(FIRES), **filters)))


def fires_of(ended: dict[str, Any]) -> "DataFrame":
    """From the typed columns of the events that ended them."""
    import numpy as np
    import pandas as pd

    count = len(ended["id"])
    # Most fires have no detail, so only those that do are visited.
    details = {row: detail for row, detail in enumerate(ended["detail"]) if detail}
    usages = {row: detail["usage"] for row, detail in details.items() if "usage" in detail}
    paths = {row: {"path": "llm"} for row in usages}
    paths |= {row: detail for row, detail in details.items() if "path" in detail}

    def column(source: dict[int, Any], name: str, default: Any, dtype: Any) -> Any:
        values = np.full(count, default, dtype=dtype)
        values[list(source)] = [fields.get(name, default) for fields in source.values()]
        return pd.array(values, dtype="str") if dtype is object else values

    return pd.DataFrame(
        {
            "id": ended["id"],
            "lane": ended["lane"],
            "version": ended["version"].astype("int64"),
            "status": pd.Series(ended["type"]).map(_STATUS).astype("str"),
            "started": ended["at"] - (ended["duration"] * 1e6).astype("timedelta64[us]"),
            "duration": ended["duration"],
            "attempts": column(details, "attempts", 1, "int64"),
            "token": ended["token"],
            "outputs": ended["outputs"],
            "path": column(paths, "path", None, object),
            "llm": column(usages, "llm", None, object),
            **{name: column(usages, name, 0, "int64") for name in _COUNTS},
            "cost_usd": column(usages, "cost_usd", 0.0, "float64"),
            "scheduled": column(details, "tick", 0, "float64") > 0,
            "cause": column(details, "cause", None, object),
            "error": column(details, "error", None, object),
            "actor": ended["actor"],
        },
        copy=False,
    )
