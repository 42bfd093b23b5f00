"""One caller's place at the server: who it is, and what it may reach."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from workbench.errors import Invalid, NotFound, Refused, suggest
from workbench.operations import Principal
from workbench.operations.tool import Tool
from workbench.server.mcp.catalog import tools

Run = Callable[[str, str, dict[str, Any], str | None], Awaitable[Any]]
"""Takes a model, an operation, its arguments and an idempotency key."""


def reading_only(principal: Principal) -> Principal:
    return replace(principal, rights=[right for right in principal.rights if right == "read"])


@dataclass(frozen=True)
class Seat:
    principal: Principal
    models: list[str]
    run: Run
    full: bool

    def tools(self) -> list[Tool]:
        return [tool for tool in tools(full=self.full).values() if tool.allows(self.principal)]

    def tool(self, name: str) -> Tool:
        tool = tools(full=True).get(name)
        if tool is None:
            same = {tool.runs.replace(".", "_"): tool.name for tool in self.tools()}
            hint = suggest(same.get(name.replace(".", "_"), name[:80]), same.values())
            raise NotFound(f"There is no tool {name[:80]!r}. {hint}")
        if not tool.allows(self.principal):
            right = tool.operation.right or "write"
            raise Refused(
                f"{name} needs the {right!r} right, and {self.principal.name} has "
                f"{sorted(self.principal.rights)} here. Ask the user for a connection that has it.",
                right=right,
            )
        if name not in tools(full=self.full):
            raise Refused(
                f"{name} is in the full catalog only. Ask the user to connect with --catalog full, "
                "or with ?catalog=full."
            )
        return tool

    def model(self, chosen: Any) -> str:
        if not self.models:
            raise NotFound(f"{self.principal.name} has no model here. Ask the server's owner.")
        if chosen is None and len(self.models) > 1:
            raise Invalid(f"Say which model, with the argument 'model'. {suggest('', self.models)}")
        if chosen is not None and chosen not in self.models:
            name = str(chosen)[:80]
            raise NotFound(f"There is no model {name!r} here. {suggest(name, self.models)}")
        return str(chosen or self.models[0])
