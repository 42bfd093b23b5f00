"""The registry of operations: their arguments, their rights, and where they run."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model

from workbench.core.spec import Spec, parse_spec
from workbench.engine.pump import PAUSED
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, Refused, suggest
from workbench.operations.principal import Principal, Right

RunnerT = TypeVar("RunnerT")
Function = TypeVar("Function", bound=Callable[..., Any])

# An argument of one of these types is checked against the principal before the operation runs.
ReadablePlace = Annotated[str, "readable place"]
WritablePlace = Annotated[str, "writable place"]
LaneId = Annotated[str, "lane"]
Serial = Annotated[int, Field(ge=0)]

Mode = Literal["read", "write", "own"]
"""In a snapshot; in the writer's transaction; or opening transactions of its own."""


@dataclass(slots=True)
class Context(Generic[RunnerT]):
    principal: Principal
    runner: RunnerT
    tx: Transaction
    """For an operation in mode "own", a snapshot that has already ended."""
    progress: Callable[[int], None] | None = None

    @property
    def actor(self) -> str:
        return self.principal.name


class _Arguments(Spec):
    model_config = ConfigDict(alias_generator=None)


@dataclass(frozen=True)
class Operation:
    name: str
    right: Right | None
    """None for one that only runs others, each under its own right."""
    mode: Mode
    function: Callable[..., Any]

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def arguments(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default)
            for p in self._parameters
        }
        return create_model(self.name, __base__=_Arguments, **fields)

    def check(self, principal: Principal, given: Mapping[str, Any]) -> dict[str, Any]:
        if self.right:
            principal.require(self.right, self.name)
        arguments = parse_spec(self.arguments, given, self.name).__dict__
        for name, value in arguments.items():
            # A larger number would fail in the database, and take its group of writes with it.
            if name in self._numbers and any(abs(n) >= 2**62 for n in _whole_numbers(value)):
                raise Invalid(f"{self.name}: {name} is out of range. Give a smaller number.")
        return arguments

    @cached_property
    def _numbers(self) -> set[str]:
        return {p.name for p in self._parameters if re.search(r"\bint\b", repr(p.annotation))}

    def named(self, kind: Any, arguments: dict[str, Any]) -> list[str]:
        """The arguments of one type, such as LaneId."""
        return [arguments[p.name] for p in self._parameters if p.annotation == kind]

    def authorize(self, context: Context[Any], arguments: dict[str, Any]) -> None:
        principal = context.principal
        self._refuse_if_moved(context.tx)
        if principal.reads is None and principal.writes is None:
            return
        for parameter in self._parameters:
            name = arguments[parameter.name]
            if parameter.annotation in (ReadablePlace, WritablePlace):
                principal.require_places([name], writing=parameter.annotation == WritablePlace)
            elif parameter.annotation == LaneId:
                lane = context.tx.lanes.peek(name)
                if lane is None or not principal.sees_lane(lane):
                    raise _unseen(principal, "lane", name)
                if self.right != "read":
                    principal.require_lane(context.tx, lane)

    def _refuse_if_moved(self, tx: Transaction) -> None:
        """A change to the model that a migration left behind would be lost without a word."""
        moved_to = (tx.setting(PAUSED) or {}).get("moved_to")
        changes = self.right != "read" and self.mode != "read"
        if moved_to and changes and self.name not in ("model.resume", "history.backup"):
            raise Refused(
                f"This model has moved to {moved_to}. Open it there, or call resume() to use this "
                "one instead."
            )

    def run(self, context: Context[Any], arguments: dict[str, Any]) -> Any:
        try:
            if bounds := context.principal.bounds:
                return bounds(self, context, arguments)
            return self.function(context, **arguments)
        except NotFound as error:
            for kind in ("place", "lane") if context.principal.reads is not None else ():
                if kind in error.facts:
                    raise _unseen(context.principal, kind, error.facts[kind]) from None
            raise


def _whole_numbers(value: Any) -> list[int]:
    return [n for n in (value if type(value) in (list, tuple) else [value]) if type(n) is int]


def _unseen(principal: Principal, kind: str, name: str) -> NotFound:
    """The same answer for what is hidden as for what is missing, with no hint at other names."""
    return NotFound(f"There is no {kind} {name!r} that {principal.name} may see.", **{kind: name})


OPERATIONS: dict[str, Operation] = {}


def operation(
    name: str, right: Right | None, mode: Mode | None = None
) -> Callable[[Function], Function]:
    """Declare a verb. Its first parameter is a Context, and its docstring is shown to users."""

    def register(function: Function) -> Function:
        OPERATIONS[name] = Operation(
            name, right, mode or ("read" if right == "read" else "write"), function
        )
        return function

    return register


def find_operation(name: str) -> Operation:
    if name not in OPERATIONS:
        raise NotFound(f"There is no operation {name!r}. {suggest(name, OPERATIONS)}")
    return OPERATIONS[name]
