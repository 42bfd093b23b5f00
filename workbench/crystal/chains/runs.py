"""An agent's recorded fires, each as its input, its calls and its answer."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from sqlalchemy import bindparam, or_, select

from workbench.agents.briefing import CONTROL
from workbench.agents.journal import steps_of
from workbench.agents.native.box import TOOLS
from workbench.agents.native.tool import understood
from workbench.agents.native.web import method_of
from workbench.agents.steps import Called
from workbench.agents.toolbox import BAD_ARGUMENTS
from workbench.core import events as event_types
from workbench.core.events import Event
from workbench.core.outcome import Result
from workbench.core.tokens import Token
from workbench.core.values import Data, decode
from workbench.engine.lanes import result_of
from workbench.engine.tokens import read_versions
from workbench.engine.transaction import Transaction
from workbench.language import identity
from workbench.store.schema import events
from workbench.store.statements import EVENT_COLUMNS

MOST_FIRES = 3000
HTTP, CREATE = "HTTP_CALL", "CREATE_TOKEN"
CATALOG = ("CALL_TOOL", "RUN_SCRIPT", "DOCKER_RUN")

_of_lane = select(*EVENT_COLUMNS).where(
    events.c.lane == bindparam("lane"), events.c.id > bindparam("after")
)
_endings = (
    _of_lane.where(or_(*(events.c.type == ending for ending in event_types.FIRES)))
    .order_by(events.c.id.desc())
    .limit(MOST_FIRES)
)
_calls = _of_lane.where(events.c.type == event_types.AGENT_TOOL).order_by(events.c.id)


class Made(Struct):
    """One call."""

    tool: str
    target: str
    """The method, place or catalog tool: what a lane cannot take from data."""
    arguments: Data
    failed: bool
    result: Any
    """As a lane would get it. None if it would get none, or the record was cut."""

    @property
    def name(self) -> str:
        return f"{self.tool} {self.target}".strip() + " (failed)" * self.failed


class Run(Struct):
    fire: Event
    token: Token
    calls: list[Made]
    answer: Result | None
    """None if the fire failed."""

    @property
    def outline(self) -> tuple[str, ...]:
        return (*(call.name for call in self.calls), "DONE" if self.answer else "a failure")

    def known(self, calls: int) -> Data:
        """What the chain's token holds after so many calls."""
        results = {step_name(i): call.result for i, call in enumerate(self.calls[:calls])}
        return {"input": self.token.data} | {k: v for k, v in results.items() if v is not None}


def step_name(index: int) -> str:
    return f"step{index + 1}"


def runs_of(tx: Transaction, lane: str, versions: Collection[int], after: int = 0) -> list[Run]:
    """Oldest first. An input counts once, so that no test case has been learned from."""
    ended = map(Event._make, tx.session.rows(_endings, lane=lane, after=after))
    fires = {
        fire.details()["transcript"]: fire
        for fire in ended
        if fire.version in versions and "transcript" in fire.details()
    }
    if not fires:
        return []
    made: dict[int, list[Made]] = {transcript: [] for transcript in fires}
    recorded = map(Event._make, tx.session.rows(_calls, lane=lane, after=min(fires)))
    wanted = [event for event in recorded if event.details()["transcript"] in fires]
    pairs = zip(wanted, steps_of(tx.session, wanted), strict=True)
    called = [(e.details()["transcript"], step) for e, step in pairs if isinstance(step, Called)]
    # Calls that ran side by side were recorded as they ended.
    for transcript, step in sorted(called, key=lambda one: (one[1].turn, one[1].index)):
        if step.tool not in CONTROL and step.cause != BAD_ARGUMENTS:
            made[transcript].append(_made(step))
    kept = read_versions(tx.session, {s for f in fires.values() for s in (*f.read(), f.result)})
    runs: dict[bytes, Run] = {}
    for transcript, fire in sorted(fires.items(), key=lambda one: (one[1].token, one[0])):
        [token] = (kept[seq] for seq in fire.read())
        answered = fire.type == event_types.FIRE_SUCCEEDED and fire.result
        answer = result_of(kept[fire.result]) if answered else None
        runs.setdefault(identity(token.data), Run(fire, token, made[transcript], answer))
    return list(runs.values())


def _made(step: Called) -> Made:
    tool, failed = step.tool, bool(step.cause)
    if tool not in (HTTP, CREATE, *CATALOG):
        return Made(tool, "", step.arguments, failed, None)
    given = step.arguments if failed else understood(TOOLS[tool].spec, step.arguments)
    given = {name: value for name, value in given.items() if value is not None}
    reply = {} if failed else decode(step.result)
    if tool == CREATE:
        return Made(tool, str(given.pop("placePath", "")), given, failed, None)
    if tool != HTTP:
        target, given = str(given.pop("toolId", "")), {"input": {}, "args": []} | given
        return Made(tool, target, given, failed, reply if "result" in reply else None)
    method = method_of(given)
    given.pop("method", None)
    if isinstance(headers := given.pop("headers", None), dict) and headers:
        given["headers"] = {name.lower(): text for name, text in headers.items()}
    return Made(tool, method, given, failed, _as_lane_reads(reply) if "body" in reply else None)


def _as_lane_reads(reply: Data) -> Any:
    body, status = reply["body"], {"status": reply["status"]}
    if isinstance(body, dict | list):
        return body
    return status if body == "" else status | {"value": body}
