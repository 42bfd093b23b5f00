"""JSON and JSON Lines."""

import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

from workbench.errors import Invalid, suggest
from workbench.files.source import Source, excerpt, position
from workbench.files.values import MAX_DEPTH, NO_INFINITY, TOO_DEEP, Record

_CONTENT = re.compile(r"[^ \t\r\n]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*:)?|[][{}]|NaN|-?Infinity|-?\d[\d.eE+-]*'
)
_HINTS = {
    ("//", "/*", "#"): "JSON has no comments. Remove this one.",
    ("```",): "Remove the code fence around the JSON.",
    ("'", "\u201c", "\u201d"): 'JSON text goes in straight double quotes (").',
    ("True", "False", "None"): "JSON spells these true, false and null.",
}


def json_document(source: Source, text: str) -> Any:
    parser = _Parser(source, text, nan_is_null=False)
    documents, starts = parser.documents()
    if len(documents) > 1:
        raise parser.invalid("a second value starts here. Put them in one list.", starts[1])
    if not documents:
        raise source.invalid("it is empty. Save or export it again.")
    parser.check_depth(documents, wrappers=0)
    return documents[0]


def json_records(source: Source, text: str, *, lines: bool, field: str | None) -> list[Record]:
    """Whatever the extension says, the file may hold one list or one object after another."""
    parser = _Parser(source, text, nan_is_null=True)
    records, starts = parser.documents()
    if not records and not lines:
        raise source.invalid("it is empty. Save or export it again.")
    wrappers = 0
    if len(records) == 1 and isinstance(records[0], list):
        records, wrappers = records[0], 1
    elif len(records) == 1 and isinstance(records[0], dict) and not lines:
        field = _records_field(source, records[0]) if field is None else field
        if field:
            records, wrappers = _list_in(source, records[0], field), 2
    if field and wrappers != 2:
        raise source.invalid("field= needs a file that holds one object. Leave it out.")
    for index, record in enumerate(records):
        if type(record) is not dict:
            raise source.invalid(
                f"record {index + 1} is {excerpt(json.dumps(record))}, not an object. "
                'Give each value a name, as in {"text": ...}.',
                None if wrappers else position(text, starts[index])[0],
            )
    parser.check_depth(records, wrappers)
    if parser.nans:
        source.notes.append(f"Read NaN as null ({parser.nans:,} in all): JSON has no NaN.")
    return records


def _records_field(source: Source, document: Record) -> str:
    """The field that holds the records, or "" if the object is itself the one record."""
    lists = [
        name
        for name, value in document.items()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    ]
    if not lists:
        if document and all(isinstance(value, dict | list) for value in document.values()):
            source.notes.append("Read the file as one record: it holds an object, not a list.")
        return ""
    if len(document) > 1:
        choices = " or ".join(f"field={name!r}" for name in lists[:5])
        raise source.invalid(
            f"it holds one object with records inside. Pass {choices} to load those, "
            "or field='' to load the object as one record."
        )
    source.notes.append(f"Read the records in {lists[0]!r}. Pass field='' for one record.")
    return lists[0]


def _list_in(source: Source, document: Record, field: str) -> list[Any]:
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    if field not in lists:
        raise source.invalid(f"it has no list named {field!r}. {suggest(field, lists)}")
    return lists[field]


class _Parser:
    """Parses with the C decoder, and scans in Python only to find where a fault is."""

    def __init__(self, source: Source, text: str, *, nan_is_null: bool) -> None:
        self.source = source
        self.text = text
        self.nan_is_null = nan_is_null
        self.nans = 0

    def documents(self) -> tuple[list[Any], list[int]]:
        """The top-level values, and the offset of each."""
        decode = json.JSONDecoder(
            object_pairs_hook=_unique, parse_float=_finite, parse_constant=self._constant
        ).raw_decode
        documents, starts, end = [], [], 0
        try:
            while content := _CONTENT.search(self.text, end):
                starts.append(content.start())
                document, end = decode(self.text, starts[-1])
                documents.append(document)
            if _SURROGATE_ESCAPE.search(self.text):
                json.dumps(documents, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            raise self._syntax_error(error, starts[-1]) from None
        except (ValueError, RecursionError):
            raise next(self._faults(MAX_DEPTH + 2)) from None
        return documents, starts

    def check_depth(self, values: list[Any], wrappers: int) -> None:
        level: list[Any] = [values]
        for _ in range(MAX_DEPTH + 1):
            level = [
                item
                for holder in level
                for item in (holder.values() if isinstance(holder, dict) else holder)
                if type(item) is dict or type(item) is list
            ]
        if level:
            raise next(self._faults(MAX_DEPTH + wrappers))

    def invalid(self, problem: str, offset: int) -> Invalid:
        line, column = position(self.text, offset)
        return self.source.invalid(problem, line, column=column)

    def _constant(self, word: str) -> None:
        if word != "NaN" or not self.nan_is_null:
            raise ValueError(word)
        self.nans += 1

    def _syntax_error(self, error: json.JSONDecodeError, start: int) -> Invalid:
        before, rest = self.text[start : error.pos].rstrip(), self.text[error.pos :]
        if not rest.strip() or error.msg.startswith("Unterminated"):
            return self.invalid(
                "the file ends before the JSON does. Close it, or save or export it again.",
                error.pos,
            )
        if before.endswith(",") and rest.startswith(("]", "}")):
            return self.invalid("remove the comma after the last item.", start + len(before) - 1)
        hint = next((hint for marks, hint in _HINTS.items() if rest.startswith(marks)), "")
        if not hint and start and before:
            hint = f"The value starts on line {position(self.text, start)[0]}."
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        found = rest[:30].splitlines()[0] or rest[0]
        return self.invalid(f"not JSON ({cause}) at {found!r}. {hint or 'Correct it.'}", error.pos)

    def _faults(self, max_depth: int) -> Iterator[Invalid]:
        open_keys: list[set[str]] = []
        for token in _TOKEN.finditer(self.text):
            word, problem = token[0], None
            if word in ("[", "{"):
                open_keys.append(set())
                problem = TOO_DEEP if len(open_keys) > max_depth else None
            elif word in ("]", "}"):
                open_keys.pop()
            elif token["string"]:
                string = json.loads(token["string"])
                if _SURROGATE.search(string):
                    problem = "this text has half of a \\u surrogate pair. Complete or remove it."
                elif token["colon"] and string in open_keys[-1]:
                    problem = f"the key {excerpt(string)} is repeated. Rename or remove one."
                elif token["colon"]:
                    open_keys[-1].add(string)
            else:
                problem = self._number_problem(word)
            if problem:
                yield self.invalid(problem, token.start())
        yield self.source.invalid(TOO_DEEP)  # the caller's own stack was nearly full

    def _number_problem(self, word: str) -> str | None:
        if word == "NaN":
            return None if self.nan_is_null else "JSON has no NaN. Write null."
        digits, limit = word.lstrip("-"), sys.get_int_max_str_digits()
        if digits.isdigit():
            too_long = 0 < limit < len(digits)
            return f"a number has over {limit:,} digits. Put it in quotes." if too_long else None
        return NO_INFINITY if math.isinf(float(word.rstrip(".eE+-"))) else None


def _unique(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("repeated key")
    return record


def _finite(word: str) -> float:
    number = float(word)
    if math.isinf(number):
        raise ValueError(word)
    return number
