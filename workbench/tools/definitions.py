"""What each kind of tool is made of."""

import ast
import re
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from workbench.core.command import DEFAULT_SECONDS
from workbench.core.inscription import Id
from workbench.core.outcome import Fault
from workbench.core.spec import Spec, parse_spec
from workbench.core.values import canonical, shorten
from workbench.errors import Invalid, suggest

if TYPE_CHECKING:
    from workbench.llm.schema import JsonSchema

MAX_DEFINITION_BYTES = 1024 * 1024
PYTHON_SECONDS = 30.0
SERVICE_SECONDS = 60.0


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character, which no program can be given. Remove it.")
    return text


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a variable's name has only letters, digits and '_'.")
    return name


Argument = Annotated[str, AfterValidator(_no_nul)]
Word = Annotated[Argument, Field(pattern=r"^[^\s-]", max_length=500)]
Environment = dict[Annotated[str, AfterValidator(_variable)], Argument]


class Definition(Spec):
    kind: str
    description: str = ""
    input_schema: dict[str, Any] | None = None
    timeout_ms: Annotated[PositiveInt, Field(lt=2**42)] | None = None
    idempotent: bool = False

    @property
    def seconds(self) -> float:
        return self.timeout_ms / 1000 if self.timeout_ms else self._default_seconds()

    def _default_seconds(self) -> float:
        return DEFAULT_SECONDS

    @property
    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    @property
    def fingerprint(self) -> str:
        return sha256(canonical(self.document)).hexdigest()[:24]

    @cached_property
    def _schema(self) -> "JsonSchema | None":
        if self.input_schema is None:
            return None
        from workbench.llm.schema import JsonSchema

        return JsonSchema(self.input_schema)

    def check(self) -> None:
        """The checks that are too slow to repeat whenever a stored version is read."""
        try:
            _ = self._schema
        except Invalid as error:
            raise Invalid(f"inputSchema: {error}") from None

    def check_input(self, given: Any) -> None:
        if self._schema and (problem := next(self._schema.problems(given), None)):
            raise Fault(
                "bad_input", f"The input breaks the tool's schema: {shorten(problem, 500)}."
            )


class Function(Spec):
    """A function of a Python script, which is called with the input."""

    name: Annotated[str, Field(pattern=r"^\w+$")]
    aliases: list[str] | None = None
    """With several, the input is an object, and these fields are the arguments."""
    by_name: bool = False
    frame: bool = False
    """A list arrives as a DataFrame."""
    lane: str | None = None
    """The lane whose notebook function it is."""

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class Script(Definition):
    kind: Literal["script"]
    source: Argument
    runtime: Word = "python"
    """The program that is given the script's path."""
    function: Function | None = None
    env: Environment = Field(default_factory=dict)

    @model_validator(mode="after")
    def _only_python_has_functions(self) -> Self:
        if self.function and self.runtime != "python":
            raise ValueError("only a Python script has a 'function'. Leave it out.")
        return self

    def _default_seconds(self) -> float:
        is_python = self.runtime.rpartition("/")[2].startswith("python")
        return PYTHON_SECONDS if is_python else DEFAULT_SECONDS

    def check(self) -> None:
        super().check()
        if not self.source.strip():
            raise Invalid("the script is empty. Give its source.")
        if self.runtime != "python":
            return
        try:
            ast.parse(self.source)
        except SyntaxError as error:
            raise Invalid(
                f"the script is not Python: {error.msg}, in line {error.lineno}. Correct it, or "
                "name its runtime, such as 'bash'."
            ) from None
        except (RecursionError, MemoryError):
            raise Invalid("the script nests too deeply for Python. Flatten it.") from None


class Container(Definition):
    kind: Literal["container"]
    image: Word
    command: list[Argument] = Field(default_factory=list)
    engine: Literal["podman", "docker"] | None = None
    """By default podman, if the executor has it."""
    options: list[Argument] = Field(default_factory=list)
    """More flags for `run`."""
    env: Environment = Field(default_factory=dict)


class Service(Definition):
    kind: Literal["http"]
    request: dict[str, Any]
    """The fields of an http lane's action. Templates read `input.data`."""
    allow_hosts: list[str] = Field(default_factory=list)

    def _default_seconds(self) -> float:
        return SERVICE_SECONDS


class ToolNet(Definition):
    kind: Literal["net"]
    inbox: Id
    outbox: Id

    @model_validator(mode="after")
    def _two_places(self) -> Self:
        if self.inbox == self.outbox:
            raise ValueError("a request would be its own answer. Give two different places.")
        return self


_KINDS: dict[str, type[Definition]] = {
    "script": Script,
    "http": Service,
    "container": Container,
    "net": ToolNet,
}


def parse_definition(given: dict[str, Any], subject: str) -> Definition:
    kind = str(given.get("kind"))
    if kind not in _KINDS:
        raise Invalid(f"{subject} needs a 'kind'. {suggest(kind, _KINDS)}")
    return parse_spec(_KINDS[kind], _with_unix_lines(given), subject)


def _with_unix_lines(given: dict[str, Any]) -> dict[str, Any]:
    """A shell takes a byte order mark or a carriage return for part of a command."""
    if not isinstance(source := given.get("source"), str):
        return given
    return given | {"source": re.sub("\r\n?", "\n", source.removeprefix("\ufeff"))}
