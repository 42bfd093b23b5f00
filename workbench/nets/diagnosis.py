"""Why a lane is not firing."""

import math
import re
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from workbench.core.command import LOCAL_PRINCIPAL, is_addressed
from workbench.core.outcome import Outage
from workbench.core.plan import Plan
from workbench.core.presets import Step
from workbench.core.tokens import ANSWERS, Binding, Token
from workbench.core.values import iso, shorten
from workbench.engine import tokens, waiting
from workbench.engine.binder import Binder, full_place
from workbench.engine.pump import PAUSED, is_halted, is_holding, lacks_tokens
from workbench.engine.recorder import Recorder
from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction
from workbench.errors import counted
from workbench.kinds.protocol import ExecutorAction
from workbench.nets.places import gate_behind
from workbench.runner import Runner
from workbench.runner.attempt import executor_action, lack_of
from workbench.runner.guests import has_executor, has_worker
from workbench.runner.presence import WorkerState, may_launch
from workbench.store import statements

SAMPLE = 1000
_FIELD = re.compile(r"\$\.(\w+)")
_NO_RUNNER = "no process runs this model. Open it with run=True."
# A rate limit that lasts longer than this is reported as an outage, instead of waited for.
PATIENT_SECONDS, PATIENT_STREAK = 120, 6


class Finding(NamedTuple):
    reason: str
    message: str
    moving: bool = False
    """Something will happen without anyone's help."""
    blocked: bool = False
    """There is work, and it cannot go on."""


def pause_notice(tx: Transaction) -> str:
    """A person's reason stays in the audit place, which not every caller may read."""
    pause = tx.setting(PAUSED)
    return (
        f"The model is paused. {pause['reason'] if pause['by'] == 'system' else 'Call resume().'}"
    )


def _what_it_awaits(lane: LaneState) -> str:
    places = " and ".join(map(repr, lane.awaits))
    if ANSWERS in lane.awaits:
        return "It has asked a person. See questions(), and reply with answer()."
    if lane.wiring.kind == "agent":
        return f"It waits for what it delegated to {places}. Check the agent that reads there."
    return (
        f"It has {counted(lane.waiting, 'call')} waiting for an answer in {places}. Check the "
        "lanes that write there."
    )


class Examiner:
    def __init__(self, tx: Transaction, runner: Runner) -> None:
        self._tx, self._runner = tx, runner

    @cached_property
    def _alive(self) -> dict[str, WorkerState]:
        return self._runner.presence.others(self._tx)

    @cached_property
    def _workers(self) -> list[WorkerState]:
        return list(self._alive.values())

    @cached_property
    def hosted(self) -> dict[str, list[tuple[str, str]]]:
        """For each lane, the fires that wait for a host's reply: who holds each, and its ticket."""
        hosted: dict[str, list[tuple[str, str]]] = {}
        tickets = {name: state.ticket for name, state in self._alive.items() if state.ticket}
        for row in self._tx.session.rows(statements.all_claims) if tickets else ():
            if row[3] in tickets:
                hosted.setdefault(row[1], []).append(tickets[row[3]])
        return hosted

    @cached_property
    def others(self) -> list[WorkerState]:
        return [worker for worker in self._workers if worker.active]

    def has_guest(self, plan: Plan) -> bool:
        """Whether a worker outside any runner offers to run this version of the lane."""
        return has_worker(self._workers, plan)

    def want_of_executor(self, action: ExecutorAction) -> Outage | None:
        runner, wanted = self._runner, action.executor
        if outage := lack_of(action, runner.resources):
            return outage
        if has_executor(self._workers, action):
            return None
        if not is_addressed(wanted, LOCAL_PRINCIPAL):
            message = (
                f"The executor {wanted!r} is not connected. On its machine, with the credential "
                f"of the client {wanted!r}, run: workbench executor --gateway URL"
            )
        elif failure := runner.launcher.failure:
            message = f"The local executor could not start: {failure}"
        elif any(other.launches for other in self.others) or (
            may_launch() and (runner.active or not self.others)
        ):
            return None
        else:
            message = (
                "No executor is connected, and WORKBENCH_LOCAL_EXECUTOR turns the local one off. "
                "Unset that, or run: workbench executor --gateway URL"
            )
        return Outage("no_executor", message)

    def parked(self, lanes: list[LaneState]) -> dict[str, int]:
        names = [lane.id for lane in lanes if lane.has_parked]
        return dict(self._tx.session.rows(statements.parked_counts, lanes=names)) if names else {}

    def outage(self, lane: LaneState, plan: Plan) -> Finding | None:
        """What keeps every runner from performing the lane's action."""
        runner, hold = self._runner, lane.hold
        if lane.id in runner.writer.broken:
            message = f"It met an internal error: {runner.writer.broken[lane.id]}. Deploy it again."
            return Finding("no_host", message, blocked=True)
        if plan.effect is None:
            return None
        if action := executor_action(plan, self._tx):
            if want := self.want_of_executor(action):
                return Finding(want.reason, want.message, blocked=True)
        elif (lack := self._want_of_runner(plan)) and not self.has_guest(plan):
            return Finding(*lack, blocked=True)
        if hold is None:
            return None
        if hold.reason == "rate_limit":
            brief = hold.until - self._tx.now < PATIENT_SECONDS and hold.streak < PATIENT_STREAK
            return Finding("no_provider", hold.message, moving=brief, blocked=not brief)
        return Finding(hold.reason, hold.message, moving=not hold.until, blocked=bool(hold.until))

    def _want_of_runner(self, plan: Plan) -> tuple[str, str] | None:
        runner, lacks = self._runner, self._runner.lacks(plan)
        others, runs_here = self.others, runner.active
        servers = [other for other in others if other.server]
        if (servers or runner.serves) and plan.kind != "python":
            others, runs_here = servers, runner.serves
            lacks = lacks if runs_here else None
        if (runs_here and not lacks) or any(plan.id not in other.lacks for other in others):
            return None
        if lacks:
            return lacks.reason, lacks.message
        return others[0].lacks[plan.id] if others else None

    def first_binding(self, lane: LaneState, plan: Plan) -> Binding | None:
        if lacks_tokens(self._tx, lane):
            return None
        if plan.presets.progress == "sweep" and lane.permit is None:
            binder = Binder.afresh(self._tx, lane, plan)
        else:
            binder = Binder(self._tx, lane, plan, effort=math.inf)
        return next(binder.bindings(), None)

    def find(self, lane: LaneState) -> Finding:
        tx, name = self._tx, lane.id
        if lane.wiring.kind == "link":
            return Finding("stopped", "A link relates places, and never fires.")
        if not lane.running:
            return Finding("stopped", "It is stopped. Call start(), or fire() for one fire.")
        plan = tx.plan(name, lane.version)
        binding = self.first_binding(lane, plan)
        has_work = binding is not None or lane.retry_at > 0
        if is_halted(tx, lane):
            return Finding("paused", pause_notice(tx), blocked=has_work)
        between_ticks = lane.wiring.scheduled and lane.permit is None and not lane.retry_at
        if has_work and not between_ticks and self._free_path_has_work(lane, plan):
            return Finding("ready", "Its free path has tokens to look at.", moving=True)
        if lane.working and (held := self.hosted.get(name)):
            message = (
                f"It waits for {' and '.join(sorted({host for host, _ in held}))} to complete "
                f"{counted(len(held), 'hosted fire')}. If a ticket lapses, its tokens wait again."
            )
            return Finding("no_host", message, blocked=True)
        if has_work and (outage := self.outage(lane, plan)):
            if between_ticks or not self._someone_runs():
                return outage._replace(moving=False, blocked=outage.blocked or not between_ticks)
            return outage
        is_full = lane.in_flight >= (1 if plan.single else plan.inscription.concurrency)
        if (binding is None or is_full) and waiting.only_awaits_answers(tx, lane):
            return Finding("claimed", _what_it_awaits(lane), blocked=not lane.working)
        if lane.retry_at:
            message = "A fire holds its tokens while it waits for another attempt."
            return Finding("claimed", message, moving=self._someone_runs())
        if binding is None:
            return self._nothing_binds(lane, plan)
        if is_holding(tx, lane, plan):
            return self._parked(lane)
        if between_ticks:
            nobody = "" if self._someone_runs() else f" But {_NO_RUNNER}"
            return Finding("schedule", f"It waits for its next tick, at {iso(lane.due)}.{nobody}")
        if plan.presets.progress == "none" and not lane.wiring.scheduled:
            return Finding("no_tokens", "No token drives it. Give it a schedule, or call fire().")
        if place := full_place(tx, plan, binding):
            message = (
                f"{place!r} is at its capacity of {plan.capacities[place]:,}. Take tokens out of "
                "it, or raise the capacity."
            )
            return Finding("capacity", message, blocked=True)
        if lane.working >= plan.inscription.concurrency or (plan.single and lane.in_flight):
            return Finding(
                "claimed", f"It has {lane.in_flight:,} in flight, and starts more after."
            )
        if self._someone_runs() or self.has_guest(plan):
            return Finding("ready", "It can fire now.", moving=True)
        return Finding("ready", f"It can fire, but {_NO_RUNNER}", blocked=True)

    def _free_path_has_work(self, lane: LaneState, plan: Plan) -> bool:
        """That goes on whatever the action lacks."""
        tx = self._tx
        if not (plan.free_path and self._someone_runs()) or lane.id in self._runner.writer.broken:
            return False
        if (plan.single and lane.in_flight) or is_holding(tx, lane, plan) or lacks_tokens(tx, lane):
            return False
        binding = next(Binder(tx, lane, plan, effort=math.inf, screened=True).bindings(), None)
        if binding is None or full_place(tx, plan, binding):
            return False
        return Recorder(tx, lane, plan, leased=False).inputs(binding) != lane.unsure

    def notice(self, lane: LaneState) -> str:
        """What has befallen the lane's free path."""
        if lane.notice or not lane.wiring.free_path:
            return lane.notice
        return self._runner.screen.failure(self._tx.plan(lane.id, lane.version))

    def _someone_runs(self) -> bool:
        return self._runner.active or bool(self.others)

    def _parked(self, lane: LaneState) -> Finding:
        count = self.parked([lane]).get(lane.id, 0)
        message = (
            f"It has parked {counted(count, 'token')}. See parked(); retry() frees them, and "
            "so does a new version unless their outcome is unknown."
        )
        cause = f" The last error: {lane.last_error}" if lane.last_error else ""
        return Finding("parked", message + cause, blocked=True)

    def _nothing_binds(self, lane: LaneState, plan: Plan) -> Finding:
        if lane.in_flight:
            message = f"It has {counted(lane.in_flight, 'fire')} in flight, and nothing else binds."
            return Finding("claimed", message)
        if self.parked([lane]):
            return self._parked(lane)
        for step in plan.presets.steps.values():
            holds = self._tx.places[step.place].count
            if holds < step.needs and not (step.optional or step.absent):
                if app := gate_behind(self._tx, step.place):
                    return Finding("no_tokens", f"It waits for a person's decision in {app!r}.")
                message = (
                    f"It needs {step.needs:,} from {step.place!r}, which holds {holds:,}. "
                    f"Add some with m[{step.place!r}].put(...)."
                )
                return Finding("no_tokens", message)
        if all(not self._tx.places[place].count for place in lane.wiring.reads.values()):
            return Finding("no_tokens", "All of its places are empty. Put a token in one.")
        return Finding("no_match", "No tokens fit its presets.")

    def explain(self, lane: LaneState) -> dict[str, Any]:
        """The finding, with the detail that takes a look at the tokens."""
        finding, miss = self.find(lane), None
        if finding.reason == "no_match":
            finding, miss = self._closer_look(lane, self._tx.plan(lane.id, lane.version))
        return {
            "lane": lane.id,
            "reason": finding.reason,
            "message": f"{finding.message} {self.notice(lane)}".rstrip(),
            "nearest_miss": miss,
            "failing": lane.failing,
            "last_error": lane.last_error if lane.failing else None,
        }

    def _closer_look(self, lane: LaneState, plan: Plan) -> tuple[Finding, Any]:
        oldest = None
        for step in plan.presets.steps.values():
            if step.optional or step.trigger:
                continue
            accepts, session = step.query.accepts, self._tx.session
            held = tokens.scan(session, step.place, 0, step.query.needles)
            fitting = (found for found in held if accepts is None or accepts(found[0].data))
            matching = list(islice(fitting, step.needs + SAMPLE))
            if step.absent:
                if matching and step.query.joins is None:
                    message = (
                        f"It waits until {step.place!r} has no match; {matching[0][0].id} is one."
                    )
                    return Finding("no_match", message), None
            elif not matching:
                sample = islice(tokens.scan(session, step.place), SAMPLE)
                return _nearest_miss(step, [token for token, _ in sample])
            elif len(matching) < step.needs:
                message = f"It needs {step.needs:,} from {step.place!r}; {len(matching):,} match."
                return Finding("no_tokens", message), None
            elif step.consumes and sum(not claimed for _, claimed in matching) < step.needs:
                message = f"Other lanes' fires have claimed the tokens in {step.place!r}."
                return Finding("claimed", message), None
            else:
                oldest = oldest or matching[0][0]
        joins = [step.query.text for step in plan.presets.steps.values() if step.query.joins]
        if joins and oldest:
            message = (
                f"No tokens fit together under {' and '.join(joins)}. The oldest without a "
                f"partner is {oldest.id} in {oldest.place!r}: {shorten(oldest.text, 200)}"
            )
            return Finding("no_match", message), {"id": oldest.id, "data": oldest.data}
        if plan.presets.progress == "watch":
            message = "It has seen every token that it watches. Add or update one."
            return Finding("no_tokens", message), None
        return Finding("no_tokens", "There are too few free tokens for all its presets."), None


def _nearest_miss(step: Step, sample: list[Token]) -> tuple[Finding, Any]:
    query = SequenceMatcher(None, b=step.query.text.lower()[:300], autojunk=False)

    def likeness(token: Token) -> int:
        fields = (f"{name} {value}".lower()[:80] for name, value in islice(token.data.items(), 30))
        return sum(_shared(query, field) for field in fields)

    nearest = max(sample[:200], key=likeness)
    lacking = [name for name in _FIELD.findall(step.query.text) if name not in nearest.data]
    hint = f"It has no field {lacking[0]!r}." if lacking else 'Types are strict, so "1" is not 1.'
    message = (
        f"No token in {step.place!r} matches {step.query.text}. The nearest is {nearest.id}: "
        f"{shorten(nearest.text, 300)}. {hint}"
    )
    return Finding("no_match", message), {"id": nearest.id, "data": nearest.data}


def _shared(query: "SequenceMatcher[str]", text: str) -> int:
    query.set_seq1(text)
    return sum(block.size for block in query.get_matching_blocks() if block.size > 1)
