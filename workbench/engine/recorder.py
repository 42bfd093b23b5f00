"""Ends fires: consumes the inputs, emits the outputs and writes the event, all together."""

from typing import Any

from workbench.core import events
from workbench.core.outcome import Fault, Result, Usage
from workbench.core.plan import Plan
from workbench.core.routing import Emission, Scope
from workbench.core.tokens import LANE_AUTHOR, Binding, Token, tokens_of
from workbench.core.values import Data, encode, encode_checked, shorten
from workbench.engine import tokens as token_changes
from workbench.engine.state import (
    PARKED,
    PARKED_UNKNOWN,
    PARKED_UNROUTED,
    SEEN,
    LaneState,
    Progress,
    Totals,
)
from workbench.engine.transaction import Transaction, key_of
from workbench.errors import Invalid
from workbench.store import statements

AT_FIRST = Progress()
Encoded = list[tuple[Emission, str]]


class Recorder:
    """Records fires of one version of one lane. `close` adds them to the lane's totals."""

    def __init__(self, tx: Transaction, lane: LaneState, plan: Plan, *, leased: bool) -> None:
        self._tx, self._lane, self._plan, self._leased = tx, lane, plan, leased
        self._author = LANE_AUTHOR + plan.id
        self._presets = presets = plan.presets
        self._place = presets.first.place if presets.first else ""
        self._consumes = presets.progress == "consume"
        self._usual_detail = encode({"kept": presets.kept}) if presets.kept else ""
        self._sole: tuple[str, str] | None = None
        if len(presets.steps) == 1 and presets.first and presets.first.plain:
            self._sole = presets.first.alias, encode({presets.first.alias: 0})[:-2]
        self._fires, self._seconds = 0, 0.0
        self._path = plan.kind if plan.free_path or plan.kind == "llm" else ""

    def own_tokens(self, binding: Binding) -> list[Token]:
        """The tokens that the fire is about, as opposed to its context."""
        if self._sole and self._presets.taking:
            return [binding[self._sole[0]]]  # type: ignore[list-item]
        return [t for step in self._presets.taking for t in tokens_of(binding.get(step.alias, []))]

    def inputs(self, binding: Binding) -> str:
        if self._sole:
            return f"{self._sole[1]}{binding[self._sole[0]].seq}}}"  # type: ignore[union-attr]
        return encode(
            {
                alias: [token.seq for token in bound] if isinstance(bound, list) else bound.seq
                for alias in self._presets.steps
                if (bound := binding.get(alias)) is not None
            }
        )

    def ends_loop(self, binding: Binding, progress: Progress = AT_FIRST) -> bool:
        """Fail the fire before its action runs, if its line of descent has been here too often."""
        limit = self._plan.inscription.max_visits
        count = self._visits(self.own_tokens(binding), progress)[1]
        if count <= limit:
            return False
        message = (
            f"This token's line of descent has passed lane {self._plan.id!r} {limit:,} times. "
            "Give the loop a way out, or raise 'maxVisits'."
        )
        # An error rule that leads back into the loop gets one chance.
        self.fail(binding, Fault("max_visits", message), 0.0, progress, park=count > limit + 1)
        return True

    def _visits(self, own: list[Token], progress: Progress) -> tuple[str, int]:
        return self._plan.visits([] if progress.tick or progress.by else own)

    def evaluate(self, binding: Binding, progress: Progress = AT_FIRST) -> bool:
        """Fire a pure lane. Says whether the fire's own tokens were consumed."""
        plan, own = self._plan, self.own_tokens(binding)
        visits, count = self._visits(own, progress)
        if count > plan.inscription.max_visits:
            return not self.ends_loop(binding, progress)
        scope = plan.scope(binding, self._tx.now)
        try:
            result = plan.evaluate(scope)  # type: ignore[misc]
        except Invalid as error:
            self.fail(binding, fault_of(error), 0.0, progress)
            return False
        return self._succeed(binding, own, visits, scope, result, 0.0, progress)

    def succeed(
        self, binding: Binding, result: Result, duration: float, progress: Progress
    ) -> bool:
        """Says whether the fire's own tokens were consumed."""
        own, plan = self.own_tokens(binding), self._plan
        scope = plan.scope(binding, self._tx.now)
        visits = self._visits(own, progress)[0]
        return self._succeed(binding, own, visits, scope, result, duration, progress)

    def _succeed(
        self,
        binding: Binding,
        own: list[Token],
        visits: str,
        scope: Scope,
        result: Result,
        duration: float,
        progress: Progress,
    ) -> bool:
        try:
            emissions = self._plan.router.success(result, scope)
            if emissions is None:
                raise Invalid(
                    "The result matches no emit rule. It is kept: deploy a rule for it, such as "
                    '{"when": "otherwise"}.',
                    code="no_route",
                )
            if result.emits:
                emissions = [*self._addressed(result.emits), *emissions]
            encoded = [(emission, encode_checked(emission[1])) for emission in emissions]
        except Invalid as error:
            fault = fault_of(error)
            self.fail(binding, fault, duration, progress, result, park=fault.code == "no_route")
            return False
        self._write(
            events.FIRE_SUCCEEDED, binding, own, visits, encoded, result, duration, progress, None
        )
        self._lane.recent = (self._lane.recent << 1) & 0xFF
        return self._consumes

    def _addressed(self, emits: list[tuple[str, Data]]) -> list[Emission]:
        postsets = self._plan.inscription.postsets
        # A kept result may be routed by a later version of the lane.
        if gone := {alias for alias, _ in emits} - postsets.keys():
            raise Invalid(f"The result has tokens for the postset {min(gone)!r}. Put that back.")
        return [(postsets[alias], data) for alias, data in emits]

    def fail(
        self,
        binding: Binding,
        fault: Fault,
        duration: float,
        progress: Progress,
        result: Result | None = None,
        *,
        park: bool = False,
    ) -> None:
        own, message = self.own_tokens(binding), shorten(fault.message)
        cause = {"error": message, "cause": fault.code, **fault.facts}
        encoded = None if park else self._error_tokens(binding, cause, progress)
        visits, kind = self._visits(own, progress)[0], events.FIRE_FAILED
        detail: dict[str, Any] = dict(cause)
        if encoded is None:
            detail["kept"] = list(binding)
            # A lane that only reads on ticks has nothing to park: it waits for the next tick.
            if own and self._presets.progress != "sweep":
                kind = events.FIRE_PARKED
                detail["parked"] = self._park(own, fault, result)
        self._write(kind, binding, own, visits, encoded, result, duration, progress, detail)
        self._lane.recent = (self._lane.recent << 1 | 1) & 0xFF
        self._lane.last_error = shorten(message, 300)
        self.count(Totals(failures=1))

    def _error_tokens(self, binding: Binding, cause: Data, progress: Progress) -> Encoded | None:
        error = cause | {"lane": self._plan.id, "attempts": progress.failures + 1}
        error["inputs"] = {
            alias: [token.data for token in bound] if isinstance(bound, list) else bound.data
            for alias, bound in binding.items()
        }
        emissions = self._plan.router.failure(error, self._plan.scope(binding, self._tx.now))
        if emissions is None:
            return None
        try:
            return [(emission, encode_checked(emission[1])) for emission in emissions]
        except Invalid:
            return None

    def _release(self, own: list[Token]) -> None:
        for token in own:
            self._tx.release(token)

    def _park(self, own: list[Token], fault: Fault, result: Result | None) -> list[int]:
        tx, kind = self._tx, PARKED
        if fault.facts.get("outcome") == "unknown":
            kind = PARKED_UNKNOWN
        elif result is not None and self._plan.effect:
            kind = PARKED_UNROUTED
        if self._leased and self._consumes:
            self._release(own)
        elif self._leased:
            own = still_waiting(tx, own)
        if self._lane.removed:
            return []
        if self._plan.version != self._lane.version and kind == PARKED:
            # The newer version would have freed them, had they been parked in time.
            forget_seen(tx, self._lane, own)
            return []
        tx.marks += [
            (token.id, self._plan.id, token.place, kind, tx.last_event + 1) for token in own
        ]
        self._lane.has_parked = True
        return [token.seq for token in own]

    def _write(
        self,
        kind: str,
        binding: Binding,
        own: list[Token],
        visits: str,
        encoded: Encoded | None,
        result: Result | None,
        duration: float,
        progress: Progress,
        detail: dict[str, Any] | None,
    ) -> None:
        """With `encoded` None, the inputs stay where they are."""
        tx, author = self._tx, self._author
        first, result_seq = tx.last_version + 1, 0
        if encoded is not None:
            if self._consumes:
                for token in own:
                    tx.remove(token.place, token.id, token.seq)
            elif not self._leased:
                mark_seen(tx, self._plan, own)
            inherited = own[0].correlation if own else ""
            extra = encode({"path": progress.path or self._path}) if self._path else ""
            for (postset, data), text in encoded:
                place = postset.place_id
                if postset.unique and self._is_repeat(place, postset.unique, data):
                    detail = detail or {}
                    detail["repeats"] = detail.get("repeats", 0) + 1
                    continue
                correlation = inherited
                if "_correlationId" in data:
                    correlation = token_changes.correlation_of(data) or inherited
                token = tx.keep(0, 1, place, author, correlation, visits, extra, text, data)
                tx.add(token)
                if postset.retain:
                    tx.retain[place] = postset.retain
                if result is not None and data is result.value:
                    result_seq = token.seq
        outputs = tx.last_version + 1 - first
        if result is not None and not (result_seq and result.text is None and not result.meta):
            result_seq = self._keep_result(result)
        if detail is None and progress is AT_FIRST and not self._plan.free_path:
            details = self._usual_detail
        else:
            details = self._details(detail or {}, progress)
        event = tx.last_event = tx.last_event + 1
        tx.events.append(
            (
                event,
                tx.now,
                kind,
                progress.by or author,
                self._plan.id,
                self._plan.version,
                self._place,
                own[0].id if own else 0,
                self.inputs(binding),
                first if outputs else 0,
                outputs,
                result_seq,
                duration,
                details,
            )
        )
        self._fires += 1
        self._seconds += duration

    def _is_repeat(self, place: str, field: str, data: Data) -> bool:
        key = key_of(data, field)
        return key is not None and bool(token_changes.known_keys(self._tx, place, field, [key]))

    def _keep_result(self, result: Result) -> int:
        # A pure lane's result can be worked out again from its inputs.
        if self._plan.effect is None or (result.value is None and result.text is None):
            return 0
        return self._tx.keep(0, 1, "", self._author, "", "", "", encode(result), {}).seq

    def _details(self, detail: dict[str, Any], progress: Progress) -> str:
        if self._presets.kept:
            detail.setdefault("kept", self._presets.kept)
        if progress.failures or progress.crashes:
            detail["attempts"] = progress.failures + progress.crashes + 1
        if progress.usage.llm:
            detail["usage"] = progress.usage
        if progress.last_usage is not None:
            detail["spent"] = progress.last_usage
        if progress.transcript:
            detail["transcript"] = progress.transcript
        if progress.tick:
            detail["tick"] = progress.tick
        if self._plan.free_path:
            detail["path"] = progress.path or self._path
        if progress.unaudited:
            detail["unaudited"] = True
        return encode(detail) if detail else ""

    def count(self, more: Totals) -> None:
        add_totals(self._lane, self._plan, more)

    def close(self) -> None:
        if self._fires:
            self.count(Totals(self._fires, 0, self._seconds))
            self._fires, self._seconds = 0, 0.0


def add_totals(lane: LaneState, plan: Plan, more: Totals) -> None:
    old = lane.scheduled if plan.inscription.schedule else lane.on_demand
    usage: Usage = old.usage + more.usage if more.usage.llm else old.usage
    new = Totals(
        old.fires + more.fires, old.failures + more.failures, old.seconds + more.seconds, usage
    )
    if plan.inscription.schedule:
        lane.scheduled = new
    else:
        lane.on_demand = new


def fault_of(error: Invalid) -> Fault:
    return Fault(error.facts.get("code", "bad_result"), str(error))


def mark_seen(tx: Transaction, plan: Plan, own: list[Token]) -> None:
    if plan.presets.progress == "watch":
        tx.marks += [(token.id, plan.id, token.place, SEEN, 0) for token in own]


def forget_seen(tx: Transaction, lane: LaneState, own: list[Token]) -> None:
    """Let a lane that only reads fire on these tokens again."""
    tx.session.run(statements.unmark_for_lane, of_lane=lane.id, ids=[token.id for token in own])
    for token in own:
        for alias, place in lane.wiring.reads.items():
            if place == token.place:
                tx.recheck_for(lane, alias, token.id)


def still_waiting(tx: Transaction, tokens: list[Token]) -> list[Token]:
    """Those that nobody has consumed or updated since they were read."""
    live = set()
    for place in {token.place for token in tokens}:
        ids = [token.id for token in tokens]
        live.update(tx.session.column(statements.live_versions, of_place=place, ids=ids))
    return [token for token in tokens if token.seq in live and token.id not in tx.gone]
