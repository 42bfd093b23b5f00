"""The protocol for work with effects: claim, checkpoint, then complete, fail, suspend or abandon.

Each attempt has an id of its own, and a report on an attempt that no longer holds its claim is
refused. That is the fence.
"""

import math
import time
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from workbench.core import events
from workbench.core.outcome import Fault, Outage, Result, Usage
from workbench.core.plan import Plan
from workbench.core.tokens import LANE_AUTHOR, Binding, Token
from workbench.core.values import decode, encode, shorten
from workbench.engine.recorder import AT_FIRST, Recorder, forget_seen, mark_seen, still_waiting
from workbench.engine.screening import FREE, Audit
from workbench.engine.state import Hold, LaneState, Progress, Totals
from workbench.engine.tokens import put, read_versions
from workbench.engine.transaction import Transaction
from workbench.errors import Refused
from workbench.store import statements
from workbench.store.session import Row, Session

MAX_CRASHES = 3
MAX_HOLD_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 3600

_decode_progress = msgspec.json.Decoder(Progress).decode


class Claim(Struct, gc=False):
    attempt: int
    plan: Plan
    binding: Binding
    started: float
    inputs: str
    progress: Progress


class Abandoned(Struct):
    """The action never started, or was cut short and may safely run again."""


class Crashed(Struct):
    """The worker vanished, so nobody knows how far the action got."""

    why: str = "its worker died"


class Suspended(Struct):
    """The fire keeps its tokens, and goes on when `place` gets a token that matches."""

    place: str
    arcql: str
    saved: Any = None
    correlation: str = ""
    """Only a token with this correlation id wakes it, and that token is taken."""
    request: tuple[str, dict[str, Any]] | None = None
    """A place, and a token to put there in the same transaction."""
    seconds: float = math.inf
    """After this long it goes on unanswered."""
    task: int = 0
    """A token in `place`. With one, it wakes when an agent has finished with that token."""


Outcome = Result | Fault | Outage | Abandoned | Crashed | Suspended


class Report(Struct, gc=False):
    claim: Claim
    outcome: Outcome
    duration: float = 0.0
    usage: Usage | None = None


def progress_of(row: Row) -> Progress:
    return _decode_progress(row[7]) if row[7] else AT_FIRST


def read_binding(session: Session, inputs: str) -> Binding:
    bound = decode(inputs or "{}")
    seqs = [seq for one in bound.values() for seq in (one if type(one) is list else [one])]
    tokens = read_versions(session, seqs)
    return {
        alias: [tokens[seq] for seq in one] if type(one) is list else tokens[one]
        for alias, one in bound.items()
    }


def read_claim(tx: Transaction, row: Row) -> Claim:
    attempt, lane, version, _, started, _, inputs, _ = row
    binding = read_binding(tx.session, inputs)
    return Claim(attempt, tx.plan(lane, version), binding, started, inputs, progress_of(row))


def claim(
    tx: Transaction,
    lane: LaneState,
    recorder: Recorder,
    plan: Plan,
    binding: Binding,
    worker: str,
    progress: Progress = AT_FIRST,
) -> Claim:
    own = recorder.own_tokens(binding)
    if plan.presets.progress == "consume":
        for token in own:
            tx.lease(token)
    else:
        mark_seen(tx, plan, own)
    return _begin(
        tx, lane, Claim(0, plan, binding, tx.now, recorder.inputs(binding), progress), worker
    )


def leave_for_guest(tx: Transaction, lane: LaneState) -> None:
    """Turn the claim just made into a waiting fire, for the first worker that can run it."""
    attempt, name, version, _, started, _, inputs, progress = tx.claims.pop()
    tx.claims.append((attempt, name, version, "", started, tx.now, inputs, progress))
    lane.working, lane.waiting = lane.working - 1, lane.waiting + 1
    lane.retry_at, lane.retry_set = tx.now, tx.now


def resume(tx: Transaction, lane: LaneState, row: Row, worker: str) -> Claim:
    tx.session.run(statements.end_claims, attempts=[row[0]])
    lane.waiting -= 1
    return _begin(tx, lane, read_claim(tx, row), worker)


def _begin(tx: Transaction, lane: LaneState, claim: Claim, worker: str) -> Claim:
    plan = claim.plan
    attempt = claim.attempt = tx.last_attempt = tx.last_attempt + 1
    if timeout := plan.timeout:
        claim.progress = replace(claim.progress, deadline=time.monotonic() + timeout)
    progress = "" if claim.progress is AT_FIRST else encode(claim.progress)
    tx.claims.append(
        (attempt, plan.id, plan.version, worker, claim.started, 0.0, claim.inputs, progress)
    )
    lane.working += 1
    return claim


def checkpoint(tx: Transaction, claim: Claim, saved: Any) -> Progress:
    if not tx.session.column(statements.held_attempts, attempts=[claim.attempt]):
        raise fenced(claim.attempt)
    progress = replace(claim.progress, saved=saved)
    tx.session.run(statements.save_progress, of_attempt=claim.attempt, progress=encode(progress))
    tx.wrote = True
    return progress


def transcript_to(session: Session, last: int) -> list[events.Event]:
    """The events of one agent's steps, up to `last`. Each names the one before it."""
    chain = []
    while last:
        chain.append(events.Event._make(session.rows(statements.read_events, ids=[last])[0]))
        last = chain[-1].details()["previous"]
    return chain[::-1]


def cancelled(by: str, **facts: Any) -> Fault:
    message = f"It was cancelled by {by}. Call retry() to run it again."
    return Fault("cancelled", message, outcome="unknown", **facts)


def fenced(attempt: int) -> Refused:
    return Refused(
        f"Attempt {attempt} no longer holds its claim, so its work is not accepted. Claim again.",
        attempt=attempt,
    )


def conclude(tx: Transaction, reports: Iterable[Report]) -> list[int]:
    """Apply the reports whose attempts still hold their claims. Gives those attempts."""
    by_attempt: dict[int, Report] = {}
    for report in reports:
        by_attempt.setdefault(report.claim.attempt, report)
    held = tx.session.column(statements.take_claims, attempts=list(by_attempt))
    tx.concluded.update(by_attempt)
    recorders: dict[Plan, Recorder] = {}
    for attempt in sorted(held):
        report = by_attempt.pop(attempt)
        claim, outcome = report.claim, report.outcome
        plan = claim.plan
        lane = tx.lanes[plan.id]
        lane.working -= 1
        recorder = recorders.get(plan)
        if recorder is None:
            recorder = recorders[plan] = Recorder(tx, lane, plan, leased=True)
            tx.woken.add(plan.id)
            tx.drained.update(lane.wiring.writes)
            if plan.kind == "agent":  # whoever delegated the task may be waiting for its end
                for place in lane.wiring.reads.values():
                    tx.woken.update(tx.arcs.readers.get(place, ()))
        progress = claim.progress
        if progress.usage.llm:
            progress = replace(progress, last_usage=report.usage or Usage())
        if report.usage:
            recorder.count(Totals(usage=report.usage))
            progress = replace(progress, usage=progress.usage + report.usage)
        if (lane.hold or lane.throttle) and isinstance(outcome, Result | Fault):
            _recover_from_outage(lane, plan)
        if type(outcome) is Result:
            duration = tx.now - claim.started if progress.first_attempt else report.duration
            recorder.succeed(claim.binding, outcome, duration, progress)
            if progress.free:
                tx.audits.append(Audit(plan, claim.binding, progress.free, outcome))
        else:
            _Setback(tx, lane, recorder, report, progress).apply()
    for recorder in recorders.values():
        recorder.close()
    for late in by_attempt.values():
        if late.usage:  # the result is refused, but the money is spent
            plan = late.claim.plan
            Recorder(tx, tx.lanes[plan.id], plan, leased=True).count(Totals(usage=late.usage))
    return held


def _recover_from_outage(lane: LaneState, plan: Plan) -> None:
    if lane.hold and lane.hold.until:
        return  # a fire from before the outage says nothing about its end
    if lane.hold and lane.hold.reason != "rate_limit":
        lane.throttle = 0
    lane.hold = None
    if lane.throttle:
        lane.throttle = lane.throttle + 0.25 if lane.throttle < plan.inscription.concurrency else 0


class _Setback:
    """An attempt that ended without a result."""

    def __init__(
        self,
        tx: Transaction,
        lane: LaneState,
        recorder: Recorder,
        report: Report,
        progress: Progress,
    ) -> None:
        self._tx, self._lane, self._recorder, self._report = tx, lane, recorder, report
        self._claim, self._plan, self._progress = report.claim, report.claim.plan, progress

    def apply(self) -> None:
        match outcome := self._report.outcome:
            case Fault():
                self._faulted(outcome)
            case Outage(reason="paused"):
                self._give_back()
            case Outage():
                self._outage(outcome)
            case Crashed():
                self._crashed(outcome)
            case Suspended():
                self._suspend(outcome)
            case _:
                if self._report.usage:
                    self._note("abandoned", "The attempt was cut short.")
                self._give_back()

    def _faulted(self, fault: Fault) -> None:
        if fault.passing and self._progress.free:
            self._skip_audit(fault, self._progress.free)
            return
        failures = self._progress.failures + 1
        if not fault.passing or failures >= self._plan.retry.max_attempts:
            self._fail(fault)
            return
        self._note(fault.code, fault.message)
        self._progress = replace(self._progress, failures=failures)
        asked = min(fault.facts.get("retry_after") or 0, MAX_RETRY_AFTER_SECONDS)
        self._give_back(max(self._plan.retry.delay(failures), asked))

    def _skip_audit(self, fault: Fault, free: Result) -> None:
        """Being drawn for an audit must not cost a sure token its answer."""
        self._note(fault.code, fault.message)
        progress = replace(self._progress, path=FREE, unaudited=True)
        self._recorder.succeed(self._claim.binding, free, self._report.duration, progress)

    def _crashed(self, crash: Crashed) -> None:
        crashes = self._progress.crashes + 1
        if by := self._progress.cancelled_by:
            self._fail(cancelled(by))
        elif self._plan.effect and not self._plan.effect.may_repeat(self._tx):
            message = (
                f"Nobody knows whether the action took effect: {crash.why}. Check, then call "
                "retry(). If repeating it is harmless, set 'idempotent' on the lane."
            )
            self._fail(Fault("interrupted", message, outcome="unknown"))
        elif crashes >= MAX_CRASHES:
            message = f"The fire was cut short {crashes} times: {crash.why}. Check its input."
            self._fail(Fault("crashed", message), park=True)
        else:
            self._note("crashed", f"The fire was cut short: {crash.why}.")
            self._progress = replace(self._progress, crashes=crashes)
            self._give_back()

    def _outage(self, outage: Outage) -> None:
        tx, lane, hold = self._tx, self._lane, self._lane.hold
        known = hold is not None and hold.until > 0
        if hold is None or self._report.usage:
            self._note(outage.reason, outage.message)
        if lane.version == self._plan.version:
            streak = hold.streak + (not known) if hold else 1
            delay = min(0.25 * 2 ** min(streak, 10), MAX_HOLD_SECONDS)
            if outage.retry_after is not None:
                # Never at once: a server that keeps answering "0" would have the lane spin.
                soonest = min(0.01 * streak, MAX_HOLD_SECONDS)
                delay = min(max(outage.retry_after, soonest), MAX_RETRY_AFTER_SECONDS)
            until = max(tx.now + delay, hold.until if hold else 0)
            lane.hold = Hold(outage.reason, shorten(outage.message, 600), tx.now, until, streak)
            if not known:
                slowed = outage.reason == "rate_limit"
                lane.throttle = max(1, (lane.throttle or lane.working + 1) / 2) if slowed else 1
        if self._progress.by and not self._progress.transcript:
            release(tx, lane, self._recorder, self._claim)
        else:
            self._give_back()

    def _suspend(self, request: Suspended) -> None:
        tx, lane = self._tx, self._lane
        for place in (request.place, *(request.request or ())[:1]):
            if not tx.places.peek(place):
                self._outage(Outage("no_provider", f"There is no place {place!r}. Add it again."))
                return
        self._progress = replace(
            self._progress,
            saved=request.saved,
            awaits=(request.place, request.arcql),
            correlation=request.correlation,
            task=request.task,
            woken_by=None,
        )
        self._wait(tx.now + request.seconds)
        # With no request, from the start of the place: the answer may have come first.
        after = lane.awaits.get(request.place, tx.last_version) if request.request else 0
        lane.awaits = lane.awaits | {request.place: after}
        tx.rewire()
        self._note("suspended", f"Waiting for a token in {request.place!r}.", events.FIRE_SUSPENDED)
        if request.request:
            put(tx, request.request[0], [request.request[1]], LANE_AUTHOR + lane.id)

    def _fail(self, fault: Fault, park: bool = False) -> None:
        claim, progress = self._claim, self._progress
        duration = self._tx.now - claim.started if progress.first_attempt else self._report.duration
        self._recorder.fail(claim.binding, fault, duration, progress, park=park)

    def _give_back(self, delay: float = 0.0) -> None:
        """Keep the fire for a later attempt if it has anything to remember, or free its tokens."""
        lane, progress = self._lane, self._progress
        wanted = lane.version == self._plan.version and (lane.running or bool(progress.by))
        remembers = progress.failures or progress.crashes or progress.tick or progress.usage.calls
        if not lane.removed and (progress.saved is not None or (wanted and remembers)):
            self._wait(self._tx.now + delay)
        else:
            release(self._tx, lane, self._recorder, self._claim)

    def _wait(self, until: float) -> None:
        tx, lane, claim, plan = self._tx, self._lane, self._claim, self._plan
        first = self._progress.first_attempt or claim.attempt
        progress = encode(replace(self._progress, first_attempt=first))
        tx.last_attempt += 1
        about = (tx.last_attempt, plan.id, plan.version, "")
        tx.claims.append((*about, claim.started, until, claim.inputs, progress))
        lane.waiting += 1
        if until < math.inf:
            lane.retry_at, lane.retry_set = min(lane.retry_at or until, until), tx.now

    def _note(self, cause: str, message: str, kind: str = events.ATTEMPT_ENDED) -> None:
        claim, plan = self._claim, self._plan
        detail: dict[str, Any] = {"error": shorten(message), "cause": cause}
        detail["kept"] = list(claim.binding)
        if self._report.usage:
            detail["usage"] = self._report.usage
        self._tx.record(
            kind,
            self._progress.by or LANE_AUTHOR + plan.id,
            lane=plan.id,
            version=plan.version,
            place=plan.presets.first.place if plan.presets.first else "",
            token=next((token.id for token in self._recorder.own_tokens(claim.binding)), 0),
            inputs=decode(claim.inputs),
            duration=self._report.duration,
            detail=detail,
        )


def release(tx: Transaction, lane: LaneState, recorder: Recorder, claim: Claim) -> None:
    """Undo a claim whose row is already gone."""
    own: list[Token] = recorder.own_tokens(claim.binding)
    if claim.plan.presets.progress == "consume":
        for token in own:
            tx.release(token)
    elif own:
        forget_seen(tx, lane, still_waiting(tx, own))
    tx.wrote = True


def withdraw_waiting(tx: Transaction, attempt: int) -> bool:
    """Free the tokens of one waiting fire. False if it waits no longer."""
    tx.flush()
    row = tx.session.row(statements.read_claims, attempts=[attempt])
    if row is None:
        return False
    lane = tx.lanes[row[1]]
    _free(tx, lane, row)
    _after_freeing(tx, lane)
    return True


def release_waiting(tx: Transaction, lane: LaneState, *, saved_too: bool = False) -> None:
    """Free the tokens of fires that wait for a retry. One with a checkpoint keeps them."""
    if not lane.waiting:
        return
    tx.flush()
    for row in tx.session.rows(statements.waiting_claims, of_lane=lane.id):
        progress = progress_of(row)
        if saved_too or (progress.saved is None and progress.awaits is None):
            _free(tx, lane, row)
    _after_freeing(tx, lane)


def _free(tx: Transaction, lane: LaneState, row: Row) -> None:
    waiting = read_claim(tx, row)
    tx.session.run(statements.end_claims, attempts=[waiting.attempt])
    release(tx, lane, Recorder(tx, lane, waiting.plan, leased=True), waiting)
    lane.waiting -= 1


def _after_freeing(tx: Transaction, lane: LaneState) -> None:
    if not lane.waiting:
        lane.retry_at, lane.awaits = 0, {}
    tx.drained.update(lane.wiring.writes)
    tx.flush()
