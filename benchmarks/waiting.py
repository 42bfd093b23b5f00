"""What users wait for besides fires: starting, waking, slow LLMs, and more runners."""

import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import workbench as wb
from benchmarks.harness import apart, beside, expect, seconds, table
from benchmarks.workload import Json, add_steps
from tests.postgres import PostgresServer, find_programs

LLM_CONCURRENCY, LLM_WAVES = 500, 10
IO_SECONDS, IO_CONCURRENCY, IO_WAVES = 0.1, 16, 50


def _start_seconds(path: str) -> float:
    script = (
        "import sys, time; began = time.perf_counter(); import workbench as wb; "
        "wb.open(sys.argv[1]); print(time.perf_counter() - began)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script, path]))


def idle_share(address: dict[str, Any]) -> float:
    with wb.open(**address) as model:
        add_steps(model, "python")
        model.lane("nightly", watches="p0", schedule="0 2 * * *", writes="p1").start()
        time.sleep(3)
        before = time.process_time()
        time.sleep(10)
        return (time.process_time() - before) / 10


def stamp(token: Json) -> Json:
    return {"delay": time.monotonic() - token["sent"]}


def wait(token: Json) -> Json:
    time.sleep(IO_SECONDS)
    return token | {"by": _THIS_RUNNER}


_THIS_RUNNER = uuid.uuid4().hex


def host(address: dict[str, Any], function: str, options: dict[str, Any]) -> None:
    with wb.open(**address) as model:
        model.lane(function, function=globals()[function], reads="in", writes="out", **options)
        print("ready", flush=True)
        sys.stdin.read()


def _hosts(stack: ExitStack, count: int, *arguments: Any) -> None:
    for _ in range(count):
        process = stack.enter_context(beside(host, *arguments))
        expect(process.stdout and process.stdout.readline(), "ready\n")


def wake_delays(address: dict[str, Any]) -> list[float]:
    """From calling put in one process to a function running in another."""
    with ExitStack() as stack:
        _hosts(stack, 1, address, "stamp", {})
        model = stack.enter_context(wb.open(**address, run=False))
        for _ in range(100):
            time.sleep(0.071)
            model["in"].put({"sent": time.monotonic()})
        model.settle()
        return [token.data["delay"] for token in model["out"].query()]


def responsiveness(rounds: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        new = median(_start_seconds(str(folder / f"{n}.db")) for n in range(rounds))
        old = median(_start_seconds(str(folder / "0.db")) for _ in range(rounds))
        rows = [
            ("`import workbench` and `open`: a new model, an old one", f"{new:.2f} s, {old:.2f} s")
        ]
        stores = {"SQLite": lambda name: {"target": str(folder / f"{name}.db")}}
        if find_programs():
            url = stack.enter_context(PostgresServer()).url
            stores["PostgreSQL"] = lambda name: {"target": url, "name": name}
        for store, address in stores.items():
            rows.append((f"Idle, {store}", f"{apart(idle_share, address('idle')):.2%} of a core"))
            delays = wake_delays(address("wake"))
            cuts = f"{median(delays) * 1000:.0f} ms, {quantiles(delays, n=100)[98] * 1000:.0f} ms"
            rows.append((f"Another process's token wakes a lane, {store}: p50, p99", cuts))
    table("Starting, idling and waking", ["Measure", "Result"], rows)


def llm_shares(provider: str, url: str) -> tuple[float, float]:
    """Of the ideal rate: from the put to rest, and from the first wave's end to the last fire."""
    with wb.open() as model:
        model.use_llm(f"{provider}:local", base_url=url)
        model.set_budget(tokens_per_day=1e9)
        prompt = "Ticket ${input.data.n}"
        model.lane("ask", reads="in", llm=prompt, writes="out", concurrency=LLM_CONCURRENCY).start()
        model["in"].put({"n": -1})  # loads the SDK
        model.settle()
        tokens = [{"n": n} for n in range(LLM_CONCURRENCY * LLM_WAVES)]
        elapsed = seconds(lambda: (model["in"].put(tokens), model.settle()))
        expect(model["out"].count(), len(tokens) + 1)
        ended = model.events(types="fire.succeeded")["at"].iloc[LLM_CONCURRENCY:]
        return LLM_WAVES / elapsed, (LLM_WAVES - 1) / (ended.max() - ended.min()).total_seconds()


def llms(rounds: int) -> None:
    rows = []
    for provider in ("anthropic", "openai", "ollama"):
        command = [sys.executable, "-m", "tests.llm.servers", provider, "1"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip() if server.stdout else ""
                shares = [apart(llm_shares, provider, url) for _ in range(rounds)]
            finally:
                server.terminate()
        rows.append((provider, *(f"{median(column):.0%}" for column in zip(*shares, strict=True))))
    header = ["SDK", "Of the ideal rate, from cold", "Once the connections are open"]
    table("500 LLM fires at once, each answered in 1 s", header, rows)


def _rate_with(runners: int, url: str) -> tuple[float, float]:
    """Fires a second, and the share of them that the busiest runner made."""
    address = {"target": url, "name": uuid.uuid4().hex}
    with ExitStack() as stack:
        _hosts(stack, runners, address, "wait", {"concurrency": IO_CONCURRENCY * runners})
        model = stack.enter_context(wb.open(**address, run=False))
        time.sleep(1)
        tokens = [{"n": n} for n in range(IO_CONCURRENCY * IO_WAVES * runners)]
        elapsed = seconds(lambda: (model["in"].put(tokens), model.settle()))
        done = model["out"].tokens()
        expect(sorted(done["n"]), list(range(len(tokens))))
        return len(tokens) / elapsed, float(done["by"].value_counts(normalize=True).max())


def runners(rounds: int) -> None:
    if find_programs() is None:
        print("\nSeveral runners were left out: PostgreSQL is not installed.")
        return
    with PostgresServer() as server:
        found = {n: sorted(_rate_with(n, server.url) for _ in range(rounds)) for n in (1, 4)}
    middle = {count: runs[len(runs) // 2] for count, runs in found.items()}
    rows = [
        (count, f"{rate:,.0f}", f"{rate / middle[1][0]:.2f}", f"{share:.0%}")
        for count, (rate, share) in middle.items()
    ]
    header = ["Runners", "Fires/s", "To one", "Busiest runner's share"]
    table("A 100 ms function on PostgreSQL, 16 at once for each runner", header, rows)
