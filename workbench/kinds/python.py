"""The python lane: a notebook function. The model knows its source; only its kernel can run it."""

import ast
import builtins
import dis
import inspect
import textwrap
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from hashlib import sha256
from types import CodeType
from typing import Any

from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.spec import Spec, parse_spec
from workbench.core.tokens import Binding, Token
from workbench.core.values import decode, encode_checked, shorten
from workbench.errors import Invalid
from workbench.kinds.executors import run_on
from workbench.kinds.protocol import Action, Fire, Resources

# Mistakes in the code or the data, which a second try would only repeat.
_LASTING = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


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
        arguments = [self._argument(binding.get(alias)) for alias in self._aliases]
        function = held.function
        if held.by_name:
            function = partial(function, **dict(zip(self._aliases, arguments, strict=True)))
            arguments = []
        if held.executor is None:
            return function(*arguments)
        return run_on(held.executor, held.name, partial(function, *arguments))

    def _argument(self, bound: Token | list[Token] | None) -> Any:
        if not isinstance(bound, list):
            return None if bound is None else decode(bound.text)
        records = [decode(token.text) for token in bound]
        if self._spec.frame:
            from workbench.files import records_frame

            return records_frame(records)
        return records

    def call(self, held: NotebookFunction, binding: Binding) -> Result | Fault | Outage:
        """Make one attempt on this thread."""
        try:
            return _result(self._invoke(held, binding))
        except BaseException as error:
            return self._setback(held, error)

    async def perform(self, fire: Fire) -> Result:
        held = self.held(fire.resources)
        try:
            return _result(await self._invoke(held, fire.binding))
        except (Exception, SystemExit) as error:
            raise self._setback(held, error) from None

    def _setback(self, held: NotebookFunction, error: BaseException) -> Fault | Outage:
        if isinstance(error, Fault | Outage):
            return error
        if isinstance(error, NameError) and held.waits_for(error):
            return _undefined(held.name, error.name or "")
        own_frames = error.__traceback__
        while own_frames and own_frames.tb_frame.f_globals is globals():
            own_frames = own_frames.tb_next
        trace = "".join(traceback.format_exception(type(error), error, own_frames, limit=-8))
        return Fault(
            "exception",
            _printable(f"{type(error).__name__}: {error}"),
            passing=self.inscription.retry is not None or not isinstance(error, _LASTING),
            traceback=shorten(_printable(trace), 8000),
        )

    def describe(self, scope: dict[str, Any]) -> Any:
        return {"function": self._spec.function}


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _undefined(function: str, name: str) -> Outage:
    message = f"The function {function!r} needs {name!r}, which is not defined yet. Run its cell."
    return Outage("no_host", message, 0.01)


def _result(returned: Any) -> Result:
    try:
        if type(returned) is not dict:
            if hasattr(returned, "iterrows"):
                from workbench.files import frame_records

                returned = frame_records(returned)
            elif hasattr(returned, "to_dict"):
                returned = returned.to_dict()
            if isinstance(returned, list | tuple | Iterator):
                return Result([_token_data(item) for item in returned], each=True)
        return Result(_token_data(returned))
    except Invalid as error:
        raise Fault("bad_result", f"The function's result cannot be a token. {error}") from None


def _token_data(returned: Any) -> Any:
    data = decode(encode_checked(returned))
    if type(data) is not dict and data is not None:
        raise Invalid(
            f"It returned a {type(returned).__name__}. Return a dict, a list of dicts, a "
            "DataFrame or None."
        )
    return data
