"""What a check reports."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
"""It is wrong; it is probably wrong; it is normal if it was meant."""

_NAMES_IN_A_SENTENCE = 6


class Finding(NamedTuple):
    severity: Severity
    check: str
    lanes: Sequence[str]
    places: Sequence[str]
    message: str
    fix: str


def listed(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    if (more := len(quoted) - _NAMES_IN_A_SENTENCE) > 1:
        quoted[_NAMES_IN_A_SENTENCE:] = [f"{more:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))
