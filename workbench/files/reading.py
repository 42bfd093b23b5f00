"""Reads a file by its extension."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.files.delimited import read_grid
from workbench.files.json_text import json_document, json_records
from workbench.files.source import Source
from workbench.files.table import TableOptions, table_records
from workbench.files.values import Record

_TEXT = (".csv", ".tsv", ".tab", ".txt")
_WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = (".json", ".jsonl", ".ndjson")

_TABLE_OPTIONS = {"header_row", "last_row", "columns", "text", "decimal"}
_OPTIONS = {
    **dict.fromkeys(_TEXT, _TABLE_OPTIONS | {"encoding", "delimiter", "quotes"}),
    **dict.fromkeys(_WORKBOOK, _TABLE_OPTIONS | {"sheet"}),
    **dict.fromkeys(_JSON, frozenset({"encoding", "field"})),
}


@dataclass(frozen=True)
class Loaded:
    records: list[Record]
    digest: str
    """SHA-256 of the file's bytes, and of the sheet or field that the records came from."""
    notes: list[str]
    """What was skipped or assumed. Empty for a clean file."""


def read_records(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    last_row: int | None = None,
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
    decimal: str | None = None,
    quotes: bool = True,
    field: str | None = None,
) -> Loaded:
    """Read a CSV, TSV, Excel, OpenDocument, JSON or JSON Lines file as plain records.

    A file that could be read two ways raises `Invalid`, naming the option that settles it.

    Args:
        sheet: The name of the sheet to read.
        encoding: Needed for text that is not UTF-8, UTF-16 or UTF-32.
        delimiter: The character between cells, or "" for a file of one column.
        header_row: The line or row that has the column names, counted from 1.
        last_row: The last line or row to read, counted from 1.
        columns: Names for a file with no header. With `header_row`, they replace its names.
        text: Columns to keep as text, whatever they look like.
        decimal: The decimal mark, "." or ",".
        quotes: False if double quotes are ordinary text in this file.
        field: The list in a JSON object that holds the records, or "" for the object itself.
    """
    source = Source.read(path)
    suffix = source.path.suffix.lower()
    table = TableOptions(header_row, last_row, _names(columns), _names(text), decimal)
    given = {"sheet": sheet, "encoding": encoding, "delimiter": delimiter, "field": field}
    _check_options(source, suffix, given | vars(table) | {"quotes": None if quotes else False})
    part = field
    if suffix in _JSON:
        records = json_records(source, source.text(encoding), lines=suffix != ".json", field=field)
    elif suffix in _WORKBOOK:
        from workbench.files.workbook import read_sheet

        part, grid = read_sheet(source, None if sheet is None else str(sheet))
        records = table_records(source, grid, table)
    else:
        grid = read_grid(
            source, source.text(encoding), delimiter=delimiter, header_row=header_row, quotes=quotes
        )
        records = table_records(source, grid, table)
    if not records:
        source.notes.append("The file has no records.")
    digest = hashlib.sha256(source.content)
    if part:
        digest.update(b"\0" + part.encode())
    return Loaded(records, digest.hexdigest(), source.notes)


def read_json(path: str | os.PathLike[str], *, encoding: str | None = None) -> Any:
    """Read one JSON document. An error gives the line and column."""
    source = Source.read(path)
    return json_document(source, source.text(encoding))


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_options(source: Source, suffix: str, options: dict[str, Any]) -> None:
    if suffix not in _OPTIONS:
        raise source.invalid(f"its name must end in one of {', '.join(_OPTIONS)}.")
    given = {name: value for name, value in options.items() if value not in (None, [])}
    for name, value in given.items():
        if name not in _OPTIONS[suffix]:
            raise source.invalid(f"{name}= does not apply to a {suffix} file. Leave it out.")
        if name.endswith("_row") and not (type(value) is int and value >= 1):
            raise source.invalid(f"{name}= counts from 1, so it cannot be {value!r}.")
    if given.get("decimal", ".") not in (".", ","):
        raise source.invalid("decimal= must be '.' or ','.")
    delimiter = given.get("delimiter", "")
    if not isinstance(delimiter, str) or len(delimiter) > 1 or delimiter in ('"', "\r", "\n"):
        raise source.invalid("delimiter= must be one character, or '' for a single column.")
