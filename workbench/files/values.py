"""Python and NumPy values as plain JSON values."""

import math
import sys
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

Record = dict[str, Any]

MAX_DEPTH = 100
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them, or keep them as text."
NO_INFINITY = "a token cannot hold an infinite number. Replace it with null or with text."

_ALREADY_PLAIN = frozenset({str, int, bool, type(None)})
_CONTAINERS = (list, tuple, Mapping, set, frozenset)


class NotPlain(ValueError):
    """A value has no JSON form. The caller adds where it was found."""


def plain(value: Any, depth: int = 1) -> Any:
    """The JSON form of a value that sits `depth` levels down, where a record is level 1."""
    if type(value) in _ALREADY_PLAIN:
        return value
    if isinstance(value, float):
        if math.isinf(value):
            raise NotPlain(NO_INFINITY)
        return None if math.isnan(value) else float(value)
    if type(value) is dict and depth <= MAX_DEPTH and _is_flat_and_plain(value):
        return value.copy()
    if not isinstance(value, _CONTAINERS):
        return _plain_object(value, depth)
    if depth > MAX_DEPTH:
        raise NotPlain(TOO_DEEP)
    if isinstance(value, Mapping):
        fields = {str(plain(key)): plain(item, depth + 1) for key, item in value.items()}
        if len(fields) < len(value):
            raise NotPlain("two keys of a dict are the same as text. Rename one.")
        return fields
    items = [plain(item, depth + 1) for item in value]
    return items if isinstance(value, list | tuple) else sorted(items, key=repr)


def field_names(records: Iterable[Record], first: Iterable[str] = ()) -> list[str]:
    """Every top-level field, in the order first seen."""
    names = dict.fromkeys(first)
    for record in records:
        names.update(record)
    return list(names)


def _is_flat_and_plain(fields: dict[Any, Any]) -> bool:
    """Most records are, and need no call for each value."""
    for key, value in fields.items():
        kind = type(value)
        if type(key) is not str or not (
            kind in _ALREADY_PLAIN or (kind is float and math.isfinite(value))
        ):
            return False
    return True


def _plain_object(value: Any, depth: int) -> Any:
    # A value can come from these libraries only if someone has imported them.
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas:
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Period | pandas.Interval):
            return str(value)
    if numpy and isinstance(value, numpy.ndarray):
        return plain(list(value) if value.ndim else value[()], depth)
    if numpy and isinstance(value, numpy.generic):
        return _plain_numpy(value)
    match value:
        case Enum():
            return plain(value.value, depth)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return _iso_duration(value)
        case Decimal():
            return _plain_decimal(value)
        case int():
            return int(value)
        case str() | UUID() | PurePath():
            return str(value)
    raise NotPlain(f"a value of type {type(value).__name__} has no JSON form. Convert it first.")


def _plain_numpy(value: Any) -> Any:
    match value.dtype.kind:
        case "f":
            return plain(float(str(value)))  # by way of text, a float32 0.1 stays 0.1
        case "M":
            return None if value != value else str(value)
        case "m":
            return plain(value.astype("timedelta64[us]").item())
        case "b" | "i" | "u" | "U":
            return value.item()
    raise NotPlain(f"a value of type {value.dtype.name} has no JSON form. Convert it first.")


def _plain_decimal(value: Decimal) -> int | float | str | None:
    if not value.is_finite():
        return None if value.is_nan() else plain(float(value))
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)


def _iso_duration(value: timedelta) -> str:
    span = abs(value)
    minutes, seconds = divmod(span.seconds, 60)
    fraction = f".{span.microseconds:06}".rstrip("0").rstrip(".")
    sign = "-" if value.days < 0 else ""
    return f"{sign}P{span.days}DT{minutes // 60}H{minutes % 60}M{seconds}{fraction}S"
