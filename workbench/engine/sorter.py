"""Sends each binding of one turn to the lane's free path, to its action, or aside."""

from enum import Enum, auto
from typing import Protocol

from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.tokens import Binding, tokens_of
from workbench.engine.binder import Binder
from workbench.engine.screening import AUDIT, FOR_ACTION, FOR_AUDIT, FREE, Screen, may_overtake
from workbench.engine.state import LaneState, Progress


class ScreeningHost(Protocol):
    @property
    def screen(self) -> Screen: ...

    def is_stranded(self, plan: Plan) -> bool:
        """Whether no worker at all has what the action needs."""


class Wait(Enum):
    ASIDE = auto()
    IN_TURN = auto()
    """And so does everything behind it."""


class Sorter:
    """Tokens wait for the action on the agenda, as they would for a partner in a join."""

    def __init__(
        self, host: ScreeningHost, lane: LaneState, plan: Plan, binder: Binder, slots: int
    ) -> None:
        self._screen, self._lane, self._plan, self._slots = host.screen, lane, plan, slots
        self._source = binder.driving if may_overtake(plan) else None
        in_outage = lane.hold is not None and lane.hold.reason != "rate_limit"
        self._waives_audits = in_outage or host.is_stranded(plan)
        self._audits_first = False
        if self._source and (slots > 0 or self._waives_audits):
            # Behind a backlog, an audit would tell of a drift only when the harm was done.
            self._audits_first = self._source.holds_aside(FOR_AUDIT)
            if self._audits_first:
                self._source.wake({FOR_AUDIT})
            elif slots > 0:
                self._source.wake({FOR_ACTION})

    @property
    def has_more(self) -> bool:
        """Whether the audits have left room for tokens that gave way to them."""
        return self._audits_first and self._slots > 0

    def sort(self, binding: Binding, inputs: str) -> Wait | tuple[Progress, Result | None]:
        """What the fire starts with, and its answer if that is free."""
        lane, plan = self._lane, self._plan
        if (verdict := self._screen.verdict(plan, inputs, binding)) is None:
            return Wait.IN_TURN
        (answer, sampled), tick = verdict, lane.permit.tick if lane.permit else 0
        if answer and (not sampled or (self._waives_audits and self._slots <= 0)):
            if plan.single and lane.in_flight:
                return Wait.IN_TURN
            self._screen.forget(plan, inputs)
            return Progress(tick=tick, path=FREE, unaudited=sampled), answer
        if self._slots > 0 and (answer or not self._audits_first):
            self._slots -= 1
            self._screen.forget(plan, inputs)
            return Progress(tick=tick, path=AUDIT if answer else "", free=answer), None
        if self._source is None or plan.presets.driver is None:
            lane.unsure = inputs
            return Wait.IN_TURN
        want = {FOR_AUDIT if answer else FOR_ACTION}
        self._source.set_aside(tokens_of(binding[plan.presets.driver.alias])[0], want, want)
        return Wait.ASIDE
