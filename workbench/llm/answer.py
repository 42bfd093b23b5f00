"""What a lane requires of a reply, and the value that it takes from one."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Literal

from pydantic import Field

from workbench.core.spec import Spec
from workbench.llm.reading import NotJson, excerpt, find_json

MAX_REPAIRS = 5

# Where nobody asked for JSON, a reply with more prose than this is a text that quotes some.
_PROSE_AROUND_AN_ANSWER = 200
_PROBLEMS_SHOWN = 5

_JsonType = Literal["array", "string", "object", "number", "integer", "boolean"]
_PYTHON_TYPES: dict[_JsonType, tuple[type, ...]] = {
    "array": (list,),
    "string": (str,),
    "object": (dict,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
}

Check = Callable[[Any], Iterable[str]]
"""Gives what is wrong with a value."""


class AnswerSchema(Spec):
    """The short form: required fields and their types. It is not JSON Schema."""

    required: list[str] = Field(default_factory=list)
    types: dict[str, _JsonType] = Field(default_factory=dict)
    retries: int | None = Field(None, ge=0, le=MAX_REPAIRS)

    def problems(self, value: Any) -> Iterator[str]:
        if not isinstance(value, dict):
            yield "it must be a JSON object"
            return
        for name in self.required:
            if value.get(name) in (None, []):
                yield f"{name!r} is missing or empty"
        for name, wanted in self.types.items():
            if value.get(name) is not None and type(value[name]) not in _PYTHON_TYPES[wanted]:
                yield f"{name!r} must be of type {wanted}"


class BadAnswer(Exception):
    def __init__(self, code: Literal["not_json", "schema"], problem: str) -> None:
        super().__init__(problem)
        self.code, self.problem = code, problem


class Expectation:
    def __init__(self, checks: list[Check], *, needs_json: bool, asks_for_json: bool) -> None:
        self._checks = checks
        self._needs_json = needs_json or bool(checks)
        self._asks_for_json = self._needs_json or asks_for_json

    def read(self, reply: str) -> Any:
        """The reply's JSON, or else {"value": reply} if that will do. Raises BadAnswer."""
        try:
            return self._read_json(reply)
        except NotJson as error:
            if self._needs_json:
                raise BadAnswer("not_json", str(error)) from None
            return {"value": reply}

    def _read_json(self, reply: str) -> Any:
        values = [
            found.value
            for found in find_json(reply)
            if self._asks_for_json or found.around <= _PROSE_AROUND_AN_ANSWER
            # "42" and "null" are JSON too, but only a schema can have meant them so.
            if self._checks or isinstance(found.value, dict | list)
        ]
        if not values:
            raise NotJson("it holds no JSON object")
        fitting = [value for value in values if not self._problems(value)]
        if not fitting:
            raise BadAnswer("schema", "; ".join(self._problems(values[-1])))
        if any(value != fitting[0] for value in fitting):
            raise NotJson("it holds several JSON values, and one is wanted")
        return fitting[0]

    def _problems(self, value: Any) -> list[str]:
        problems = (problem for check in self._checks for problem in check(value))
        return [excerpt(problem, 300) for problem in islice(problems, _PROBLEMS_SHOWN)]
