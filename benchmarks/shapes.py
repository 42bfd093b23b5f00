"""Nets of other shapes, beside a plain map lane. Each is timed from the first put to rest."""

import random
from collections.abc import Callable
from statistics import median
from typing import Any

import workbench as wb
from benchmarks.harness import apart, expect, seconds, table
from benchmarks.workload import Json, make_ticket

ITEMS = 100_000
COPY = {"id": "${input.data.id}", "body": "${input.data.body}"}
Shape = tuple[dict[str, list[Json]], list[int]]
"""The tokens for each place, and the ids that must reach "out", in order."""


def _tickets(count: int = ITEMS) -> list[Json]:
    return [make_ticket(number) for number in range(count)]


def plain(model: wb.Model) -> Shape:
    model.lane("copy", reads="in", map=COPY, writes="out")
    return {"in": _tickets()}, list(range(ITEMS))


def filtered(model: wb.Model) -> Shape:
    model.lane("copy", reads=("in", "$.id % 2 == 0"), map=COPY, writes="out")
    return {"in": _tickets()}, list(range(0, ITEMS, 2))


def ordered(model: wb.Model) -> Shape:
    model.lane("copy", reads=("in", "FROM $ ORDER BY $.id"), map=COPY, writes="out")
    return {"in": random.Random(1).sample(_tickets(), ITEMS)}, list(range(ITEMS))


def joined(model: wb.Model) -> Shape:
    reads = {"input": "in", "other": ("others", "$.id == ${input.data.id}")}
    model.lane("join", reads=reads, map={"id": "${other.data.id}"}, writes="out")
    return {"in": _tickets(), "others": _tickets()[::-1]}, list(range(ITEMS))


def fanned_out(model: wb.Model) -> Shape:
    model.lane("split", reads="in", fan_out="parts", writes="parts")
    model.lane("copy", reads="parts", map=COPY, writes="out")
    tickets = _tickets()
    bundles = [{"parts": tickets[start : start + 100]} for start in range(0, ITEMS, 100)]
    return {"in": bundles}, list(range(ITEMS))


def capacity_one(model: wb.Model) -> Shape:
    model.lane("admit", reads="in", map=COPY, writes="slot", capacity=1)
    model.lane("copy", reads="slot", map=COPY, writes="out")
    return {"in": _tickets(ITEMS // 4)}, list(range(ITEMS // 4))


def large(model: wb.Model) -> Shape:
    model.lane("copy", reads="in", map=COPY, writes="out")
    chance = random.Random(1)
    tokens = [{"id": number, "body": chance.randbytes(50_000).hex()} for number in range(2000)]
    return {"in": tokens}, list(range(2000))


SHAPES: dict[str, Callable[[wb.Model], Shape]] = {
    "One map lane": plain,
    "A filter that takes half": filtered,
    "`ORDER BY` over 100,000 shuffled tokens": ordered,
    "A join of 100,000 and 100,000, in opposite order": joined,
    "Fan-out by 100, then a map": fanned_out,
    "Two lanes through capacity 1": capacity_one,
    "100 KB tokens, all different": large,
}


def fires_per_second(shape: str, address: dict[str, Any]) -> float:
    with wb.open(**address) as model:
        tokens, wanted = SHAPES[shape](model)

        def work() -> None:
            for place, items in tokens.items():
                model[place].put(items)
            model.start()
            model.settle()

        elapsed = seconds(work)
        expect([token.data["id"] for token in model["out"].query()], wanted)
        return float(model.usage()["fires"].sum() / elapsed)


def run(rounds: int) -> None:
    rates = {s: median(apart(fires_per_second, s, {}) for _ in range(rounds)) for s in SHAPES}
    first = next(iter(rates.values()))
    rows = [(shape, f"{rate:,.0f}", f"{rate / first:.2f}") for shape, rate in rates.items()]
    table("Other shapes, submission included", ["Shape", "Fires/s", "To one map lane"], rows)
