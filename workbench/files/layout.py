"""Finds the table among a file's rows: where its header is, and whether a footer follows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.files.numerals import is_number
from workbench.files.source import Source, excerpt

Row = Sequence[Any]

SAMPLE_ROWS = 50

_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}")
_COMMENT = re.compile(r"#[^,;\t|]*: ")
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|totale|totaal|suma|итого|合計|合计):?")


@dataclass
class Grid:
    """The rows that are not blank, each with the line that it starts on. Empty cells are ""."""

    rows: list[Row]
    lines: list[int]
    delimiter: str | None = None  # None for a sheet, whose cells have types of their own


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def is_comment(line: str) -> bool:
    """A line such as "# Exported: today". One such as "# of items,name" is a header."""
    return bool(_COMMENT.match(line))


def show(row: Row) -> str:
    return excerpt(", ".join(str(cell).strip() for cell in row if is_filled(cell)))


def find_header(source: Source, grid: Grid) -> int:
    """The index of the header row. Raises where the file could be read two ways."""
    comments = next((at for at, row in enumerate(grid.rows) if not is_comment(str(row[0]))), 0)
    top = slice(comments, comments + SAMPLE_ROWS)
    header = comments + _header_in(source, Grid(grid.rows[top], grid.lines[top], grid.delimiter))
    if header:
        first, last = grid.lines[0], grid.lines[header - 1]
        span = f" {first}" if first == last else f"s {first} to {last}"
        source.notes.append(
            f"Skipped {source.unit}{span} above the header, starting {show(grid.rows[0])}. "
            f"Pass header_row= if the header is not {source.unit} {grid.lines[header]}."
        )
    return header


def _header_in(source: Source, grid: Grid) -> int:
    rows = grid.rows
    counts = [len(_filled(row)) for row in rows]
    # The second widest row, so that one ragged row does not set the table's width.
    width = sorted(counts)[-2:][0]
    header = _after_preamble(grid, counts, width)
    if header is None:
        header = next(index for index, count in enumerate(counts) if 2 * count > width)
        if header and not _is_names(rows[header]):
            header = 0
        elif header and not _is_title(grid, header):
            raise _either(source, grid, 0, header)
    below = header + 1
    if below < len(rows):
        if counts[header] < counts[below] == width and _heads_values(rows[below:]):
            raise _either(source, grid, header, below)
        if width == 1 and _has_spaces(rows[header]) and _only_gap_is_above(grid, below):
            raise _either(source, grid, header, below)
        _refuse_data_as_header(source, grid, header)
    return header


def refuse_footer(source: Source, grid: Grid, width: int) -> None:
    """A totals row or a closing remark must not become a record unasked."""
    if len(grid.rows) < 2 or width < 2:
        return
    last, line = grid.rows[-1], grid.lines[-1]
    label, *rest = filled = _filled(last)
    if rest:
        at = last.index(label)
        is_footer = (
            _TOTAL.fullmatch(str(label).strip())
            and all(map(_is_value, filled[1:]))
            and not any(label in row[at : at + 1] for row in grid.rows[:-1])
        )
    else:
        stands_out = len(last) == 1 or (line > grid.lines[-2] + 1 and grid.delimiter is None)
        is_footer = stands_out and all(len(_filled(row)) > 1 for row in grid.rows[-SAMPLE_ROWS:-1])
    if is_footer:
        raise source.invalid(
            f"{show(last)} looks like a total, a footer or a row that was cut off. "
            f"Pass last_row={line - 1} to leave it out, or last_row={line} to load it.",
            line,
        )


def _filled(row: Row) -> list[Any]:
    return list(filter(is_filled, row))


def _is_value(cell: Any) -> bool:
    """Whether a cell is plainly data: a number, a date or a boolean."""
    if not isinstance(cell, str):
        return True
    word = cell.strip()
    return word.isdigit() or is_number(word) or bool(_DATE.fullmatch(word))


def _is_names(row: Row) -> bool:
    values = [str(cell).strip() for cell in row if _is_value(cell)]
    return len(values) < len(_filled(row)) and all(map(_YEAR.fullmatch, values))


def _has_spaces(row: Row) -> bool:
    return " " in str(_filled(row)[0]).strip()


def _heads_values(rows: Sequence[Row]) -> bool:
    """Whether the first row is all names, one of them above a column of numbers or dates."""
    if not _is_names(rows[0]):
        return False
    for at, name in enumerate(rows[0]):
        cells = [row[at] for row in rows[1:] if at < len(row) and is_filled(row[at])]
        if is_filled(name) and not _is_value(name) and cells and all(map(_is_value, cells)):
            return True
    return False


def _gap_above(grid: Grid, index: int) -> bool:
    above = grid.rows[index - 1]
    breaks = sum(cell.count("\n") for cell in above) if grid.delimiter is not None else 0
    return grid.lines[index] > grid.lines[index - 1] + breaks + 1


def _only_gap_is_above(grid: Grid, index: int) -> bool:
    below = index + 1
    return below < len(grid.rows) and _gap_above(grid, index) and not _gap_above(grid, below)


def _after_preamble(grid: Grid, counts: list[int], width: int) -> int | None:
    """The header under titles or "label, value" lines that a blank row sets apart."""
    header = None
    for index in range(1, len(counts)):
        above, count = grid.rows[index - 1], counts[index - 1]
        is_labelled = str(_filled(above)[0]).rstrip().endswith(":")
        if count > 2 or (count >= width and not (is_labelled and width > 1)):
            break
        if _gap_above(grid, index) and 2 * counts[index] > width and _is_names(grid.rows[index]):
            header = index
    return header


def _is_title(grid: Grid, header: int) -> bool:
    """Whether narrow rows right above a header can be nothing but its title."""
    above = grid.rows[:header]
    if any(len(_filled(row)) > 1 for row in above):
        return False
    return _has_spaces(above[0]) or _heads_values(grid.rows[header:])


def _either(source: Source, grid: Grid, first: int, second: int) -> Exception:
    one, other = grid.lines[first], grid.lines[second]
    keep = "delimiter=''" if grid.delimiter and len(grid.rows[first]) == 1 else f"header_row={one}"
    return source.invalid(
        f"the header could be {show(grid.rows[first])}, or {show(grid.rows[second])} on "
        f"{source.unit} {other}. Pass {keep} for the first, or header_row={other} for the second.",
        one,
    )


def _refuse_data_as_header(source: Source, grid: Grid, header: int) -> None:
    row, line = grid.rows[header], grid.lines[header]
    pairs = zip(row, grid.rows[header + 1], strict=False)
    values = [str(cell).strip() for cell, below in pairs if _is_value(cell) and _is_value(below)]
    if not all(map(_YEAR.fullmatch, values)):
        raise source.invalid(
            f"{show(row)} looks like data, not column names. Pass columns=[...] to name the "
            f"columns of a file with no header, or header_row={line} if this is the header.",
            line,
        )
