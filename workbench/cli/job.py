"""One run of a net: check, deploy and load, let it settle, and export."""

import shutil
import signal
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench import api
from workbench.api.feedback import warn
from workbench.api.reports import Settled
from workbench.cli.models import store_of
from workbench.cli.output import say
from workbench.cli.transfers import check_exports, check_places, read_loads, report_load, transfers
from workbench.core.plan import PURE_KINDS
from workbench.errors import Invalid, Refused, Timeout, WorkbenchError, WorkbenchWarning, counted
from workbench.formats import read_net


class Job:
    """Building one reads and checks every file."""

    def __init__(
        self,
        file: Path,
        loads: Sequence[str],
        exports: Sequence[str],
        options: Sequence[str],
        llm: str | None,
        base_url: str | None,
    ) -> None:
        if base_url and not llm:
            raise Invalid("--base-url says where an LLM is served. Name the LLM with --llm.")
        self._llm = {"llm": llm, "base_url": base_url} if llm else None
        self._net = read_net(file)
        self._loads, self._exports = transfers("--load", loads), transfers("--export", exports)
        check_exports(self._exports, [file, *(load.path for load in self._loads)])
        self._files = read_loads(self._loads, options)
        self._worth_keeping = False

    def run(self, model: str | None, name: str | None, timeout: float | None) -> None:
        if timeout is not None and not timeout > 0:
            raise Invalid("--timeout is a number of seconds above 0.")
        if name and not model:
            raise Invalid(
                "--name goes with --model postgresql://... To keep the work, use --model."
            )
        with _terminating_as_interrupt():
            if model:
                self._run_in(model, store_of(model, name).name, timeout, kept=True)
            else:
                self._run_in_scratch(timeout)

    def _run_in_scratch(self, timeout: float | None) -> None:
        path = Path(tempfile.mkdtemp(prefix="workbench-run-"), "run.db")
        try:
            self._run_in(str(path), None, timeout, kept=False)
            self._worth_keeping = False
        finally:
            if self._worth_keeping:
                warn(f"The work so far is kept. To go on, run this again with --model {path}")
            else:
                shutil.rmtree(path.parent)

    def _run_in(self, target: str, name: str | None, timeout: float | None, kept: bool) -> None:
        with api.open(target, name=name, run=False) as model:
            self._prepare(model)
        try:
            # Closing lets the fires in flight end, so the exports have their answers too.
            with api.open(target, name=name) as model:
                settled = _settle(model, timeout)
            say(repr(settled))
            _refuse_unfinished(settled, kept)
        finally:
            with api.open(target, name=name, run=False) as model:
                self._export(model)

    def _prepare(self, model: api.Model) -> None:
        call, net = model.connection.call, self._net
        check_places(self._loads + self._exports, {*net.places, *call("model.ids")["places"]})
        steps: list[tuple[str, dict[str, Any]]] = [
            *([("model.use_llm", self._llm)] if self._llm else []),
            *(("lane.deploy", {"inscription": lane}) for lane in net.inscriptions),
            *(("place.add", {"place": id, "label": label}) for id, label in net.places.items()),
        ]
        if net.name:
            drawing = {"members": [*net.places, *net.lanes], "description": net.description}
            steps.append(("net.draw", {"net": net.name, **drawing}))
        loading = [("place.load", arguments) for arguments, _ in self._files]
        results = call("batch", {"calls": steps + loading})
        for (operation, _), result in zip(steps, results, strict=False):
            for warning in result.get("warnings", ()) if operation == "lane.deploy" else ():
                warn(warning)
            if operation == "lane.deploy" and result["outcome"] == "superseded":
                warn(
                    f"Lane {result['id']!r} stays at version {result['version']}, which is newer "
                    "than the file's. To go back, call its rollback()."
                )
        for (arguments, notes), result in zip(self._files, results[len(steps) :], strict=True):
            say(report_load(arguments, notes, result, "--option again=true"))
        self._files.clear()
        call("model.try_again")
        for lane in call("model.readiness"):
            if lane["lane"] in net.lanes and lane["reason"] in ("no_provider", "no_host"):
                hint = " Here, --llm chooses the LLM." if "use_llm" in lane["why"] else ""
                raise Refused(f"Nothing was run. Lane {lane['lane']!r}: {lane['why']}{hint}")
        call("batch", {"calls": [("lane.start", {"lane": lane}) for lane in net.lanes]})

    def _export(self, model: api.Model) -> None:
        """One file that cannot be written does not cost the others."""
        self._worth_keeping = any(
            lane["fires"] > lane["failures"] or lane["calls"]
            for lane in model.connection.call("history.usage")
            if lane["kind"] not in PURE_KINDS
        )
        problems = []
        for place, path in self._exports:
            try:
                count = model[place].export(path)
                say(f"Exported {counted(count, 'token')} from {place!r} to {path}.")
            except WorkbenchError as error:
                problems.append(str(error))
        if problems:
            raise Refused(" ".join(problems))


def _settle(model: api.Model, timeout: float | None) -> Settled:
    try:
        with warnings.catch_warnings(action="ignore", category=WorkbenchWarning):
            return model.settle(timeout)
    except Timeout as error:
        say(repr(Settled(error.facts["lanes"])))
        raise Timeout(f"The work was not done after {timeout:g} s. Raise --timeout.") from None


def _refuse_unfinished(settled: Settled, kept: bool) -> None:
    causes = settled.blocked
    for row in settled.rows:
        # In a scratch model, that tick never comes.
        if not kept and row["reason"] == "schedule" and (row["waiting"] or not row["done"]):
            causes.setdefault(row["lane"], row["why"])
    if causes:
        lanes = " ".join(f"Lane {lane!r}: {why}" for lane, why in causes.items())
        raise Refused(f"Work is left blocked. {lanes}")


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """A scheduler or a container ends a job with SIGTERM, and that must export too."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
