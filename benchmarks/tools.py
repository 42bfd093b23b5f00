"""What a call of each kind of tool costs, beside a bare Python process that does the same."""

import subprocess
import sys
from collections.abc import Callable
from statistics import median

import workbench as wb
from benchmarks.harness import expect, seconds, table

CALLS = 20
SOURCE = "import json, sys; print(json.dumps({'next': json.load(sys.stdin)['n'] + 1}))"
_TOKENS = {"net": 2000, "script": 60, "function": 60}


def successor(token: dict[str, int]) -> dict[str, int]:
    return {"next": token["n"] + 1}


def _milliseconds(call: Callable[[], object], rounds: int) -> float:
    call()
    return median(seconds(call) for _ in range(CALLS * rounds)) * 1000


def _bare() -> None:
    command = [sys.executable, "-c", SOURCE]
    expect(subprocess.check_output(command, input='{"n": 1}', text=True), '{"next": 2}\n')


def _row(model: wb.Model, name: str, bare: float, rounds: int) -> list[str]:
    tool, count = model.tool(name), _TOKENS[name]
    each = _milliseconds(lambda: expect(tool.call({"n": 1}), {"next": 2}), rounds)
    model.lane(f"call {name}", reads=f"{name} in", tool=name, writes=f"{name} out").start()
    tokens = [{"n": n} for n in range(count)]
    burst = seconds(lambda: (model[f"{name} in"].put(tokens), model.settle()))
    expect(model[f"{name} out"].count(), count)
    return [name, f"{each:.1f}", f"{each / bare:.2f}", f"{count / burst:,.0f}"]


def run(rounds: int) -> None:
    bare = _milliseconds(_bare, rounds)
    with wb.open() as model:
        model.add_tool("net", net=("asked", "answered"))
        model.add_tool("script", script=SOURCE)
        model.add_tool("function", function=successor)
        model.lane("add", reads="asked", map={"next": "${input.data.n + 1}"}, writes="answered")
        model.start()
        table(
            f"Calling a tool (a bare Python process takes {bare:.1f} ms)",
            ["Tool", "One call, p50 ms", "Times the bare process", "From a lane, calls/s"],
            (_row(model, name, bare, rounds) for name in _TOKENS),
        )
