"""JSON values: how they are written, and the limits on them."""

import math
import sys
from datetime import UTC, datetime
from typing import Any

import msgspec

from workbench.errors import Invalid

MAX_TOKEN_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 100
_NEVER_INFINITE = frozenset({str, int, bool, type(None)})

Data = dict[str, Any]


def _plain(value: Any) -> Any:
    """The JSON form of what pandas, NumPy and pydantic put in a dict."""
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":
        value = value.astype("datetime64[us]")  # finer units turn into bare integers
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_plain, order="sorted").encode
decode = msgspec.json.Decoder().decode


def encode(value: Any) -> str:
    """JSON text for a value that is known to be JSON."""
    return _encode(value).decode()


def canonical(value: Any) -> bytes:
    """The same bytes whatever the order of keys."""
    return _encode_sorted(value)


def encode_any(value: Any) -> bytes:
    """JSON for a value from outside, of any size. Raises Invalid if it is not JSON."""
    try:
        return _encode(value)
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError, OverflowError) as error:
        raise Invalid(
            f"A token holds only JSON, but {error}. Convert the value to text, a number, "
            "a list or a dict."
        ) from None


def encode_checked(value: Any) -> str:
    """JSON text for a value from outside. Raises Invalid if it is not JSON, or past a limit."""
    raw = encode_any(value)
    if len(raw) > 2 * MAX_DEPTH:
        if len(raw) > MAX_TOKEN_BYTES:
            raise Invalid(
                f"A token holds at most 64 MiB, but this one has {len(raw) / 2**20:.1f} MiB. "
                "Split it, or keep the content in a file and put its path.",
                size=len(raw),
            )
        if raw.count(b"{") + raw.count(b"[") > MAX_DEPTH and _nests_too_deep(raw):
            raise _too_deep()
    return raw.decode()


def encode_given(value: Any) -> str:
    """As `encode_checked`, for what comes from Python and so may hold an infinity."""
    return without_infinity(value, encode_checked(value))


def without_infinity(value: Any, text: str) -> str:
    # The encoder writes it as null, which would pass for a missing value.
    if "null" in text and _holds_infinity(value):
        raise Invalid("A token holds only JSON, which has no infinity. Use a number or None.")
    return text


def _holds_infinity(value: Any) -> bool:
    if isinstance(value, float):
        return math.isinf(value)
    if isinstance(value, dict | list | tuple | set):
        items = value.values() if isinstance(value, dict) else value
        return any(_holds_infinity(item) for item in items if type(item) not in _NEVER_INFINITE)
    is_array = getattr(getattr(value, "dtype", None), "kind", "") in ("f", "O")
    return is_array and _holds_infinity(value.tolist())


def _nests_too_deep(raw: bytes) -> bool:
    try:
        level = [decode(raw)]
    except RecursionError:
        return True
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if type(item) in (dict, list)]
        if not containers:
            return False
        level = [
            child
            for container in containers
            for child in (container.values() if type(container) is dict else container)
        ]
    return True


def _too_deep() -> Invalid:
    return Invalid(
        f"A token nests at most {MAX_DEPTH} deep, and cannot contain itself. Flatten it."
    )


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def shorten(text: str, limit: int = 2000) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [cut from {len(text):,} characters]"
