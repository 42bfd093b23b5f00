"""Writes rows as an Excel sheet."""

from collections.abc import Iterable
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO, Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from workbench.files.source import excerpt
from workbench.files.values import NotPlain

MAX_ROWS = 1_048_575  # and one for the header
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
MAX_EXACT_INTEGER = 10**15 - 1

_OTHER_FORMATS = "Export to .csv or .jsonl, which have no such limit."


class _ExactFloat(float):
    """XlsxWriter prints 16 digits, and some floats need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self)


def write_sheet(file: IO[bytes], names: list[str], rows: Iterable[list[Any]], count: int) -> None:
    for what, found, limit in (("records", count, MAX_ROWS), ("fields", len(names), MAX_COLUMNS)):
        if found > limit:
            raise NotPlain(
                f"there are {found:,} {what}, and an Excel sheet holds {limit:,}. {_OTHER_FORMATS}"
            )
    try:
        with (
            TemporaryDirectory() as scratch,
            Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as book,
        ):
            _fill(book, names, rows)
    except FileCreateError as error:
        raise error.args[0] from None


def _fill(book: Any, names: list[str], rows: Iterable[list[Any]]) -> None:
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    bold = book.add_format({"bold": True})
    all_digits = book.add_format({"num_format": "0"})  # or Excel shows 1.23457E+11
    for column, name in enumerate(names):
        sheet.set_column(column, column, min(max(len(name) + 2, 18), 60))
    for number, row in enumerate(chain([names], rows)):
        for column, value in enumerate(row):
            kind = type(value)
            if kind is bool:
                sheet.write_boolean(number, column, value)
            elif kind is float:
                sheet.write_number(number, column, _ExactFloat(value))
            elif kind is int and abs(value) <= MAX_EXACT_INTEGER:
                sheet.write_number(number, column, value, all_digits)
            elif value is not None and value != "":
                text = str(value)
                length = len(text.encode("utf-16-le")) // 2
                if length > MAX_CHARACTERS:
                    where = f"record {number}" if number else "the header"
                    raise NotPlain(
                        f"{excerpt(names[column])} in {where} has {length:,} characters, and an "
                        f"Excel cell holds {MAX_CHARACTERS:,}. {_OTHER_FORMATS}"
                    )
                sheet.write_string(number, column, text, None if number else bold)
