"""Reading the past of a large model, and how that grows with the number of events."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import workbench as wb
from benchmarks.harness import apart, expect, seconds, table

SIZES = (100_000, 1_000_000)
STAGES = 4
BATCH = 5000


def _build(model: wb.Model, items: int) -> list[int]:
    for stage in range(STAGES):
        action = {"n": "${input.data.n + 1}", "text": "${input.data.text}"}
        model.lane(f"step {stage}", reads=f"p{stage}", map=action, writes=f"p{stage + 1}").start()
    ids = []
    for start in range(0, items, BATCH):
        ids += model["p0"].put(
            [{"n": n, "text": f"ticket {n}"} for n in range(start, start + BATCH)]
        )
        model.settle()
    return ids


def measure(events: int, rounds: int, url: str | None = None) -> dict[str, float]:
    """On SQLite, or on the PostgreSQL server at `url`."""
    items = events // (STAGES + 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        wb.open(url or Path(folder, "past.db"), name=Path(folder).name) as model,
    ):
        ids, last = _build(model, items), f"p{STAGES}"
        newest = model[last].query("FROM $ LIMIT 1")[0]
        unseen = iter(range(events, 0, -1))  # a moment that was asked about before is kept
        then = model.at(events // 2)
        then["p0"].count()
        work: dict[str, Callable[[], object]] = {
            "verify(), for scale": model.verify,
            "lane.history()": lambda: expect(len(model["step 1"].history()), items),
            "lineage, backward": lambda: expect(len(model.lineage(newest)), STAGES + 1),
            "lineage, forward": lambda: expect(len(model.lineage(ids[0], "forward")), STAGES + 1),
            "waiting_times()": lambda: expect(len(model.waiting_times()), items * STAGES),
            "bottlenecks()": lambda: expect(len(model.bottlenecks()), STAGES),
            "throughput()": lambda: expect(model.throughput().sum().sum(), items * STAGES),
            "spend()": model.spend,
            "at(), a later read": lambda: then[last].query("FROM $ LIMIT 10"),
            "at(), the first read": lambda: model.at(next(unseen)).places(),
            "fork()": lambda: model.fork().close(),
            "fork() of the middle": lambda: model.fork(at=events // 2).close(),
            "compare() with the middle": lambda: model.compare(then),
            "lane.compare()": lambda: model["step 1"].compare(1, 1),
            "export_ocel()": lambda: expect(
                model.export_ocel(Path(folder, "log.json"))["events"], events
            ),
        }
        return {name: median(seconds(job) for _ in range(rounds)) for name, job in work.items()}


def run(rounds: int) -> None:
    small, large = (apart(measure, size, rounds) for size in SIZES)
    table(
        "Reading the past, in seconds",
        ["Call", *(f"{size:,} events" for size in SIZES), "Growth"],
        ([n, f"{small[n]:.3f}", f"{large[n]:.3f}", f"{large[n] / small[n]:.1f}"] for n in small),
    )
