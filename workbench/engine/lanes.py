"""Changes to lanes: deploy, start, stop, remove, and freeing what they have parked."""

from collections import defaultdict
from typing import Any, Literal
from uuid import uuid4

import msgspec

from workbench.core import events
from workbench.core.events import Event
from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.tokens import DECISIONS, Binding, Token
from workbench.core.values import decode, encode_checked
from workbench.engine import claims, ticks, tokens, trust
from workbench.engine.recorder import AT_FIRST, Recorder, forget_seen
from workbench.engine.state import PARKED_UNKNOWN, PARKED_UNROUTED, LaneState, Wiring
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.store import schema, statements
from workbench.store.blobs import read_token
from workbench.store.session import Session

THIS_PROCESS = uuid4().hex
STEP_BACK = "audit"
"""The origin of a version that withdrew a free path whose agreement had fallen."""
Deployed = Literal["created", "changed", "unchanged", "superseded"]


def deploy(
    tx: Transaction,
    given: Any,
    actor: str,
    *,
    origin: str = THIS_PROCESS,
    force: bool = False,
    approved: bool = False,
) -> tuple[LaneState, Deployed]:
    """`origin` names the process, or the approval, that the version comes from."""
    given = trust.as_deployed_by(actor, given)
    plan = Plan(decode(encode_checked(given)), 0, tx.catalog.plans.kinds)
    wiring = Wiring.of(plan)
    if DECISIONS in (*wiring.consumes, *wiring.writes):
        raise Refused(f"Only people's decisions change {DECISIONS!r}. A lane may watch it.")
    if tx.places.peek(plan.id):
        raise Refused(f"{plan.id!r} is a place, so a lane cannot have that id. Choose another.")
    known = plan.id in tx.lanes or plan.id in tx.catalog.lanes
    lane = tx.lanes[plan.id] if known else LaneState(plan.id, 0, wiring, removed=True)
    asked, created = plan.fingerprint, lane.removed
    before = None if created else tx.plan(lane.id, lane.version)
    plan = _with_fitting_free_path(tx, plan, None if force else before, approved)
    fingerprint, text = plan.fingerprint, encode_checked(plan.document)
    if before:
        *earlier, current = tx.session.rows(statements.lane_inscriptions, of_lane=plan.id)
        if current[5] == fingerprint:
            return lane, "unchanged"
        foreign = current[4] != origin or (before.free_path and not plan.free_path)
        if not force and foreign and any(old[5] in (asked, fingerprint) for old in earlier):
            return lane, "superseded"
    tx.flush()
    claims.release_waiting(tx, lane)
    consumed_before = set(lane.wiring.consumes)
    tx.lanes[plan.id] = lane
    lane.version = plan.version = lane.version + 1
    lane.wiring, lane.removed = Wiring.of(plan), False
    lane.hold, lane.throttle, lane.recent, lane.clock_due = None, 0, 0, 0
    lane.last_error = lane.unsure = lane.notice = ""
    if before is None or before.free_path != plan.free_path:
        lane.audit = None
    tx.new_plans[plan.id, plan.version] = plan
    tx.rewire()
    by_tool = plan.effect.reaches(tx) if plan.effect else ()
    for place in (*lane.wiring.reads.values(), *lane.wiring.writes, *by_tool):
        tokens.add_place(tx, place, actor)
    for postset in plan.inscription.postsets.values():
        if postset.unique:
            tokens.remember_keys(tx, postset.place_id, postset.unique)
    row = (plan.id, plan.version, tx.now, actor, origin, fingerprint, text)
    tx.session.insert(schema.inscriptions, [row])
    detail = {"kind": plan.kind}
    tx.record(events.LANE_DEPLOYED, actor, lane=plan.id, version=plan.version, detail=detail)
    trust.admit(tx, plan, before, actor)
    # A free path leaves tokens aside, where no other version would look for them.
    if before is None or before.free_path or _binds(before) != _binds(plan):
        _forget_progress(tx, lane)
    ticks.arm(tx, lane, plan)
    same_action = before is not None and before.inscription.action == plan.inscription.action
    free_parked(tx, lane, actor, keep_unknown=True, keep_unrouted=same_action)
    tokens.share_reserved(tx, lane.id, consumed_before - set(lane.wiring.consumes), actor)
    tx.woken.add(lane.id)
    return lane, "created" if created else "changed"


def _with_fitting_free_path(
    tx: Transaction, plan: Plan, before: Plan | None, approved: bool
) -> Plan:
    """A free path lasts just as long as the action, presets and routes that it was certified on."""
    spec, kinds = plan.free_path, tx.catalog.plans.kinds
    if spec is None:
        if before and before.free_path and before.basis == plan.basis:
            return Plan(plan.document | {"freePath": before.document["freePath"]}, 0, kinds)
        return plan
    if spec.basis != plan.basis:
        return Plan(plan.plain_document, 0, kinds)
    if not approved and all(old.free_path != spec for old in every_version(tx, plan.id)):
        raise Refused(
            f"Nobody has approved this free path for lane {plan.id!r}. Leave out 'freePath', and "
            "call crystallize()."
        )
    return plan


def every_version(tx: Transaction, lane: str) -> list[Plan]:
    state = tx.lanes.get(lane) or tx.catalog.lanes.get(lane)
    return [tx.plan(lane, version + 1) for version in range(state.version if state else 0)]


def same_versions(tx: Transaction, lane: str) -> set[int]:
    """The versions that are the current one, free paths aside: a rollback or rerun makes twins."""
    prints = [plan.plain_fingerprint for plan in every_version(tx, lane)]
    return {version for version, its in enumerate(prints, 1) if its == prints[-1]}


def restored_elsewhere(tx: Transaction, lane: str, origin: str) -> bool:
    """Whether another process has made the current version by going back to an earlier one."""
    *earlier, current = tx.session.rows(statements.lane_inscriptions, of_lane=lane)
    return current[4] != origin and any(old[5] == current[5] for old in earlier)


def _binds(plan: Plan) -> Any:
    inscription = plan.inscription
    return list(inscription.presets.items()), inscription.mode, plan.presets.progress


def _forget_progress(tx: Transaction, lane: LaneState) -> None:
    tx.flush()
    tx.session.run(statements.clear_agenda, of_lane=lane.id)
    lane.cursors, lane.shelves = {}, {}


def set_running(tx: Transaction, lane: LaneState, running: bool, actor: str) -> None:
    if lane.running == running or (running and lane.wiring.kind == "link"):
        return
    lane.running = running
    ticks.arm(tx, lane, tx.plan(lane.id, lane.version))
    kind = events.LANE_STARTED if running else events.LANE_STOPPED
    tx.record(kind, actor, lane=lane.id, version=lane.version)
    if running:
        end_hold(tx, lane)
        tx.woken.add(lane.id)
    else:
        claims.release_waiting(tx, lane)


def end_hold(tx: Transaction, lane: LaneState) -> None:
    """Someone has changed what the outage may have been about, so try again at once."""
    if lane.hold and lane.hold.reason != "rate_limit":
        lane.hold = None
        tx.woken.add(lane.id)


def remove(tx: Transaction, lane: LaneState, actor: str) -> None:
    tx.flush()
    claims.release_waiting(tx, lane, saved_too=True)
    freed = [token.seq for fire in parked_fires(tx.session, lane.id) for token in fire.tokens]
    tx.session.run(statements.unmark_lane, of_lane=lane.id)
    _forget_progress(tx, lane)
    lane.removed, lane.running, lane.has_parked = True, False, False
    lane.hold, lane.permit, lane.due = None, None, 0
    tx.rewire()
    detail = {"freed": freed} if freed else None
    tx.record(events.LANE_REMOVED, actor, lane=lane.id, version=lane.version, detail=detail)
    tokens.share_reserved(tx, lane.id, lane.wiring.consumes, actor)


class ParkedFire(msgspec.Struct):
    event: Event
    kind: str
    tokens: list[Token]
    """Those of its inputs that still wait."""


def parked_fires(session: Session, lane: str) -> list[ParkedFire]:
    marks = session.rows(statements.parked_marks, of_lane=lane)
    ids_by_place = defaultdict(list)
    for token_id, place, _, _ in marks:
        ids_by_place[place].append(token_id)
    waiting = {
        row[1]: read_token(session, row)
        for place, ids in ids_by_place.items()
        for row in session.rows(statements.read_tokens, of_lane="", of_place=place, ids=ids)
    }
    rows = session.rows(statements.read_events, ids=list({mark[3] for mark in marks}))
    fires = {row[0]: ParkedFire(Event(*row), "", []) for row in rows}
    for token_id, _, kind, event in marks:
        fires[event].kind = kind
        fires[event].tokens.append(waiting[token_id])
    return list(fires.values())


def read_result(session: Session, seq: int) -> Result | None:
    if not seq:
        return None
    kept = tokens.read_versions(session, [seq])[seq]
    return result_of(kept)


def result_of(kept: Token) -> Result:
    return Result(kept.data) if kept.place else msgspec.convert(kept.data, Result)


def free_parked(
    tx: Transaction,
    lane: LaneState,
    actor: str,
    *,
    only: set[int] | None = None,
    keep_unknown: bool = False,
    keep_unrouted: bool = True,
) -> int:
    """Let the lane have its parked tokens again, routing kept results. Gives how many it freed."""
    if not lane.has_parked:
        return 0
    tx.flush()
    plan = tx.plan(lane.id, lane.version)
    recorder = Recorder(tx, lane, plan, leased=False)
    freed, looped, still_parked = 0, [], False
    for fire in parked_fires(tx.session, lane.id):
        chosen = only is None or any(token.id in only for token in fire.tokens)
        stays = not chosen or (keep_unknown and fire.kind == PARKED_UNKNOWN)
        kept = None if stays else _kept_result(tx, plan, recorder, fire)
        if kept and not _routes(tx, plan, *kept):
            stays, kept = keep_unrouted, None
        if stays:
            still_parked = True
            continue
        freed += len(fire.tokens)
        detail = {"freed": [token.seq for token in fire.tokens]}
        tx.record(events.LANE_FREED, actor, lane=lane.id, version=lane.version, detail=detail)
        forget_seen(tx, lane, fire.tokens)
        if kept:
            recorder.succeed(*kept, 0.0, AT_FIRST)
        elif fire.event.details().get("cause") == "max_visits":
            looped += _unclaimed(tx, fire.tokens)
    recorder.close()
    lane.has_parked = still_parked
    tx.flush()
    if looped:
        tokens.update(tx, [(token, token.data) for token in looped], actor)
    tx.woken.add(lane.id)
    return freed


def _unclaimed(tx: Transaction, parked: list[Token]) -> list[Token]:
    """Parking holds a token back from one lane only: another may have claimed it."""
    read = statements.read_tokens
    return [
        token
        for token in parked
        if not tx.session.rows(read, of_lane="", of_place=token.place, ids=[token.id])[0][11]
    ]


def _kept_result(
    tx: Transaction, plan: Plan, recorder: Recorder, fire: ParkedFire
) -> tuple[Binding, Result] | None:
    """The fire's inputs and result, if they are all still there and fit this version's presets."""
    if fire.kind != PARKED_UNROUTED:
        return None
    if _binds(tx.plan(plan.id, fire.event.version)) != _binds(plan):
        return None
    binding = claims.read_binding(tx.session, fire.event.inputs)
    own = {token.seq for token in recorder.own_tokens(binding)}
    result = read_result(tx.session, fire.event.result)
    if result is None or own != {token.seq for token in _unclaimed(tx, fire.tokens)}:
        return None
    return binding, result


def _routes(tx: Transaction, plan: Plan, binding: Binding, result: Result) -> bool:
    try:
        return plan.router.success(result, plan.scope(binding, tx.now)) is not None
    except Invalid:
        return False
