"""What kind of value each input field holds. Answers play no part in this."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, Literal

from msgspec import Struct

from workbench.language import as_text, identity
from workbench.learning.results import Data
from workbench.learning.values import (
    READ_CHARACTERS,
    Path,
    digest,
    folded,
    is_number,
    leaves,
    lone_share,
    read,
    words,
)

Kind = Literal["text", "category", "number", "tags", "name", "identifier"]

MOST_KEYS = 5000
_MOST_STOCK_PHRASES = 50
_MOST_NUMBERED_CATEGORIES = 12
_SAMPLE = 500
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+\-Z ]*)?")
_NAMES_AN_ID = re.compile(r"(?:(?:^|[\W_])(?i:id|uuid)|[a-z]I[dD])$")


class Field(Struct, frozen=True):
    path: Path
    kind: Kind
    """A "name" is short text that is often new. An "identifier" tells nothing of the answer."""


def survey(inputs: Sequence[Data]) -> list[Field]:
    columns = {
        path: [value for given in inputs if (value := read(given, path)) is not None]
        for path in leaves(inputs, through_null=True)
    }
    kinds = {path: _kind(path, values) for path, values in columns.items()}
    if "text" in kinds.values():
        for path, values in columns.items():
            if kinds[path] == "number" and _counts_up(values):
                kinds[path] = "identifier"
    return [Field(path, kind) for path, kind in kinds.items()]


def of_kind(fields: Sequence[Field], *kinds: Kind) -> list[Path]:
    return [field.path for field in fields if field.kind in kinds]


def telling(fields: Sequence[Field]) -> list[Path]:
    return [field.path for field in fields if field.kind != "identifier"]


def key_of(given: Data, paths: Sequence[Path]) -> str:
    return digest([folded(read(given, path)) for path in paths])


def text_of(given: Data, paths: Sequence[Path]) -> str:
    """The fields share the length that is read, so that a long one does not hide the next."""
    share = READ_CHARACTERS // max(len(paths), 1)
    return "\n".join(" ".join(as_text(read(given, path)).split())[:share] for path in paths)


def _kind(path: Path, values: list[Any]) -> Kind:
    if not values:
        return "category"
    keys = [identity(folded(value)) for value in values]
    distinct, repeats = len(set(keys)), lone_share(keys) <= 0.1
    sample = values[:: len(values) // _SAMPLE + 1]
    if _NAMES_AN_ID.search(path[-1]) and not repeats:
        return "identifier"
    if fmean(map(is_number, sample)) > 0.9:
        return "category" if distinct <= _MOST_NUMBERED_CATEGORIES and repeats else "number"
    if all(map(_is_tags, sample)):
        return "tags"
    texts = [text for value in sample if (text := as_text(value).strip())] or [""]
    if all(map(_DATE.fullmatch, texts)):
        return "identifier"
    if not repeats and fmean(map(_is_serial, texts)) > 0.9:
        return "identifier"
    if fmean(len(words(text)) for text in texts) >= 2.5 and not all(map(_is_code, texts)):
        return "category" if repeats and distinct <= _MOST_STOCK_PHRASES else "text"
    return "category" if repeats and distinct <= MOST_KEYS else "name"


def _is_tags(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, str) and len(item.split()) <= 3 for item in value
    )


def _is_code(text: str) -> bool:
    return text.isascii() and " " not in text


def _is_serial(text: str) -> bool:
    return _is_code(text) and sum(map(str.isdigit, text)) >= len(text) / 3


def _counts_up(values: list[Any]) -> bool:
    steps = list(pairwise(filter(is_number, values)))
    return sum(later > earlier for earlier, later in steps) > 0.9 * len(steps)
