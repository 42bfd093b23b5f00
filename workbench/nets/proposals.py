"""Changes that wait for a person. A proposal is a token, and so is the decision on it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from pydantic import NonNegativeInt, PositiveInt

from workbench.core import events
from workbench.core.plan import Plan
from workbench.core.tokens import DECISIONS, Token
from workbench.core.values import decode, encode_checked
from workbench.engine import lanes, tokens
from workbench.engine.state import Wiring
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, Refused
from workbench.nets import chains
from workbench.operations import operation
from workbench.operations.principal import is_person
from workbench.runner import Call
from workbench.store import statements

PROPOSALS = "workbench-proposals"

Status = Literal[
    "pending", "stale", "rejected", "approved", "rolled back", "stepped back", "replaced"
]


class Change(Struct):
    """The data of a proposal's token."""

    inscription: dict[str, Any]
    base: Annotated[int, Meta(ge=0)]
    """The version of the lane that it would replace; 0 for a new lane."""
    reason: str = ""
    evidence: Any = None
    beside: list[dict[str, Any]] = []
    """New lanes that come with it: the chain that its inscription lists."""


class Decision(Struct):
    """The data of a decision's token."""

    proposal: int
    seen: int
    """The version of the proposal's token that was decided on."""
    decision: Literal["approved", "rejected"]
    by: str
    lane: str
    base: int
    lane_version: int | None
    note: str


class Proposal(Struct):
    token: Token
    change: Change
    plan: Plan
    decision: Decision | None
    beside: list[Plan]

    def status(self, tx: Transaction) -> Status:
        decision = self.decision
        if decision is None:
            return "pending" if _version(tx, self.plan.id) == self.change.base else "stale"
        if decision.lane_version is None:
            return "rejected"
        if not _version(tx, decision.lane):
            return "rolled back" if not decision.base else "replaced"
        plans = lanes.every_version(tx, decision.lane)
        base, approved = self.base_plan(tx), plans[decision.lane_version - 1]
        if _keeps(plans[-1], approved, base):
            return "approved"
        last = max(plan.version for plan in plans if _keeps(plan, approved, base))
        origin = tx.session.rows(statements.lane_inscriptions, of_lane=decision.lane)[last][4]
        if origin == lanes.STEP_BACK:
            return "stepped back"
        undone = origin == self.rollback_origin or (
            base and plans[last].fingerprint == base.fingerprint
        )
        return "rolled back" if undone else "replaced"

    @property
    def rollback_origin(self) -> str:
        return f"rollback:{self.token.id}"

    def base_plan(self, tx: Transaction) -> Plan | None:
        decision = self.decision
        lane, base = (
            (decision.lane, decision.base) if decision else (self.plan.id, self.change.base)
        )
        known = tx.lanes.get(lane) or tx.catalog.lanes.get(lane)
        return tx.plan(lane, base) if known and 0 < base <= known.version else None

    def view(self, tx: Transaction) -> dict[str, Any]:
        base, decision, new = self.base_plan(tx), self.decision, self.change.inscription
        old = base.document if base else {}
        return {
            "id": self.token.id,
            "version": self.token.version,
            "lane": self.plan.id,
            "base": self.change.base,
            "status": self.status(tx),
            "reason": self.change.reason,
            "author": self.token.author,
            "at": self.token.at,
            "decided_by": decision and decision.by,
            "lane_version": decision and decision.lane_version,
            "note": decision and decision.note,
            "changes": {
                name: {"from": old.get(name), "to": new.get(name)}
                for name in old | new
                if old.get(name) != new.get(name)
            },
            "beside": self.change.beside,
            "evidence": self.change.evidence,
        }


def _version(tx: Transaction, lane: str) -> int:
    state = tx.lanes.peek(lane)
    return state.version if state else 0


def _keeps(plan: Plan, approved: Plan, base: Plan | None) -> bool:
    """Whether a version has the approved change. A free path outlasts a change of settings."""
    if approved.free_path and base and approved.plain_fingerprint == base.plain_fingerprint:
        return plan.free_path == approved.free_path
    return plan.fingerprint == approved.fingerprint


def _held(tx: Transaction, place: str) -> Iterator[Token]:
    if tx.places.peek(place):
        yield from (token for token, _ in tokens.scan(tx.session, place))


def visible(call: Call, lane: str | None = None, only: int | None = None) -> list[Proposal]:
    """Oldest first. Whoever may write to the place can put anything there, so some are skipped."""
    tx, principal, found = call.tx, call.principal, []
    decisions = {
        token.data["proposal"]: msgspec.convert(token.data, Decision)
        for token in _held(tx, DECISIONS)
        if is_person(token.author)
    }
    for token in _held(tx, PROPOSALS):
        with suppress(msgspec.ValidationError, Invalid):
            change = msgspec.convert(token.data, Change)
            if only in (None, token.id) and lane in (None, change.inscription.get("id")):
                plan = Plan(change.inscription, 0, tx.catalog.plans.kinds)
                beside = _plans_beside(tx, plan, change.beside)
                proposal = Proposal(token, change, plan, decisions.get(token.id), beside)
                plans = filter(None, (plan, proposal.base_plan(tx), *beside))
                if all(map(principal.sees_version, plans)):
                    found.append(proposal)
    return found


def _plans_beside(tx: Transaction, plan: Plan, beside: list[dict[str, Any]]) -> list[Plan]:
    plans = [Plan(document, 0, tx.catalog.plans.kinds) for document in beside]
    if plans and [one.id for one in plans] != chains.lanes_of(plan):
        raise Invalid("The lanes 'beside' a proposal must be the chain that its agent lists.")
    return plans


def find(call: Call, proposal: int) -> Proposal:
    for found in visible(call, only=proposal):
        return found
    raise NotFound(
        f"There is no proposal {proposal}. One is a token in {PROPOSALS!r} with a valid "
        "'inscription' and its 'base' version. See proposals()."
    )


@operation("proposal.add", "write")
def add(
    call: Call,
    inscription: Any,
    reason: str = "",
    base: NonNegativeInt | None = None,
    evidence: Any = None,
) -> dict[str, Any]:
    """Propose a lane, or a new version of one. Nothing changes until a person approves it.

    `base` is the version that the inscription was written against: by default the current one.
    Proposing what is pending already adds nothing.
    """
    return add_change(call, inscription, reason, base, evidence, [])


def add_change(
    call: Call,
    inscription: Any,
    reason: str,
    base: int | None,
    evidence: Any,
    beside: list[dict[str, Any]],
) -> dict[str, Any]:
    tx = call.tx
    plan = Plan(decode(encode_checked(inscription)), 0, tx.catalog.plans.kinds)
    for one in (plan, *_plans_beside(tx, plan, beside)):
        call.principal.require_places(Wiring.of(one).places, writing=False)
    current = _version(tx, plan.id)
    if current and not call.principal.sees_lane(tx.lanes[plan.id]):
        raise Refused(f"The id {plan.id!r} is taken. Choose another.")
    if base not in (None, current):
        raise _moved(plan.id, base or 0, current)
    tx.flush()
    change = Change(plan.document, current, reason, evidence, beside)
    for known in visible(call, plan.id):
        if known.change == change and known.decision is None:
            return known.view(tx)
    tokens.add_place(tx, PROPOSALS, call.actor)
    [token] = tokens.put(tx, PROPOSALS, [msgspec.to_builtins(change)], call.actor)
    tx.flush()
    return find(call, token).view(tx)


def _moved(lane: str, base: int, current: int) -> Refused:
    return Refused(
        f"The proposal was made for version {base} of lane {lane!r}, which is now "
        f"{f'at version {current}' if current else 'gone'}. Nothing changed. Propose it again.",
        lane=lane,
    )


@operation("proposal.list", "read")
def listing(call: Call, lane: str | None = None) -> list[dict[str, Any]]:
    """The proposed changes, oldest first, each with its status."""
    return [proposal.view(call.tx) for proposal in visible(call, lane)]


@operation("proposal.show", "read")
def show(call: Call, proposal: int) -> dict[str, Any]:
    """One proposed change. To decide on it, pass its `version` as `seen`."""
    return find(call, proposal).view(call.tx)


# These open their own transactions so that no batch, which an agent may send, can hold them.
@operation("proposal.approve", "design", "own")
def approve(call: Call, proposal: int, seen: PositiveInt, note: str = "") -> dict[str, Any]:
    """Record a person's approval, and deploy the change with no stop.

    It is refused if the lane has moved on, or if the proposal's version is no longer the one
    `seen`. A proposal is decided once: after that, this changes nothing.
    """
    return call.runner.writer.call(partial(_decide, call, proposal, seen, note, True))


@operation("proposal.reject", "design", "own")
def reject(call: Call, proposal: int, seen: PositiveInt, note: str = "") -> dict[str, Any]:
    """Record a person's rejection, after which the proposal cannot be approved."""
    return call.runner.writer.call(partial(_decide, call, proposal, seen, note, False))


def _decide(
    outer: Call, token: int, seen: int, note: str, approves: bool, tx: Transaction
) -> dict[str, Any]:
    call = Call(outer.principal, outer.runner, tx)
    if not is_person(call.actor):
        raise Refused(f"Only a person decides on a proposal, and {call.actor} is none. Ask one.")
    tx.flush()
    proposal = find(call, token)
    if proposal.decision:
        return proposal.view(tx)
    if proposal.token.version != seen:
        raise Refused(
            f"Proposal {token} is at version {proposal.token.version}, by "
            f"{proposal.token.author}, and you saw version {seen}. Read it again first."
        )
    lane, base, version = proposal.plan.id, proposal.change.base, None
    for plan in filter(None, (proposal.plan, proposal.base_plan(tx), *proposal.beside)):
        call.principal.require_wiring(Wiring.of(plan))
    if approves:
        if proposal.status(tx) == "stale":
            raise _moved(lane, base, _version(tx, lane))
        document, origin = proposal.plan.document, f"proposal:{token}"
        _deploy_beside(call, proposal, origin)
        state, _ = lanes.deploy(tx, document, call.actor, origin=origin, force=True, approved=True)
        chains.follow(call, proposal.base_plan(tx), state)
        version = state.version
    verdict: Any = "approved" if approves else "rejected"
    proposal.decision = Decision(token, seen, verdict, call.actor, lane, base, version, note)
    tokens.add_place(tx, DECISIONS, call.actor)
    tokens.put(tx, DECISIONS, [msgspec.to_builtins(proposal.decision)], call.actor)
    return proposal.view(tx)


def _deploy_beside(call: Call, proposal: Proposal, origin: str) -> None:
    tx = call.tx
    agent = tx.lanes.peek(proposal.plan.id)
    if proposal.beside and agent:
        chains.require_nothing_half_done(call, agent)
    for plan in proposal.beside:
        if tx.lanes.peek(plan.id):
            raise Refused(f"The id {plan.id!r} is taken. Nothing changed. Remove that lane first.")
        lane, _ = lanes.deploy(tx, plan.document, call.actor, origin=origin, force=True)
        call.principal.require_lane(tx, lane)
        is_gate = plan is proposal.beside[0]
        lanes.set_running(tx, lane, not is_gate or bool(agent and agent.running), call.actor)


@operation("proposal.rollback", "design")
def rollback(call: Call, proposal: int) -> dict[str, Any]:
    """Undo an approved change, if the lane still has it. A lane that it created is removed."""
    tx = call.tx
    tx.flush()
    found = find(call, proposal)
    status, base = found.status(tx), found.base_plan(tx)
    if found.decision is None or status not in ("approved", "stepped back"):
        return found.view(tx)
    lane = tx.lane(found.decision.lane)
    call.principal.require_wiring(lane.wiring)
    if status == "stepped back":
        if lane.notice:
            lane.notice = ""
            tx.record(events.PATH_ACKNOWLEDGED, call.actor, lane=lane.id, version=lane.version)
    elif base is None:
        lanes.remove(tx, lane, call.actor)
    else:
        call.principal.require_wiring(Wiring.of(base))
        current, document = tx.plan(lane.id, lane.version), base.document
        if current.fingerprint != tx.plan(lane.id, found.decision.lane_version or 0).fingerprint:
            # Only its free path has lasted, so the settings changed since then stay.
            earlier = {"freePath": base.document["freePath"]} if base.free_path else {}
            document = current.plain_document | earlier
        lanes.deploy(tx, document, call.actor, origin=found.rollback_origin, force=True)
        chains.follow(call, current, lane)
    return found.view(tx)
