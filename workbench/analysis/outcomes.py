"""What a lane's emit rules can put where, whatever the data."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from workbench.analysis import conditions
from workbench.core.plan import Plan
from workbench.core.routing import CONDITION, ERROR, OTHERWISE, SUCCESS, Rule
from workbench.language.tree import Node

_ROOTS_OF_RESULT = ("@response", "@result")


class Output(NamedTuple):
    place: str
    weight: int
    each: str | None = None
    """An alias: `weight` tokens come out for each token that it bound."""
    guessed: bool = False
    """The data decide how many tokens come out."""


class Route(NamedTuple):
    """One way in which a fire can end."""

    name: str
    outputs: tuple[Output, ...]


class Outcomes:
    def __init__(self, plan: Plan, *, emits_freely: bool) -> None:
        self._plan, self._emits_freely = plan, emits_freely
        self._by_kind: dict[str, list[Rule]] = {SUCCESS: [], OTHERWISE: [], ERROR: []}
        self._by_condition: dict[str, list[Rule]] = {}
        for written, rule in zip(plan.router.written, plan.router.rules, strict=True):
            if rule.when == CONDITION:
                self._by_condition.setdefault((written.when or "").strip(), []).append(rule)
            else:
                self._by_kind[rule.when].append(rule)
        trees = (conditions.tree_of(text, plan.inscription.presets) for text in self._by_condition)
        self.conditions: list[Node] = [tree for tree in trees if tree is not None]
        self.texts = list(self._by_condition)
        self._cases = self._possible_cases()
        self.routes = self._routes()

    @property
    def may_be_unrouted(self) -> bool:
        """Whether a result can match no rule."""
        caught = self._by_kind[SUCCESS] or self._by_kind[OTHERWISE] or not self._plan.router.rules
        return not caught and () in self._cases

    def _possible_cases(self) -> list[tuple[str, ...]]:
        """Each set of conditions that can hold together."""
        rules = [rule for group in self._by_condition.values() for rule in group]
        found = None
        if len({repr((rule.source, rule.fan_out)) for rule in rules}) == 1:
            whole = rules[0].select is None and not rules[0].fan_out
            found = conditions.combinations(self.conditions, _enums(self._plan) if whole else {})
        if found is None:
            return [*((text,) for text in self.texts), ()]
        return [
            tuple(text for text, holds in zip(self.texts, case, strict=True) if holds)
            for case in sorted(found, reverse=True)
        ]

    def _routes(self) -> list[Route]:
        always, otherwise = self._by_kind[SUCCESS], self._by_kind[OTHERWISE]
        routes = []
        for case in filter(None, self._cases):
            chosen = [rule for text in case for rule in self._by_condition[text]]
            routes.append(self._route(" and ".join(case), always + chosen))
        if otherwise or (always and () in self._cases) or not self._plan.router.rules:
            routes.append(self._route(OTHERWISE if self.texts else SUCCESS, always + otherwise))
        if self._emits_freely:
            ruled = {rule.postset.place_id for rule in self._plan.router.rules if rule.postset}
            places = [postset.place_id for postset in self._plan.inscription.postsets.values()]
            routes += [
                Route(f"{name}, and emits to {place}", (*outputs, Output(place, 1, guessed=True)))
                for name, outputs in routes
                for place in places
                if place not in ruled
            ]
        if failures := self._by_kind[ERROR]:
            outputs = tuple(Output(rule.postset.place_id, 1) for rule in failures if rule.postset)
            routes.append(Route(ERROR, outputs))
        return routes

    def _route(self, name: str, rules: Iterable[Rule]) -> Route:
        outputs = [self._output(rule, rule.postset.place_id) for rule in rules if rule.postset]
        return Route(name, tuple(output for output in outputs if output.weight))

    def _output(self, rule: Rule, place: str) -> Output:
        plan, first = self._plan, self._plan.presets.first
        if plan.kind == "pass" and first and first.many and rule.select is None:
            plain = all(other.select is None and not other.fan_out for other in plan.router.rules)
            return Output(place, 1, first.alias if plain or rule.fan_out else None)
        root, _, path = str(rule.source).partition(".")
        step = plan.presets.steps.get(root[1:]) if root.startswith("@") else None
        if step and (rule.fan_out and path in ("", "data") if step.many else not rule.fan_out):
            return Output(place, 1, step.alias)
        if not rule.fan_out:
            return Output(place, 1)
        listed = _written_list(plan, rule)
        return Output(place, 1, guessed=True) if listed is None else Output(place, len(listed))


def _written_list(plan: Plan, rule: Rule) -> list[Any] | None:
    """The list that a rule fans out, if the inscription spells it out."""
    value = rule.source
    root, *path = str(value or "@response").split(".")
    if root in _ROOTS_OF_RESULT and plan.kind == "map":
        value = plan.inscription.action["template"]
        for name in path[1:] if path[:1] == ["json"] else path:
            value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, list) else None


def _enums(plan: Plan) -> dict[str, list[Any]]:
    """The required fields of an answer for which its JSON Schema lists the values."""
    match plan.inscription.action.get("schema"):
        case {"properties": dict(fields), "required": list(required)}:
            return {
                name: field["enum"]
                for name, field in fields.items()
                if name in required and isinstance(field, dict) and field.get("enum")
            }
    return {}
