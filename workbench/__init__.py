"""Net Workbench: a live, event-sourced Petri net for people, LLM agents and plain code.

>>> import workbench as wb
>>> m = wb.open()
>>> m.lane("double", reads="in", map={"n": "${input.data.n * 2}"}, writes="out").start()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.errors import (
    Invalid,
    NotFound,
    Refused,
    StorageError,
    Timeout,
    WorkbenchError,
    WorkbenchWarning,
)

if TYPE_CHECKING:
    from workbench.api import Lane, Model, Net, Place, Token, open
    from workbench.api.mock_run import MockCase, mock_run
    from workbench.llm import MockLLM, ToolCall
    from workbench.operations import Principal

# Loaded on first use, so that importing the package costs nothing.
_HOMES = {
    **dict.fromkeys(("Lane", "Model", "Net", "Place", "Token", "open"), "api"),
    **dict.fromkeys(("MockLLM", "ToolCall"), "llm"),
    **dict.fromkeys(("MockCase", "mock_run"), "api.mock_run"),
    "Principal": "operations",
}

__all__ = [
    "Invalid",
    "Lane",
    "MockCase",
    "MockLLM",
    "Model",
    "Net",
    "NotFound",
    "Place",
    "Principal",
    "Refused",
    "StorageError",
    "Timeout",
    "Token",
    "ToolCall",
    "WorkbenchError",
    "WorkbenchWarning",
    "mock_run",
    "open",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
