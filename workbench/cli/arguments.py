"""From an argument's JSON Schema to a command-line parameter, and from its text to a value."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from workbench.cli.output import note
from workbench.errors import Invalid

STDIN = "-"
_TIMES = ("since", "until", "before")
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool}
_OPENS_JSON = re.compile(r'\s*([\[{"]|(-?\d[\d.eE+-]*|true|false|null)\s*$)')
_JSON_HELP = "JSON, @FILE, or - for standard input."


class Reading(NamedTuple):
    type: Any
    """What the parser makes of the words."""
    help: str = ""
    convert: Callable[[Any], Any] = lambda value: value


def reading_of(name: str, schema: dict[str, Any], required: bool) -> Reading:
    options = [one for one in schema.get("anyOf", [schema]) if one.get("type") != "null"]
    kinds = [option.get("type") for option in options]
    if name in _TIMES and "number" in kinds:
        return Reading(str, "An age such as 30d, or a time in UTC such as 2030-01-31.", seconds)
    if kinds == ["string"] and "enum" in options[0]:
        return Reading(Literal[tuple(options[0]["enum"])])
    if kinds == ["string"] and required and "anyOf" in schema:
        return Reading(str, convert=lambda given: None if given == "null" else given)
    if len(kinds) == 1 and kinds[0] in _SCALARS:
        return Reading(_SCALARS[kinds[0]])
    if kinds == ["array"]:
        if name == "items":
            about = "An object, a list of them, or one on each line"
            return Reading(str, f"{about}: {_JSON_HELP}", partial(read_json, name, records=True))
        if (item := options[0].get("items", {}).get("type")) in ("string", "integer"):
            convert = partial(_list, name, item)
            return Reading(list[str], "One or more, or a JSON list.", convert)
    if "string" in kinds or not any(one.keys() & {"type", "$ref"} for one in options):
        return Reading(str, f"Text, {_JSON_HELP}", partial(_text_or_json, name, "string" in kinds))
    return Reading(str, _JSON_HELP, partial(read_json, name))


def read_json(name: str, given: str, *, records: bool = False) -> Any:
    from workbench.files.json_text import json_document, json_records
    from workbench.files.source import Source

    if given.startswith("@"):
        source = Source.read(given[1:])
    elif given == STDIN:
        source = Source(Path("standard input"), sys.stdin.buffer.read())
    else:
        _refuse_file_name(given)
        source = Source(Path(name), given.encode(errors="surrogateescape"))
    text = source.text(None)
    if not records:
        return json_document(source, text)
    if not text.strip() and given != STDIN:
        raise source.invalid("it is empty.")
    found = json_records(source, text, lines=True, field=None)
    for remark in source.notes:
        note(remark)
    return found


def _refuse_file_name(given: str) -> None:
    if re.fullmatch(r'[^\[{"]{1,255}\.(json|jsonl|ndjson)', given, re.IGNORECASE):
        raise Invalid(f"To read the file, write @{given}")


def _text_or_json(name: str, prefers_text: bool, given: str) -> Any:
    if given == STDIN or given.startswith("@"):
        return read_json(name, given)
    if not prefers_text:
        _refuse_file_name(given)
    is_json = given.lstrip().startswith(("[", "{")) if prefers_text else _OPENS_JSON.match(given)
    return read_json(name, given) if is_json else given


def _list(name: str, item: str, given: list[str]) -> Any:
    if len(given) == 1 and (given[0] == STDIN or given[0].startswith(("[", "@"))):
        return read_json(name, given[0])
    return given if item == "string" else [part for word in given for part in word.split(",")]


def seconds(given: str) -> float | None:
    """Seconds since 1970, from those, an age or a time."""
    if re.fullmatch(r"\d{9,}(\.\d+)?", given):
        return float(given)
    from workbench.api.frames import seconds_of

    return seconds_of(given)
