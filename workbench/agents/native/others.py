"""The tools of `u` and `c`: waiting for a person, or for another agent."""

import asyncio
from typing import Any

from pydantic import Field

from workbench.agents import questions
from workbench.agents.native.tool import Agent, Derived, NativeTool, Written
from workbench.agents.toolbox import ToolError
from workbench.core.spec import Spec
from workbench.engine.claims import Suspended
from workbench.operations.shapes import rows_under

ASK_USER = "ASK_USER"

_AWAKE_SECONDS = 2.0
_LONGEST_SLEEP_SECONDS = 60.0
_NO_RESULT = {
    "stopped": "its agent is stopped. Ask a person to start it, and collect again",
    "withdrawn": "it was deleted",
}


class _Asking(Spec):
    question: str = Field(pattern=r"\S", description="With all that the person needs to know.")
    options: list[str] = Field(default_factory=list, description="The only answers, if few.")


class _Collecting(Spec):
    task_id: int = Field(ge=0, description="From DELEGATE_TASK.")
    wait_seconds: float = Field(3600, ge=0, description="The longest wait, since delegating.")


async def _ask(agent: Agent, given: _Asking, key: str) -> Suspended:
    writer = agent.workplace.runner.writer
    await asyncio.wrap_future(writer.submit(lambda tx: questions.add_places(tx, agent.actor)))
    return questions.ask(given.question, given.options, key)


async def _collect(agent: Agent, given: _Collecting, _: str) -> Any:
    task = given.task_id
    while (state := await agent.operate("agent.collect", {"task": task}))["status"] == "running":
        age = state["age"]
        if age >= given.wait_seconds:
            return {"status": "running"}
        if age < _AWAKE_SECONDS:
            await asyncio.sleep(max(age / 4, 0.005))
            continue
        # The task's end wakes it at once. It also looks now and then, for a stop or a deletion.
        seconds = min(age, _LONGEST_SLEEP_SECONDS, given.wait_seconds - age)
        awaited = task if state["unfinished"] else 0
        return Suspended(state["inbox"], "FROM $ WHERE 0 == 1", seconds=seconds, task=awaited)
    if state["status"] != "succeeded":
        why = state.get("error") or _NO_RESULT[state["status"]]
        raise ToolError(f"Task {task} has no result: {why.rstrip('.')}.", f"task_{state['status']}")
    return state


TOOLS: list[NativeTool] = [
    Written(
        ASK_USER,
        "Ask a person, and wait for the answer, however long it takes.",
        _Asking,
        _ask,
    ),
    Derived("LIST_AGENTS", "agent.list", shape=rows_under("agents")),
    Derived(
        "DELEGATE_TASK",
        "agent.delegate",
        "Give another agent a task. It does not wait: pass the taskId to COLLECT_RESULT.",
        shape=lambda result: {"taskId": result["task"], "inbox": result["inbox"]},
        names={"agent": "agentId"},
    ),
    Written("COLLECT_RESULT", "Wait for the result of a delegated task.", _Collecting, _collect),
]
