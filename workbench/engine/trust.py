"""Which places are closed to agents, and keeping an agent's earlier work out of them.

An agent's own operations are checked as it makes them. What is checked here is the other order:
the agent wrote first, and the place is being closed afterwards.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

from sqlalchemy import bindparam, select

from workbench.core.events import Event
from workbench.core.plan import Plan
from workbench.core.tokens import AGENT_AUTHOR, ANSWERS, DECISIONS, LANE_AUTHOR, QUESTIONS
from workbench.engine.flow import (
    Flow,
    Passage,
    flow_of,
    is_dead_end,
    listed_in,
    memory_of,
    passage_of,
)
from workbench.engine.transaction import Transaction
from workbench.errors import Refused
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.schema import inscriptions, tokens, versions

HAS_AGENTS = "has agents"
"""The setting that spares all other models these checks."""
DECISION_PLACES = "decision places"
"""The setting that lists the places marked as holding human decisions."""

_FOR_PEOPLE = (DECISIONS, ANSWERS, QUESTIONS, "workbench-audit")

_deployer = select(inscriptions.c.actor).where(
    inscriptions.c.lane == bindparam("of_lane"), inscriptions.c.version == bindparam("of_version")
)
_waiting = select(tokens.c.seq).where(tokens.c.place == bindparam("of_place"))
_origins = select(versions.c.seq, versions.c.place, versions.c.author, versions.c.event).where(
    Among(versions.c.seq, "seqs")
)


def maker_of(tx: Transaction, lane: str, version: int) -> str | None:
    """The agent that deployed this version, if one did."""
    for actor in tx.session.column(_deployer, of_lane=lane, of_version=version):
        if actor.startswith(AGENT_AUTHOR):
            return str(actor.removeprefix(AGENT_AUTHOR))
    return None


def _last_plan(tx: Transaction, lane: str) -> Plan | None:
    """A removed agent still answers for what it made."""
    state = tx.lanes.get(lane) or tx.catalog.lanes.get(lane)
    return tx.plan(lane, state.version) if state else None


def line_of(tx: Transaction, plan: Plan) -> list[Plan]:
    """An agent, then the agent that made it, and so on up to one that a person deployed."""
    line = [plan]
    while maker := maker_of(tx, line[-1].id, line[-1].version):
        if any(maker == known.id for known in line) or not (above := _last_plan(tx, maker)):
            break
        line.append(above)
    return line


def granted(line: list[Plan]) -> set[str]:
    """An inscription that an agent wrote grants no more than its maker's does."""
    return set.intersection(*(set(listed_in(plan)) for plan in line))


def holds_decisions(tx: Transaction, place: str) -> bool:
    return place in _FOR_PEOPLE or place in (tx.setting(DECISION_PLACES) or ())


def _danger(tx: Transaction, passage: Passage) -> str | None:
    if passage.runs_commands:
        return f"the {passage.kind} lane {passage.lane!r}"
    for place in passage.outputs:
        if holds_decisions(tx, place):
            return f"the human decisions in {place!r}"
    return None


def _mind_of(agent: Plan) -> list[str | None]:
    """Whoever changes these steers all its later fires."""
    presets = agent.inscription.presets if agent.inscription.action.get("persona") else {}
    return [memory_of(agent), *(p.place_id for p in presets.values() if not p.consumes)]


def why_closed(
    tx: Transaction, flow: Flow, place: str, is_wider: Callable[[Plan], bool]
) -> str | None:
    """Why an agent must list the place in order to change it; None if any agent may."""
    for agent in (one for one in flow.passages.values() if one.kind == "agent"):
        if place in _mind_of(tx.plan(agent.lane, agent.version)):
            return f"it is the charter, memory or journal of the agent {agent.lane!r}"
    for passage in flow.downstream([place]):
        if danger := _danger(tx, passage):
            return f"it feeds {danger}"
        if passage.kind == "agent" and is_wider(tx.plan(passage.lane, passage.version)):
            return f"it feeds the agent {passage.lane!r}, which has more powers"
    # A token put behind an approval would pass for approved.
    for passage in flow.upstream([place]):
        if gates := [read for read in passage.inputs if holds_decisions(tx, read)]:
            return f"it holds what people have decided on in {gates[0]!r}"
    return None


def as_deployed_by(actor: str, given: Any) -> Any:
    """A host that an agent writes in a lane is no more trusted than one that it calls."""
    if not (actor.startswith(AGENT_AUTHOR) and isinstance(given, dict)):
        return given
    action = given.get("action")
    if isinstance(action, dict) and "http" in (given.get("kind"), action.get("type")):
        return given | {"action": action | {"publicOnly": True}}
    return given


def admit(tx: Transaction, plan: Plan, before: Plan | None, actor: str) -> None:
    """Refuse the version just deployed, if it gives an agent what is closed to agents."""
    if plan.kind == "agent":
        tx.change_setting(HAS_AGENTS, True, actor)
    for place in listed_in(plan) if plan.kind != "link" else ():
        if place == ANSWERS or (plan.kind == "agent" and holds_decisions(tx, place)):
            raise Refused(
                f"Lane {plan.id!r} cannot write to {place!r}, which holds human decisions. Give "
                "it a place for its suggestions instead.",
                place=place,
            )
    # An agent's deploy is reviewed after its own bounds, which can name a plainer cause.
    due = tx.setting(HAS_AGENTS) and not actor.startswith(AGENT_AUTHOR)
    if due and (before is None or _route(before) != _route(plan)):
        review(tx, plan.id)


def _route(plan: Plan) -> Any:
    reads = {preset.place_id for preset in plan.inscription.presets.values()}
    return plan.kind, plan.inscription.action.get("tool"), reads, set(listed_in(plan))


def review(tx: Transaction, lane: str) -> None:
    """Refuse a lane that opens a way from an agent's earlier work to a command or a decision."""
    state = tx.lanes.peek(lane)
    if state is None or state.wiring.kind == "link":
        return
    passage = passage_of(tx, state)
    ahead = () if is_dead_end(tx, passage) else flow_of(tx).downstream(passage.outputs)
    if danger := next(filter(None, (_danger(tx, one) for one in (passage, *ahead))), None):
        _refuse_traces(tx, passage.inputs, f"Lane {lane!r} was not deployed", danger)


def mark_decisions(tx: Transaction, place: str, holds: bool, actor: str) -> None:
    marked = set(tx.setting(DECISION_PLACES) or ())
    tx.change_setting(
        DECISION_PLACES, sorted(marked | {place} if holds else marked - {place}) or None, actor
    )
    if not (holds and place not in marked and tx.setting(HAS_AGENTS)):
        return
    for passage in flow_of(tx).passages.values():
        changes = place in (*passage.outputs, *tx.lanes[passage.lane].wiring.consumes)
        if (passage.kind == "agent" and place in passage.outputs) or (
            changes and maker_of(tx, passage.lane, passage.version)
        ):
            raise Refused(
                f"{place!r} cannot hold human decisions while an agent can change it through the "
                f"lane {passage.lane!r}. Change or remove that lane first.",
                lane=passage.lane,
            )
    _refuse_traces(tx, [place], f"{place!r} was not marked", "human decisions", outright=place)


def require_makers_among(
    tx: Transaction, place: str, readers: list[str] | None, writers: list[str] | None
) -> None:
    """A lane that an agent made must not go on using a place from which that agent is barred."""
    for lane in tx.lanes.current() if tx.setting(HAS_AGENTS) else ():
        wiring = lane.wiring
        uses = ((readers, wiring.reads.values()), (writers, (*wiring.writes, *wiring.consumes)))
        for allowed in (names for names, places in uses if names is not None and place in places):
            for maker in line_of(tx, tx.plan(lane.id, lane.version))[1:]:
                if AGENT_AUTHOR + maker.id not in allowed:
                    raise Refused(
                        f"{place!r} was not restricted: the agent {maker.id!r} made the lane "
                        f"{lane.id!r}, which uses it. Remove that lane, or list "
                        f"'{AGENT_AUTHOR}{maker.id}'.",
                        lane=lane.id,
                    )


def _refuse_traces(
    tx: Transaction, places: Collection[str], refusal: str, danger: str, outright: str = ""
) -> None:
    @cache
    def lists(agent: str, place: str) -> bool:
        plan = _last_plan(tx, agent)
        return place != outright and plan is not None and place in granted(line_of(tx, plan))

    tx.flush()
    feeding = list(flow_of(tx).upstream(places))
    closing = {*places, *(place for passage in feeding for place in passage.inputs)}
    # A fire in flight emits as its own version says, though the lane has changed or gone since.
    in_flight = {tuple(row[1:3]) for row in tx.session.rows(statements.all_claims)}
    for lane, version in sorted(in_flight.union(passage[:2] for passage in feeding)):
        maker = maker_of(tx, lane, version)
        for place in closing.intersection(listed_in(tx.plan(lane, version)) if maker else ()):
            if maker and not lists(maker, place):
                raise Refused(
                    f"{refusal}: the agent {maker!r} made the lane {lane!r}, whose results would "
                    f"reach {danger}. Remove that lane and let its fires end, or list {place!r} "
                    "in the agent's 'writes'.",
                    lane=lane,
                    place=place,
                )
    for place in sorted(closing):
        for agent, written in _agents_behind(tx, place):
            if not lists(agent, written):
                raise Refused(
                    f"{refusal}: {place!r} holds tokens that come from the agent {agent!r}, and "
                    f"they would reach {danger}. Delete them, or list {written!r} in the agent's "
                    "'writes'.",
                    place=place,
                )


def _agents_behind(tx: Transaction, place: str) -> Iterator[tuple[str, str]]:
    """Each agent that a waiting token descends from, with the place that it wrote to."""
    maker = cache(lambda lane, version: maker_of(tx, lane, version))
    level, seen = set(tx.session.column(_waiting, of_place=place)), set[int]()
    while level:
        seen |= level
        emitted: dict[int, set[str]] = {}
        for _, there, author, event in tx.session.rows(_origins, seqs=list(level)):
            if author.startswith(AGENT_AUTHOR):
                yield author.removeprefix(AGENT_AUTHOR), there
            elif author.startswith(LANE_AUTHOR):
                emitted.setdefault(event, set()).add(there)
        level = set()
        for fire in map(Event._make, tx.session.rows(statements.read_events, ids=list(emitted))):
            if agent := maker(fire.lane, fire.version):
                yield from ((agent, there) for there in emitted[fire.id])
            else:
                level.update(seq for seq in fire.read() if seq not in seen)
