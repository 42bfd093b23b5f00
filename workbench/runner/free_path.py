"""A lane's free path, loaded: it gives verdicts, and checks them against the action's answers."""

from collections.abc import Mapping
from typing import Any

import msgspec

from workbench.core import events
from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.routing import Scope
from workbench.core.tokens import LANE_AUTHOR, Binding, tokens_of
from workbench.core.values import Data
from workbench.engine import lanes
from workbench.engine.screening import Audit, Verdict, is_sampled
from workbench.engine.transaction import Transaction
from workbench.kinds.questions import UNROUTED, Question, answer_of

UNSURE = Verdict()


class Kept(msgspec.Struct):
    """A free path as it is stored."""

    path: dict[str, Any]
    inputs: list[str]
    """The paths of the values that its examples had."""
    bare: bool
    """The action gives plain values, not objects."""


class LoadedPath:
    def __init__(self, plan: Plan, stored: Any) -> None:
        from workbench.learning import FreePath

        assert plan.free_path is not None
        kept = msgspec.convert(stored, Kept)
        self._plan, self._spec, self._question = plan, plan.free_path, Question(plan)
        self._path, self._known, self._bare = FreePath(kept.path), set(kept.inputs), kept.bare

    def verdicts(self, bindings: Mapping[str, Binding], now: float) -> dict[str, Verdict]:
        """Both by the fires' inputs, as events spell them."""
        scopes = [self._plan.scope(binding, now, meta=True) for binding in bindings.values()]
        return {
            inputs: UNSURE if result is None else Verdict(result, self._audits(inputs, scope))
            for inputs, scope, result in zip(bindings, scopes, self.answers(scopes), strict=True)
        }

    def _audits(self, inputs: str, scope: Scope) -> bool:
        # Where a person has answered, the action is no judge.
        sampled = is_sampled(self._spec, inputs)
        return sampled and not self._path.corrected(self._question.asked(scope))

    def answers(self, scopes: list[Scope]) -> list[Result | None]:
        """None where it is not sure."""
        question, results = self._question, list[Result | None]()
        asked = [question.asked(scope) for scope in scopes]
        for scope, values, answer in zip(scopes, asked, self._path.answer(asked), strict=True):
            result = None
            # A field that no example had may change the answer, or be one to copy.
            if answer is not None and self._known.issuperset(values):
                result = question.result(answer, bare=self._bare)
            results.append(result if result and question.route(result, scope) != UNROUTED else None)
        return results

    def agrees(self, free: Result, answer: Data, route: str, scope: Scope) -> bool:
        same_answer = self._path.agrees(answer_of(free), answer)
        return same_answer and self._question.route(free, scope) == route

    def judge(self, tx: Transaction, audit: Audit) -> None:
        from workbench.learning import Monitor, monitor

        lane, promised = tx.lanes[self._plan.id], self._spec.agreement
        current = tx.plan(lane.id, lane.version)
        if lane.removed or current.free_path != self._spec:
            return
        scope, first = self._plan.scope(audit.binding, tx.now, meta=True), self._plan.presets.first
        route = self._question.route(audit.paid, scope)
        agreed = self.agrees(audit.free, answer_of(audit.paid), route, scope)
        assert first is not None
        tx.record(
            events.PATH_AUDITED,
            LANE_AUTHOR + lane.id,
            lane=lane.id,
            version=self._plan.version,
            place=first.place,
            token=tokens_of(audit.binding[first.alias])[0].id
            if first.alias in audit.binding
            else 0,
            detail={"agreed": agreed} | ({} if agreed else {"free": audit.free.value}),
        )
        before = msgspec.convert(lane.audit, Monitor) if lane.audit else monitor(promised)
        state = before.observe(agreed)
        lane.audit = msgspec.to_builtins(state)
        if state.fallen:
            action = "LLM" if current.kind == "llm" else "action"
            message = (
                f"Its free path stepped back: lately it has agreed with too few audits to keep "
                f"its promise of {promised * 100:g}% ({state.agreed:,} of {state.audited:,} in "
                f"all). The {action} answers every token again. "
                "Learn from its new answers with crystallize(again=True), or dismiss this with "
                "the proposal's rollback()."
            )
            detail = {"audited": state.audited, "agreed": state.agreed, "message": message}
            about: dict[str, Any] = {"lane": lane.id, "version": lane.version, "detail": detail}
            tx.record(events.PATH_STEPPED_BACK, "system", **about)
            lanes.deploy(tx, current.plain_document, "system", origin=lanes.STEP_BACK, force=True)
            lane.notice = message
