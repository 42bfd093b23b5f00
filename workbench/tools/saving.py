"""Turns a notebook function into a script, with the imports, helpers and classes that it uses.

No variable's value is ever copied. It may be a secret, which the event log would keep for good, and
the script would go on with the old value after the notebook has changed it.
"""

import ast
import builtins
import inspect
import subprocess
import symtable
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from workbench.errors import Invalid
from workbench.tools.sources import Function, Notebook

_UNDEFINED: Any = object()
_installed: set[str] = set()
_FIND_MODULES = (
    "import sys, importlib.util as u; print(*(m for m in sys.argv[1:] if not u.find_spec(m)))"
)


class Saved(NamedTuple):
    source: str
    function: str


def script_of(function: Callable[..., Any], handle: type) -> Saved:
    """Raises Invalid, and names everything that keeps the function from running elsewhere.

    `handle` is the class of what `@m.lane` leaves in a function's place.
    """
    inner = inspect.unwrap(function)
    if not isinstance(inner, FunctionType):
        raise Invalid(
            f"Only a function can be saved, and this is a {type(inner).__name__}. Write a 'def' "
            "that calls it."
        )
    name = inner.__name__ if inner.__name__.isidentifier() else "function"
    script = _Script(Notebook(inner), handle)
    script.provide(name, function, entry=True)
    script.check_modules()
    if problems := script.problems:
        raise Invalid(
            f"The function {name!r} cannot run without the notebook. "
            + " ".join(f"{name!r} {problem}." for name, problem in problems.items()),
            names=list(problems),
        )
    return Saved(script.text(), name)


class _Script:
    def __init__(self, notebook: Notebook, handle: type) -> None:
        self._notebook, self._handle = notebook, handle
        self._bound: dict[str, Any] = {}
        self._entry = ""
        self._imports: set[str] = set()
        self._modules: dict[str, str] = {}
        """Each top-level module, and a name that needs it."""
        self._definitions: list[str] = []
        self.problems: dict[str, str] = {}

    def text(self) -> str:
        parts = ["\n".join(sorted(self._imports)), *self._definitions]
        return "\n\n\n".join(filter(None, parts)) + "\n"

    def provide(self, name: str, value: Any, *, entry: bool = False) -> None:
        """Make `name` mean `value` in the script."""
        if name in self._bound:
            # While its decorator runs, the function's name is unbound, or is its last version.
            earlier = value is _UNDEFINED or (callable(value) and self._is_own(value, name))
            if self._bound[name] is not value and not (name == self._entry and earlier):
                self.problems[name] = "means two things in its helpers. Rename one"
            return
        self._bound[name] = value
        self._entry = name if entry else self._entry
        # IPython adds `display` to the built-in names, and puts a wrapper of `open` in a notebook.
        if value is _UNDEFINED and name == "display":
            value = getattr(builtins, name, value)
        elif name == "open" and getattr(value, "__wrapped__", None) is open:
            value = _UNDEFINED
        if value is _UNDEFINED:
            if not hasattr(builtins, name):
                self.problems[name] = "is not defined yet. Run its cell first"
        elif isinstance(value, ModuleType):
            self._import(name, value.__name__)
        elif isinstance(value, type) and value.__module__ == self._notebook.names.get("__name__"):
            self._class(name, value)
        elif callable(value) and self._is_own(value):
            self._function(name, value)
        elif origin := self._notebook.origin(name, value):
            self._import(name, *origin)
        else:
            self.problems[name] = (
                f"is a notebook variable ({type(value).__name__}). Set it inside the function or a "
                "helper, or read it from a token; a secret belongs in set_credentials(), and "
                "arrives in os.environ"
            )

    def _is_own(self, value: Any, called: str | None = None) -> bool:
        inner = inspect.unwrap(value)
        return (
            isinstance(inner, FunctionType)
            and inner.__globals__ is self._notebook.names
            and called in (None, inner.__name__)
        )

    def _import(self, name: str, module: str, member: str | None = None) -> None:
        statement = f"from {module} import {member}" if member else f"import {module}"
        self._imports.add(statement if name == (member or module) else f"{statement} as {name}")
        self._modules.setdefault(module.partition(".")[0], name)

    def _class(self, name: str, kind: type) -> None:
        if (node := self._notebook.class_(kind)) is None or name != node.name:
            self.problems[name] = "is a class whose source is not found. Define it in the function"
        else:
            self._define(node, self._notebook.names)

    def _function(self, name: str, value: Any) -> None:
        if isinstance(value, self._handle):
            value = vars(value)["__wrapped__"]
        inner = inspect.unwrap(value)
        if (node := self._notebook.function(inner)) is None:
            self.problems[name] = "has no source that can be found. Define it with 'def' in a cell"
            return
        names = ChainMap(_closure(inner), self._notebook.names)
        if isinstance(node, ast.Lambda):
            decorators, statement = [], ast.parse(f"{name} = {ast.unparse(node)}").body[0]
        else:
            node.name, statement = name, node
            # The bare function is what a decorator was given, or has handed back unchanged.
            decorators = node.decorator_list = [] if value is inner else _below_the_lane(node)
            if not decorators:
                _drop_annotations(node)
        if value is not inner and not decorators:
            self.problems[name] = "was wrapped after its definition. Write the wrapper with '@'"
        elif _was_changed(value, inner):
            self.problems[name] = "was added to after its definition. Write it as one plain 'def'"
        elif outer := _nonlocal_names(statement, inner):
            for variable in outer:
                self.problems[variable] = "is a variable of an outer function. Keep it in a token"
        else:
            self._define(statement, names)

    def _define(self, node: ast.stmt, names: Mapping[str, Any]) -> None:
        text = ast.unparse(node)
        at_once, when_called = _names_read(symtable.symtable(text, "<script>", "exec"))
        # Base classes and decorators must stand above it. What it only calls may call it back.
        for name in sorted(at_once):
            self.provide(name, names.get(name, _UNDEFINED))
        self._definitions.append(text)
        for name in sorted(when_called):
            self.provide(name, names.get(name, _UNDEFINED))
        for part in ast.walk(node):
            if isinstance(part, ast.Attribute):
                self._import_submodule(ast.unparse(part), at_once | when_called)
            elif isinstance(part, ast.Import | ast.ImportFrom):
                self._note_import(part)

    def _import_submodule(self, dotted: str, outer: set[str]) -> None:
        """`import xml` alone does not give `xml.etree`."""
        root, *path = dotted.split(".")
        value = module = self._bound.get(root) if root in outer else None
        for step in path:
            value = getattr(value, step, None) if isinstance(value, ModuleType) else None
        if isinstance(value, ModuleType) and isinstance(module, ModuleType):
            full = ".".join([module.__name__, *path])
            if value.__name__ == full:
                self._imports.add(f"import {full}" if full == dotted else f"__import__({full!r})")

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        if isinstance(node, ast.ImportFrom) and node.level:
            self.problems[ast.unparse(node)] = "is a relative import. Name the package in full"
            return
        named = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
        for module in (str(name).partition(".")[0] for name in named):
            # One that is missing here too may be optional, or be installed on another executor.
            if module in sys.modules or find_spec(module):
                self._modules.setdefault(module, module)

    def check_modules(self) -> None:
        for module in _not_installed(frozenset(self._modules) - sys.stdlib_module_names):
            self.problems[self._modules[module]] = (
                f"needs the module {module!r}, which only this notebook's path finds. Install it, "
                "or copy its code into a cell"
            )


def _not_installed(modules: frozenset[str]) -> list[str]:
    """As a new Python sees it, with no folder of the notebook's on its path."""
    if modules <= _installed:
        return []
    found = subprocess.run(
        [sys.executable, "-E", "-P", "-c", _FIND_MODULES, *sorted(modules)],
        capture_output=True,
        text=True,
        check=True,
    )
    missing = found.stdout.split()
    _installed.update(modules.difference(missing))
    return missing


def _closure(function: FunctionType) -> dict[str, Any]:
    values = dict.fromkeys(function.__code__.co_freevars, _UNDEFINED)
    for name, cell in zip(values, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def _was_changed(value: Any, inner: FunctionType) -> bool:
    """Its source would then run, but lack its attributes or its `singledispatch` cases."""
    return len(getattr(value, "registry", ())) > 1 or (value is inner and bool(vars(inner)))


def _nonlocal_names(node: ast.stmt, function: FunctionType) -> list[str]:
    declared = (part.names for part in ast.walk(node) if isinstance(part, ast.Nonlocal))
    return [name for names in declared for name in names if name in function.__code__.co_freevars]


def _below_the_lane(node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.expr]:
    """The decorators that had been applied when `@m.lane(...)` was given the function."""
    below: list[ast.expr] = []
    for decorator in node.decorator_list:
        is_lane = isinstance(decorator, ast.Call) and (
            getattr(decorator.func, "attr", "") == "lane"
            or any(keyword.arg == "save" for keyword in decorator.keywords)
        )
        below = [] if is_lane else [*below, decorator]
    return below


def _drop_annotations(node: Function) -> None:
    """They may name the notebook's type aliases, which nothing needs."""
    for argument in ast.iter_child_nodes(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if not isinstance(node, ast.Lambda):
        node.returns = None


def _names_read(module: symtable.SymbolTable) -> tuple[set[str], set[str]]:
    """The global names that a definition needs when it is run, and when it is called."""
    at_once = {symbol.get_name() for symbol in module.get_symbols() if symbol.is_referenced()}
    when_called: set[str] = set()
    for scope, in_function in _scopes(module):
        names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
        (when_called if in_function else at_once).update(names)
    return at_once - {"__name__"}, when_called - {"__name__"}


def _scopes(
    parent: symtable.SymbolTable, in_function: bool = False
) -> Iterator[tuple[symtable.SymbolTable, bool]]:
    for scope in parent.get_children():
        inside = in_function or isinstance(scope, symtable.Function)
        yield scope, inside
        yield from _scopes(scope, inside)
