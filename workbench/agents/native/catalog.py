"""The tools of `d`, `t` and `s`: running what people have put in the catalog."""

from functools import partial
from typing import Any

from pydantic import Field

from workbench.agents.bounds import FLAG_OF_KIND
from workbench.agents.native.tool import Agent, NativeTool, Written
from workbench.agents.toolbox import BAD_ARGUMENTS, ToolError
from workbench.core.spec import Spec
from workbench.errors import NotFound, suggest
from workbench.operations.schemas import Json
from workbench.operations.shapes import filled

# A fire that is cancelled leaves its thread waiting for at most this long.
_WAIT_SECONDS = 2


class _Calling(Spec):
    tool_id: str = Field(description="Its id in the catalog.")
    input: Any = Field(None, description="JSON that fits its inputSchema.")


class _Running(_Calling):
    args: list[str] = Field(default_factory=list, description="Command-line arguments.")


class _Listing(Spec):
    pass


async def _list(flag: str, agent: Agent, *_: object) -> Json:
    tools = [
        filled({"toolId": row["id"], "description": row["description"]})
        | filled({"inputSchema": row["input_schema"]})
        for row in await agent.operate("tool.list", {})
        if FLAG_OF_KIND.get(row["kind"]) == flag
    ]
    return {"tools": tools}


async def _run(flag: str, agent: Agent, given: _Calling, _: str) -> Json:
    # A role may have two of these flags, while `allowedTools` grants only one of their tools.
    tool, known = given.tool_id, [row["toolId"] for row in (await _list(flag, agent))["tools"]]
    if tool not in known:
        raise NotFound(f"This tool runs no {tool[:80]!r}. {suggest(tool[:80], known)}")
    arguments = {"tool": tool, "input": given.input, "args": getattr(given, "args", [])}
    state = await agent.operate("tool.call", arguments | {"seconds": _WAIT_SECONDS})
    while state["status"] == "running":
        waiting = {"call_id": state["call"], "seconds": _WAIT_SECONDS}
        state = await agent.operate("tool.result", waiting)
    if failure := state["failure"]:
        cause = BAD_ARGUMENTS if failure["cause"] == "bad_input" else failure["cause"]
        facts = failure.keys() & {"outcome", "status", "body", "exit_code", "stderr"}
        raise ToolError(failure["error"], cause, **{name: failure[name] for name in facts})
    return {"result": state["result"]}


def _pair(
    flag: str, lister: str, runner: str, noun: str, given: type[_Calling]
) -> list[NativeTool]:
    listing = f"Each {noun} that {runner} can run, with the input that it takes."
    running = f"Run a {noun} of the catalog, and wait for its result. {lister} names them."
    return [
        Written(lister, listing, _Listing, partial(_list, flag), overlaps=True),
        Written(runner, running, given, partial(_run, flag), may_repeat=lambda _: False),
    ]


TOOLS = [
    *_pair("d", "DOCKER_LIST", "DOCKER_RUN", "container", _Running),
    *_pair("t", "LIST_TOOLS", "CALL_TOOL", "service or tool net", _Calling),
    *_pair("s", "LIST_SCRIPTS", "RUN_SCRIPT", "script", _Running),
]
