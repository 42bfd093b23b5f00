"""The order in which a lane's presets are bound, and the keys that its joins look up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.core.inscription import Inscription, Preset
from workbench.core.tokens import Token
from workbench.errors import Invalid
from workbench.language import Query, compile_query, identity

Scope = dict[str, Any]
MAX_KEY_PARTS = 4

# What stops a lane from firing on one token twice: consuming it, marking it seen, or passing it
# once in each tick's sweep. A lane with none of them fires only on ticks, or by hand.
Progress = Literal["consume", "watch", "sweep", "none"]


@dataclass(eq=False)
class Step:
    """One preset, at its position in the search for a binding."""

    alias: str
    place: str
    query: Query
    consumes: bool
    optional: bool
    absent: bool
    many: bool
    needs: int = 1
    limit: int | None = None
    drives: bool = False
    """Each of its tokens causes a fire."""
    trigger: bool = False
    """It only notices what is new for a watched list, so it may share tokens with that list."""
    key_of: Callable[[Token], str] | None = None
    probe: Callable[[Scope], str] | None = None
    """The key that a partner must have, given the earlier steps."""
    joins: Callable[[Any, Scope], bool] | None = None
    """Its query's terms on other presets, when those are bound before it."""
    completes: list["Step"] = field(default_factory=list)
    """Earlier steps whose queries can only be judged once this one is bound."""
    wakes_on_removal: bool = False
    keys_decide: bool = False
    """Any token with the key joins: its query has no other term on a partner."""

    @property
    def plain(self) -> bool:
        """It binds exactly one token."""
        return not (self.optional or self.absent or self.many)

    @property
    def takes(self) -> bool:
        return self.consumes or self.drives


class Presets:
    def __init__(self, inscription: Inscription) -> None:
        presets = inscription.presets
        self.steps = {alias: _step(alias, preset, presets) for alias, preset in presets.items()}
        present = [step for step in self.steps.values() if not step.absent]
        consuming = [step for step in present if step.consumes]
        self.first = next(iter(consuming or present), None)
        self.progress = _progress(inscription, bool(consuming), bool(present))
        self.driver: Step | None = None
        if self.first and (inscription.mode == "FOREACH" or self.progress == "watch"):
            self.driver = self._make_driver(self.first, inscription)
        self.taking = [step for step in self.steps.values() if step.takes]
        self.kept = [step.alias for step in self.steps.values() if not step.consumes]
        self.groups = [_order(group) for group in _groups(list(self.steps.values()))]
        # A list is read only once everything else has bound.
        self.groups.sort(key=lambda group: any(step.many and not step.trigger for step in group))
        self.uses_now = any(step.query.uses_now for step in self.steps.values())
        self.uses_meta = any(step.query.uses_meta for step in self.steps.values())
        self.context = {step.place for step in self.steps.values() if not step.takes}
        """The places that a fire only looks at."""
        written = {postset.place_id for postset in inscription.postsets.values()}
        self.feeds_itself = any(
            step.place in written and (len(self.steps) > 1 or step.many or step.query.rank)
            for step in self.steps.values()
        )
        """One fire's outputs can change what the next binds, other than by joining the queue."""

    def _make_driver(self, step: Step, inscription: Inscription) -> Step:
        if inscription.mode == "FOREACH" and inscription.presets[step.alias].count is None:
            step.many, step.limit = False, None
        elif step.many and self.progress == "watch":
            step = Step(f"{step.alias}*", step.place, step.query, False, False, False, many=True)
            step.trigger = True
            self.steps[step.alias] = step
        step.drives, step.optional = True, False
        return step


def _progress(inscription: Inscription, consumes: bool, reads: bool) -> Progress:
    if consumes:
        return "consume"
    if reads and inscription.schedule is None:
        return "watch"
    return "sweep" if reads and inscription.mode == "FOREACH" else "none"


def _step(alias: str, preset: Preset, presets: dict[str, Preset]) -> Step:
    query = compile_query(preset.arcql, [other for other in presets if other != alias])
    many = preset.take == "ALL" or preset.count is not None
    return Step(
        alias,
        preset.place_id,
        query,
        preset.consumes,
        preset.optional,
        preset.absent,
        many and not preset.absent,
        needs=preset.count or 1,
        limit=preset.count or query.limit,
        wakes_on_removal=preset.absent,
    )


def _references(step: Step) -> frozenset[str]:
    return frozenset() if step.trigger else step.query.references


def _related(one: Step, other: Step) -> bool:
    if one.trigger or other.trigger:
        return False
    shared = one.place == other.place and not (one.absent or other.absent)
    return shared or one.alias in _references(other) or other.alias in _references(one)


def _groups(steps: list[Step]) -> list[list[Step]]:
    """Presets that cannot affect each other are bound apart."""
    groups: list[list[Step]] = []
    for step in steps:
        joined = [group for group in groups if any(_related(step, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        members = [step, *(member for group in joined for member in group)]
        groups.append([member for member in steps if member in members])
    return groups


def _order(waiting: list[Step]) -> list[Step]:
    """A join is symmetric, so the preset that sets the order of fires can always go first."""
    ordered: list[Step] = []
    bound: set[str] = set()
    while waiting:
        eligible = [step for step in waiting if step.plain or _references(step) <= bound]
        if not eligible:
            names = " and ".join(repr(step.alias) for step in waiting)
            raise Invalid(f"the presets {names} refer to each other. Remove one reference.")
        if ordered:
            step = max(eligible, key=lambda s: (s.plain, not s.optional, bool(_keys(s, ordered))))
        else:
            step = max(eligible, key=_claim_to_lead)
        if keys := _keys(step, ordered):
            _index(step, keys)
        waiting.remove(step)
        ordered.append(step)
        bound.add(step.alias)
    _place_join_checks(ordered)
    return ordered


def _claim_to_lead(step: Step) -> tuple[bool, ...]:
    return step.plain, step.drives, step.consumes, step.query.rank is not None


KeyPart = tuple[Callable[[Token], Any], Callable[[Scope], Any]]


def _keys(step: Step, earlier: list[Step]) -> list[KeyPart]:
    """Equalities, written on either side, between this step and those bound before it."""
    bound = {other.alias for other in earlier}
    keys = [
        _written_here(equality.own, equality.other)
        for equality in step.query.equalities
        if earlier and equality.references <= bound
    ]
    if step.plain:
        keys += [
            _written_there(step.alias, other, equality.own, equality.other)
            for other in earlier
            for equality in other.query.equalities
            if equality.references == {step.alias}
        ]
    return keys


def _written_here(own: Callable[[Any], Any], other: Callable[[Scope], Any]) -> KeyPart:
    return lambda token: own(token.data), other


def _written_there(
    alias: str, there: Step, own: Callable[[Any], Any], other: Callable[[Scope], Any]
) -> KeyPart:
    meta = there.query.uses_meta
    return (
        lambda token: other({alias: {"data": token.data, "_meta": meta and token.meta()}}),
        lambda scope: own(scope[there.alias]["data"]),
    )


def _index(step: Step, keys: list[KeyPart]) -> None:
    indexed = keys[:MAX_KEY_PARTS]
    step.key_of = lambda token: ",".join([identity(own(token)).hex() for own, _ in indexed])
    step.probe = lambda scope: ",".join([identity(other(scope)).hex() for _, other in indexed])
    # A query reaches another preset only through a placeholder, and each equality has one.
    query = step.query
    step.keys_decide = not query.uses_now and (
        query.text.count("${") == len(query.equalities) == len(keys) <= MAX_KEY_PARTS
    )


def _place_join_checks(ordered: list[Step]) -> None:
    position = {step.alias: index for index, step in enumerate(ordered)}
    for index, step in enumerate(ordered):
        if step.query.joins is None or step.trigger:
            continue
        last = max([index, *(position[alias] for alias in step.query.references)])
        if last == index:
            step.joins = step.query.joins
        else:
            ordered[last].completes.append(step)
        for alias in step.query.references:
            partner = ordered[position[alias]]
            partner.wakes_on_removal |= not partner.plain
