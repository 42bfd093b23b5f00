"""What notebooks and scripts do to a runner: interrupt it, and leave without closing."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import workbench as wb
from tests.faults.processes import until

ROWS = 3000


def interrupted(cell, delay):
    """Run a cell, and interrupt it as a kernel would. Says whether it was still running."""
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    running = True
    try:
        timer.start()
        cell()
        running = False
        time.sleep(30)
    except KeyboardInterrupt:
        timer.join()
        return running
    raise AssertionError("The interrupt was swallowed.")


def interrupt_additions(address, verb, folder, fractions):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with wb.open(**address) as model:
        model.lane("move", reads="in", writes="out").start()

        def cell_for(batch):
            rows, file = [{"batch": batch, "n": n} for n in range(ROWS)], folder / f"{batch}.json"
            file.write_text(json.dumps(rows))
            return lambda: model["in"].put(rows) if verb == "put" else model["in"].load(file)

        cell_for(-2)()
        model.settle(timeout=30)
        cell, began, hits = cell_for(-1), time.monotonic(), 0
        cell()
        usual = time.monotonic() - began
        for batch, fraction in enumerate(fractions):
            hits += interrupted(cell_for(batch), usual * fraction)
            model.settle(timeout=30)
            total = model["out"].count()
            assert total % ROWS == 0
        assert hits
        cell_for(len(fractions))()
        model.settle(timeout=30)
        assert set(model["out"].tokens()["batch"].value_counts()) == {ROWS}
        assert model["out"].count() > total
        model.verify()


@pytest.mark.parametrize("verb", ["put", "load"])
def test_an_interrupted_cell_adds_all_of_its_tokens_or_none(
    address, verb, tmp_path, spawn, rng, size
):
    fractions = [rng.random() for _ in range(size(5, 30))]

    assert spawn(interrupt_additions, address, verb, tmp_path, fractions).wait(200) == 0


def interrupt_waiting(address, verb, delays):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with wb.open(**address) as model:
        answering = threading.Event()
        model.use_llm(wb.MockLLM(lambda request: {"ok": answering.wait()}))
        lane = model.lane("ask", reads="in", llm="${input.data.n}", writes="out")
        model["in"].put([{"n": n} for n in range(30)])
        if verb == "settle":
            lane.start()
        cell = model.settle if verb == "settle" else lane.preview
        import pandas  # noqa: F401 (an interrupted import is not ours to survive)

        assert all(interrupted(cell, delay) for delay in delays)
        assert model["in"].count() == 30

        answering.set()
        cell()
        lane.start()
        model.settle(timeout=30)
        assert sorted(model["out"].tokens()["n"]) == list(range(30))
        model.verify()


@pytest.mark.parametrize("verb", ["settle", "preview"])
def test_an_interrupted_wait_leaves_the_model_working(address, verb, spawn, rng, size):
    delays = [rng.uniform(0, 0.05) for _ in range(size(8, 100))]

    assert spawn(interrupt_waiting, address, verb, delays).wait() == 0


def test_lanes_fire_while_a_cell_computes(model):
    model.lane("echo", function=lambda token: token, reads="in", writes="out")
    model["in"].put([{"n": n} for n in range(20)])

    until(lambda: sum(n * n for n in range(500_000)) and model["out"].count() == 20)


SCRIPT = """
import sys, threading, time
import workbench as wb

m = wb.open(sys.argv[1])
began = threading.Event()

@m.lane(reads="in", writes="out")
def slow(token):
    began.set()
    time.sleep(float(sys.argv[2]))
    return token

m["in"].put([{"n": n} for n in range(5)], key="n")
began.wait()
"""


@pytest.mark.parametrize("seconds", [0.2, 3600], ids=["short fire", "stuck fire"])
def test_a_script_that_never_closes_exits_cleanly_and_hands_its_work_back(tmp_path, seconds):
    script, path = tmp_path / "script.py", tmp_path / "model.db"
    script.write_text(SCRIPT)
    command = [sys.executable, script, path, str(seconds)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=50)

    assert (ended.returncode, ended.stderr) == (0, "")
    with wb.open(path, run=False) as model:
        assert model.in_flight().empty
        assert model.events(types="attempt.ended").empty
        assert model["in"].count() + model["out"].count() == 5
        assert bool(model["out"].count()) == (seconds < 1)
        model.verify()
