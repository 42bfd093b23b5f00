"""Net Workbench beside LangGraph, DBOS and Temporal, in interleaved rounds."""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from statistics import median

from benchmarks.harness import table
from tests.postgres import PostgresServer, find_programs

# A name, the arguments of benchmarks.peers, and enough items for a run of a second or more.
ON_SQLITE = [
    ("Net Workbench, Python lanes", ["workbench", "--mode=python"], 10_000),
    ("Net Workbench, map lanes", ["workbench", "--mode=map"], 20_000),
    ("LangGraph", ["langgraph"], 500),
    ("DBOS", ["dbos"], 500),
]
TEMPORAL = [
    ("Temporal, local activities", ["temporal", "--mode=local"], 300),
    ("Temporal, activities", ["temporal", "--mode=activity"], 100),
]
LATENCY_ITEMS = 200
Entrant = tuple[str, list[str], int]


def _measure(arguments: list[str], workload: str, items: int) -> float:
    peer, *options = arguments
    command = [sys.executable, "-m", "benchmarks.peers", peer, workload, f"--items={items}"]
    output = subprocess.run([*command, *options], stdout=subprocess.PIPE, check=True).stdout
    report = json.loads(output.splitlines()[-1])
    return float(report["steps_per_s" if workload == "pipeline" else "p50_ms"])


def _compare(title: str, entrants: list[Entrant], rounds: int) -> None:
    rates, delays = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for name, arguments, items in entrants:
            rates[name].append(_measure(arguments, "pipeline", items))
            delays[name].append(_measure(arguments, "latency", min(items, LATENCY_ITEMS)))
    rivals = [name for name in rates if name in ("LangGraph", "DBOS")]
    best_rate = max(median(rates[name]) for name in rivals)
    best_delay = min(median(delays[name]) for name in rivals)
    header = ["Runtime", "Steps/s (range)", "To best peer", "One item, p50 ms", "To best peer"]
    rows = [
        (
            name,
            f"{median(rate):,.0f} ({min(rate):,.0f} to {max(rate):,.0f})",
            f"{median(rate) / best_rate:.1f}",
            f"{median(delays[name]):.2f}",
            f"{median(delays[name]) / best_delay:.2f}",
        )
        for name, rate in rates.items()
    ]
    table(title, header, rows)


def on_sqlite(rounds: int) -> None:
    has_temporal = os.environ.get("TEMPORAL_BIN") or shutil.which("temporal")
    _compare("Five steps per item, SQLite", ON_SQLITE + (TEMPORAL if has_temporal else []), rounds)
    if not has_temporal:
        print("\nTemporal was left out: put its CLI on PATH, or name it in TEMPORAL_BIN.")


def on_postgres(rounds: int) -> None:
    if find_programs() is None:
        print("\nPostgreSQL was left out: it is not installed.")
        return
    with PostgresServer() as server:
        entrants = [
            (name, [*arguments, f"--db={server.url}"], items)
            for name, arguments, items in ON_SQLITE
            if name != "LangGraph"
        ]
        _compare("Five steps per item, PostgreSQL", entrants, rounds)
