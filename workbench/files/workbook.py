"""A sheet of an Excel or OpenDocument workbook as rows."""

import io
from datetime import date, datetime
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from workbench.errors import suggest
from workbench.files.layout import SAMPLE_ROWS, Grid, is_filled
from workbench.files.source import Source
from workbench.files.values import plain
from workbench.files.xlsx_details import SheetDetails, sheet_details


def read_sheet(source: Source, name: str | None) -> tuple[str, Grid]:
    """The sheet's name and its rows. With no name, the workbook must make the choice plain."""
    source.unit = "row"
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(source.content)) as book:
            if name is not None and name not in book.sheet_names:
                raise source.invalid(f"it has no sheet {name!r}. {suggest(name, book.sheet_names)}")
            sheet = _only_sheet(source, book) if name is None else _open(book, name)
            return sheet.name, _grid(source, sheet)
    except PasswordError:
        raise source.invalid("it has a password. Save a copy without one.") from None
    except CalamineError as error:
        if "limit exceeded" in str(error):
            raise source.invalid(
                f"a sheet spans too many cells ({error}). Delete any stray cells far from the "
                "table (Ctrl+End finds the last one), or save the table as CSV."
            ) from None
        raise source.invalid(
            f"it is damaged, or is not a workbook ({error}). Save it again from a spreadsheet "
            "or, if it is really text, rename it to .csv."
        ) from None


def _open(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _only_sheet(source: Source, book: CalamineWorkbook) -> CalamineSheet:
    found = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    shown = [about for about in found if about.visible == SheetVisibleEnum.Visible] or found
    if not shown:
        raise source.invalid("it has no sheet of cells.")
    sheets = [_open(book, about.name) for about in shown]
    first, *others = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if not others:
        return first
    names = ", ".join(repr(sheet.name) for sheet in others)
    tables = [sheet.name for sheet in (first, *others) if _has_table(sheet)]
    if tables != [first.name]:
        raise source.invalid(
            f"it has several sheets: {first.name!r}, {names}. "
            f"Choose one, as in sheet={(tables or [first.name])[0]!r}.",
            sheets=[sheet.name for sheet in (first, *others)],
        )
    source.notes.append(f"Read the sheet {first.name!r}, not {names}. Pass sheet= for another.")
    return first


def _has_table(sheet: CalamineSheet) -> bool:
    return sum(sum(map(is_filled, row)) > 1 for row in sheet.to_python(nrows=SAMPLE_ROWS)) > 1


def _grid(source: Source, sheet: CalamineSheet) -> Grid:
    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    errors: list[tuple[int, str]] = []
    rounded: list[int] = []
    kept = [
        at for at, row in enumerate(rows) if row.count("") < len(row) and any(map(is_filled, row))
    ]
    timed = {at for index in kept for at, cell in enumerate(rows[index]) if type(cell) is datetime}
    for index in kept:
        row = rows[index]
        for at, cell in enumerate(row):
            kind = type(cell)
            if kind is float and cell.is_integer():
                row[at] = int(cell) if abs(cell) <= 2**53 else cell
                if abs(cell) >= 1e15:
                    rounded.append(top + index + 1)
            elif kind is CellError or (kind is float and cell - cell != 0):
                errors.append((top + index + 1, getattr(cell, "value", str(cell))))
                row[at] = ""
            elif kind is date and at in timed:  # calamine gives midnight as a bare date
                row[at] = f"{cell}T00:00:00"
            elif kind is not str and kind is not float:
                row[at] = plain(cell)
    if errors:
        source.notes.append(
            f"Read cells that show an error as null ({len(errors):,} in all), "
            f"starting with {errors[0][1]} in row {errors[0][0]}."
        )
    if rounded:
        source.notes.append(
            f"Row {rounded[0]} has a number of over 15 digits, which a spreadsheet rounds. "
            "If it is an id, format its column as text and enter the ids again."
        )
    _apply(source, sheet_details(source.content, sheet.name), rows, top, left)
    _fill_merged(sheet, rows, top, left)
    kept = [at for at in kept if any(map(is_filled, rows[at]))] if errors else kept
    return Grid([rows[at] for at in kept], [top + at + 1 for at in kept])


def _apply(
    source: Source, details: SheetDetails, rows: list[list[Any]], top: int, left: int
) -> None:
    if details.uncalculated:
        source.notes.append(
            f"Read formulas that have no saved result as null ({details.uncalculated:,} in all). "
            "Open and save the workbook in a spreadsheet to calculate them."
        )
    for row, column, digits in details.zero_padded:
        if 0 <= row - top < len(rows) and 0 <= column - left < len(rows[0]):
            cell = rows[row - top][column - left]
            if type(cell) is int and cell >= 0:
                rows[row - top][column - left] = str(cell).zfill(digits)


def _fill_merged(sheet: CalamineSheet, rows: list[list[Any]], top: int, left: int) -> None:
    """A cell merged down over several rows belongs to each of them."""
    try:
        ranges = sheet.merged_cell_ranges
    except CalamineError:  # OpenDocument
        return
    for (first, column), (last, _) in ranges:
        if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                if any(map(is_filled, row)):
                    row[column - left] = rows[first - top][column - left]
