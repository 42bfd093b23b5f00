"""Gives the lanes that have been woken their turns, within one transaction."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from heapq import heappop, heappush
from time import perf_counter
from typing import Protocol

from msgspec.structs import replace

from workbench.core.plan import Plan
from workbench.engine import claims, ticks, waiting
from workbench.engine.binder import Binder, full_place
from workbench.engine.claims import Claim
from workbench.engine.recorder import AT_FIRST, Recorder
from workbench.engine.sorter import ScreeningHost, Sorter, Wait
from workbench.engine.source import Behind
from workbench.engine.state import LaneState, Progress
from workbench.engine.tokens import evict
from workbench.engine.transaction import Transaction
from workbench.store import statements

FIRES_PER_LANE = 256
FIRES_PER_TRANSACTION = 2048
BYTES_PER_TRANSACTION = 32 * 1024 * 1024
SECONDS_PER_TURN = 0.025
CLOCK_SECONDS = 1.0
PAUSED = "paused"


class Host(ScreeningHost, Protocol):
    """The process that will perform what is claimed."""

    worker: str
    active: bool
    """Whether it fires lanes by itself."""

    def can_run(self, plan: Plan) -> bool: ...

    def may_fire(self, plan: Plan) -> bool:
        """Whether it would fire the lane, if it had what the action needs."""

    def expects_guest(self, tx: Transaction, plan: Plan) -> bool:
        """Whether an executor or a remote worker would soon take a fire that is left for it."""

    def claims_ahead(self, plan: Plan) -> int:
        """How many fires of a SINGLE lane it would queue at once."""

    def spare(self, tx: Transaction, plan: Plan, limit: int) -> int:
        """How many more fires of a FOREACH lane it should take, leaving others their share."""

    def announce(self, tx: Transaction) -> None:
        """Make itself known before an inactive host claims, or it would be taken for dead."""

    def can_isolate(self, claimed: list[Claim]) -> bool:
        """Whether it has room for a fire that may be what keeps killing its workers."""


class LaneBroke(Exception):
    """A turn raised what no fire should. The transaction is spoiled."""

    def __init__(self, lane: str) -> None:
        self.lane = lane


def is_halted(tx: Transaction, lane: LaneState) -> bool:
    return bool(tx.setting(PAUSED)) and not lane.wiring.pause_exempt


def lacks_tokens(tx: Transaction, lane: LaneState) -> bool:
    for name in lane.wiring.needs:
        if not (tx.places.get(name) or tx.catalog.places[name]).count:
            return True
    return False


def is_holding(tx: Transaction, lane: LaneState, plan: Plan) -> bool:
    """Whether the lane waits for someone to deal with what it has parked."""
    if not lane.has_parked or plan.inscription.on_park != "hold":
        return False
    unsaved = [mark[0] for mark in tx.marks if mark[1] == lane.id and mark[4]]
    saved = tx.session.column(statements.parked_marks, of_lane=lane.id)
    return not tx.gone.issuperset(saved + unsaved)


class Pump:
    def __init__(self, tx: Transaction, host: Host, skip: Iterable[str] = ()) -> None:
        self._tx, self._host, self._skip = tx, host, skip
        self._queue: list[tuple[bool, int, int, str]] = []
        self._queued: set[str] = set()
        self._fired: Counter[str] = Counter()
        self._claimed: Counter[str] = Counter()
        self._fires = 0
        self.later: set[str] = set()
        """The lanes that have more to do than this transaction had room for."""

    def run(self) -> None:
        tx = self._tx
        if tx.audits:
            self._host.screen.judge(tx)
        if tx.rechecks:
            tx.flush()
        self._gather()
        while self._queue:
            name = heappop(self._queue)[3]
            self._queued.discard(name)
            if self._fires >= FIRES_PER_TRANSACTION or tx.bytes_added > BYTES_PER_TRANSACTION:
                self.later.add(name)
                continue
            try:
                self._turn(tx.lanes[name])
            except Behind:
                self.later.add(name)
            except tx.session.driver_error:
                raise
            except Exception as error:
                raise LaneBroke(name) from error
            self._gather()
        evict(tx)
        tx.flush()
        self.later |= woken_lanes(tx)

    def take_one(self, lane: LaneState) -> None:
        """One turn of one lane, with room for a single fire."""
        self._tx.flush()
        self._fired[lane.id] = FIRES_PER_LANE - 1
        with suppress(Behind):
            self._turn(lane)
        self._tx.flush()

    def _gather(self) -> None:
        tx = self._tx
        for name in woken_lanes(tx) - self._queued - self.later:
            lane = tx.lanes.get(name) or tx.catalog.lanes[name]
            if (lane.running or lane.waiting) and name not in self._skip:
                # Readers go first, so that they see a token before another lane consumes it.
                wiring = lane.wiring
                heappush(self._queue, (bool(wiring.consumes), -wiring.priority, lane.turn, name))
                self._queued.add(name)

    def _turn(self, lane: LaneState) -> None:
        tx = self._tx
        if lane.removed or lane.wiring.kind == "link":
            return
        held = False
        if lane.hold and lane.hold.until:
            held = lane.hold.since - 1 <= tx.now < lane.hold.until
            if not held:
                lane.hold = replace(lane.hold, until=0)
            elif not lane.wiring.free_path:
                return
        if lane.waiting and not held:
            self._resume(lane)
        if not (self._host.active and lane.running) or is_halted(tx, lane):
            return
        if not lane.wiring.scheduled and (lacks_tokens(tx, lane) or not lane.wiring.reads):
            lane.clock_due = 0
            return
        plan = tx.plan(lane.id, lane.version)
        for_guest = not self._host.can_run(plan)
        # A guest asks only after this transaction, when a rival would have taken every token.
        out_of_reach = held or (
            for_guest
            and not (
                self._rivals(lane, lane.wiring.reads.values())
                and self._host.expects_guest(tx, plan)
            )
        )
        if out_of_reach and not (plan.free_path and self._host.may_fire(plan)):
            return
        if lane.wiring.scheduled:
            clock_moved = ticks.take_tick(tx, lane, plan)
            if lane.permit is None:
                return
        elif plan.presets.progress == "none":
            return
        elif (
            clock_moved := plan.presets.uses_now
            and not 0 < lane.clock_due - tx.now <= CLOCK_SECONDS
        ):
            lane.clock_due = tx.now + CLOCK_SECONDS
        if clock_moved and plan.presets.uses_now:
            Binder.of(tx, lane, plan, screened=True).clock_moved()
        allowance = FIRES_PER_LANE - self._fired[lane.id]
        if allowance <= 0:
            self.later.add(lane.id)
            return
        slots = 0 if out_of_reach else self._slots(lane, plan, allowance)
        if for_guest:
            slots = min(slots, _concurrency(lane, plan) - lane.in_flight)
        room = allowance if plan.free_path and not (plan.single and lane.in_flight) else slots
        if room > 0 and not is_holding(tx, lane, plan):
            self._fire(lane, plan, room, slots, for_guest=for_guest)

    def _resume(self, lane: LaneState) -> None:
        tx, host = self._tx, self._host
        if lane.awaits:
            waiting.wake_suspended(tx, lane)
        current = tx.plan(lane.id, lane.version)
        if lane.working >= _concurrency(lane, current):
            return
        may_run = host.active and lane.running and not is_halted(tx, lane)
        for row in waiting.due_claims(tx, lane, in_order=current.single):
            progress = claims.progress_of(row)
            if lane.working >= _concurrency(lane, current) or not (may_run or progress.by):
                continue
            suspect = progress.crashes == claims.MAX_CRASHES - 1
            if host.can_run(tx.plan(lane.id, row[2])) and (
                not suspect or host.can_isolate(tx.claimed)
            ):
                if not host.active:
                    host.announce(tx)
                tx.claimed.append(claims.resume(tx, lane, row, host.worker))

    def _slots(self, lane: LaneState, plan: Plan, allowance: int) -> int:
        """How many more times the lane's action may start."""
        if not plan.single:
            if plan.effect is None:
                return allowance
            limit = _concurrency(lane, plan)
            # A call to a tool net holds no worker, but a flood of them would only time out.
            busy = lane.in_flight if plan.kind == "tool" else lane.working
            return min(allowance, limit - busy, self._host.spare(self._tx, plan, limit))
        if plan.effect is None:
            return 0 if lane.in_flight else allowance
        # One batch at a time, on one worker, is what keeps a SINGLE lane in order.
        if lane.in_flight > self._claimed[lane.id]:
            return 0
        needs_outcome = plan.inscription.on_park == "hold" or plan.presets.feeds_itself
        ahead = 1 if needs_outcome else self._host.claims_ahead(plan)
        return min(allowance, ahead - lane.in_flight)

    def _rivals(self, lane: LaneState, places: Iterable[str]) -> list[LaneState]:
        tx = self._tx
        names = {name for place in places for name in tx.arcs.consumers.get(place, ())}
        others = (tx.lanes.get(name) or tx.catalog.lanes[name] for name in names - {lane.id})
        return [other for other in others if other.running]

    def _fire(self, lane: LaneState, plan: Plan, room: int, slots: int, *, for_guest: bool) -> None:
        tx, rivals = self._tx, self._rivals(lane, lane.wiring.consumes)
        # A lane does not lose its turn at a token because its free path is still looking.
        if self._host.screen.is_reading(lane.wiring.consumes, but=lane.id):
            return
        if any(r.id in self.later and r.wiring.priority > lane.wiring.priority for r in rivals):
            self.later.add(lane.id)
            return
        free = (most - tx.places[place].count for place, most in plan.capacities.items())
        # A token that `retain` has displaced is the oldest, so it would be the one to bind.
        context = plan.presets.context
        if not context.isdisjoint(tx.retain):
            evict(tx, context)
            tx.flush()
        binder = Binder.of(tx, lane, plan, expect=max(min([room, *free]), 1), screened=True)
        if rivals:
            room = 1
        recorder = Recorder(tx, lane, plan, leased=False)
        permit, fired, deadline = lane.permit, 0, perf_counter() + SECONDS_PER_TURN
        progress, answer = Progress(tick=permit.tick) if permit else AT_FIRST, None
        sorter = Sorter(self._host, lane, plan, binder, slots) if plan.free_path else None
        try:
            for binding in binder.bindings():
                if plan.capacities and full_place(tx, plan, binding):
                    break
                if sorter:
                    sorted_as = sorter.sort(binding, recorder.inputs(binding))
                    if sorted_as is Wait.ASIDE:
                        continue
                    if sorted_as is Wait.IN_TURN:
                        break
                    progress, answer = sorted_as
                fired += 1
                if plan.effect is None:
                    consumed = recorder.evaluate(binding, progress)
                elif recorder.ends_loop(binding, progress):
                    consumed = False
                    tx.woken.add(lane.id)
                elif answer:
                    consumed = recorder.succeed(binding, answer, 0.0, progress)
                else:
                    worker = self._host.worker
                    claim = claims.claim(tx, lane, recorder, plan, binding, worker, progress)
                    if for_guest:
                        claims.leave_for_guest(tx, lane)
                    else:
                        tx.claimed.append(claim)
                    self._claimed[lane.id] += 1
                    consumed = plan.presets.progress == "consume"
                if not consumed:
                    binder.pass_over(binding)
                    if is_holding(tx, lane, plan):
                        break
                if permit:
                    ticks.spend_permit(lane)
                    if lane.permit is None:
                        break
                if fired == room or (tx.retain and not context.isdisjoint(tx.retain)):
                    tx.woken.add(lane.id)
                    break
                if perf_counter() > deadline or tx.bytes_added > BYTES_PER_TRANSACTION:
                    self.later.add(lane.id)
                    break
            else:
                lane.permit = None
                if sorter and sorter.has_more:
                    self.later.add(lane.id)
        finally:
            recorder.close()
            self._fired[lane.id] += fired
            self._fires += fired
            if fired:
                lane.turn = tx.last_event + tx.last_attempt


def _concurrency(lane: LaneState, plan: Plan) -> int:
    limit = 1 if plan.single else plan.inscription.concurrency
    return min(limit, int(lane.throttle)) if lane.throttle else limit


def woken_lanes(tx: Transaction) -> set[str]:
    """The lanes that the changes since the last call may concern."""
    woken, tx.woken = tx.woken, set()
    if tx.stirred or tx.drained:
        arcs = tx.arcs
        for place in tx.stirred:
            woken.update(arcs.readers.get(place, ()))
        for place in tx.drained:
            woken.update(arcs.limited.get(place, ()))
            if place in arcs.on_removal:
                woken.update(arcs.readers[place])
        tx.stirred, tx.drained = set(), set()
    return woken
