"""Turns a schedule's ticks into permits to fire."""

from workbench.core import events
from workbench.core.plan import Plan
from workbench.core.tokens import LANE_AUTHOR
from workbench.core.values import iso
from workbench.engine.state import LaneState, Permit
from workbench.engine.transaction import Transaction
from workbench.store import statements

# A smaller step back is a correction, and repeating its cron ticks would do their work twice.
CLOCK_RESET_SECONDS = 3 * 3600


def arm(tx: Transaction, lane: LaneState, plan: Plan) -> None:
    schedule = plan.inscription.schedule
    lane.permit, lane.armed = None, tx.now
    lane.due = schedule.next_tick(tx.now) if schedule and lane.running else 0


def take_tick(tx: Transaction, lane: LaneState, plan: Plan) -> bool:
    """Give the lane a permit if a tick has come. Says whether it did."""
    schedule = plan.inscription.schedule
    if schedule is None or lane.permit is not None:
        return False
    if lane.armed - tx.now > (CLOCK_RESET_SECONDS if schedule.cron else 1):
        arm(tx, lane, plan)
    if tx.now < lane.due:
        return False
    tick = lane.due
    lane.due, lane.armed = schedule.next_tick(tx.now, tick), tx.now
    if schedule.grace_ms is not None and (oldest := tx.now - schedule.grace_ms / 1000) > tick:
        # The first missed tick is too old, but a later one may not be.
        skipped, tick = tick, schedule.next_tick(oldest, tick)
        detail = {"tick": iso(skipped), "late_ms": round((tx.now - skipped) * 1000)}
        actor = LANE_AUTHOR + lane.id
        tx.record(events.TICK_SKIPPED, actor, lane=lane.id, version=lane.version, detail=detail)
        if tick > tx.now:
            return False
    driver = plan.presets.driver
    lane.last_tick = tick
    lane.permit = Permit(tick, tx.last_version, driver.query.limit if driver else 1)
    if lane.id in tx.binders:
        tx.flush()  # its binder knows the horizon of the last tick
    if sweeps := lane.wiring.sweeps:
        tx.session.run(statements.clear_alias, of_lane=lane.id, of_alias=sweeps)
        lane.cursors, lane.shelves = lane.cursors | {sweeps: 0}, lane.shelves | {sweeps: 0}
    return True


def spend_permit(lane: LaneState) -> None:
    if (permit := lane.permit) and permit.fires is not None:
        left = permit.fires - 1
        lane.permit = Permit(permit.tick, permit.horizon, left) if left else None
