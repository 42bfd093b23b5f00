"""Asks free paths about the tokens that wait, in batches and on threads of its own."""

import logging
import math
from collections.abc import Collection
from functools import partial
from itertools import islice
from typing import NamedTuple

from workbench.core.plan import Plan
from workbench.core.tokens import Binding
from workbench.engine.binder import Binder
from workbench.engine.reader import Reader
from workbench.engine.recorder import Recorder
from workbench.engine.screening import Verdict
from workbench.engine.transaction import Transaction
from workbench.engine.writer import Writer
from workbench.errors import StorageError
from workbench.runner.free_path import UNSURE, LoadedPath
from workbench.runner.threads import Pool
from workbench.store import learned

BATCH = 1024
BATCH_BYTES = 8 * 1024 * 1024
REMEMBERED_VERDICTS = 50_000

log = logging.getLogger("workbench")


class _Request(NamedTuple):
    plan: Plan
    inputs: str
    binding: Binding


class _Desk:
    """What is known about one version of one lane."""

    def __init__(self, plan: Plan) -> None:
        self.version = plan.version
        self.path: LoadedPath | None = None
        self.verdicts: dict[str, Verdict] = {}
        self.failure = ""


class Screen:
    """Its state changes on the writer's thread only, but for the loading of a path."""

    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._reader, self._writer, self._pool = reader, writer, Pool()
        self._desks: dict[str, _Desk] = {}
        self._requests: dict[str, _Request] = {}
        self._unstarted: list[_Request] = []

    @property
    def busy(self) -> bool:
        return bool(self._requests)

    def failure(self, plan: Plan) -> str:
        """Why this process cannot use the lane's free path, if it has found that it cannot."""
        desk = self._desks.get(plan.id)
        return desk.failure if desk and desk.version == plan.version else ""

    def verdict(self, plan: Plan, inputs: str, binding: Binding) -> Verdict | None:
        desk = self._desks.get(plan.id)
        if desk is None or desk.version != plan.version:
            desk = self._desks[plan.id] = _Desk(plan)
        verdict = desk.verdicts.get(inputs)
        if verdict is None and desk.failure and desk.path is None:
            return UNSURE
        if verdict is None and plan.id not in self._requests:
            self._requests[plan.id] = request = _Request(plan, inputs, binding)
            self._unstarted.append(request)
        return verdict

    def forget(self, plan: Plan, inputs: str) -> None:
        self._desks[plan.id].verdicts.pop(inputs, None)

    def is_reading(self, places: Collection[str], but: str) -> bool:
        return any(
            step.place in places
            for lane, request in self._requests.items()
            if lane != but
            for step in request.plan.presets.taking
        )

    def judge(self, tx: Transaction) -> None:
        audits, tx.audits = tx.audits, []
        for audit in audits:
            desk = self._desks.get(audit.plan.id)
            # Loading would stall the writer, and an audit that goes uncounted biases nothing.
            if desk and desk.path and desk.version == audit.plan.version:
                desk.path.judge(tx, audit)

    def committed(self) -> None:
        """Only now can a snapshot see the tokens behind those that were asked about."""
        while self._unstarted:
            request = self._unstarted.pop()
            self._pool.run(partial(self._answer, self._desks[request.plan.id], request))

    def _answer(self, desk: _Desk, request: _Request) -> None:
        bindings, verdicts = {request.inputs: request.binding}, {}
        try:
            with self._reader.snapshot() as tx:
                spec = request.plan.free_path
                stored = learned.read(tx.session, spec.learned) if spec and not desk.path else None
                bindings |= _next_bindings(tx, request.plan, desk.verdicts)
            desk.path = desk.path or LoadedPath(request.plan, stored)
            verdicts = desk.path.verdicts(bindings, tx.now)
        except StorageError:
            pass  # the writer reports it, and the lane asks again
        except Exception as error:
            verdicts = dict.fromkeys(bindings, UNSURE)
            if not (desk.failure or self._writer.closing):
                log.warning("The free path of lane %r failed: %s", request.plan.id, error)
            desk.failure = f"Its free path failed here, so its action answers instead: {error}"
        delivery = self._writer.submit(partial(self._deliver, desk, request, verdicts))
        delivery.add_done_callback(lambda _: self._end(request))

    def _deliver(
        self, desk: _Desk, request: _Request, verdicts: dict[str, Verdict], tx: Transaction
    ) -> None:
        known = desk.verdicts
        for inputs in list(islice(known, max(len(known) - REMEMBERED_VERDICTS, 0))):
            del known[inputs]
        known |= verdicts
        self._end(request)
        tx.woken.add(request.plan.id)
        for step in request.plan.presets.taking:
            tx.woken.update(tx.arcs.consumers.get(step.place, ()))

    def _end(self, request: _Request) -> None:
        if self._requests.get(request.plan.id) is request:
            del self._requests[request.plan.id]

    def close(self) -> None:
        self._pool.close()


def _next_bindings(tx: Transaction, plan: Plan, known: Collection[str]) -> dict[str, Binding]:
    lane, bindings, size = tx.lanes[plan.id], dict[str, Binding](), 0
    if lane.version != plan.version or plan.presets.feeds_itself or not plan.presets.taking:
        return bindings
    binder = Binder(tx, lane, plan, expect=BATCH, effort=math.inf, screened=True)
    recorder = Recorder(tx, lane, plan, leased=False)
    for binding in islice(binder.bindings(), BATCH):
        binder.pass_over(binding)
        if (inputs := recorder.inputs(binding)) not in known:
            bindings[inputs] = binding
        size += sum(len(token.text) for token in recorder.own_tokens(binding))
        if size > BATCH_BYTES:
            break
    return bindings
