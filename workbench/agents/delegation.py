"""Handing a task to an agent, and collecting what came of it."""

import re
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import bindparam, select

from workbench.core import events
from workbench.core.events import Event
from workbench.core.plan import Plan
from workbench.core.presets import Step
from workbench.core.tokens import AGENT_AUTHOR, Token, visit
from workbench.core.values import decode
from workbench.engine import lanes, tokens, waiting
from workbench.engine.transaction import Transaction
from workbench.errors import NotFound, Refused, suggest
from workbench.kinds.tool_net import CORRELATION
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import schema, statements

_FOR = "for "
_log = schema.events.c
_last_fire_on = (
    select(*statements.EVENT_COLUMNS)
    .where(_log.id > bindparam("after"), _log.token == bindparam("of_token"))
    .where(_log.type.like("fire.%"), _log.type != events.FIRE_SUSPENDED)
    .order_by(_log.id.desc())
    .limit(1)
)


def last_fire_on(tx: Transaction, task: Token) -> Event | None:
    row = tx.session.row(_last_fire_on, after=task.event, of_token=task.id)
    return Event(*row) if row else None


def asker_of(task: Token) -> str:
    """Whom a task is for, through any number of personas that have passed it on."""
    name: str = task.extras().get("name", "")
    passed_on = task.author.startswith(AGENT_AUTHOR) and name.startswith(_FOR)
    return name.removeprefix(_FOR) if passed_on else task.author


def _agents(call: Call) -> dict[str, tuple[Plan, Step]]:
    """The other agents that the caller may see, each with the preset that takes its tasks."""
    plans = (
        call.tx.plan(lane.id, lane.version)
        for lane in call.tx.lanes.current()
        if lane.wiring.kind == "agent" and call.principal.sees_lane(lane)
        if AGENT_AUTHOR + lane.id != call.actor
    )
    return {plan.id: (plan, plan.presets.taking[0]) for plan in plans if plan.presets.taking}


def _fields_read(plan: Plan, inbox: Step) -> list[str]:
    prompt = " ".join(str(plan.inscription.action.get(name, "")) for name in ("prompt", "nl"))
    return sorted(set(re.findall(rf"\b{re.escape(inbox.alias)}\.data\.(\w+)", prompt)))


@operation("agent.list", "read")
def list_agents(call: Call) -> list[dict[str, Any]]:
    """The agents that take tasks, with the fields of a task that each one reads."""
    return [
        {
            "agent": name,
            "description": plan.inscription.description or plan.inscription.label,
            "inbox": inbox.place,
            "fields": _fields_read(plan, inbox),
            "running": call.tx.lane(name).running,
        }
        for name, (plan, inbox) in _agents(call).items()
    ]


@operation("agent.delegate", "write")
def delegate(
    call: Call,
    agent: Annotated[str, Field(description="The id of an agent's lane.")],
    task: Annotated[dict[str, Any] | str, Field(description="Text, or the fields that it reads.")],
) -> dict[str, Any]:
    """Put a task in an agent's inbox, without waiting for it. Gives the task's id."""
    if agent not in (agents := _agents(call)):
        raise NotFound(f"No other agent {agent[:80]!r} takes tasks. {suggest(agent[:80], agents)}")
    plan, inbox = agents[agent]
    call.principal.require_places([inbox.place], writing=True)
    if isinstance(task, str):
        fields = _fields_read(plan, inbox)
        if len(fields) > 1:
            raise Refused(f"{agent!r} reads the fields {', '.join(fields)}. Give an object.")
        task = {fields[0] if fields else "task": task}
    # Its own id is then its correlation id, which tells its answer from all others.
    data = {name: value for name, value in task.items() if name != CORRELATION}
    if AGENT_AUTHOR + agent in decode(call.principal.descent[0] or "{}"):
        raise Refused(
            f"This task came from {agent!r}, so it cannot go back there. Do what you can, and say "
            "in your answer what is missing.",
            cause="circular",
        )
    descent = visit(call.actor, [call.principal.descent[0]])[0], ""
    name = call.principal.serves and _FOR + call.principal.serves
    [made] = tokens.put(call.tx, inbox.place, [data], call.actor, token_name=name, descent=descent)
    return {"task": made, "inbox": inbox.place}


@operation("agent.collect", "write")
def collect(call: Call, task: Serial) -> dict[str, Any]:
    """What came of a task that you delegated: succeeded, failed, running, or stopped.

    Its answer leaves the agent's outbox, unless a lane reads from there.
    """
    tx = call.tx
    tx.flush()
    token = tokens.read_versions(tx.session, [task]).get(task)
    is_own = token and token.author == call.actor and token.id == task
    if not (token and is_own and call.principal.serves in ("", asker_of(token))):
        raise NotFound(f"{call.actor} has delegated no task {task}. Give the id that it got.")
    takers = [plan for plan, inbox in _agents(call).values() if inbox.place == token.place]
    if not takers:
        raise NotFound(f"No agent takes tasks from {token.place!r}, so task {task} has no result.")
    outboxes = [place for plan in takers for place in _outboxes(call, plan)]
    fire = last_fire_on(tx, token)
    if fire and call.principal.sees_version(tx.plan(fire.lane, fire.version)):
        return _outcome(call, fire, outboxes)
    return {
        "status": _status(tx, token, takers),
        "age": tx.now - token.at,
        "inbox": token.place,
        "unfinished": bool(waiting.unfinished_tasks(tx, token.place, [task])),
    }


def _outboxes(call: Call, agent: Plan) -> list[str]:
    """Its postsets that no lane reads, so that an answer may be taken from them."""
    read = {place for lane in call.tx.lanes.current() for place in lane.wiring.reads.values()}
    may_change = call.principal.writes
    return [
        place
        for place in call.tx.lane(agent.id).wiring.writes
        if place not in read and (may_change is None or place in may_change)
    ]


def _status(tx: Transaction, task: Token, takers: list[Plan]) -> str:
    row = tx.session.row(statements.read_tokens, of_lane="", of_place=task.place, ids=[task.id])
    if row is None:
        return "withdrawn"
    return "running" if row[11] or any(tx.lane(plan.id).running for plan in takers) else "stopped"


def _outcome(call: Call, fire: Event, outboxes: list[str]) -> dict[str, Any]:
    tx = call.tx
    if fire.type != events.FIRE_SUCCEEDED:
        return {"status": "failed", "error": fire.details().get("error")}
    outputs = list(tokens.read_versions(tx.session, fire.produced()).values())
    for answer in (output for output in outputs if output.place in outboxes):
        where = {"of_lane": "", "of_place": answer.place, "ids": [answer.id]}
        if row := tx.session.row(statements.read_tokens, **where):
            tokens.delete(tx, answer.place, answer.id, row[0], call.actor, events.TOKEN_DELETED)
    kept = lanes.read_result(tx.session, fire.result)
    return {"status": "succeeded", "result": kept and kept.value}
