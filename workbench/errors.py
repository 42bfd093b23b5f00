"""The errors that users see. Each keeps its facts as fields, so no client parses prose."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class WorkbenchError(Exception):
    """Names the thing, what was found and the next step."""

    def __init__(self, message: str, /, **facts: Any) -> None:
        super().__init__(message)
        self.facts = facts


class Invalid(WorkbenchError):
    """The input is malformed, or past a stated limit."""


class NotFound(WorkbenchError):
    """Nothing has that name."""


class Refused(WorkbenchError):
    """The request is well formed, but the model's state or the caller's rights forbid it."""


class Timeout(WorkbenchError):
    """The wait ended before the work did."""


class StorageError(WorkbenchError):
    """The database could not be read or written."""


KINDS = {kind.__name__: kind for kind in (Invalid, NotFound, Refused, Timeout, StorageError)}
"""By the names that they travel under."""


class WorkbenchWarning(UserWarning):
    """Something was skipped or is blocked, and the caller would want to know."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name, list(known), n=1, cutoff=0.5)), None)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists some."""
    names = sorted(known)
    if match := nearest(name, names):
        return f"Did you mean {match!r}?"
    if not names:
        return "There are none."
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"Choose from {', '.join(map(repr, names[:12]))}{more}."
