"""The base of every JSON document that users write, and readable errors for it."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from workbench.errors import Invalid, suggest


class Spec(BaseModel):
    """camelCase in JSON, snake_case in Python. An unknown field is refused."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = {field.alias or name for name, field in cls.model_fields.items()}
            for name in given:
                if name not in known:
                    raise ValueError(f"unknown field {name!r}. {suggest(str(name), known)}")
        return given


SpecT = TypeVar("SpecT", bound=BaseModel)


def parse_spec(spec: type[SpecT], given: Any, subject: str) -> SpecT:
    """Validate `given`. `subject` opens the error, as in "Lane 'triage'"."""
    try:
        return spec.model_validate(given)
    except ValidationError as error:
        problems = list(_problems(error))
        raise Invalid(f"{subject}: {'; '.join(problems[:5])}", problems=problems) from None


def _problems(error: ValidationError) -> Iterator[str]:
    for problem in error.errors(include_input=False):
        where = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        yield f"{where}: {message}" if where else message
