"""Where a mocked lane's answers come from: given, recorded or shaped."""

import inspect
from collections import Counter
from collections.abc import Callable, Coroutine
from random import Random
from typing import Any

from msgspec.structs import replace

from workbench.core.outcome import Fault, Result
from workbench.core.plan import Plan
from workbench.core.routing import Scope
from workbench.core.tokens import Binding
from workbench.core.values import Data, decode, encode
from workbench.crystal.recorded import Replay, first_data, input_key
from workbench.errors import Invalid
from workbench.mocking.demand import Demand
from workbench.mocking.forms import form_of
from workbench.mocking.needs import Need
from workbench.mocking.shapes import Shaper
from workbench.nets.hand import shown
from workbench.tools.calling import bound_call, fault_of

NOT_GIVEN: Any = object()
CANDIDATES = 48
Await = Callable[[Coroutine[Any, Any, Any]], Any]


class Variety:
    """Makes up values, and prefers the choices that it has made least often."""

    def __init__(self, seed: str) -> None:
        self.random, self._serial = Random(seed), 0
        self._made: Counter[Any] = Counter()

    def pick(self, make: Callable[[Shaper], tuple[Any, Any]]) -> Any:
        """`make` gives a value and its route, which is None if it has none."""
        self._serial += 1
        tried = []
        for position in range(CANDIDATES):
            shaper = Shaper(self.random, self._serial)
            value, route = make(shaper)
            repeats = sum(self._made[choice] for choice in shaper.choices)
            rank = route is None, self._made[route], repeats, position
            tried.append((rank, value, [route, *shaper.choices]))
            if route is not None and not shaper.choices:
                break
        _, value, choices = min(tried)
        self._made.update(choices)
        return value

    def token(self, needs: set[Need]) -> Data:
        needs = needs or {Need(("value",))}
        return dict(self.pick(lambda shaper: (shaper.make(needs, {"type": "object"}), ())))


class Answerer:
    """Answers for one lane."""

    def __init__(
        self, plan: Plan, given: Any, recorded: list[Replay], demand: Demand, seed: int, loops: bool
    ) -> None:
        self.plan, self.form = plan, form_of(plan)
        self.sources: Counter[str] = Counter()
        self._given, self._variety = given, Variety(f"{seed} lane {plan.id}")
        self._needs, self._meta = demand.of_result[plan.id], demand.of_meta[plan.id]
        self._by_input = {replay.input: replay for replay in recorded}
        self._others = sorted(recorded, key=lambda _: self._variety.random.random())
        read = {str(need.path[0]) for need in self._needs if need.path}
        tested = {n.path[0] for n in self._needs if n.path and (n.value or n.type == "boolean")}
        merges = any(rule.merge for rule in plan.router.rules)
        # A field that decides a route is the action's to choose, unless the lane merely keeps it.
        self._handed_on = read if merges and not loops else read - tested

    def answer(self, binding: Binding, scope: Scope, wait: Await) -> tuple[str, Result]:
        """Gives its source too. Raises Fault."""
        if self._given is not NOT_GIVEN:
            self.sources["given"] += 1
            return "given", self._with_meta(self.form.result(self._call(binding, wait)))
        source, result = self._recorded(binding, scope) or ("shaped", None)
        self.sources[source] += 1
        return source, result or self._shaped(first_data(self.plan, binding), scope)

    def _call(self, binding: Binding, wait: Await) -> Any:
        given = self._given
        if isinstance(given, BaseException):
            raise Fault("exception", f"{type(given).__name__}: {given}")
        if not callable(given):
            return given
        try:
            answer = self._bound(given, decode(encode(shown(binding))))()
            return wait(answer) if inspect.iscoroutine(answer) else answer
        except Exception as error:
            fault = fault_of(error, globals())
            fault.passing = False
            raise fault from None

    def _bound(self, function: Callable[..., Any], inputs: Data) -> Callable[[], Any]:
        inscription = self.plan.inscription
        aliases = [alias for alias, preset in inscription.presets.items() if not preset.absent]
        parameters = inspect.signature(function).parameters
        by_name = bool(parameters) and parameters.keys() <= {*aliases}
        if all(p.kind is not p.VAR_POSITIONAL for p in parameters.values()):
            aliases = list(parameters) if by_name else aliases[: len(parameters)]
        values, frame = [inputs.get(alias) for alias in aliases], inscription.action.get("frame")
        return bound_call(function, aliases, values, by_name=by_name, frame=bool(frame))

    def _recorded(self, binding: Binding, scope: Scope) -> tuple[str, Result] | None:
        same = self._by_input.get(input_key(self.plan, binding))
        if same and self._still_fits(same, scope):
            return "recorded", same.result
        while self._others:
            other = self._others.pop(0)
            if self._still_fits(other, scope):
                self._others.append(other)
                data, value = first_data(self.plan, binding), other.result.value
                if own := {name: data[name] for name in other.copied if name in data}:
                    value = value | own
                return "borrowed", replace(other.result, value=value)
        return None

    def _still_fits(self, replay: Replay, scope: Scope) -> bool:
        """What today's action really answered is used even if it fails: that is the finding."""
        if replay.current:
            return True
        try:
            self.form.check(replay.result)
        except Fault:
            return False
        return self._route(replay.result, scope) is not None

    def _route(self, result: Result, scope: Scope) -> tuple[str, ...] | None:
        try:
            emissions = self.plan.router.success(result, scope)
        except Invalid:
            return None
        return None if emissions is None else tuple(sorted({to.place_id for to, _ in emissions}))

    def _shaped(self, data: Data, scope: Scope) -> Result:
        # With its input's values, an answer still finds its partner in a join.
        kept = {name: data[name] for name in data if name in self._handed_on}

        def make(shaper: Shaper) -> tuple[Result | Fault, Any]:
            shaper.root = self.form.schema
            made = self.form.shape(shaper, self._needs)
            answers = [made]
            if isinstance(made, dict) and self.plan.kind != "command":
                chosen = {path[0] for path, _ in shaper.choices if path and self.form.schema}
                answers.insert(0, made | {k: kept[k] for k in kept.keys() & made.keys() - chosen})
            outcome: Result | Fault = Fault("no_shape", "")
            for answer in answers:
                try:
                    outcome = self._with_meta(self.form.result(answer))
                except Fault as fault:
                    advice = "None could be shaped. Give this lane one in `answers`."
                    outcome = Fault("no_shape", f"{fault.message} {advice}")
                    continue
                if (route := self._route(outcome, scope)) is not None:
                    return outcome, route
            return outcome, None

        outcome: Result | Fault = self._variety.pick(make)
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def _with_meta(self, result: Result) -> Result:
        if not self._meta:
            return result
        made = Shaper(self._variety.random, 1).make(self._meta, {"type": "object"})
        return replace(result, meta=made | (result.meta or {}))
