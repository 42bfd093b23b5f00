"""Waiting until only a person, a schedule or a missing resource could move anything."""

import time
from typing import Any

from msgspec.structs import replace
from pydantic import NonNegativeFloat

from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction
from workbench.nets.diagnosis import Examiner, Finding
from workbench.operations import operation
from workbench.runner import Call, Runner

LOOK_AGAIN_SECONDS = 0.02
_IDLE = Finding("no_tokens", "")


@operation("model.settle", "read", "own")
def settle(call: Call, seconds: NonNegativeFloat = 10, probe: bool = True) -> dict[str, Any]:
    """Wait up to `seconds` for the model to come to rest. Says what is done, waiting and parked.

    With `probe`, lanes that wait out an outage first try once more.
    """
    runner, writer = call.runner, call.runner.writer
    deadline = time.monotonic() + seconds
    runner.look_again()
    if runner.lacking:
        runner.count_peers()  # or audits would wait for a worker that has just left
    catalog = call.tx.catalog  # the writer's may not know yet of an outage that an executor met
    held = any(catalog.lanes[name].hold for name in list(catalog.alarms))
    if probe and held and "control" in call.principal.rights:
        writer.call(_probe_outages)
    while True:
        with writer.progressed:
            quiet = writer.progressed.wait_for(
                lambda: _looks_quiet(runner), max(deadline - time.monotonic(), 0)
            )
        if writer.failure:
            writer.call(lambda tx: None)  # raises if the store is still failing
        with runner.reader.snapshot() as tx:
            report = _survey(call, tx, thorough=quiet)
        if report["settled"] or time.monotonic() >= deadline:
            return report
        writer.wake(*(lane["lane"] for lane in report["lanes"] if lane["reason"] == "ready"))
        with runner.changed:
            runner.changed.wait(LOOK_AGAIN_SECONDS)


def _looks_quiet(runner: Runner) -> bool:
    return runner.closed or (
        runner.writer.quiet and not (runner.performer.held or runner.screen.busy)
    )


def _probe_outages(tx: Transaction) -> None:
    for name in tx.catalog.alarms:
        hold = tx.catalog.lanes[name].hold
        if hold and hold.reason != "rate_limit" and tx.lanes[name].hold:
            tx.lanes[name].hold = replace(hold, until=0)
            tx.woken.add(name)


def _survey(call: Call, tx: Transaction, *, thorough: bool) -> dict[str, Any]:
    examiner, catalog = Examiner(tx, call.runner), tx.catalog
    working = [catalog.lanes[name] for name in catalog.busy if catalog.lanes[name].working]
    # A host may have gone for good, as a person may.
    settled = thorough and all(it.working == len(examiner.hosted.get(it.id, ())) for it in working)
    readers = catalog.arcs.readers
    names = catalog.stirring.union(*(readers.get(place, ()) for place in catalog.stocked))
    lanes = (catalog.lanes[name] for name in sorted(names))
    active = [lane for lane in lanes if not lane.removed and lane.wiring.kind != "link"]
    parked, rows = examiner.parked(active), []
    for lane in active:
        finding = _IDLE
        has_input = not catalog.stocked.isdisjoint(lane.wiring.reads.values())
        if settled and (lane.in_flight or has_input or not lane.wiring.needs):
            finding = examiner.find(tx.lanes[lane.id])
            settled = not finding.moving
        if call.principal.sees_lane(lane):
            rows.append(_row(tx, lane, finding, parked.get(lane.id, 0)))
            if notice := examiner.notice(lane):
                rows[-1]["notice"] = notice
    return {"settled": settled, "lanes": rows}


def _row(tx: Transaction, lane: LaneState, finding: Finding, parked: int) -> dict[str, Any]:
    held = sum(tx.catalog.places[place].count for place in lane.wiring.consumes)
    totals = lane.on_demand, lane.scheduled
    failed = totals[0].failures + totals[1].failures
    return {
        "lane": lane.id,
        "done": totals[0].fires + totals[1].fires - failed,
        "failed": failed,
        "waiting": max(held - parked, 0),
        "parked": parked,
        "running": lane.running,
        "blocked": finding.blocked or bool(parked and lane.running),
        "reason": finding.reason,
        "why": finding.message,
    }
