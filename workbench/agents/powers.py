"""Comparing what a lane can do with what an agent can."""

import math
from collections.abc import Iterator

from workbench.agents.roles import FLAGS
from workbench.agents.spec import AgentSpec
from workbench.core.inscription import DEFAULT_CONCURRENCY
from workbench.core.plan import PURE_KINDS, Plan
from workbench.engine import budgets
from workbench.engine.transaction import Transaction
from workbench.kinds.http import HttpAction

_ASKS_AN_LLM = ("llm", "agent")
_REACH_PLACES = "rwxl"
# Any other field of an llm or agent action, such as one added later, must be the agent's own.
_HARMLESS_OR_COMPARED = {
    *("prompt", "nl", "system", "tier", "group", "activeTier", "maxTokens", "temperature"),
    *("schema", "answerSchema", "repairs", "toolRepairs", "maxRepeats", "maxResultChars"),
    *("maxHistoryChars", "autoEmit", "oneShot", "requireWritesTo", "modelId", "sessionId"),
    *("role", "capabilityProfile", "allowedTools", "reads", "writes", "mcp", "maxIterations"),
}


def spec_of(agent: Plan) -> AgentSpec:
    spec: AgentSpec = agent.effect.spec  # type: ignore[union-attr]
    return spec


def reaches_further(other: Plan, agent: Plan) -> Iterator[str]:
    """What another agent can do, and this one cannot."""
    theirs, mine = spec_of(other), spec_of(agent)
    for flag, word in FLAGS.items():
        if theirs.role.has(flag) and not mine.role.has(flag):
            yield f"its role has the flag {flag!r} ({word})"
    if mine.reads is not None and any(map(theirs.role.has, _REACH_PLACES)):
        if theirs.reads is None:
            yield "it may read every place"
        elif more := set(theirs.reads) - {*mine.reads, mine.memory}:
            yield f"it may read {min(more)!r}"
    if theirs.mcp and other.id != agent.id:
        yield "it has MCP servers"
    if theirs.llm_mode != "api" and theirs.llm_mode != mine.llm_mode:
        yield "its LLM is a local program (llmMode)"
    yield from _more_hosts(other, agent)


def _more_hosts(lane: Plan, agent: Plan) -> Iterator[str]:
    for host in lane.inscription.allow_hosts:
        if host not in agent.inscription.allow_hosts:
            yield f"it has {host!r} in allowHosts"


def excesses(tx: Transaction, lane: Plan, line: list[Plan]) -> Iterator[str]:
    """The powers of a lane that an agent lacks. `line` is the agent, and then its makers."""
    agent = line[0]
    theirs, mine = lane.inscription, agent.inscription
    if isinstance(lane.effect, HttpAction):
        if not spec_of(agent).role.has("h"):
            yield "an http lane needs the flag 'h' (http)"
        if lane.effect.uses_credentials:
            yield "it uses credentials"
    elif lane.kind not in (*PURE_KINDS, *_ASKS_AN_LLM):
        yield f"{lane.kind} lanes run code, so only people manage them"
    if lane.kind == "agent":
        yield from reaches_further(lane, agent)
        yield from _looser_agent(spec_of(lane), spec_of(agent))
    if lane.kind in _ASKS_AN_LLM:
        for field, value in theirs.action.items():
            if field not in _HARMLESS_OR_COMPARED and value != mine.action.get(field):
                yield f"it sets its own {field!r}"
        yield from _looser_budget(tx, lane, line)
    yield from _more_hosts(lane, agent)
    if theirs.pause_exempt:
        yield "it is pauseExempt"
    if theirs.priority > mine.priority:
        yield f"its priority is above {mine.priority}"
    if theirs.concurrency > (most := max(mine.concurrency, DEFAULT_CONCURRENCY)):
        yield f"its concurrency is above {most}"


def _looser_agent(theirs: AgentSpec, mine: AgentSpec) -> Iterator[str]:
    if more := theirs.tools - mine.tools:
        yield f"it has the tool {min(more)}"
    if theirs.max_iterations > mine.max_iterations:
        yield f"its maxIterations is above {mine.max_iterations}"


def _looser_budget(tx: Transaction, lane: Plan, line: list[Plan]) -> Iterator[str]:
    def limits(plan: Plan) -> dict[str, float]:
        return budgets.limits_of(tx.setting(budgets.BUDGETS), budgets.lane_scope(plan.id))

    for agent in line:
        for name, cap in limits(agent).items():
            if limits(lane).get(name, math.inf) > cap:
                yield f"it would spend outside the budget ({name}) of {agent.id!r}"
