"""Records to and from pandas DataFrames."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import repeat
from typing import TYPE_CHECKING, Any

from workbench.errors import Invalid
from workbench.files.values import NotPlain, Record, field_names, plain

if TYPE_CHECKING:
    import pandas as pd


def frame_records(frame: pd.DataFrame) -> list[Record]:
    """A record of plain JSON values for each row. Named index levels come first, as fields."""
    columns: dict[str, list[Any]] = {}
    for level, label in enumerate(frame.index.names):
        if label is not None:
            _add_column(columns, label, frame.index.get_level_values(level).to_series())
    from_index = set(columns)
    for label, series in frame.items():
        name = _field_name(label)
        # set_index(drop=False) leaves the same values in both places.
        if name in from_index and columns[name] == _plain_column(name, series):
            from_index.remove(name)
        else:
            _add_column(columns, label, series)
    if not columns:
        return [{} for _ in range(len(frame))]
    return list(map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))))


def records_frame(records: Iterable[Record], columns: Iterable[str] = ()) -> pd.DataFrame:
    """A column for each top-level field. `columns` come first, even when no record has them."""
    import pandas as pd

    rows = list(records)
    data = {}
    for name in field_names(rows, columns):
        values = [row.get(name) for row in rows]
        data[name] = pd.Series(values, dtype=_exact_dtype(values))
    return pd.DataFrame(data, index=pd.RangeIndex(len(rows)), copy=False)


def _field_name(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(str(part) for part in parts if str(part))


def _add_column(columns: dict[str, list[Any]], label: object, series: pd.Series[Any]) -> None:
    name = _field_name(label)
    if name in columns:
        raise Invalid(
            f"The DataFrame has two columns or index levels named {name!r}. Rename or drop one.",
            column=name,
        )
    columns[name] = _plain_column(name, series)


def _plain_column(name: str, series: pd.Series[Any]) -> list[Any]:
    import numpy as np
    import pandas as pd

    kind = series.dtype.kind
    if kind == "f" and getattr(series.dtype, "itemsize", 8) < 8:
        series = series.astype(str).where(series.notna()).astype("float64")  # 0.1 stays 0.1
    if kind == "M" and isinstance(series.dtype, np.dtype):
        seconds = series.to_numpy().astype("datetime64[s]")
        if np.array_equal(seconds, series, equal_nan=True):  # the usual case, done in bulk
            texts = np.datetime_as_string(seconds).tolist()
            return [None if text == "NaT" else text for text in texts]
    # Straight to objects: any detour through floats would round large integers.
    values: list[Any] = np.where(series.isna(), None, series.astype(object)).tolist()  # type: ignore[call-overload]
    if kind in "iub" or isinstance(series.dtype, pd.StringDtype):
        return values
    if kind == "f" and not np.isinf(series.dropna()).any():
        return values
    for row, value in enumerate(values):
        try:
            values[row] = plain(value, depth=2)
        except NotPlain as error:
            raise Invalid(
                f"In column {name!r} of the DataFrame, at position {row}, {error}",
                column=name,
                row=row,
            ) from None
    return values


def _exact_dtype(values: list[Any]) -> str | None:
    """The dtype that holds every value unchanged, or None where pandas infers one that does."""
    kinds = set(map(type, values))
    has_gaps = type(None) in kinds
    kinds.discard(type(None))
    if kinds == {bool}:
        return "boolean" if has_gaps else "bool"
    if kinds and kinds <= {int, float}:
        integers = [value for value in values if type(value) is int]
        low, high = min(integers, default=0), max(integers, default=0)
        if float in kinds:
            return "float64" if max(-low, high) <= 2**53 else "object"
        if low >= -(2**63) and high < 2**63:
            return "Int64" if has_gaps else "int64"
        return "object"
    return None if len(kinds) == 1 and not kinds & {list, dict} else "object"
