"""Reading nested values, and telling when two are the same."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from workbench.language import identity
from workbench.learning.results import Data

Path = tuple[str, ...]

_MOST_KEYS = 100
# These scripts leave no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|(?:[^\\W{_UNSPACED}]|[\u0300-\u0dff])+|[\U0001f300-\U0001faff]")
READ_CHARACTERS = 2000


def leaves(records: Sequence[Data], *, through_null: bool) -> Iterator[Path]:
    """The paths to the values. An object that is used as a map counts as one value."""
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record[name] for record in records if name in record]
        if through_null:
            values = [value for value in values if value is not None]
        nested = all(isinstance(value, dict) for value in values)
        if nested and 0 < len(set().union(*values)) <= _MOST_KEYS:
            yield from ((name, *rest) for rest in leaves(values, through_null=through_null))
        else:
            yield (name,)


def read(record: Any, path: Path, missing: Any = None) -> Any:
    for name in path:
        if not isinstance(record, dict) or name not in record:
            return missing
        record = record[name]
    return record


def write(record: Data, path: Path, value: Any) -> None:
    for name in path[:-1]:
        record = record.setdefault(name, {})
    record[path[-1]] = value


def dotted(path: Path) -> str:
    return ".".join(path)


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 1e300


def words(text: str) -> list[str]:
    return _WORD.findall(text[:READ_CHARACTERS].casefold())


def folded(value: Any) -> Any:
    """The value without differences of case and spacing."""
    if isinstance(value, str):
        return " ".join(value.casefold().split())
    if isinstance(value, dict):
        return {name: folded(member) for name, member in value.items()}
    return [folded(item) for item in value] if isinstance(value, (list, tuple)) else value


def digest(value: Any) -> str:
    return blake2b(identity(value), digest_size=12).hexdigest()


def lone_share(values: Sequence[Hashable]) -> float:
    """The share of values that occur once, which estimates the chance that the next is new."""
    return sum(count == 1 for count in Counter(values).values()) / max(len(values), 1)
