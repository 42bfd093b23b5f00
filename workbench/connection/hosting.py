"""Runs a notebook's functions for a model that a server holds."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, cast
from uuid import uuid4

import msgspec

from workbench.connection.protocol import Connection
from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.plan import Plan
from workbench.core.tokens import Binding, Token
from workbench.core.values import encode
from workbench.errors import StorageError, WorkbenchError
from workbench.kinds.protocol import Fire
from workbench.kinds.python import NotebookFunction, PythonAction, function_key
from workbench.nets.preview import Trial, summary
from workbench.runner.attempt import cancelled_within, overran
from workbench.runner.runner import CLOSING_SECONDS
from workbench.runner.threads import Loop, Pool

SLOTS = 256
RETRY_SECONDS = 0.5

log = logging.getLogger("workbench")
Json = dict[str, Any]


class FunctionHost:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._worker = connection, uuid4().hex
        self.functions: dict[Any, NotebookFunction] = {}
        self._actions: dict[Any, PythonAction] = {}
        self._changed = threading.Condition()
        self._serial = 0
        self._offered: list[Json] = []
        self._holding: set[int] = set()
        self._closing, self._refusal = False, ""
        self._pool, self._loop = Pool(), Loop()
        atexit.register(self.close)

    def hold(self, inscription: Inscription, function: NotebookFunction) -> None:
        key = function_key(inscription.id, function.source)
        self._actions[key] = PythonAction(inscription)
        self.functions[key] = function

    def _offers(self) -> list[Json]:
        held = list(self.functions.items())
        return [{"lane": k[1], "source": k[2]} for k, f in held if f.undefined_name() is None]

    def look_again(self) -> None:
        """Tell the server at once if this kernel can now run more, so that settle() waits."""
        if self._offers() != self._offered and not self._closing:
            serial = self._poll(None, seconds=0)
            self._pool.run(partial(self._keep_polling, serial))

    def _keep_polling(self, serial: int | None) -> None:
        while serial is not None:
            serial = self._poll(serial, seconds=3)

    def _poll(self, after: int | None, seconds: float) -> int | None:
        """Gives its serial; or None if a later poll has begun, and has given back its fires."""
        with self._changed:
            if after not in (None, self._serial):
                return None
            serial = self._serial = self._serial + 1
            self._offered = [] if self._closing else self._offers()
            asked = {"serial": serial, "offers": self._offered, "holding": list(self._holding)}
        try:
            reply = self._call("poll", slots=SLOTS, seconds=seconds, **asked)
        except WorkbenchError as error:
            if self._connection.closed:
                return None
            if not isinstance(error, StorageError) and str(error) != self._refusal:
                self._refusal = str(error)
                log.warning("This kernel's functions are not running: %s", error)
            time.sleep(RETRY_SECONDS)  # a refusal may be lifted, as an outage may end
            return serial
        self._refusal = ""
        with self._changed:
            if serial != self._serial:
                return None
            self._holding.update(fire["attempt"] for fire in reply["fires"])
        for fire in reply["fires"]:
            self._pool.run(partial(self._perform, fire))
        if reply["closing"]:
            time.sleep(RETRY_SECONDS)
        return serial

    def _call(self, verb: str, **arguments: Any) -> Any:
        return self._connection.call(f"work.{verb}", {"worker": self._worker, **arguments})

    def _perform(self, fire: Json) -> None:
        key, attempt = function_key(fire["lane"], fire["source"]), fire["attempt"]
        overdue = None
        if limit := fire["timeout"]:
            late = overran(limit, self._actions[key])
            overdue = threading.Timer(limit, self._end, (attempt, late))
            overdue.daemon = True
            overdue.start()
        outcome = self._run(key, _binding(fire))
        if overdue:
            overdue.cancel()
        self._end(attempt, outcome)

    def _run(self, key: Any, binding: Binding) -> Result | Fault | Outage:
        action, function = self._actions[key], self.functions[key]
        try:
            if function.is_async:
                here = SimpleNamespace(
                    binding=binding, resources=SimpleNamespace(local={key: function})
                )
                return self._loop.spawn(action.perform(cast(Fire, here))).result()
            return action.call(function, binding)
        except (Fault, Outage) as setback:
            return setback
        except BaseException:
            return cancelled_within()

    def preview(
        self, arguments: Mapping[str, Any], progress: Callable[[int], None] | None
    ) -> Json | None:
        """As lane.preview gives it; or None if this kernel does not hold the lane's function."""
        if all(key[1] != arguments.get("lane") for key in self.functions):
            return None
        asked = self._connection.call("work.preview", arguments)
        document = asked["inscription"]
        key = function_key(document["id"], document.get("action", {}).get("source"))
        if key not in self.functions:
            return None
        plan = Plan(document, 0, {"python": PythonAction})
        trials = [Trial(one) for one in msgspec.convert(asked["bindings"], list[Binding])]

        def attempt(trial: Trial) -> None:
            began = time.perf_counter()
            trial.outcome = self._run(key, trial.binding)
            trial.seconds = time.perf_counter() - began

        pool = ThreadPoolExecutor(1 if plan.single else plan.inscription.concurrency)
        try:
            for done, _ in enumerate(pool.map(attempt, trials), 1):
                if progress:
                    progress(done)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # an interrupt must not wait
        return summary(plan, trials, asked["waiting"])

    def _end(self, attempt: int, outcome: Result | Fault | Outage) -> None:
        while attempt in self._holding:
            try:
                self._report(attempt, outcome)
            except StorageError:
                time.sleep(RETRY_SECONDS)  # the server may be restarting
                continue
            except WorkbenchError as error:
                if isinstance(outcome, Result) and "attempt" not in error.facts:
                    outcome = Fault("bad_result", f"The server did not take the result. {error}")
                    continue
            with self._changed:
                self._holding.discard(attempt)
                self._changed.notify_all()

    def _report(self, attempt: int, outcome: Result | Fault | Outage) -> None:
        report = partial(self._call, attempt=attempt)
        if isinstance(outcome, Result):
            report("complete", result=outcome.value, each=outcome.each)
        elif isinstance(outcome, Outage):
            report("outage", reason=outcome.reason, message=outcome.message)
        else:
            about = {"code": outcome.code, "passing": outcome.passing, "facts": outcome.facts}
            report("fail", error=outcome.message, **about)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing = True
        if self._holding:
            self._poll(None, seconds=0)  # offer nothing more, while those in flight end
        with self._changed:
            self._serial += 1
            self._changed.wait_for(lambda: not self._holding, CLOSING_SECONDS)
            unfinished, self._holding = list(self._holding), set()
        with suppress(WorkbenchError):
            self._call("withdraw", holding=unfinished)
        self._pool.close()
        self._loop.close(1)


def _binding(fire: Json) -> Binding:
    def token(view: Json) -> Token:
        data = view["data"]
        return Token(0, view["_meta"]["id"], 0, "", 0, 0, "", "", "", "", encode(data), data)

    return {
        alias: [token(view) for view in bound] if isinstance(bound, list) else token(bound)
        for alias, bound in fire["inputs"].items()
    }
