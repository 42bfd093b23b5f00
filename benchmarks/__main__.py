"""Run the benchmarks, and print their tables as Markdown."""

import argparse
import os
import platform
import sqlite3
import tempfile

from benchmarks import (
    against_peers,
    agents,
    commands,
    gateway,
    mcp_queries,
    memory,
    past,
    shapes,
    size,
    tools,
    waiting,
)

SECTIONS = {
    "sqlite": against_peers.on_sqlite,
    "postgres": against_peers.on_postgres,
    "shapes": shapes.run,
    "size": size.run,
    "frames": size.frames,
    "waking": waiting.responsiveness,
    "llms": waiting.llms,
    "runners": waiting.runners,
    "rest": gateway.run,
    "mcp": mcp_queries.run,
    "commands": lambda rounds: commands.run(),  # it takes its own percentiles
    "tools": tools.run,
    "past": past.run,
    "agents": agents.run,
    "memory": memory.run,
}

parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of these")
options = parser.parse_args()
if unknown := set(options.sections) - SECTIONS.keys():
    parser.error(f"there is no section {unknown.pop()!r}")

print(
    f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}, "
    f"SQLite {sqlite3.sqlite_version}, {options.rounds} rounds"
)
with tempfile.TemporaryDirectory() as home:
    os.environ["WORKBENCH_HOME"] = home
    for name in options.sections or SECTIONS:
        SECTIONS[name](options.rounds)
