"""A connection to a model that this process has open."""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from workbench.assembly import Opened
from workbench.connection.protocol import FeedPage
from workbench.core.values import decode, iso
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.kinds.python import NotebookFunction, function_key
from workbench.operations import Context, Operation, Principal, find_operation, operation, owner
from workbench.operations.running import run, run_once
from workbench.runner import Call

_PAST_THE_END = 2**62 - 1


@operation("batch", None, "write")
def batch(call: Call, calls: list[tuple[str, dict[str, Any]]]) -> list[Any]:
    """Run several writing operations in one transaction: all of them, or none."""
    results = []
    for name, given in calls:
        step = find_operation(name)
        if step.mode != "write" or step.function is batch:
            raise Invalid(f"{name} cannot be part of a batch. Call it by itself.")
        results.append(run(step, call, step.check(call.principal, given)))
    return results


class LocalConnection:
    def __init__(self, opened: Opened, principal: Principal) -> None:
        self._opened, self.runner, self.principal = opened, opened.runner, principal
        self.name, self._is_owner = self.runner.store.name, principal == owner()

    @property
    def closed(self) -> bool:
        return self._opened.closed

    @property
    def is_scratch(self) -> bool:
        return self._opened._scratch is not None

    def acting_as(self, principal: Principal) -> "LocalConnection":
        """The same model, as someone who has been authenticated elsewhere sees it."""
        return LocalConnection(self._opened, principal)

    def call(
        self,
        operation: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Any:
        step, runner = find_operation(operation), self.runner
        if step.mode == "write":
            return runner.writer.call(self._job(step, arguments, key, progress))
        checked = self._checked(step, arguments)
        if key is not None and step.right != "read":
            raise Invalid(f"{operation} takes no idempotency key. Call it without one.")
        with runner.reader.snapshot() as tx:
            call = self._context(tx, progress)
            if step.mode == "read":
                return run(step, call, checked)
            step.authorize(call, checked)
        return step.run(call, checked)

    def submit(
        self, step: Operation, arguments: Mapping[str, Any] | None, key: str | None
    ) -> "Future[Any]":
        """Begin an operation in mode "write". The future is done once it has committed."""
        return self.runner.writer.submit(self._job(step, arguments, key, None))

    def _checked(self, step: Operation, arguments: Mapping[str, Any] | None) -> dict[str, Any]:
        if self.closed:
            raise Refused(f"The model {self.name!r} is closed. Open it again.")
        return step.check(self.principal, dict(arguments or {}))

    def _context(self, tx: Transaction, progress: Callable[[int], None] | None) -> Call:
        principal = self.principal if self._is_owner else self.principal.within(tx)
        return Context(principal, self.runner, tx, progress)

    def _job(
        self,
        step: Operation,
        arguments: Mapping[str, Any] | None,
        key: str | None,
        progress: Callable[[int], None] | None,
    ) -> Callable[[Transaction], Any]:
        checked = self._checked(step, arguments)

        def write(tx: Transaction) -> Any:
            call = self._context(tx, progress)
            return run(step, call, checked) if key is None else run_once(step, call, checked, key)

        return write

    def follow(
        self, cursor: str | None = None, *, timeout: float = 0, limit: int = 500
    ) -> FeedPage:
        runner, deadline = self.runner, time.monotonic() + timeout
        if cursor is None:
            latest = self.call("history.events", {"after": _PAST_THE_END})["latest"]
            return {"events": [], "cursor": str(latest)}
        if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < len(str(_PAST_THE_END))):
            raise Invalid(f"{cursor[:40]!r} is not a cursor. Pass on the one that follow() gave.")
        while True:
            tick = runner.writer.catalog.tick
            page = self.call("history.events", {"after": int(cursor), "limit": limit})
            cursor, columns = str(page["next"] or page["latest"]), page["columns"]
            left = deadline - time.monotonic()
            if columns["id"] or left <= 0:
                columns["detail"] = [decode(detail or "{}") for detail in columns["detail"]]
                columns["at"] = [iso(micros / 1e6) for micros in columns["at"]]
                rows = zip(*columns.values(), strict=True)
                return {
                    "events": [dict(zip(columns, r, strict=True)) for r in rows],
                    "cursor": cursor,
                }
            with runner.changed:
                if runner.writer.catalog.tick == tick and not runner.closed:
                    runner.changed.wait(left)

    @contextmanager
    def hosting(self, inscription: Mapping[str, Any], function: NotebookFunction) -> Iterator[None]:
        self.runner.resources.local[function_key(inscription["id"], function.source)] = function
        yield
        self.runner.look_again()

    def close(self, patience: float | None = None) -> None:
        self._opened.close(patience)
