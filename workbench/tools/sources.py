"""Finds the source of what a notebook has defined or imported."""

import ast
import linecache
import sys
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from types import FunctionType
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Notebook:
    """The cells, or the one file, that a function's globals come from."""

    def __init__(self, function: FunctionType) -> None:
        self.names: dict[str, Any] = function.__globals__
        self._file = function.__code__.co_filename

    def _parse_file(self, name: str) -> ast.Module | None:
        return _parse("".join(linecache.getlines(name, self.names)))

    @cached_property
    def _cells(self) -> list[ast.Module]:
        """Newest first. IPython keeps the cells that it has run in `_ih`."""
        history = dict.fromkeys(reversed(self.names.get("_ih", ())))
        trees = [self._parse_file(self._file), *map(_parse, history)]
        return [tree for tree in trees if tree]

    def _nodes(self) -> Iterator[ast.AST]:
        return (node for cell in self._cells for node in ast.walk(cell))

    def function(self, function: FunctionType) -> Function | None:
        code = function.__code__
        tree = self._parse_file(code.co_filename)
        found = [
            node
            for node in (ast.walk(tree) if tree else ())
            if isinstance(node, Function) and getattr(node, "name", "<lambda>") == code.co_name
            if (getattr(node, "decorator_list", None) or [node])[0].lineno == code.co_firstlineno
        ]
        return found[0] if len(found) == 1 else None

    def class_(self, kind: type) -> ast.ClassDef | None:
        """A class does not say where it was written, so this is the newest one of its name."""
        for cell in self._cells:
            found = [
                node
                for node in ast.walk(cell)
                if isinstance(node, ast.ClassDef) and node.name == kind.__name__
            ]
            if found:
                return deepcopy(found[0]) if len(found) == 1 else None
        return None

    def origin(self, name: str, value: Any) -> tuple[str, str] | None:
        """The module and the name there, if `value` is what a `from` import gives."""
        written = [
            (node.module, name if alias.name == "*" else alias.name)
            for node in self._nodes()
            if isinstance(node, ast.ImportFrom) and node.module and not node.level
            for alias in node.names
            if (alias.asname or alias.name) in (name, "*")
        ]
        if callable(value):
            written.append((getattr(value, "__module__", ""), getattr(value, "__name__", "")))
        for module, member in written:
            is_other = module != self.names.get("__name__") and module in sys.modules
            if is_other and getattr(sys.modules[module], member, self) is value:
                return module, member
        return None


def _parse(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return None
