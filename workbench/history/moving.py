"""Sealing a model that moves to another store, so that only one of the two ever works."""

from workbench.engine import lanes
from workbench.engine.pump import PAUSED
from workbench.engine.transaction import Transaction
from workbench.errors import Refused

MOVED_TO = "moved_to"


def stop_exempt(tx: Transaction, actor: str) -> list[str]:
    """Stop the running lanes that a pause does not hold. Gives them, for `resume` to start."""
    exempt = [lane.id for lane in tx.lanes.current() if lane.running and lane.wiring.pause_exempt]
    for name in exempt:
        lanes.set_running(tx, tx.lanes[name], False, actor)
    return exempt


def seal(tx: Transaction, address: str, actor: str) -> None:
    """Pause it, and have it refuse changes. `resume` ends that."""
    paused = tx.setting(PAUSED)
    if paused and MOVED_TO in paused:
        if paused[MOVED_TO] == address:
            return  # an earlier try was killed
        raise Refused(
            f"This model has moved to {paused[MOVED_TO]}. Move that one, or call resume() on "
            "this one if the other is no longer used."
        )
    exempt = stop_exempt(tx, actor)
    sealed = {"by": actor, "reason": f"This model has moved to {address}.", MOVED_TO: address}
    tx.change_setting(PAUSED, sealed | {"before": paused, "stopped": exempt}, actor)


def unseal(tx: Transaction, actor: str) -> None:
    """Let it run as it did before `seal`."""
    sealed = tx.setting(PAUSED)
    if sealed and MOVED_TO in sealed:
        tx.change_setting(PAUSED, sealed["before"], actor)
        for name in sealed["stopped"]:
            lanes.set_running(tx, tx.lane(name), True, actor)
