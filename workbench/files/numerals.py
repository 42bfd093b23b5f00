"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from decimal import Decimal

_SPACES = "\u00a0\u202f"


def _numeral(point: str, thousands: str) -> re.Pattern[str]:
    # What is left out stays text: leading zeros, "+49...", "12E3" and "555 123 456" are codes.
    point, thousands = re.escape(point), re.escape(thousands)
    whole = (
        rf"0|[1-9]\d{{0,3999}}+|[1-9]\d{{0,2}}"
        rf"(?:(?:{thousands}\d{{3}})++|(?:[{_SPACES}]\d{{3}})++|(?: \d{{3}})++(?={point}))"
    )
    fraction = rf"{point}\d++(?:[eE][-+]?\d{{1,3}})?"
    ip_address = r"\d{1,3}(?:\.\d{3}){3}\Z"
    return re.compile(
        rf"(?!-0\Z|{ip_address})[-\u2212]?"
        rf"(?:(?:{whole})(?:{fraction}|[eE][-+]\d{{1,3}})?|{fraction})",
        re.ASCII,
    )


NUMERAL = {".": _numeral(".", ","), ",": _numeral(",", ".")}
INTEGER = re.compile(r"0|-?[1-9]\d{0,3999}", re.ASCII)

_TO_PYTHON = {
    point: str.maketrans(f"{point}\u2212", ".-", f"{thousands} {_SPACES}")
    for point, thousands in (".,", ",.")
}


def is_number(text: str) -> bool:
    return any(numeral.fullmatch(text.strip()) for numeral in NUMERAL.values())


def parse_number(numeral: str, point: str) -> int | float | None:
    """The value of a numeral, or None if a float would lose some of its digits."""
    if point != "." or "," in numeral or " " in numeral or not numeral.isascii():
        numeral = numeral.translate(_TO_PYTHON[point])
    if numeral.lstrip("-").isdigit():
        return int(numeral) if len(numeral) <= 4001 else None
    number = float(numeral)
    if (len(numeral) <= 15 and 1e-300 < abs(number) < 1e300) or repr(number) == numeral:
        return number
    if math.isinf(number):
        return None
    # Programs that print 17 digits or more write the float 0.1 as 0.10000000000000001.
    written = Decimal(numeral)
    reprinted = f"{number:.{len(written.as_tuple().digits) - 1}e}"
    return number if written in (Decimal(repr(number)), Decimal(reprinted)) else None
