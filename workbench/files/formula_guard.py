"""Keeps text in a CSV file from running as a formula when a spreadsheet opens it."""

import re
from collections.abc import Sequence
from typing import Any

from workbench.files.numerals import is_number

# Apostrophes count too, so that text which already looks guarded survives a round trip.
_RISKY = re.compile("'*+(?:[\t\r]|[\\s\0]*+[-=+@\uff0d\uff1d\uff0b\uff20])")


def guard(text: str) -> str:
    return "'" + text if _RISKY.match(text) else text


def unguard(cells: Sequence[Any]) -> Sequence[Any]:
    """Undo `guard`, unless a risky cell left bare shows that these cells never had it."""
    texts = [cell for cell in cells if type(cell) is str]
    risky = {text for text in filter(_RISKY.match, texts) if not is_number(text)}
    if not risky or not all(text.startswith("'") for text in risky):
        return cells
    return [cell[1:] if cell in risky else cell for cell in cells]
