"""From putting a token to its command running, and commands a second, beside a bare subprocess."""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from statistics import median, quantiles

import workbench as wb
from benchmarks.harness import expect, seconds, table
from tests.postgres import PostgresServer, find_programs
from tests.server.harness import Server

SAMPLES, BURST = 60, 300


def _delays(start: Callable[[str], object], folder: Path) -> list[float]:
    """The command opens a named pipe, so the moment at which it runs is seen with no polling."""
    pipe, delays, dice = folder / uuid.uuid4().hex, [], Random(0)
    os.mkfifo(pipe)
    for _ in range(SAMPLES + 1):
        time.sleep(0.1 + dice.random() / 20)  # out of step with anything periodic
        began = time.perf_counter()
        start(str(pipe))
        with pipe.open("rb") as opened:
            delays.append(time.perf_counter() - began)
            opened.read()
    return delays[1:]


def _row(label: str, delays: list[float], burst: float) -> list[object]:
    p50, p95 = median(delays) * 1000, quantiles(delays, n=20)[-1] * 1000
    return [label, f"{p50:.1f}", f"{p95:.1f}", f"{BURST / burst:,.0f}"]


def _bare(folder: Path) -> list[object]:
    started: list[subprocess.Popen[bytes]] = []
    delays = _delays(
        lambda pipe: started.append(subprocess.Popen(["cp", os.devnull, pipe])), folder
    )
    expect({process.wait() for process in started}, {0})
    burst = seconds(lambda: [subprocess.run(["true"], capture_output=True) for _ in range(BURST)])
    return _row("A bare subprocess, one at a time", delays, burst)


def _lanes(label: str, model: wb.Model, folder: Path, executor: str) -> list[object]:
    signal = ["cp", os.devnull, "${input.data.pipe}"]
    model.lane("signal", reads="signals", command=signal, executor=executor).start()
    delays = _delays(lambda pipe: model["signals"].put({"pipe": pipe}), folder)
    options = {"command": ["true"], "executor": executor, "concurrency": 8}
    model.lane("burst", reads="in", writes="out", **options).start()
    burst = seconds(lambda: (model["in"].put([{"n": n} for n in range(BURST)]), model.settle()))
    expect(model["out"].count(), BURST)
    return _row(label, delays, burst)


@contextmanager
def _remote_executor(server: Server) -> Iterator[None]:
    command = [sys.executable, "-m", "workbench.cli", "executor", "--gateway", server.url]
    env = os.environ | {"WORKBENCH_CREDENTIAL": server.credential("executor", name="box")}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def _rows(folder: Path) -> Iterator[list[object]]:
    yield _bare(folder)
    with wb.open(folder / "local.db") as model:
        yield _lanes("Local executor, SQLite", model, folder, "local")
    if find_programs():
        with PostgresServer() as postgres, wb.open(postgres.url, name="commands") as model:
            yield _lanes("Local executor, PostgreSQL", model, folder, "local")
    with ExitStack() as stack:
        server = stack.enter_context(Server(folder / "home", "commands"))
        stack.enter_context(_remote_executor(server))
        model = stack.enter_context(server.open("commands"))
        yield _lanes("Remote executor, with the put over REST", model, folder, "box")


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["", "Token to command, p50 ms", "p95 ms", "Commands a second"]
        table("Commands", header, _rows(Path(folder)))
        with wb.open(Path(folder, "cold.db")) as model:
            first = seconds(model.lane("first", command=["true"]).fire)
        print(f"\nThe first command, which waits for the local executor to start: {first:.2f} s")
