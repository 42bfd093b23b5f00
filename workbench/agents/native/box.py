"""The toolbox that holds the native tools of one agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from workbench.agents.native import catalog, memory, net, others, web
from workbench.agents.native.tool import Agent, understood
from workbench.agents.toolbox import AGAIN, Workplace
from workbench.engine.flow import listed_in
from workbench.llm.exchange import ToolCall

TOOLS = {tool.name: tool for tool in (*net.TOOLS, *web.TOOLS, *catalog.TOOLS, *others.TOOLS)}


class NativeToolbox:
    def __init__(self, workplace: Workplace) -> None:
        self._agent, offered = Agent(workplace), workplace.spec.tools
        place = workplace.spec.memory
        self._tools = {**TOOLS, **memory.tools_for(place)} if place else TOOLS
        self.specs = [tool.spec for name, tool in self._tools.items() if name in offered]
        lane = workplace.inscription
        facts = {
            "Your lane": [lane.id],
            "It reads the places": [preset.place_id for preset in lane.presets.values()],
            "It writes to the places": listed_in(self._agent.plan),
            "HTTP_CALL reaches public hosts, and": lane.allow_hosts * ("HTTP_CALL" in offered),
        }
        self.notes = " ".join(
            f"{fact}: {', '.join(dict.fromkeys(names))}." for fact, names in facts.items() if names
        )
        if (readable := workplace.spec.reads) is not None:
            self.notes += (
                f" Places that your tools can read: {', '.join(readable) or 'none'}. If you need "
                "another, say that your owner can list it in may_read."
            )
        if "MEMORY_RECALL" in offered:
            self.notes += f" {memory.NOTE}"

    def repeatable(self, call: ToolCall) -> bool:
        return self._tools[call.name].repeatable(call.arguments)

    def overlaps(self, call: ToolCall) -> bool:
        return self._tools[call.name].overlaps and self.repeatable(call)

    def wrote(self, call: ToolCall, result: Any) -> list[str]:
        if call.name == "MEMORY_WRITE":
            return [self._agent.workplace.spec.memory or ""]
        if call.name == "CREATE_TOKEN" or (call.name == "UPDATE_TOKEN" and result["updated"]):
            return [understood(self._tools[call.name].spec, call.arguments)["placePath"]]
        return [result["inbox"]] if call.name == "DELEGATE_TASK" else []

    async def call(self, call: ToolCall, key: str) -> Any:
        tool = self._tools[call.name]
        return await tool.call(self._agent, understood(tool.spec, call.arguments), key)

    def resumed(self, call: ToolCall, woken_by: Any) -> Any:
        if call.name != others.ASK_USER:
            return AGAIN
        return {"answer": woken_by["data"]["answer"], "by": woken_by["_meta"]["author"]}


@asynccontextmanager
async def native_tools(workplace: Workplace) -> AsyncIterator[NativeToolbox]:
    yield NativeToolbox(workplace)
