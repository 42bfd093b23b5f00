"""The file being read, and what its reader has to tell the user."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from workbench.errors import Invalid, NotFound, Refused, nearest


@dataclass
class Source:
    path: Path
    content: bytes
    unit: str = "line"
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        path = Path(path).expanduser()
        if path.is_dir():
            raise Invalid(f"'{path}' is a folder. Name a file in it.", path=str(path))
        try:
            return cls(path, path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise _not_found(path) from None
        except OSError as error:
            raise Refused(f"Cannot read '{path}': {error.strerror}.", path=str(path)) from None

    def invalid(self, problem: str, line: int | None = None, **facts: Any) -> Invalid:
        where = f", {self.unit} {line}" if line else ""
        if "column" in facts:
            where += f", column {facts['column']!r}"
        message = f"Cannot read '{self.path.name}'{where}: {problem}"
        return Invalid(message, path=str(self.path), line=line, **facts)

    def text(self, encoding: str | None) -> str:
        if self.content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise self.invalid(
                "it is a workbook or an archive, not text. "
                "Give it its own extension, such as .xlsx, or unpack it."
            )
        # Despite its home, this only tells the Unicode encodings apart, by their first bytes.
        encoding = encoding or json.detect_encoding(self.content)
        try:
            return self.content.decode(encoding).removeprefix("\ufeff")
        except LookupError:
            raise self.invalid(
                f"there is no text encoding named {encoding!r}. Try 'utf-8' or 'cp1252'."
            ) from None
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, "replace")
            raise self.invalid(
                f"byte 0x{error.object[error.start]:02X} is not {encoding} text. Save the file as "
                "UTF-8, or name its encoding: Windows uses encoding='cp1252' in Western Europe "
                "and the Americas, and 'cp1250', 'cp1251', 'cp932', 'gbk' or 'cp949' elsewhere.",
                position(before, len(before))[0],
            ) from None


def position(text: str, offset: int) -> tuple[int, int]:
    """The line and column of an offset, as an editor counts them."""
    lines = text[:offset].replace("\r\n", "\n").replace("\r", "\n")
    return lines.count("\n") + 1, len(lines) - lines.rfind("\n")


def excerpt(value: object) -> str:
    text = str(value)
    return repr(text) if len(text) <= 60 else f"{text[:60]!r} (cut from {len(text):,} characters)"


def _not_found(path: Path) -> NotFound:
    missing = path
    while not missing.parent.is_dir() and missing.parent != missing:
        missing = missing.parent
    match = None
    with suppress(OSError):
        names = {entry.name.casefold(): entry for entry in missing.parent.iterdir()}
        if name := nearest(missing.name.casefold(), names):
            match = str(names[name] / path.relative_to(missing))
    hint = f"Did you mean '{match}'?" if match else f"Looked in '{missing.parent.absolute()}'."
    return NotFound(f"There is no file '{path}'. {hint}", path=str(path), nearest=match)
