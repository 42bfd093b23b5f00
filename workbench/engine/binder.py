"""Finds the tokens for a lane's next fire."""

import math
from collections.abc import Iterator
from copy import copy
from itertools import chain, islice

from workbench.core.plan import Plan
from workbench.core.presets import Step
from workbench.core.routing import Scope
from workbench.core.tokens import Binding, Token, tokens_of
from workbench.engine.screening import FOR_ACTION, FOR_AUDIT, may_overtake
from workbench.engine.source import Effort, Source
from workbench.engine.state import LaneState
from workbench.engine.transaction import Transaction
from workbench.language import NOW

TOKENS_PER_TRANSACTION = 4096
CLOCK = "clock"


class Binder:
    def __init__(
        self,
        tx: Transaction,
        lane: LaneState,
        plan: Plan,
        *,
        expect: int = 1,
        effort: float | None = None,
        forget_seen: bool = False,
        screened: bool = False,
    ) -> None:
        """With `screened`, the tokens that a free path left for the action stay aside."""
        self._tx, self._plan, self._presets = tx, plan, plan.presets
        self._sources: dict[str, Source] = {}
        self._wants: set[str] = set()
        self._hopeless: set[str] = set()
        self._used: set[int] = set()
        self._writes, self._on_removal = lane.wiring.writes, lane.wiring.on_removal
        self._rechecks_heard = 0
        budget = Effort(effort or TOKENS_PER_TRANSACTION)
        watching = plan.presets.progress == "watch" and not forget_seen
        for group in plan.presets.groups:
            for step in group:
                self._sources[step.alias] = Source(
                    tx,
                    lane,
                    step,
                    budget,
                    # A partner's arrival must be noticed, to wake the tokens that wait for it.
                    indexed=step is not group[0] and group[0].plain,
                    watches=watching and step.drives,
                    horizon=lane.permit.horizon if lane.permit and step.drives else math.inf,
                    chunk=min(expect * (step.limit or 1), 256) if step.takes else 2,
                )
        if plan.free_path and not screened and may_overtake(plan):
            self.driving.wake({FOR_ACTION, FOR_AUDIT})

    @property
    def driving(self) -> Source:
        assert self._presets.driver is not None
        return self._sources[self._presets.driver.alias]

    @classmethod
    def of(
        cls, tx: Transaction, lane: LaneState, plan: Plan, expect: int = 1, screened: bool = False
    ) -> "Binder":
        """The lane's own binder, whose progress the transaction saves."""
        binder = tx.binders.get(lane.id)
        if not isinstance(binder, cls):
            binder = tx.binders[lane.id] = cls(tx, lane, plan, expect=expect, screened=screened)
        return binder

    @classmethod
    def afresh(cls, tx: Transaction, lane: LaneState, plan: Plan) -> "Binder":
        """One that ignores what the lane has seen and swept, and is never saved."""
        blank = copy(lane)
        blank.cursors, blank.shelves, blank.permit = {}, {}, None
        return cls(tx, blank, plan, effort=math.inf, forget_seen=True)

    def bindings(self) -> Iterator[Binding]:
        """Before asking for the next, consume, lease or pass over the last. May raise Behind."""
        steps = self._presets.steps
        if len(steps) == 1:
            [step] = steps.values()
            # Its own outputs may rank before the tokens that it has already lined up.
            reorders = step.query.rank is not None and step.place in self._writes
            if step.plain and step.query.joins is None and not reorders:
                source, alias = self._sources[step.alias], step.alias
                source.catch_up()
                return ({alias: token} for token in source.candidates())
        return iter(self._bind, None)

    def pass_over(self, binding: Binding) -> None:
        """The fire's own tokens stay in their places, but this lane is done with them."""
        for step in self._presets.taking:
            for token in tokens_of(binding.get(step.alias, [])):
                for other in self._presets.taking:
                    if other.place == step.place:
                        self._sources[other.alias].pass_over(token)

    def clock_moved(self) -> None:
        for group in self._presets.groups:
            self._sources[group[0].alias].wake({CLOCK})

    def save(self) -> None:
        for group in self._presets.groups:
            self._spread_news(group)
        for source in self._sources.values():
            source.save()

    def _spread_news(self, group: list[Step]) -> None:
        for step in group[1:]:
            source = self._sources[step.alias]
            if source.news:
                self._sources[group[0].alias].wake(source.news)
                source.news = set()

    def _hear_removals(self) -> None:
        """Waiting for these to be saved would let a newer token overtake one that they free."""
        rechecks = self._tx.rechecks[self._rechecks_heard :]
        self._rechecks_heard += len(rechecks)
        for alias in self._on_removal:
            if ids := [row[5] for row in rechecks if row[0] == self._plan.id and row[1] == alias]:
                self._sources[alias].report_removal(ids)

    def _bind(self) -> Binding | None:
        if self._on_removal:
            self._hear_removals()
        binding: Binding = {}
        scope: Scope = {NOW: self._tx.now}
        for group in self._presets.groups:
            if not self._bind_group(group, binding, scope):
                return None
        # With only optional presets to consume from, firing on nothing would never end.
        must_take = self._presets.progress == "consume" and not self._plan.inscription.schedule
        if must_take and not any(binding.get(step.alias) for step in self._presets.taking):
            return None
        return binding

    def _bind_group(self, group: list[Step], binding: Binding, scope: Scope) -> bool:
        root, source = group[0], self._sources[group[0].alias]
        for step in group[1:]:
            self._sources[step.alias].catch_up()
        self._spread_news(group)
        source.catch_up()
        self._used = set()
        if not root.plain:
            return self._extend(group, 0, binding, scope)
        for step in group[1:]:
            # No token is at fault when a preset has nothing for anyone, so none is set aside.
            required = not (step.optional or step.absent or step.probe)
            if required and next(self._sources[step.alias].candidates(), None) is None:
                return False
        while (token := next(source.candidates(), None)) is not None:
            self._hopeless = set()
            self._wants = {CLOCK} if self._presets.uses_now else set()
            fits = root.joins is None or root.joins(token.data, scope)
            if fits and self._try(group, 0, token, binding, scope):
                return True
            source.set_aside(token, self._wants, self._hopeless)
            source.catch_up()
        return False

    def _extend(self, group: list[Step], index: int, binding: Binding, scope: Scope) -> bool:
        if index == len(group):
            return True
        step = group[index]
        key = step.probe(scope) if step.probe else ""
        matches = self._matches(step, key, scope)
        if step.absent:
            if (blocker := next(matches, None)) is not None:
                self._wait_for_removal(step, key, blocker)
                return False
            return self._try(group, index, None, binding, scope)
        self._wants.add(want := f"{step.alias}:{key}")
        if step.wakes_on_removal:
            self._wants.add(f"{step.alias}:*")
        if step.many:
            tokens = list(islice(matches, step.limit))
            if len(tokens) >= step.needs:
                return self._try(group, index, tokens, binding, scope)
        elif (first := next(matches, None)) is not None:
            for token in chain([first], matches):
                if self._try(group, index, token, binding, scope):
                    return True
            return False
        if step.optional:
            return self._try(group, index, [] if step.many else None, binding, scope)
        offered = self._sources[step.alias].candidates(key)
        if next(islice(offered, step.needs - 1, None), None) is None:
            self._hopeless.add(want)
        return False

    def _wait_for_removal(self, step: Step, key: str, blocker: Token) -> None:
        want = f"{step.alias}#{blocker.id}"
        if step.keys_decide:
            # Waiting by key spares a crowd from moving on to each new blocker in turn.
            self._hopeless.add(want := f"{step.alias}:{key}")
            self._sources[step.alias].blockers[blocker.id] = want
        self._wants.add(want)

    def _matches(self, step: Step, key: str, scope: Scope) -> Iterator[Token]:
        used, joins = () if step.absent else self._used, step.joins
        for token in self._sources[step.alias].candidates(key):
            if token.id not in used and (joins is None or joins(token.data, scope)):
                yield token

    def _try(
        self,
        group: list[Step],
        index: int,
        bound: Token | list[Token] | None,
        binding: Binding,
        scope: Scope,
    ) -> bool:
        """Bind one step, and then the rest; or leave everything as it was."""
        step, ids = group[index], []
        if bound is not None:
            binding[step.alias], scope[step.alias] = bound, self._plan.view(bound)
            ids = [token.id for token in tokens_of(bound)]
            self._used.update(ids)
        for earlier in step.completes:
            joins = earlier.query.joins
            if joins and not joins(scope[earlier.alias]["data"], scope):
                break
        else:
            if self._extend(group, index + 1, binding, scope):
                return True
        self._used.difference_update(ids)
        binding.pop(step.alias, None)
        scope.pop(step.alias, None)
        return False


def full_place(tx: Transaction, plan: Plan, binding: Binding) -> str | None:
    """A postset with no room for this fire, counting the fires in flight towards it."""
    for place, capacity in plan.capacities.items():
        used = tx.places[place].count
        for name in tx.arcs.writers[place]:
            used += (tx.lanes.get(name) or tx.catalog.lanes[name]).in_flight
        for step in plan.presets.taking:
            if step.consumes and step.place == place:
                used -= len(tokens_of(binding.get(step.alias, [])))
        if used >= capacity:
            return place
    return None
