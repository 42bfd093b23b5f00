"""Writes records to a file, by its extension."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from workbench.errors import Invalid, Refused
from workbench.files.formula_guard import guard
from workbench.files.values import NotPlain, Record, field_names, plain

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson")
# Every usual delimiter, since a spreadsheet may be set to split at any of them.
_NEEDS_QUOTES = re.compile('[",;\t|\r\n\ufeff]')

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def write_records(
    path: str | os.PathLike[str], records: Iterable[Record], *, columns: Sequence[str] = ()
) -> int:
    """Write a .csv, .tsv, .xlsx, .json, .jsonl or .ndjson file, and return how many records.

    The file appears whole or not at all. In a table, `columns` come first, even when no record
    has them.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    try:
        if suffix not in _SUFFIXES:
            raise NotPlain(f"its name must end in one of {', '.join(_SUFFIXES)}.")
        with _replacing(path) as file:
            if suffix == ".json":
                return _write_json(file, _checked(records))
            if suffix in (".jsonl", ".ndjson"):
                return _write_json_lines(file, _checked(records))
            rows = list(_checked(records))
            names = field_names(rows, columns)
            cells = ([_cell(row.get(name)) for name in names] for row in rows)
            if suffix == ".xlsx":
                from workbench.files.xlsx_writer import write_sheet

                write_sheet(file, names, cells, len(rows))
            else:
                _write_delimited(file, names, cells, "," if suffix == ".csv" else "\t")
            return len(rows)
    except NotPlain as error:
        raise Invalid(f"Cannot write '{path.name}': {error}", path=str(path)) from None
    except UnicodeEncodeError:
        raise Invalid(
            f"Cannot write '{path.name}': some text has half of a surrogate pair. Remove it.",
            path=str(path),
        ) from None
    except OSError as error:
        raise _unwritable(path, error) from error


def write_text(path: Path, text: str | Iterable[str]) -> None:
    """As UTF-8. The file appears whole or not at all."""
    try:
        with _replacing(path) as file:
            file.writelines(map(str.encode, [text] if isinstance(text, str) else text))
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> Refused:
    message = f"Cannot write '{path}': {error.strerror or error}. Nothing was changed."
    return Refused(message, path=str(path))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    target = path.resolve()  # write through a link, and leave the link in place
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError("the file is read-only")  # a rename alone would get past that
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".workbench-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            # Before any data goes in, so that a private file's replacement is never readable.
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _checked(records: Iterable[Record]) -> Iterator[Record]:
    for number, record in enumerate(records, 1):
        try:
            cleaned = plain(record)
        except NotPlain as error:
            raise NotPlain(f"in record {number}, {error}") from None
        if not isinstance(cleaned, dict):
            raise NotPlain(f"record {number} is a {type(record).__name__}, not a dict.")
        yield cleaned


def _cell(value: Any) -> Any:
    return _encode(value) if type(value) is dict or type(value) is list else value


def _write_json(file: IO[bytes], records: Iterable[Record]) -> int:
    count = 0
    file.write(b"[")
    for count, record in enumerate(records, 1):
        file.write(f"{',' if count > 1 else ''}\n  {_encode(record)}".encode())
    file.write(b"\n]\n")
    return count


def _write_json_lines(file: IO[bytes], records: Iterable[Record]) -> int:
    count = 0
    for record in records:
        file.write(f"{_encode(record)}\n".encode())
        count += 1
    return count


def _write_delimited(
    file: IO[bytes], names: list[str], rows: Iterable[list[Any]], delimiter: str
) -> None:
    if not names:
        return
    lines = [delimiter.join(map(_field, names))]
    lines += (delimiter.join(map(_field, row)) or '""' for row in rows)
    text = "\r\n".join(lines) + "\r\n"
    # Excel takes UTF-8 for a Windows code page unless it has a byte-order mark.
    file.write(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _field(value: Any) -> str:
    if type(value) is str:
        text = guard(value)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    if type(value) is bool:
        return "true" if value else "false"
    return "" if value is None else repr(value)
