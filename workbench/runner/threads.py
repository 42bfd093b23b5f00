"""Threads that never keep Python from exiting, whatever a user's function is stuck in."""

import asyncio
import gc
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import uvloop

IDLE_SECONDS = 30
INTERRUPT_SECONDS = 0.25
YOUNG_OBJECTS = 50_000
T = TypeVar("T")


def collect_garbage_less_often() -> None:
    """At Python's own pace, hundreds of calls in flight spend a fifth of their time collecting."""
    young, *older = gc.get_threshold()
    if 0 < young < YOUNG_OBJECTS:
        gc.set_threshold(YOUNG_OBJECTS, *older)


class Pool:
    """Starts a thread whenever none is idle: the lanes' concurrency is the limit."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0
        self._closed = False

    def run(self, task: Callable[[], None]) -> None:
        if not self._take_idle():
            threading.Thread(target=self._work, name="workbench-function", daemon=True).start()
        self._tasks.put(task)

    def _take_idle(self) -> bool:
        with self._lock:
            found = self._idle > 0
            self._idle -= found
            return found

    def _work(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=IDLE_SECONDS)
            except Empty:
                if self._take_idle():
                    return
                continue
            if task is None:
                return
            task()
            del task
            with self._lock:
                if self._closed:
                    return
                self._idle += 1

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for _ in range(self._idle):
                self._tasks.put(None)


class Loop:
    """An event loop on its own thread, so that blocking calls work in a notebook too."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="workbench-loop", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_forever()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for it. An interrupt cancels it."""
        future = self.spawn(work)
        try:
            # An interrupt that lands just before a wait begins is seen only when that wait ends.
            while not future.done():
                wait([future], INTERRUPT_SECONDS)
            return future.result()
        finally:
            future.cancel()

    def close(self, timeout: float) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(timeout)
