"""A model's places and lanes as plain values, so that an analysis holds no snapshot."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from workbench.analysis.kinds import Traits, traits_of
from workbench.analysis.outcomes import Outcomes, Output, Route
from workbench.core.plan import Plan
from workbench.core.presets import Step
from workbench.core.tokens import LANE_AUTHOR
from workbench.engine.transaction import Transaction
from workbench.engine.trust import holds_decisions
from workbench.operations import Principal
from workbench.store import statements


def is_filtered(step: Step) -> bool:
    return bool(step.query.accepts or step.query.joins)


@dataclass(eq=False)
class Lane:
    id: str
    plan: Plan
    traits: Traits
    outcomes: Outcomes
    steps: list[Step]
    """Its presets, in the order in which they are bound."""
    routes: list[Route]
    capacities: dict[str, int]
    retains: dict[str, int]
    must_take: bool
    """It does not fire on nothing, even if its presets are optional."""
    watched: Step | None
    """The preset whose new tokens it fires on, if it consumes nothing."""

    @classmethod
    def of(cls, plan: Plan, traits: Traits) -> "Lane":
        presets, postsets = plan.presets, plan.inscription.postsets.values()
        outcomes = Outcomes(plan, emits_freely=traits.runs_commands)
        return cls(
            plan.id,
            plan,
            traits,
            outcomes,
            [step for group in presets.groups for step in group if not step.trigger],
            outcomes.routes,
            plan.capacities,
            {postset.place_id: postset.retain for postset in postsets if postset.retain},
            must_take=presets.progress == "consume" and not plan.inscription.schedule,
            watched=presets.driver if presets.progress == "watch" else None,
        )

    @cached_property
    def needs(self) -> dict[str, int]:
        """How many tokens each place must hold."""
        needs: dict[str, int] = {}
        for step in self.steps:
            if not (step.optional or step.absent):
                needs[step.place] = needs.get(step.place, 0) + step.needs
        return needs

    @cached_property
    def empty(self) -> list[str]:
        """The places that must be empty. With a query, no token is known to be in the way."""
        return [step.place for step in self.steps if step.absent and not is_filtered(step)]

    @cached_property
    def writes(self) -> list[str]:
        return list(dict.fromkeys(out.place for route in self.routes for out in route.outputs))

    def within(self, places: Collection[str]) -> "Lane":
        """This lane, if every other place always had tokens and room for it."""
        elsewhere = {step.alias: step.needs for step in self.steps if step.place not in places}

        def kept(outputs: Iterable[Output]) -> Iterator[Output]:
            for out in (out for out in outputs if out.place in places):
                times = elsewhere.get(out.each or "")
                yield out._replace(weight=out.weight * times, each=None) if times else out

        return replace(
            self,
            steps=[step for step in self.steps if step.place in places],
            routes=[Route(name, tuple(kept(outputs))) for name, outputs in self.routes],
            capacities={p: most for p, most in self.capacities.items() if p in places},
            must_take=self.must_take and not elsewhere,
            watched=None,
        )


@dataclass
class Net:
    marking: dict[str, int]
    """Every place, with its count of tokens."""
    lanes: list[Lane]
    labels: dict[str, str] = field(default_factory=dict)
    used: Collection[str] = ()
    """The places that have ever held a token, or that wait for people's decisions."""
    unseen: dict[str, int] = field(default_factory=dict)
    """For each lane that only watches, how many tokens it has yet to fire on."""
    partial: bool = False
    """The caller may not see every place."""

    @classmethod
    def read(cls, tx: Transaction, principal: Principal) -> "Net":
        places = [place for place in tx.places.current() if principal.sees(place.id)]
        plans = [
            tx.plan(state.id, state.version)
            for state in tx.lanes.current()
            if principal.sees_lane(state) and state.wiring.kind != "link"
        ]
        lanes = [Lane.of(plan, traits_of(plan, tx)) for plan in plans]
        return cls(
            {place.id: place.count for place in places},
            lanes,
            {place.id: place.label for place in places if place.label},
            {p.id for p in places if p.newest or p.count or holds_decisions(tx, p.id)},
            {lane.id: _unseen(tx, lane.id, lane.watched.place) for lane in lanes if lane.watched},
            partial=principal.reads is not None,
        )

    @cached_property
    def writers(self) -> dict[str, list[Lane]]:
        return _by_place((place, lane) for lane in self.lanes for place in lane.writes)

    @cached_property
    def consumers(self) -> dict[str, list[Lane]]:
        return _by_place((s.place, lane) for lane in self.lanes for s in lane.steps if s.consumes)

    @cached_property
    def readers(self) -> dict[str, list[Lane]]:
        """The lanes that see a place's tokens, whether or not they consume them."""
        return _by_place((s.place, lane) for lane in self.lanes for s in lane.steps if not s.absent)

    @cached_property
    def callers(self) -> dict[str, list[Lane]]:
        """The lanes that call a tool net, by its inbox and by its outbox."""
        return _by_place((place, lane) for lane in self.lanes for place in lane.traits.calls or ())

    def starved(self, stocked: Iterable[str], broken: Collection[Lane] = ()) -> list[Lane]:
        """The lanes that no token can enable, if tokens start only from the `stocked` places."""
        missing = {lane: set(lane.needs) for lane in self.lanes if lane not in broken}
        pending = [*stocked, *(p for lane in missing if not lane.needs for p in lane.writes)]
        reached: set[str] = set()
        while pending:
            if (place := pending.pop()) in reached:
                continue
            reached.add(place)
            for lane in self.readers.get(place, ()):
                if place in missing.get(lane, ()):
                    missing[lane].remove(place)
                    pending += [] if missing[lane] else lane.writes
        return [lane for lane, places in missing.items() if places]


def _unseen(tx: Transaction, lane: str, place: str) -> int:
    if not tx.places[place].count:
        return 0
    arguments = {"of_lane": lane, "of_place": place, "author": LANE_AUTHOR + lane}
    return int(tx.session.column(statements.count_unseen, **arguments)[0])


def _by_place(arcs: Iterable[tuple[str, Lane]]) -> dict[str, list[Lane]]:
    lanes = defaultdict(list)
    for place, lane in dict.fromkeys(arcs):
        lanes[place].append(lane)
    return dict(lanes)
