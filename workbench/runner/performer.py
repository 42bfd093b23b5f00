"""Runs claimed actions, on threads or on the event loop, and reports how each ended."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from workbench.core.outcome import Fault, Outage, Result
from workbench.core.plan import Plan
from workbench.engine.claims import Abandoned, Claim, Crashed, Outcome, Report, Suspended
from workbench.engine.pump import FIRES_PER_LANE, PAUSED
from workbench.kinds.python import PythonAction
from workbench.runner.attempt import (
    Attempt,
    Services,
    action_of,
    cancelled_within,
    timed_out,
    unforeseen,
)
from workbench.runner.threads import Loop, Pool

# How much work a SINGLE Python lane takes at once. A crash repeats at most about this much.
BATCH_SECONDS = 0.05
FIRST_BATCH = 8


class Performer:
    def __init__(self, services: Services, loop: Loop) -> None:
        self.services, self._loop = services, loop
        self._report = services.writer.report
        self._pool = Pool()
        self._ahead: dict[Plan, int] = {}
        self._tasks: set[Future[None]] = set()
        self.stopping = False
        self.held: dict[int, Claim] = {}
        """The attempts whose ends are not committed yet."""

    def claims_ahead(self, plan: Plan) -> int:
        # A queued claim's time-out would run while it waits.
        if not isinstance(plan.effect, PythonAction) or plan.timeout:
            return 1
        return self._ahead.get(plan, 1)

    def start(self, claimed: list[Claim]) -> None:
        batches: dict[Any, list[Claim]] = {}
        for claim in claimed:
            self.held[claim.attempt] = claim
            batches.setdefault(claim.plan if claim.plan.single else claim.attempt, []).append(claim)
        for batch in batches.values():
            if self._runs_on_a_thread(batch[0].plan):
                self._pool.run(partial(self._call_in_turn, batch))
            else:
                task = self._loop.spawn(self._await_in_turn(batch))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    def _runs_on_a_thread(self, plan: Plan) -> bool:
        action = plan.effect
        resources = self.services.resources
        return isinstance(action, PythonAction) and not action.held(resources).is_async

    def _caller(self, plan: Plan) -> Callable[[Any], Result | Fault | Outage]:
        action = plan.effect
        assert isinstance(action, PythonAction)
        return partial(action.call, action.held(self.services.resources))

    def _call_in_turn(self, batch: list[Claim]) -> None:
        call, clock = self._caller(batch[0].plan), time.perf_counter
        began = clock()
        for position, claim in enumerate(batch):
            start = clock()
            if position and not self._may_go_on(claim, start - began):
                self._abandon(batch[position:])
                return
            outcome = call(claim.binding)
            report = Report(claim, outcome, clock() - start)
            if not self._ended(report, batch, position, began):
                return

    async def _await_in_turn(self, batch: list[Claim]) -> None:
        began = time.perf_counter()
        for position, claim in enumerate(batch):
            start = time.perf_counter()
            if position and not self._may_go_on(claim, start - began):
                self._abandon(batch[position:])
                return
            attempt = None
            try:
                attempt = Attempt(self.services, claim)
                outcome: Outcome = await attempt.run()
            except asyncio.CancelledError:
                outcome = self._cut_short(claim)
            except Exception as error:
                # Unreported, the claim would never end. The error's text has not been scrubbed.
                outcome = unforeseen(claim.plan, type(error).__name__)
            usage = attempt.usage if attempt else None
            report = Report(claim, outcome, time.perf_counter() - start, usage)
            if not self._ended(report, batch, position, began):
                return

    def _ended(self, report: Report, batch: list[Claim], position: int, began: float) -> bool:
        """Report one fire of a batch. Says whether the next one follows."""
        outcome, done = report.outcome, position + 1
        # A fire that will be tried again keeps its turn, so those behind it go back.
        keeps_turn = type(outcome) is not Result and not (
            isinstance(outcome, Fault) and not outcome.passing
        )
        if done == len(batch) and not keeps_turn:
            plan, each = report.claim.plan, (time.perf_counter() - began) / done
            most = min(max(self._ahead.get(plan, 1) * 4, FIRST_BATCH), FIRES_PER_LANE)
            self._ahead[plan] = max(1, min(most, int(BATCH_SECONDS / max(each, 1e-9))))
        self._report(report)
        if keeps_turn:
            self._abandon(batch[done:])
        return not keeps_turn

    def _may_go_on(self, claim: Claim, elapsed: float) -> bool:
        catalog = self.services.writer.catalog
        lane = catalog.lanes[claim.plan.id]
        if self.stopping or not lane.running or lane.version != claim.plan.version:
            return False
        if catalog.settings.get(PAUSED) and not lane.wiring.pause_exempt:
            return False
        # The function has turned slow, or its claims were taken back while this process froze.
        return elapsed < 20 * BATCH_SECONDS

    def _abandon(self, unstarted: list[Claim]) -> None:
        for claim in unstarted:
            self._ahead[claim.plan] = 1
        self.services.writer.report_all([Report(claim, Abandoned()) for claim in unstarted])

    def _cut_short(self, claim: Claim) -> Outcome:
        if not self.stopping:
            return cancelled_within()
        if action_of(claim.plan).may_repeat(self.services.resources):
            return Abandoned()
        return Crashed("its runner was closed")

    def end_overdue(self) -> None:
        """A thread cannot be stopped, but its attempt can be ended, and its late result refused."""
        for claim in list(self.held.values()):
            deadline = claim.progress.deadline
            if deadline and time.monotonic() > deadline and self._runs_on_a_thread(claim.plan):
                self._report(Report(claim, timed_out(claim.plan), claim.plan.timeout or 0.0))

    async def rehearse(self, claim: Claim) -> tuple[Attempt, Result | Fault | Outage]:
        """Run an action for a preview, with no claim behind it."""
        attempt = Attempt(self.services, claim, preview=True)
        if not self._runs_on_a_thread(claim.plan):
            outcome = await attempt.run()
            if isinstance(outcome, Suspended):
                outcome = Fault("no_preview", "A preview cannot wait for an answer. Use fire().")
            return attempt, outcome
        done: Future[Result | Fault | Outage] = Future()
        done.set_running_or_notify_cancel()
        self._pool.run(lambda: done.set_result(self._caller(claim.plan)(claim.binding)))
        return attempt, await asyncio.wrap_future(done)

    def give_up(self) -> None:
        """End every attempt that is still going."""
        for task in list(self._tasks):
            task.cancel()
        for claim in list(self.held.values()):
            self._report(Report(claim, self._cut_short(claim)))
        self._pool.close()
