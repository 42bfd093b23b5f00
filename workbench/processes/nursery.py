"""Runs commands for an event loop, and lets none outlive its caller or this process."""

import asyncio
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path

from workbench.core.command import Command, Ending, Order
from workbench.processes.run import Run
from workbench.processes.tree import watch_over


class Nursery:
    def __init__(self, folder: Path, slots: int) -> None:
        self._folder, self.slots = folder, asyncio.Semaphore(slots)
        self.running: set[Run] = set()

    async def run(self, command: Command, env: Mapping[str, str], secrets: list[str]) -> Ending:
        """In a private folder. Cancelling this ends the command's whole process tree."""
        run = Run(Order(0, "", [command], secrets=secrets), env, None, self._folder)
        done: Future[Ending] = Future()
        done.set_running_or_notify_cancel()

        def perform() -> None:
            try:
                done.set_result(run.perform()[0])
            except Exception as error:
                done.set_exception(error)
            finally:
                self.running.discard(run)

        self.running.add(run)
        threading.Thread(target=perform, name="workbench-program", daemon=True).start()
        try:
            return await asyncio.wrap_future(done)
        finally:
            run.stop = "cancelled"


@asynccontextmanager
async def open_nursery(slots: int) -> AsyncIterator[Nursery]:
    folder = Path(tempfile.mkdtemp(prefix="workbench-programs-"))
    nursery, watcher = Nursery(folder, slots), watch_over(folder)
    try:
        yield nursery
    finally:
        # Without its line, the watcher ends whatever still runs, and removes the folder.
        if idle := not nursery.running:
            shutil.rmtree(folder, ignore_errors=True)
        await asyncio.to_thread(watcher.communicate, b"\n" if idle else b"")
