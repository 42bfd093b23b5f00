"""What an agent's turn costs beside its LLM, and many agents at once."""

import asyncio
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import workbench as wb
from benchmarks.harness import expect, seconds, table

AGENTS = 200
THINKING_SECONDS = 1.0
TURNS_OF_MANY = 5

_CALLS: dict[str, Callable[[int], wb.ToolCall]] = {
    "THINK": lambda n: wb.ToolCall("THINK", {"thought": f"Step {n}."}),
    "QUERY_TOKENS": lambda n: wb.ToolCall(
        "QUERY_TOKENS", {"placePath": "facts", "query": f"FROM $ WHERE $.n == {n}"}
    ),
    "CREATE_TOKEN": lambda n: wb.ToolCall(
        "CREATE_TOKEN", {"placePath": "notes", "tokenData": {"n": n}}
    ),
}


class _Llm:
    """Calls one tool at every turn but the last, and counts how many agents wait for it."""

    def __init__(self, tool: str, turns: int, delay: float = 0.0) -> None:
        self._call, self._turns, self._delay = _CALLS[tool], turns, delay
        self._waiting = self.most_at_once = 0

    async def answer(self, request: Any) -> wb.ToolCall:
        self._waiting += 1
        self.most_at_once = max(self.most_at_once, self._waiting)
        await asyncio.sleep(self._delay)
        self._waiting -= 1
        last = request.turn == self._turns - 1
        return wb.ToolCall("DONE", {"summary": "Done."}) if last else self._call(request.turn)


def _work(llm: _Llm, agents: int, turns: int) -> tuple[float, float]:
    """The seconds, and the CPU seconds, in which these agents finish."""
    with wb.open() as model:
        model.use_llm(wb.MockLLM(llm.answer))
        model.add_place("notes")
        model.add_place("facts").put([{"n": n, "text": "x" * 500} for n in range(turns)])
        bounds = {"role": "rw", "max_iterations": turns, "concurrency": agents}
        model.lane("agent", reads="in", agent="Do ${input.data.n}.", writes="out", **bounds).start()
        cpu = time.process_time()
        took = seconds(lambda: (model["in"].put([{"n": n} for n in range(agents)]), model.settle()))
        cpu = time.process_time() - cpu
        expect(model["out"].count(), agents)
        expect(int(model.transcripts().query("kind == 'tool'").ok.sum()), agents * turns)
    return took, cpu


def _one_agent(tool: str, turns: int, rounds: int) -> list[object]:
    runs = [_work(_Llm(tool, turns), 1, turns) for _ in range(rounds)]
    return [tool, turns, *(f"{median(one) / turns * 1000:.2f}" for one in zip(*runs, strict=True))]


def _many_agents() -> list[object]:
    llm = _Llm("CREATE_TOKEN", TURNS_OF_MANY, THINKING_SECONDS)
    took, cpu = _work(llm, AGENTS, TURNS_OF_MANY)
    slowdown, turns = took / (TURNS_OF_MANY * THINKING_SECONDS), AGENTS * TURNS_OF_MANY
    return [llm.most_at_once, f"{took:.2f}", f"{slowdown:.2f}", f"{cpu / turns * 1000:.2f}"]


def run(rounds: int) -> None:
    _work(_Llm("CREATE_TOKEN", 2), 1, 2)  # loads what the first fire imports
    table(
        "One agent, whose LLM answers at once",
        ["Tool", "Turns", "ms a turn", "CPU ms a turn"],
        (_one_agent(tool, turns, rounds) for tool in _CALLS for turns in (20, 200)),
    )
    table(
        f"{AGENTS} agents of {TURNS_OF_MANY} turns, whose LLM takes {THINKING_SECONDS:g} s a turn",
        ["At once", "Seconds", "Times the LLM's own time", "CPU ms a turn"],
        [_many_agents()],
    )
