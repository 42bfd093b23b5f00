"""Running a measurement in a process of its own, and printing tables."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def _command(function: Callable[..., Any], arguments: Sequence[Any]) -> list[str]:
    script = (
        f"import json, sys; from {function.__module__} import {function.__name__} as function; "
        "print(json.dumps(function(*json.loads(sys.argv[1]))))"
    )
    return [sys.executable, "-c", script, json.dumps(arguments)]


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, so that no cache or heap is carried in."""
    done = subprocess.run(_command(function, arguments), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@contextmanager
def beside(function: Callable[..., Any], *arguments: Any) -> Iterator["subprocess.Popen[str]"]:
    """Run a function in a new process, until the block ends and closes its standard input."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(_command(function, arguments), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.communicate(timeout=60)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"wrong result: {str(found)[:200]} instead of {str(wanted)[:200]}")


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
