"""Decides the type of each column of text: numbers, booleans, or text as written."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from workbench.files.numerals import INTEGER, NUMERAL, is_number, parse_number
from workbench.files.source import Source, excerpt

_BOOLEANS = {"true": True, "false": False}
_UNITS = "$€£¥% \u00a0"
_TEXT_FORMULA = re.compile(r'="[^"]*"')  # how exports keep Excel from dropping leading zeros
_ROUNDED_ID = re.compile(r"\d[.,]\d{4,5}E\+[12]\d")


def as_text(cells: Sequence[str]) -> list[str | None]:
    return [cell or None for cell in cells]


def typed_columns(
    source: Source,
    columns: Mapping[str, Sequence[str]],
    lines: Sequence[int],
    *,
    delimiter: str | None,
    decimal: str | None,
) -> dict[str, list[Any]]:
    parsed = [_Column(source, name, cells, lines) for name, cells in columns.items()]
    # A column that reads one way only shows which decimal mark the whole file uses.
    shown = {column.marks[0] for column in parsed if column.shows_its_mark()}
    file_mark = shown.pop() if len(shown) == 1 else None
    return {column.name: column.typed(delimiter, decimal, file_mark) for column in parsed}


class _Column:
    def __init__(
        self, source: Source, name: str, cells: Sequence[str], lines: Sequence[int]
    ) -> None:
        self.source = source
        self.name = name
        self.cells = cells
        self.lines = lines
        self.stripped = list(map(str.strip, cells))
        self.words = words = list(filter(None, self.stripped))
        self.whole = all(map(INTEGER.fullmatch, words))
        self.marks = [m for m in ".," if not self.whole and all(map(NUMERAL[m].fullmatch, words))]

    def shows_its_mark(self) -> bool:
        return len(self.marks) == 1 and self._has(self.marks[0])

    def typed(self, delimiter: str | None, decimal: str | None, file_mark: str | None) -> list[Any]:
        if not self.words:
            return as_text(self.cells)
        if self.whole:
            return [int(word) if word else None for word in self.stripped]
        if all(word.lower() in _BOOLEANS for word in self.words):
            return [_BOOLEANS.get(word.lower()) for word in self.stripped]
        if all(map(_TEXT_FORMULA.fullmatch, self.words)):
            return as_text([word[2:-1] for word in self.stripped])
        if not self.marks or (decimal and decimal not in self.marks):
            return self._not_numbers(NUMERAL[decimal].fullmatch if decimal else is_number)
        mark = decimal or self._decimal_mark(delimiter, file_mark)
        if not mark:
            return self._stays_text(
                self._first_with(".,"),
                "which may be a list or a code. Pass decimal=',' for numbers",
            )
        numbers = [parse_number(word, mark) if word else "" for word in self.stripped]
        if None in numbers:
            too_long = self.stripped[numbers.index(None)]
            return self._stays_text(too_long, "which a number could not hold exactly")
        if not decimal and (padded := self._told_apart_by_zeros(mark)):
            return self._stays_text(
                padded,
                f"and another has {padded[:-1]!r}, as versions do. "
                f"Pass decimal={mark!r} for numbers",
            )
        if rounded := next(filter(_ROUNDED_ID.fullmatch, self.words), None):
            self.source.notes.append(
                f"Column {self.name!r}: {self._where(rounded)}. If that is an id, a spreadsheet "
                "has rounded it: export the column again as text."
            )
        return [None if number == "" else number for number in numbers]

    def _decimal_mark(self, delimiter: str | None, file_mark: str | None) -> str | None:
        """The decimal mark of a column that could be numbers, or None to leave it as text."""
        if self.marks == ["."]:
            return "."
        if self.marks == [","]:
            is_usual = delimiter == ";" or (delimiter not in (",", "") and file_mark == ",")
            return "," if is_usual else None
        if file_mark and not (file_mark == "," == delimiter):
            return file_mark
        if not self._has(",") and (delimiter != ";" or not self._has(".")):
            return "."
        word = self._first_with(".,")
        raise self.source.invalid(
            f"{excerpt(word)} is {parse_number(word, '.')} with a decimal point, and "
            f"{parse_number(word, ',')} with a decimal comma. Pass decimal='.' or decimal=',', "
            f"or text=[{self.name!r}] to keep it as written.",
            self._line(word),
            column=self.name,
        )

    def _told_apart_by_zeros(self, mark: str) -> str | None:
        """A word such as 1.10 in a column that has 1.1 too."""
        ending_in_zero = (word for word in self.words if word[-1] == "0" and mark in word)
        padded = {word[:-1]: word for word in ending_in_zero if "e" not in word.lower()}
        return next(filter(None, map(padded.get, self.words)), None)

    def _not_numbers(self, reads: Callable[[str], object]) -> list[Any]:
        """Say why a column is text if most of it looks like numbers, and not like codes."""
        sample = [word.strip(_UNITS) for word in self.words[:200]]
        if 2 * sum(map(is_number, sample)) < len(sample):
            return as_text(self.cells)
        odd = next(filterfalse(reads, self.words), None)
        if odd is None:
            odd = next(filterfalse(NUMERAL["."].fullmatch, self.words))
            return self._stays_text(odd, "while other cells have a decimal point")
        if odd.isascii() and odd.isdigit():
            return as_text(self.cells)
        return self._stays_text(odd, "which does not read as a number")

    def _stays_text(self, word: str, reason: str) -> list[Any]:
        self.source.notes.append(f"Column {self.name!r} stays text: {self._where(word)}, {reason}.")
        return as_text(self.cells)

    def _has(self, mark: str) -> bool:
        return any(mark in word for word in self.words)

    def _first_with(self, marks: str) -> str:
        return next(word for word in self.words if any(mark in word for mark in marks))

    def _line(self, word: str) -> int:
        return self.lines[self.stripped.index(word)]

    def _where(self, word: str) -> str:
        return f"{self.source.unit} {self._line(word)} has {excerpt(word)}"
