"""How long the official MCP client waits for a query, over each transport."""

import statistics
import tempfile
import time
from pathlib import Path

import workbench as wb
from benchmarks.harness import expect, table
from tests.mcp_server.agent import Agent, over_http, over_stdio
from tests.server.harness import Server

SIZES = {"small": 100, "large": 100_000}
CALLS, SECONDS, FEWEST_CALLS = 100, 1, 7

# A name, a tool, its arguments, and how many rows it must give.
QUERIES = [
    ("First 20 tokens", "query_tokens", {}, 20),
    ("First 20 of the 1 in 4 that match", "query_tokens", {"arcql": "kind == 'k1'"}, 20),
    ("The one token with a text id", "query_tokens", {"arcql": "id == 'T{n}'"}, 1),
    ("The one token with a number", "query_tokens", {"arcql": "n == {n}"}, 1),
    ("The 10 tokens in a range", "query_tokens", {"arcql": "n < 10"}, 10),
    ("Top 20 by a field", "query_tokens", {"arcql": "ORDER BY n DESC"}, 20),
    ("A place's last 20 events", "event_trail", {}, 20),
]


def _fill(path: Path) -> None:
    with wb.open(path, run=False) as model:
        for place, size in reversed(SIZES.items()):
            rows = ({"id": f"T{n}", "n": n, "kind": f"k{n % 4}"} for n in range(size))
            model.add_place(place).put([row | {"text": "word " * 20} for row in rows])


def _milliseconds(agent: Agent, tool: str, arguments: dict, rows: int, rounds: int) -> str:
    times, deadline = [], time.monotonic() + SECONDS * rounds
    while len(times) < (CALLS * rounds if time.monotonic() < deadline else FEWEST_CALLS):
        # Another value each time, so that no answer can have been remembered.
        given = {name: text.format(n=len(times) % 100) for name, text in arguments.items()}
        began = time.perf_counter()
        result = agent.attempt(tool, **given)
        times.append(time.perf_counter() - began)
        expect(len(next(iter(result.structured_content.values()))), rows)
    return f"{statistics.median(times) * 1000:.1f} ({max(times) * 1000:.0f})"


def _measure(agent: Agent, rounds: int) -> list[list[str]]:
    agent.tools()
    return [
        [_milliseconds(agent, tool, given | {"place": place}, rows, rounds) for place in SIZES]
        for _, tool, given, rows in QUERIES
    ]


def run(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "queried.db")
        _fill(path)
        with over_stdio("--model", path) as agent:
            on_stdio = _measure(agent, rounds)
        with (
            Server(Path(folder, "home"), path) as server,
            over_http(server.url, server.credential("reader")) as agent,
        ):
            on_http = _measure(agent, rounds)
    columns = [f"{way}, {size:,} tokens" for way in ("stdio", "HTTP") for size in SIZES.values()]
    rows = ([query[0], *a, *b] for query, a, b in zip(QUERIES, on_stdio, on_http, strict=True))
    table("An MCP query, ms at p50 (and the slowest)", ["Query", *columns], rows)
