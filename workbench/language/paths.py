"""Following a path through JSON, and saying why one leads nowhere."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, Final

from workbench.errors import suggest
from workbench.language.tree import Step
from workbench.language.values import EvaluationError, TokenList, as_json, describe

MISSING: Final = object()
ENVELOPE: Final = ("data", "_meta")

OnMissing = Callable[[Any, Sequence[Step]], Any]
"""Given where a path started and its steps, stands in for the missing value, or raises."""

_INDEX = re.compile(r"[0-9]{1,18}")
_FIELDS_SEARCHED = 500


def child(value: Any, step: Any) -> Any:
    if isinstance(value, dict):
        if type(step) is int:
            step = str(step)
        return value.get(step, MISSING) if isinstance(step, str) else MISSING
    if isinstance(value, list):
        if isinstance(step, str):
            if type(value) is TokenList and step in ENVELOPE:
                return [token.get(step) for token in value]
            step = int(step) if _INDEX.fullmatch(step) else None
        if type(step) is int and -len(value) <= step < len(value):
            return value[step]
    return MISSING


def follow(value: Any, steps: Sequence[Step]) -> Any:
    for step in steps:
        if (value := child(value, step)) is MISSING:
            break
    return value


def spell(steps: Sequence[Step]) -> str:
    """A path as one would write it."""
    written = (
        f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{as_json(step)}]"
        for step in steps
    )
    return "".join(written).removeprefix(".")


def as_null(start: Any, steps: Sequence[Step]) -> None:
    return None


def as_empty(start: Any, steps: Sequence[Step]) -> str:
    return ""


def skip(start: Any, steps: Sequence[Step]) -> Any:
    """Fail without the cost of an explanation, where `default()` will catch it."""
    raise EvaluationError("A path is missing.", code="missing_path")


def fail(start: Any, steps: Sequence[Step]) -> Any:
    value, reached = start, 0
    while (below := child(value, steps[reached])) is not MISSING:
        value, reached = below, reached + 1
    path = spell(steps)
    raise EvaluationError(
        f"{path} is missing: {_why(value, steps[:reached], steps[reached:])} "
        f'If it may be absent, write default({path}, "").',
        code="missing_path",
        path=path,
    ) from None


def _why(value: Any, found: Sequence[Step], rest: Sequence[Step]) -> str:
    where, step = spell(found), rest[0]
    if not found:
        return f"nothing is bound to {step!r}."
    if isinstance(value, list):
        inner = ["data"] if type(value) is TokenList and step not in ENVELOPE else []
        example = spell([*found, 0, *inner, *rest])
        pick = f" Pick one, as in {example}." if value and isinstance(step, str) else ""
        return f"{where} is a list of {len(value)}.{pick}"
    if not isinstance(value, dict):
        return f"{where} is {describe(value)}, which has no fields."
    if len(found) == 1 and child(value.get("data"), step) is not MISSING:
        return f"a token's fields are under data. Did you mean {spell([*found, 'data', *rest])}?"
    return f"{where} has no field {step!r}. {suggest(str(step), islice(value, _FIELDS_SEARCHED))}"
