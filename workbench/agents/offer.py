"""The tools that one attempt offers, and why it refuses the others."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from workbench.agents import mcp, native
from workbench.agents.briefing import CONTROL, control_tools
from workbench.agents.roles import FLAGS, flag_of
from workbench.agents.spec import AgentSpec
from workbench.agents.toolbox import BAD_ARGUMENTS, Toolbox, ToolError, Workplace
from workbench.core.values import shorten
from workbench.errors import suggest
from workbench.llm.exchange import ToolCall


class Offer:
    def __init__(self, spec: AgentSpec, toolboxes: Sequence[Toolbox]) -> None:
        self._spec, self._allowed = spec, spec.tools
        offered = [
            (tool, box) for box in toolboxes for tool in box.specs if tool.name in self._allowed
        ]
        self.toolboxes = {tool.name: box for tool, box in offered}
        self.specs = () if spec.one_shot else (*(tool for tool, _ in offered), *control_tools(spec))
        self.notes = [box.notes for box in toolboxes]

    def check(self, call: ToolCall) -> None:
        """Raises ToolError unless the call is one that may be made."""
        if call.name not in self.toolboxes and call.name not in CONTROL:
            raise self._refusal(shorten(call.name, 80))
        if call.garbled:
            given = shorten(call.garbled, 300)
            raise ToolError(f"The arguments must be one JSON object, not: {given}", BAD_ARGUMENTS)

    def _refusal(self, name: str) -> ToolError:
        spec, flag = self._spec, flag_of(name)
        if flag is None:
            hint = suggest(name, [tool.name for tool in self.specs])
            return ToolError(f"There is no tool {name!r}. {hint}", "unknown_tool")
        if not spec.role.has(flag):
            why = f"it needs the {flag!r} ({FLAGS[flag]}) flag, which the role '{spec.role}' lacks"
        elif spec.one_shot:
            why = "a 'oneShot' lane has no tools"
        elif spec.allowed_tools is not None and name not in spec.allowed_tools:
            why = "it is not in this lane's 'allowedTools'"
        elif name not in self._allowed:
            why = f"it is not in the capabilityProfile {spec.capability_profile!r}"
        else:
            why = "this lane declares nothing for it to call, such as a server in 'action.mcp'"
        return ToolError(f"{name} is refused: {why}.", "refused")


@asynccontextmanager
async def open_offer(workplace: Workplace) -> AsyncIterator[Offer]:
    tools = workplace.spec.tools
    async with AsyncExitStack() as stack:
        toolboxes: list[Toolbox] = []
        if tools - {"MCP_CALL"}:
            toolboxes.append(await stack.enter_async_context(native.native_tools(workplace)))
        if "MCP_CALL" in tools:
            servers = await stack.enter_async_context(mcp.mcp_tools(workplace))
            toolboxes += [servers] if servers else []
        yield Offer(workplace.spec, toolboxes)
