"""What expressions work on: JSON values, and the scope that names them."""

import json
from collections.abc import Mapping
from typing import Any, Final

from workbench.errors import Invalid

Scope = Mapping[str, Any]

NOW: Final = "$now"
"""The scope's key for the time, in epoch seconds."""

NUMBERS: Final = frozenset({int, float})
"""Test with `type(value) in NUMBERS`: `isinstance` would take true for a number."""


class TokenList(list[Any]):
    """The tokens bound to one alias, as opposed to a list in a token's data."""

    __slots__ = ()


class EvaluationError(Invalid):
    """An expression met data that it cannot work on."""

    @property
    def code(self) -> str:
        return str(self.facts["code"])


def equal(left: Any, right: Any) -> bool:
    """The language's `==`: Python's, except that true is not 1, at any depth."""
    return left == right and _booleans_agree(left, right)


def _booleans_agree(left: Any, right: Any) -> bool:
    if isinstance(left, dict):
        return all(_booleans_agree(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return all(map(_booleans_agree, left, right))
    return (type(left) is bool) == (type(right) is bool)


as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def as_text(value: Any) -> str:
    """A value as it reads inside text: a string as it is, null as nothing, the rest as JSON."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    return "" if value is None else as_json(value)


def describe(value: Any) -> str:
    """A value's type, for messages. They never quote the value, which may be a secret."""
    match value:
        case None:
            return "null"
        case bool():
            return "a boolean"
        case int() | float():
            return "a number"
        case str():
            return "text"
        case list():
            return "a list"
    return "an object"


def wrong_type(need: str, value: Any, advice: str = "") -> EvaluationError:
    message = f"{need}, but got {describe(value)}. {advice}"
    return EvaluationError(message.rstrip(), code="type_error")
