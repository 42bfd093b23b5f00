"""Values as bytes, so that a database can index them. Models store these: never change them."""

import math
from hashlib import sha256
from typing import Any

_LONGEST_IDENTITY = 64
_INVERTED = bytes(range(255, -1, -1))
_NULL = b"\xff"  # Above every other tag, inverted or not.


def identity(value: Any) -> bytes:
    """At most 64 bytes, the same for two values exactly when `==` holds between them."""
    if isinstance(value, str):
        key = b"s" + value.encode("utf-8", "surrogatepass")
    elif type(value) is int:
        key = b"i%x" % value
    elif value is None:
        return b"n"
    elif isinstance(value, bool):
        return b"T" if value else b"F"
    elif isinstance(value, float):
        key = b"i%x" % int(value) if value.is_integer() else b"f" + value.hex().encode()
    elif isinstance(value, dict):
        key = b"o" + b"".join([_member(name) + _member(value[name]) for name in sorted(value)])
    else:
        key = b"l" + b"".join(map(_member, value))
    return key if len(key) <= _LONGEST_IDENTITY else b"#" + sha256(key).digest()


def _member(value: Any) -> bytes:
    key = identity(value)
    return b"%c%b" % (len(key), key)


def ascending(value: Any) -> bytes:
    """Bytes that sort as booleans, numbers, text, lists, objects, then null.

    No result is a prefix of another, so results can be concatenated and inverted.
    """
    if isinstance(value, str):
        return b"\x40%b\0\0" % value.encode("utf-8", "surrogatepass").replace(b"\0", b"\0\1")
    if value is None:
        return _NULL
    if isinstance(value, bool):
        return b"\x11" if value else b"\x10"
    if isinstance(value, (int, float)):
        if isinstance(value, float) and not math.isfinite(value):
            return _NULL
        if value > 0:
            return b"\x22" + _magnitude(value)
        return b"\x20" + _magnitude(-value).translate(_INVERTED) if value else b"\x21"
    if isinstance(value, dict):
        members = [ascending(name) + ascending(value[name]) for name in sorted(value)]
        return b"\x60%b\0" % b"".join(members)
    return b"\x50%b\0" % b"".join(map(ascending, value))


def descending(value: Any) -> bytes:
    """The reverse of `ascending`, with null still last."""
    key = ascending(value)
    return key if key == _NULL else key.translate(_INVERTED)


def _magnitude(number: float) -> bytes:
    """The binary exponent, then every significant bit, so 2**53 + 1 is not rounded."""
    numerator, denominator = number.as_integer_ratio()
    bits = numerator.bit_length()
    exponent = bits - denominator.bit_length() + 2**31
    digits = b"%x" % (numerator << (-bits % 4))
    return b"%b%b\0" % (exponent.to_bytes(4), digits.rstrip(b"0"))
