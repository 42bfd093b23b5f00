"""Crystallizing an LLM lane end to end, on Banking77, whose labels stand in for the LLM.

    python -m benchmarks.crystal FOLDER [--embeddings] [--database URL]

The folder holds train.csv and test.csv, of Casanueva and others (2020), CC BY 4.0.
"""

import argparse
import csv
import random
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable
from pathlib import Path

import workbench as wb
from workbench.llm.mock import MockRequest

HISTORY = 10_000
PROMPT = "Give JSON {category} for: "


def read_tickets(folder: Path, seed: int) -> list[dict[str, str]]:
    rows: list[dict[str, str]] = []
    for name in ("train.csv", "test.csv"):
        with (folder / name).open(encoding="utf-8", newline="") as file:
            rows += csv.DictReader(file)
    random.Random(seed).shuffle(rows)
    return rows


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(m: wb.Model, rows: list[dict[str, str]], embeddings: bool) -> None:
    labels = {row["text"]: row["category"] for row in rows}
    tickets = [{"text": row["text"]} for row in rows]

    async def labeller(request: MockRequest) -> dict[str, str]:
        return {"category": labels[request.prompt.removeprefix(PROMPT)]}

    m.use_llm(wb.MockLLM(labeller))
    triage = m.lane("triage", reads="inbox", llm=PROMPT + "${input.data.text}", writes="sorted")
    m["inbox"].put(tickets[:HISTORY])
    triage.start()
    m.settle()

    learning = seconds_of(lambda: triage.crystallize(0.98, embeddings=embeddings))
    again = seconds_of(lambda: triage.crystallize(0.98, embeddings=embeddings))
    proposal = triage.crystallize(0.98, embeddings=embeddings).approve()
    print(f"learning: {learning:.1f} s, and {again * 1000:.0f} ms when asked again")
    print(f"proposal: coverage {proposal.coverage:.1%}, agreement >= {proposal.agreement:.1%}")

    def run(batch: list[dict[str, str]]) -> float:
        return seconds_of(lambda: (m["inbox"].put(batch), m.settle()))

    new = tickets[HISTORY:]
    took = run(new)
    results = triage.results().iloc[HISTORY:]
    free, sure = results[results["path"] == "free"], results["path"] != "llm"
    agreed = (free["category"] == free["text"].map(labels)).mean()
    print(f"{len(new):,} new tickets: sure of {sure.mean():.1%}, and {agreed:.1%} of those agreed")
    print(f"all of them, with loading and an instant LLM: {len(new) / took:,.0f} a second")

    # With the budget spent, all that moves is the free path's work.
    m.set_budget(tokens_per_day=0)
    before = m["sorted"].count()
    took = run(new * 5)
    answered = m["sorted"].count() - before
    print(
        f"in an outage: {len(new) * 5 / took:,.0f} tickets a second put and sorted, "
        f"{answered / took:,.0f} a second answered free"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embeddings", action="store_true")
    parser.add_argument("--database", help="a postgresql:// URL, in place of a SQLite file")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "Work is blocked", wb.WorkbenchWarning)
    with tempfile.TemporaryDirectory() as folder:
        name = f"crystal_{uuid.uuid4().hex}" if given.database else None
        with wb.open(given.database or Path(folder, "crystal.db"), name=name) as m:
            measure(m, read_tickets(given.folder, given.seed), given.embeddings)


if __name__ == "__main__":
    main()
