"""Asking a model about a moment of its past."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Annotated, Any

from pydantic import Field

from workbench.core.values import iso
from workbench.errors import Invalid, Refused, StorageError
from workbench.history.moment import Moment, locate
from workbench.operations import Context, Serial, find_operation, operation
from workbench.runner import Call, Runner

MOMENTS_KEPT = 4
"""For each model. Each holds a database connection."""

Time = Annotated[float, Field(allow_inf_nan=False)]


def read_only(event: int, what: str) -> Refused:
    return Refused(
        f"This is the model as it was at event {event}, which is read-only, so {what} is "
        "refused. To change or run it, take a fork() of it."
    )


class _Moments:
    """Those that were last asked about, so that each is replayed once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[int, tuple[Moment, Runner]] = OrderedDict()

    async def __aenter__(self) -> "_Moments":
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._kept:
            self._kept.popitem()[1][0].close()

    @contextmanager
    def visit(self, call: Call, event: int) -> Iterator[Call]:
        with self._lock:
            known = self._kept.pop(event, None)
            if known and not known[0].is_intact(call.tx):
                known[0].close()
                known = None
            moment, runner = known or _recall(call, event)
            try:
                with moment.snapshot() as tx:
                    self._kept[event] = moment, runner
                    # The caller's view is today's: a place restricted since is hidden then too.
                    yield Context(call.principal, runner, tx, call.progress)
            except StorageError:
                self._kept.pop(event, None)
                moment.close()
                raise
            finally:
                if len(self._kept) > MOMENTS_KEPT:
                    self._kept.popitem(last=False)[1][0].close()


def _recall(call: Call, event: int) -> tuple[Moment, Runner]:
    """A moment, and a likeness of the runner that has its settings and none of today's indexes."""
    moment, runner = Moment(call.runner.store, call.tx, locate(call.tx, event)), copy(call.runner)
    runner.store, runner.resources = copy(runner.store), copy(runner.resources)
    runner.store.name += f" at event {event}"
    runner.resources.setting = moment.catalog.settings.get  # type: ignore[method-assign, assignment]
    return moment, runner


@operation("history.moment", "read")
def moment(call: Call, event: Serial | None = None, time: Time | None = None) -> dict[str, Any]:
    """The last event by a `time`, in seconds since 1970, for history.ask. By default the latest."""
    found = locate(call.tx, event, time)
    return {"event": found.id, "at": iso(found.at)}


@operation("history.ask", "read")
def ask(call: Call, event: Serial, operation: str, arguments: dict[str, Any] | None = None) -> Any:
    """Run a reading operation, such as place.query, on the model as it was after an event."""
    step, runner = find_operation(operation), call.runner
    if step.mode != "read":
        raise read_only(event, operation)
    if operation in ("history.ask", "history.compare"):
        raise Invalid(f"{operation} names its own moments. Call it by itself.")
    if step.right != "read" and operation != "history.verify":
        # Such as one that shows a secret, which must not reach those who are offered only this.
        raise Invalid(f"{operation} tells only of the present. Call it by itself.")
    checked = step.check(call.principal, arguments or {})
    moments = runner.loop.spawn(runner.resources.shared(_Moments, _Moments)).result()
    with moments.visit(call, event) as then:
        step.authorize(then, checked)
        return step.run(then, checked)
