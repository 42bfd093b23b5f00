"""Calls a script's function on an executor: the input comes on stdin, the result goes to stdout.

Usage: python -m workbench.tools.harness FUNCTION_AS_JSON SCRIPT [ARGUMENT...]
"""

import os
import sys
from collections.abc import Coroutine
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.core.outcome import Fault
from workbench.core.values import decode, encode
from workbench.tools.calling import bound_call, fault_of, result_of


def _call(function: dict[str, Any], path: Path, given: Any) -> Any:
    # Not "__main__": a script may also have a main block, for when it is run by itself.
    script = sys.modules["tool"] = ModuleType("tool")
    script.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(script))
    aliases = ["input"] if function["aliases"] is None else function["aliases"]
    returned = bound_call(
        getattr(script, function["name"]),
        aliases,
        [given] if len(aliases) == 1 else [given.get(alias) for alias in aliases],
        by_name=function["by_name"],
        frame=function["frame"],
    )()
    if isinstance(returned, Coroutine):
        import asyncio

        returned = asyncio.run(returned)
    return result_of(returned).value


def main() -> int:
    function, sys.argv = decode(sys.argv[1]), sys.argv[2:]
    # Whatever the function prints, also from C or through a child process, goes to stderr.
    results = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        given = decode(sys.stdin.buffer.read() or b"{}")
        answer, status = _call(function, Path(sys.argv[0]), given), 0
    except (Exception, SystemExit) as error:
        fault = error if isinstance(error, Fault) else fault_of(error, globals())
        answer = {"error": fault.message, "cause": fault.code, "passing": fault.passing}
        answer, status = answer | fault.facts, 1
    with results:
        results.write(encode(answer))
    return status


if __name__ == "__main__":
    sys.exit(main())
