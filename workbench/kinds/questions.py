"""What a lane's action is asked and what it answers, in the form that a free path learns."""

from typing import Any

from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.routing import Scope
from workbench.core.values import Data, encode
from workbench.errors import Invalid
from workbench.language import compile_template

LEARNABLE_KINDS = ("llm", "http", "python")
UNROUTED = "(no route)"
_DEEPEST_FIELD = 6


def obstacle(plan: Plan) -> str | None:
    """Why no free path could stand in for this lane's action."""
    if plan.effect is None:
        return f"A {plan.kind} lane is free already."
    method = str(plan.inscription.action.get("method")).upper()
    changes = not plan.effect.repeatable or method in ("PUT", "PATCH", "DELETE")
    if plan.kind not in LEARNABLE_KINDS or changes:
        return "Its action has effects, which a free path would skip."
    if plan.presets.first is None or plan.presets.first.many:
        return "A free path answers for one token at a time, which this lane does not take."
    return None


class Question:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._paths = sorted(_paths_read(plan), key=repr)
        self._reads_text = any(rule.select for rule in plan.router.rules)

    def asked(self, scope: Scope) -> Data:
        """The values that the action reads, by path."""
        values: Data = {}
        for path in self._paths:
            value: Any = scope
            followed = 0
            while followed < len(path) and type(value) is dict:
                value, followed = value.get(path[followed]), followed + 1
            if not isinstance(value, list):
                followed = len(path)
            _flatten(".".join(map(str, path[:followed])), value, followed, values)
        return values

    def result(self, answer: Data, *, bare: bool) -> Result:
        """With `bare`, the action gives plain values, which `answer_of` has wrapped."""
        value = answer["value"] if bare and answer.keys() == {"value"} else answer
        if not self._reads_text or value is None:
            return Result(value)
        return Result(value, value if isinstance(value, str) else encode(value))

    def route(self, result: Result, scope: Scope) -> str:
        """The places that a result would go to."""
        try:
            emissions = self._plan.router.success(result, scope)
        except Invalid:
            return UNROUTED
        if emissions is None:
            return UNROUTED
        return ", ".join(sorted(postset.place_id for postset, _ in emissions)) or "(nowhere)"


def answer_of(result: Result) -> Data:
    return result.value if type(result.value) is dict else {"value": result.value}


def _paths_read(plan: Plan) -> set[tuple[Any, ...]]:
    presets, action = plan.inscription.presets, plan.inscription.action
    if plan.kind == "python":
        return {(alias, "data") for alias, preset in presets.items() if not preset.absent}
    if plan.kind == "llm":
        from workbench.kinds.llm import PromptSpec

        spec = PromptSpec.model_validate(action)
        action = {"prompt": spec.template, "system": spec.system}
    paths = compile_template(action, [*presets, "credentials"]).paths
    return {path for path in paths if path[0] in presets}


def _flatten(name: str, value: Any, depth: int, values: Data) -> None:
    if type(value) is dict and value and depth < _DEEPEST_FIELD:
        for field, inner in value.items():
            _flatten(f"{name}.{field}", inner, depth + 1, values)
    else:
        values[name] = value
