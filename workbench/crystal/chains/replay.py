"""Running a chain's own inscriptions on recorded fires. Calls are compared, and never made."""

from collections.abc import Sequence
from typing import Any

from workbench.core.outcome import Fault, Result
from workbench.core.plan import Plan
from workbench.core.routing import Emission, Router, Scope
from workbench.core.values import Data, decode, encode, shorten
from workbench.crystal.chains.explaining import JOB, same_url
from workbench.crystal.chains.runs import CATALOG, CREATE, HTTP, Made, Run
from workbench.crystal.chains.wiring import is_meter
from workbench.errors import Invalid
from workbench.kinds.http import HttpAction
from workbench.kinds.tool import ToolAction
from workbench.language import NOW, equal, identity

LISTED_MISTAKES = 100


class _Differs(Exception):
    """It names no value, since a transcript may quote what its reader may not see."""


def replay(agent: Plan, lanes: Sequence[Plan], runs: list[Run]) -> Data:
    """How many fires the chain would have kept from the agent, and where it would have erred."""
    sure, mistakes = 0, []
    rules = [rule for rule in agent.router.written if not is_meter(rule)]
    unmetered = agent.inscription.model_copy(update={"emit": rules})
    router = Router(unmetered)
    [alias] = agent.inscription.presets
    for run in runs:
        try:
            emitted = _follow(lanes, run)
            if emitted is None:
                continue
            scope = agent.scope({alias: run.token}, run.fire.at, meta=True)
            recorded = router.success(run.answer, scope) if run.answer else None
            if recorded is None or _spelt(recorded) != _spelt(emitted):
                raise _Differs("another answer")
        except (_Differs, Invalid, Fault) as error:
            why = str(error) if isinstance(error, _Differs) else "a failure"
            mistakes.append(_mistake(run, why))
        sure += 1
    counts = {"fires": len(runs), "sure": sure, "agreed": sure - len(mistakes)}
    return counts | {"mistakes": mistakes[:LISTED_MISTAKES]}


def _follow(lanes: Sequence[Plan], run: Run) -> list[Emission] | None:
    """What the chain's last lane emits. None if the token goes to the agent."""
    gate, *others = lanes
    scope: Scope = {NOW: run.fire.at, JOB: {"data": run.token.data}}
    emitted, calls = _evaluated(gate, scope), iter(run.calls)
    for number, lane in enumerate(others, 1):
        postset, job = emitted[-1]
        if postset.place_id != lane.inscription.presets[JOB].place_id:
            return None
        scope = {NOW: run.fire.at, JOB: {"data": job}}
        if lane.id.endswith("-answer"):
            if next(calls, None):
                raise _Differs(f"no call {number}")
            return _evaluated(lane, scope)
        made = next(calls, None)
        if made is None or not _is_same_call(lane, scope, made):
            raise _Differs(f"another call {number}")
        if made.failed and "otherwise" in (rule.when for rule in lane.router.rules):
            return None
        if made.failed or (lane.effect and made.result is None):
            raise _Differs(f"a failure in call {number}")
        emitted = (
            _routed(lane, Result(made.result), scope) if lane.effect else _evaluated(lane, scope)
        )
    return None


def _evaluated(lane: Plan, scope: Scope) -> list[Emission]:
    assert lane.evaluate
    return _routed(lane, lane.evaluate(scope), scope)


def _routed(lane: Plan, result: Result, scope: Scope) -> list[Emission]:
    emitted = lane.router.success(result, dict(scope))
    if emitted is None:
        raise _Differs(f"a token parked in {lane.id}")
    return emitted


def _is_same_call(lane: Plan, scope: Scope, made: Made) -> bool:
    given = made.arguments
    if isinstance(lane.effect, HttpAction):
        sent = lane.effect.describe(dict(scope))
        written = lane.inscription.action.get("headers", {})
        return (
            (made.tool, made.target) == (HTTP, sent["method"])
            and same_url(sent["url"], given.get("url"))
            and {name: sent["headers"][name] for name in written} == given.get("headers", {})
            and _is_same_body(sent["body"], given.get("body"))
        )
    if isinstance(lane.effect, ToolAction):
        asked = lane.effect.describe(dict(scope))
        return made.tool in CATALOG and equal(asked, {"tool": made.target, **given})
    postset, data = _evaluated(lane, scope)[0]
    return (made.tool, made.target) == (CREATE, postset.place_id) and equal(
        given, {"tokenData": data}
    )


def _is_same_body(sent: str | None, given: Any) -> bool:
    if sent is None or not isinstance(given, dict | list):
        return bool(sent == given)
    return sent.startswith(("{", "[")) and equal(decode(sent), given)


def _spelt(emitted: list[Emission]) -> list[tuple[str, bytes]]:
    return sorted((postset.place_id, identity(data)) for postset, data in emitted)


def _mistake(run: Run, why: str) -> Data:
    return {
        "token": run.token.id,
        "input": {"input": shorten(encode(run.token.data), 1000)},
        "recorded": {"did": " → ".join(run.outline)},
        "free": {"did": why},
        "recorded_route": None,
        "free_route": None,
    }
