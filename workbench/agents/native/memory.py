"""The tools that `action.memory` brings. They reach that one place, whatever the role."""

from dataclasses import replace
from functools import lru_cache

from workbench.agents.native.tool import Derived
from workbench.operations.shapes import rows_under, under

NOTE = (
    "You have a memory that lasts. Use MEMORY_RECALL before you say that you do not know "
    "something, and MEMORY_WRITE for what will matter later."
)

_TOOLS = (
    Derived("MEMORY_WRITE", "memory.write"),
    Derived("MEMORY_RECALL", "memory.recall", shape=rows_under("memories")),
    Derived("MEMORY_FOLLOW", "memory.follow"),
    Derived("MEMORY_FORGET", "memory.forget", shape=under("forgotten")),
)


@lru_cache(maxsize=256)
def tools_for(place: str) -> dict[str, Derived]:
    return {tool.name: replace(tool, fixed={"place": place}) for tool in _TOOLS}
