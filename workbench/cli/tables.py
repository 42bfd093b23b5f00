"""Results as text: tables for rows, and a line for each field of anything else."""

import json
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from workbench.cli.output import one_line

GAP = "  "
NARROWEST_CUT = 14
# Padding every row to one huge cell would take rows times that cell's length.
WIDEST_PADDED = 200

_TIME = re.compile(r"(\w+_)?(at|created|updated|modified|started|last|next|seen|expires|due|tick)")
_ISO = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)\.\d+\+00:00")


class Literal:
    """A user's value, which is not taken for a time or rounded, whatever its field is called."""

    def __init__(self, value: Any) -> None:
        self.value = value


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(seconds))


def cell(name: str, value: Any) -> str:
    if isinstance(value, Literal):
        value = value.value
    elif value is None:
        return ""
    elif type(value) in (int, float) and 1e9 < value < 1e16 and _TIME.fullmatch(name):
        return timestamp(value / 1e6 if value > 1e11 else value)
    elif isinstance(value, str) and _TIME.fullmatch(name) and (iso := _ISO.fullmatch(value)):
        return f"{iso[1]} {iso[2]}Z"
    elif isinstance(value, float):
        value = round(value, 6)
    elif isinstance(value, bool):
        return "yes" if value else "no"
    elif isinstance(value, list) and all(isinstance(item, str | int) for item in value):
        value = ", ".join(map(str, value))
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def table(rows: Sequence[Mapping[str, Any]], *, wide: bool = False) -> str:
    """Only a terminal's width cuts cells. A column that no row fills is left out."""
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        if any(cells := [cell(name, row.get(name)) for row in rows]):
            columns.append([one_line(name), *cells])
    if not columns:
        return "None."
    widths = [max(map(cell_len, column)) for column in columns]
    if wide or not sys.stdout.isatty():
        return _lines(columns, [min(width, WIDEST_PADDED) for width in widths])
    room = shutil.get_terminal_size().columns - len(GAP) * (len(columns) - 1)
    # Cutting a heading would leave a column that nobody can name.
    least = [max(NARROWEST_CUT, cell_len(column[0])) for column in columns]
    for most in range(room, 0, -1):
        fitted = [min(width, max(most, floor)) for width, floor in zip(widths, least, strict=True)]
        if sum(fitted) <= room:
            break
    else:
        return "\n\n".join(fields(row) for row in rows)
    if fitted == widths:
        return _lines(columns, widths)
    cut = [[_cut(text, w) for text in column] for column, w in zip(columns, fitted, strict=True)]
    return f"{_lines(cut, fitted)}\n… marks a cell that was cut. --wide or --json shows it whole."


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def _lines(columns: list[list[str]], widths: list[int]) -> str:
    rows = zip(*columns, strict=True)
    return "\n".join(GAP.join(map(_padded, row, widths)).rstrip() for row in rows)


def fields(record: Mapping[str, Any]) -> str:
    shown = {one_line(name): text for name in record if (text := cell(name, record[name]))}
    width = min(max(map(cell_len, shown), default=0), WIDEST_PADDED)
    return "\n".join(f"{_padded(name, width)}{GAP}{text}" for name, text in shown.items())


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def readable(result: Any, *, wide: bool = False) -> str:
    """Any operation's result."""
    if _is_rows(result):
        return table(result, wide=wide)
    if isinstance(result, dict):
        return "\n\n".join(filter(None, _sections(result, wide))) or "None."
    if isinstance(result, list):
        return "\n".join(cell("", item) for item in result) or "None."
    return "Done." if result is None else result if isinstance(result, str) else cell("", result)


def _sections(result: dict[str, Any], wide: bool) -> Iterator[str]:
    yield fields({name: value for name, value in result.items() if not _is_rows(value)})
    for name, value in result.items():
        if _is_rows(value):
            yield f"{one_line(name)}:\n{table(value, wide=wide)}"
