"""Turns the rows of a text file or a sheet into records."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import repeat
from operator import itemgetter
from typing import Any

from workbench.errors import suggest
from workbench.files.columns import as_text, typed_columns
from workbench.files.formula_guard import unguard
from workbench.files.layout import (
    SAMPLE_ROWS,
    Grid,
    Row,
    find_header,
    is_filled,
    refuse_footer,
    show,
)
from workbench.files.numerals import is_number
from workbench.files.source import Source
from workbench.files.values import Record

_DATE_NAME = re.compile(r"(?i)(\b|_)(date|day|datum|created|updated|due)(\b|_)|_at$")


@dataclass(frozen=True)
class TableOptions:
    header_row: int | None
    last_row: int | None
    columns: Sequence[str]
    text: Sequence[str]
    decimal: str | None


def table_records(source: Source, grid: Grid, options: TableOptions) -> list[Record]:
    if not grid.rows and (options.header_row or 1) == 1:
        return []
    header, body = _split(source, grid, options)
    if options.last_row is None:
        refuse_footer(source, body, len(header))
    columns = _named_columns(source, header, body, options)
    for name in options.text:
        if name not in columns:
            raise source.invalid(f"text= names no column {name!r}. {suggest(name, columns)}")
    values = _column_values(source, columns, body, options)
    for name in filter(_DATE_NAME.search, values):
        _note_serial_dates(source, name, values[name])
    return list(map(dict, map(zip, repeat(list(values)), zip(*values.values(), strict=True))))


def _split(source: Source, grid: Grid, options: TableOptions) -> tuple[Row, Grid]:
    if options.header_row is not None:
        at = bisect_left(grid.lines, options.header_row)
        if grid.lines[at : at + 1] != [options.header_row]:
            raise source.invalid(
                f"there is no header here. header_row= counts every {source.unit} from 1.",
                options.header_row,
            )
    else:
        at = -1 if options.columns else find_header(source, grid)
    end = bisect_right(grid.lines, options.last_row) if options.last_row else None
    if end is not None and end <= at:
        raise source.invalid("last_row= is above the header.", options.last_row)
    body = Grid(grid.rows[at + 1 : end], grid.lines[at + 1 : end], grid.delimiter)
    return options.columns or grid.rows[at], body


def _named_columns(
    source: Source, header: Row, body: Grid, options: TableOptions
) -> dict[str, list[Any]]:
    labels = [_spell(cell) for cell in header]
    if body.delimiter is not None and not options.columns:
        labels = list(unguard(labels))
    labels = [label.strip() for label in labels]
    rows = _squared(source, body, labels)
    columns: dict[str, list[Any]] = {}
    taken, copies = set(labels), dict.fromkeys(labels, 1)
    for at, label in enumerate(labels):
        cells = list(map(itemgetter(at), rows))
        if not label and not any(map(is_filled, cells)):
            continue
        name = label
        if not label or label in columns:
            name = stem = label or f"column_{at + 1}"
            while name in taken:
                copies[label] += 1
                name = f"{stem}_{copies[label]}"
            taken.add(name)
            fault = f"repeats the name {label!r}" if label else "has no name"
            source.notes.append(f"Column {at + 1} {fault}, so it is called {name!r}.")
        columns[name] = cells
    return columns


def _squared(source: Source, body: Grid, labels: list[str]) -> list[Row]:
    """Rows at least as wide as the header, with nothing but blanks beyond it."""
    width = len(labels)
    if set(map(len, body.rows)) <= {width}:
        return body.rows
    named = max((at + 1 for at, label in enumerate(labels) if label), default=0)
    rows: list[Row] = []
    short = []
    for row, line in zip(body.rows, body.lines, strict=True):
        if len(row) > width and any(map(is_filled, row[width:])):
            fixes = "Name every column in the header or with columns=[...], or pass header_row="
            if body.delimiter:
                fixes += f". If a cell contains {body.delimiter!r}, put it in double quotes"
                fixes += ", or pass delimiter='' for a single column" if width == 1 else ""
            raise source.invalid(
                f"{show(row)} has {len(row)} cells, but the header has {width}. {fixes}.", line
            )
        if len(row) < named:
            short.append(line)
        rows.append((*row, *[""] * (width - len(row))))
    if short:
        more = f" and {len(short) - 1:,} more have" if len(short) > 1 else " has"
        source.notes.append(
            f"{source.unit.title()} {short[0]}{more} fewer cells than the header. "
            "The missing ones are null."
        )
    return rows


def _column_values(
    source: Source, columns: dict[str, list[Any]], body: Grid, options: TableOptions
) -> dict[str, Sequence[Any]]:
    values: dict[str, Sequence[Any]] = dict(columns)
    undecided = {}
    for name, cells in columns.items():
        if body.delimiter is None:
            kinds = {type(cell) for cell in cells if cell != ""}
            is_uniform = len(kinds) < 2 or kinds == {int, float}
            if kinds == {str} and name not in options.text and _are_amounts(cells):
                is_uniform = not options.decimal
                if is_uniform:
                    source.notes.append(
                        f"Column {name!r} stays text, as the sheet stores it. Pass decimal='.' "
                        f"or decimal=',' for numbers, or text=[{name!r}] to confirm it."
                    )
            if is_uniform and name not in options.text:
                values[name] = [None if cell == "" else cell for cell in cells]
                continue
            cells = [_spell(cell, options.decimal) for cell in cells]
        if name in options.text:
            values[name] = as_text(cells)
        else:
            undecided[name] = cells
    values |= typed_columns(
        source, undecided, body.lines, delimiter=body.delimiter, decimal=options.decimal
    )
    if body.delimiter is not None:
        for name, cells in columns.items():
            if "\n'" in "\n" + "\n".join(cells):
                values[name] = unguard(values[name])
    return values


def _are_amounts(cells: list[str]) -> bool:
    """Whether text cells all read as numbers, and are not ids too long for a sheet to hold."""
    return all(
        is_number(cell) and not (cell.isdigit() and len(cell) > 15) for cell in cells if cell
    )


def _note_serial_dates(source: Source, name: str, values: Sequence[Any]) -> None:
    days = [value for value in values[:SAMPLE_ROWS] if value is not None]
    if days and all(type(day) in (int, float) and 25_569 <= day < 73_051 for day in days):
        date = datetime(1899, 12, 30) + timedelta(days=days[0])  # the range is 1970 to 2099
        source.notes.append(
            f"Column {name!r} has numbers such as {days[0]}, a spreadsheet's code for "
            f"{date:%Y-%m-%d}. If they are dates, format them as dates and save the file again."
        )


def _spell(cell: Any, decimal: str | None = None) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell).replace(".", decimal or ".")
