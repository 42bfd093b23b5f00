"""What a fire costs in a large model, beside the same fire in a small one."""

import resource
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

import workbench as wb
from benchmarks.harness import apart, expect, seconds, table

FIRES = 20_000
MILLION = 1_000_000
BATCH = 50_000


def _fill(place: wb.Place, count: int, *, live: bool) -> None:
    for start in range(0, count, BATCH):
        place.put([{"n": n, "live": live} for n in range(start, min(start + BATCH, count))])


def _idle_lanes(model: wb.Model) -> None:
    for n in range(1000):
        model.lane(f"idle{n}", reads=(f"from{n}", f"$.n == {n}"), writes=f"to{n}").start()


def _history(model: wb.Model, count: int) -> None:
    """Ten events for each token: its arrival, and nine fires."""
    for step in range(9):
        model.lane(f"old{step}", reads=f"h{step}", writes=f"h{step + 1}" if step < 8 else None)
    model.start()
    for _ in range(0, count // 10, BATCH):
        _fill(model["h0"], BATCH, live=True)
        model.settle()


MODELS: dict[str, Callable[[wb.Model], None]] = {
    "Nothing else": lambda model: None,
    "A million matching tokens wait": lambda model: _fill(model["in"], MILLION, live=True),
    "A million other tokens wait": lambda model: _fill(model["in"], MILLION, live=False),
    "1,000 idle lanes": _idle_lanes,
    "Ten million events": lambda model: _history(model, 10 * MILLION),
}


def build(name: str, path: str) -> None:
    warnings.simplefilter("ignore", wb.WorkbenchWarning)
    with wb.open(path) as model:
        # The capacity ends each round after the same number of fires, whatever else waits.
        reads, copy = ("in", "$.live == true"), {"n": "${input.data.n}"}
        lane = model.lane("timed", reads=reads, map=copy, writes="out", capacity=FIRES)
        MODELS[name](model)
        lane.start()
        model.settle()
        lane.stop()


def measure(path: str) -> dict[str, float]:
    warnings.simplefilter("ignore", wb.WorkbenchWarning)
    open_model = wb.open
    began = time.perf_counter()
    with open_model(path) as model:
        opened = time.perf_counter() - began
        lane, costs = model["timed"], []
        for _ in range(3):
            model["out"].delete("FROM $")
            _fill(model["in"], FIRES, live=True)
            costs.append(seconds(lambda: (lane.start(), model.settle())) / FIRES)
            lane.stop()
            expect(model["out"].count(), FIRES)
        lane.start()
        alone = []
        for token in model["out"].query("FROM $ LIMIT 200"):
            model["in"].put({"n": 0, "live": True})
            alone.append(seconds(lambda t=token: (model["out"].delete(t), model.settle())))  # type: ignore[misc]
        lane.stop()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"fire": median(costs), "alone": median(alone), "open": opened, "megabytes": peak}


def run(rounds: int) -> None:
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: str(Path(folder, f"{index}.db")) for index, name in enumerate(MODELS)}
        for name, path in paths.items():
            apart(build, name, path)
        for _ in range(rounds):
            for name, path in paths.items():
                found[name].append(apart(measure, path))
    figures = {
        name: {key: median(one[key] for one in runs) for key in runs[0]}
        for name, runs in found.items()
    }
    small = figures["Nothing else"]
    rows = [
        (
            name,
            f"{it['fire'] * 1e6:.1f}",
            f"{it['fire'] / small['fire']:.2f}",
            f"{it['alone'] / small['alone']:.2f}",
            f"{it['open'] * 1000:.0f}",
            f"{it['megabytes']:.0f}",
        )
        for name, it in figures.items()
    ]
    header = ["Model", "µs a fire", "To small", "A lone fire, to small", "Open, ms", "Peak MB"]
    table("Large models", header, rows)


def build_history(path: str) -> None:
    with wb.open(path) as model:
        _history(model, MILLION)


def frame_seconds(path: str, frame: str) -> float:
    import pandas  # noqa: F401 (a notebook has it already)

    with wb.open(path) as model:
        began = time.perf_counter()
        rows = len(getattr(model, frame)())
        elapsed = time.perf_counter() - began
    expect(rows // 1000, {"events": 1000, "fires": 900}[frame])
    return elapsed


def frames(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "history.db"))
        apart(build_history, path)
        rows = [
            (title, f"{median(apart(frame_seconds, path, frame) for _ in range(rounds)):.2f}")
            for title, frame in (("A million events", "events"), ("900,000 fires", "fires"))
        ]
    table("History as a DataFrame", ["Frame", "Seconds"], rows)
