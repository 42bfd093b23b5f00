"""Running operations for the event loop, which must never wait for a database."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from workbench.connection.local import LocalConnection
from workbench.engine.reader import MAX_IDLE_SESSIONS
from workbench.operations import find_operation
from workbench.runner.threads import Pool

T = TypeVar("T")

# Each read holds a database connection, so few run at once. Long waits hold none.
_reading = ThreadPoolExecutor(2 * MAX_IDLE_SESSIONS, "workbench-read")
_waiting = Pool()


async def call(
    connection: LocalConnection,
    operation: str,
    arguments: Mapping[str, Any] | None = None,
    key: str | None = None,
) -> Any:
    step = find_operation(operation)
    if step.mode == "write":
        return await asyncio.wrap_future(connection.submit(step, arguments, key))
    on_thread = reading if step.mode == "read" else waiting
    return await on_thread(lambda: connection.call(operation, arguments, key=key))


async def reading(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_reading.submit(work))


async def waiting(work: Callable[[], T]) -> T:
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    _waiting.run(run)
    return await asyncio.wrap_future(done)
