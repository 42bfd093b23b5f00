"""Deploying, starting and changing lanes."""

from typing import Any

from workbench.core import events
from workbench.core.plan import Plan
from workbench.core.values import decode, encode_checked
from workbench.engine import lanes
from workbench.engine.transaction import Transaction
from workbench.errors import NotFound, Refused
from workbench.nets import chains, diagnosis
from workbench.operations import LaneId, operation
from workbench.runner import Call
from workbench.store import statements


@operation("lane.deploy", "design")
def deploy(
    call: Call,
    inscription: Any,
    force: bool = False,
    start: bool = False,
    origin: str = lanes.THIS_PROCESS,
) -> dict[str, Any]:
    """Create a lane, stopped, or give it a new version. Creates the places that it names.

    An earlier version does not replace one from another `origin` unless `force` is set. `start`
    starts a lane that is new, or new to its kind.
    """
    tx, principal = call.tx, call.principal
    name = inscription.get("id") if isinstance(inscription, dict) else None
    old = tx.lanes.peek(name) if isinstance(name, str) else None
    if old and not principal.sees_lane(old):
        raise Refused(f"The id {name!r} is taken. Choose another.")
    before = old.wiring if old else None
    replaced = tx.plan(old.id, old.version) if old else None
    if old:
        principal.require_lane(tx, old)
    lane, outcome = lanes.deploy(tx, inscription, call.actor, origin=origin, force=force)
    principal.require_lane(tx, lane)
    ended_chain = chains.follow(call, replaced, lane)
    if start and (before is None or before.kind != lane.wiring.kind):
        principal.require("control", "starting a lane")
        lanes.set_running(tx, lane, True, call.actor)
    deployed = {"id": lane.id, "version": lane.version, "outcome": outcome}
    if outcome == "superseded":
        asked = Plan(decode(encode_checked(inscription)), 0, tx.catalog.plans.kinds)
        twins = (p for p in lanes.every_version(tx, lane.id) if p.basis == asked.basis)
        deployed["earlier"] = next((plan.version for plan in twins), None)
    elif before and before.free_path and not lane.wiring.free_path:
        deployed["note"] = "Its free path was learned for the last version, and has ended with it."
    elif ended_chain:
        deployed["note"] = "Its chain was found for the last version, and has ended with it."
    if (effect := tx.plan(lane.id, lane.version).effect) and effect.warnings:
        deployed["warnings"] = list(effect.warnings)
    return deployed


@operation("lane.start", "control")
def start(call: Call, lane: LaneId) -> None:
    """Let a lane fire whenever it can."""
    chains.set_running(call, call.tx.lane(lane), True)


@operation("lane.stop", "control")
def stop(call: Call, lane: LaneId) -> None:
    """Start no more fires. Those in flight end as usual."""
    chains.set_running(call, call.tx.lane(lane), False)


@operation("lane.remove", "design", "own")
def remove(call: Call, lane: LaneId) -> None:
    """Remove a lane and its credentials. Tokens, places and history stay."""
    resources = call.runner.resources
    # Asked first: credentials left in a vault that is down would pass to the next lane of this id.
    has_secrets = resources.vault.get(resources.vault_name, lane)

    def drop(tx: Transaction) -> None:
        state = tx.lane(lane)
        plan = tx.plan(lane, state.version)
        lanes.remove(tx, state, call.actor)
        chains.follow(Call(call.principal, call.runner, tx), plan, state)

    call.runner.writer.call(drop)
    if has_secrets:
        resources.vault.forget(resources.vault_name, lane)


@operation("lane.versions", "read")
def versions(call: Call, lane: LaneId) -> list[dict[str, Any]]:
    """Every version of a lane, oldest first."""
    call.tx.lane(lane)
    rows = call.tx.session.rows(statements.lane_inscriptions, of_lane=lane)
    return [
        {
            "version": version,
            "kind": call.tx.plan(lane, version).kind,
            "at": at,
            "actor": actor,
            "inscription": decode(document),
        }
        for _, version, at, actor, _, _, document in rows
        if call.principal.sees_version(call.tx.plan(lane, version))
    ]


@operation("lane.rollback", "design")
def rollback(
    call: Call, lane: LaneId, version: int | None = None, origin: str = lanes.THIS_PROCESS
) -> dict[str, Any]:
    """Deploy an earlier version again, by default the one before this.

    With no `version`, a rollback that another process has made already is not undone.
    """
    current = call.tx.lane(lane).version
    if version is None and lanes.restored_elsewhere(call.tx, lane, origin):
        return {"id": lane, "version": current, "outcome": "superseded"}
    if version is None and current == 1:
        raise Refused(f"Lane {lane!r} has only one version, so there is none to go back to.")
    wanted = current - 1 if version is None else version
    if not 1 <= wanted <= current:
        raise NotFound(f"Lane {lane!r} has versions 1 to {current}, not {wanted}.")
    plan = call.tx.plan(lane, wanted)
    if not call.principal.sees_version(plan):
        raise Refused(f"Version {wanted} of {lane!r} uses places that {call.actor} may not see.")
    return deploy(call, plan.document, force=True, origin=origin)


@operation("lane.parked", "read")
def parked(call: Call, lane: LaneId) -> list[dict[str, Any]]:
    """The tokens that a lane has parked, each with the cause, and any result that was kept."""
    call.tx.lane(lane)
    rows = []
    for fire in lanes.parked_fires(call.tx.session, lane):
        if not call.principal.sees_version(call.tx.plan(lane, fire.event.version)):
            continue
        details = fire.event.details()
        kept = lanes.read_result(call.tx.session, fire.event.result)
        about = {name: details.get(name) for name in ("error", "cause", "outcome", "traceback")}
        about |= {"result": kept and kept.value, "fire": fire.event.id, "at": fire.event.at}
        rows += [
            {"token": token.id, "place": token.place, "data": token.data, **about}
            for token in fire.tokens
        ]
    return rows


@operation("lane.retry", "control")
def retry(call: Call, lane: LaneId, ids: list[int] | None = None) -> int:
    """Free a lane's parked tokens, or those with these ids. Gives how many were freed."""
    state = call.tx.lane(lane)
    lanes.end_hold(call.tx, state)
    return lanes.free_parked(call.tx, state, call.actor, only=None if ids is None else set(ids))


@operation("lane.diagnose", "read")
def diagnose(call: Call, lane: LaneId) -> dict[str, Any]:
    """Why a lane is not firing, and the next step."""
    return diagnosis.Examiner(call.tx, call.runner).explain(call.tx.lane(lane))


@operation("lane.set_credentials", "admin", "own")
def set_credentials(call: Call, lane: LaneId, secrets: dict[str, Any]) -> None:
    """Keep secrets for a lane in the vault. A null value removes one."""
    runner = call.runner
    call.tx.lane(lane)
    vault, model = runner.resources.vault, runner.resources.vault_name
    known = vault.get(model, lane)
    vault.set(model, lane, secrets)
    if all(known.get(name) == secret for name, secret in secrets.items()):
        return

    def note(tx: Transaction) -> None:
        lanes.end_hold(tx, tx.lane(lane))
        tx.record(events.LANE_CREDENTIALS, call.actor, lane=lane, detail={"names": list(secrets)})
        tx.woken.add(lane)

    runner.writer.call(note)
