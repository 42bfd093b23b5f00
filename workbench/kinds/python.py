"""The python lane: a notebook function. The model knows its source; only its kernel can run it."""

import ast
import asyncio
import builtins
import dis
import inspect
import textwrap
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from hashlib import sha256
from types import CodeType
from typing import Any

from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.spec import Spec, parse_spec
from workbench.core.tokens import Binding, Token
from workbench.core.values import decode
from workbench.errors import Invalid
from workbench.kinds.executors import run_on
from workbench.kinds.protocol import Action, Fire, Resources
from workbench.tools.calling import bound_call, fault_of, result_of


class PythonSpec(Spec):
    function: str
    source: str
    frame: bool = False
    """A list of tokens arrives as a DataFrame."""


class NotebookFunction:
    def __init__(self, function: Callable[..., Any], executor: Executor | None = None) -> None:
        if not callable(function):
            raise Invalid(
                f"A lane's function must be callable, not a {type(function).__name__}. Pass the "
                "function itself."
            )
        self.function, self.executor = function, executor
        inner = inspect.unwrap(getattr(function, "func", function))
        inner = inner if inspect.isroutine(inner) else type(inner).__call__
        self.name: str = getattr(function, "__name__", inner.__name__)
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inner)
        if self.is_async and executor:
            raise Invalid(f"An executor runs plain functions. Remove 'async' from {self.name!r}.")
        if executor is not None and not hasattr(executor, "submit"):
            raise Invalid(
                f"The executor of {self.name!r} is a {type(executor).__name__}. Give a "
                "concurrent.futures executor or a Dask client."
            )
        self.source = _source(inner)
        self.by_name = False
        """Its parameters are named after the lane's aliases."""
        code, names = getattr(inner, "__code__", None), getattr(inner, "__globals__", {})
        self._needs = [(names, name) for name in sorted(_globals_read(code))] if code else []

    def undefined_name(self) -> str | None:
        for names, name in self._needs:
            if name not in names and not hasattr(builtins, name):
                return name
        return None

    def waits_for(self, error: BaseException) -> bool:
        """Whether the error is only that a later cell has not run yet."""
        if type(error) is not NameError or not error.name:
            return False
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if error.name in frame.f_code.co_names:
            self._needs.append((frame.f_globals, error.name))
            return True
        return False


def _source(function: Callable[..., Any]) -> str:
    try:
        text = textwrap.dedent(inspect.getsource(function))
        [definition] = ast.parse(text).body
        if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
            # Its decorator is the inscription, which is versioned by itself.
            return "".join(text.splitlines(keepends=True)[definition.lineno - 1 :])
    except (OSError, TypeError, SyntaxError, ValueError):
        pass
    code = getattr(function, "__code__", None)
    digest = sha256(repr(_outline(code) if code else function.__qualname__).encode()).hexdigest()
    return f"# {function.__name__} has no source of its own. Its bytecode is {digest[:16]}."


def _outline(code: Any) -> Any:
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, [_outline(constant) for constant in code.co_consts]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code


def _globals_read(code: CodeType) -> set[str]:
    steps = list(_instructions(code))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return read - {step.argval for step in steps if step.opname == "STORE_GLOBAL"}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def function_key(lane: str, source: str) -> tuple[str, str, str]:
    return "function", lane, source


class PythonAction(Action):
    def __init__(self, inscription: Inscription) -> None:
        super().__init__(inscription)
        self._spec = parse_spec(PythonSpec, inscription.action, "action")
        self._key = function_key(inscription.id, self._spec.source)
        self._aliases = [alias for alias, p in inscription.presets.items() if not p.absent]

    def held(self, resources: Resources) -> NotebookFunction:
        function: NotebookFunction = resources.local[self._key]
        return function

    def lacks(self, resources: Resources) -> Outage | None:
        name = self._spec.function
        if self._key not in resources.local:
            return Outage(
                "no_host",
                f"No running kernel holds this version of the function {name!r}. Run the cell "
                "that defines it.",
            )
        if missing := self.held(resources).undefined_name():
            return _undefined(name, missing)
        return None

    def _invoke(self, held: NotebookFunction, binding: Binding) -> Any:
        # Each argument is a copy, so that the function may change it freely.
        values = [_copy(binding.get(alias)) for alias in self._aliases]
        call = bound_call(
            held.function, self._aliases, values, by_name=held.by_name, frame=self._spec.frame
        )
        return call() if held.executor is None else run_on(held.executor, held.name, call)

    def call(self, held: NotebookFunction, binding: Binding) -> Result | Fault | Outage:
        """Make one attempt on this thread."""
        try:
            return result_of(self._invoke(held, binding))
        except BaseException as error:
            return self._setback(held, error)

    async def perform(self, fire: Fire) -> Result:
        held = self.held(fire.resources)
        try:
            return result_of(await self._invoke(held, fire.binding))
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # even a KeyboardInterrupt, which would end the event loop
            raise self._setback(held, error) from None

    def _setback(self, held: NotebookFunction, error: BaseException) -> Fault | Outage:
        if isinstance(error, Fault | Outage):
            return error
        if isinstance(error, NameError) and held.waits_for(error):
            return _undefined(held.name, error.name or "")
        fault = fault_of(error, globals())
        fault.passing |= self.inscription.retry is not None
        return fault

    def describe(self, scope: dict[str, Any]) -> Any:
        return {"function": self._spec.function}


def _copy(bound: Token | list[Token] | None) -> Any:
    if isinstance(bound, list):
        return [decode(token.text) for token in bound]
    return None if bound is None else decode(bound.text)


def _undefined(function: str, name: str) -> Outage:
    message = f"The function {function!r} needs {name!r}, which is not defined yet. Run its cell."
    return Outage("no_host", message, 0.01)
