"""Emit rules: which tokens a result or a failure becomes, and where they go."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, NamedTuple

from workbench.core.inscription import EmitRule, Inscription, Postset
from workbench.core.outcome import Result
from workbench.core.values import Data
from workbench.errors import Invalid, suggest
from workbench.language import EvaluationError, TokenList, compile_condition, compile_template

Scope = dict[str, Any]
Emission = tuple[Postset, Data]
Select = Callable[[Result, Scope], Any]

SUCCESS, ERROR, OTHERWISE, CONDITION = "success", "error", "otherwise", "condition"
_RESULT_NAMES = ("response", "result")


class Rule(NamedTuple):
    postset: Postset | None
    when: str
    holds: Callable[[Any, Scope], bool] | None
    select: Select | None
    """None takes the whole result."""
    source: Any
    fan_out: bool
    merge: str | None


class Router:
    def __init__(self, inscription: Inscription) -> None:
        self._inscription = inscription
        self.uses_meta = False
        self.written = _rules_as_written(inscription)
        conditional = any(_is_condition(rule.when) for rule in self.written)
        if conditional:
            _refuse_ambiguous_catch_all(inscription)
        self.rules = [self._compile(rule, conditional) for rule in self.written]
        self._on_success = [rule for rule in self.rules if rule.when in (SUCCESS, CONDITION)]
        self._otherwise = [rule for rule in self.rules if rule.when == OTHERWISE]
        self._on_error = [rule for rule in self.rules if rule.when == ERROR]
        self._plain: Postset | None = None
        if len(self._on_success) == 1 and not self._otherwise:
            only = self._on_success[0]
            if not (only.holds or only.select or only.fan_out or only.merge):
                self._plain = only.postset

    def success(self, result: Result, scope: Scope) -> list[Emission] | None:
        """None when the result matches no rule. Raises EvaluationError."""
        value = result.value
        if self._plain is not None and type(value) is dict:
            return [(self._plain, value)]
        if (value is None and result.text is None) or not self.rules:
            return []
        if not result.each:
            return self._route(result, scope)
        emissions = []
        for item in value:
            routed = self.success(Result(item), scope)
            if routed is None:
                return None
            emissions += routed
        return emissions

    def failure(self, error: Data, scope: Scope) -> list[Emission] | None:
        """None when the lane has no error rule."""
        emissions = []
        for rule in self._on_error:
            # An error token must always form, and must always say what went wrong.
            try:
                chosen = rule.select(Result(error), scope) if rule.select else None
            except EvaluationError:
                chosen = None
            data = error | chosen if type(chosen) is dict else error
            if rule.postset:
                emissions.append((rule.postset, _token_data(rule, data, scope)))
        return emissions if self._on_error else None

    def _route(self, result: Result, scope: Scope) -> list[Emission] | None:
        emissions: list[Emission] = []
        matched = condition_matched = False
        taken: list[tuple[Any, int]] = []
        for rule in self._on_success:
            try:
                tokens = _candidates(rule, result, scope)
            except EvaluationError as error:
                if rule.holds and error.code == "missing_path":
                    continue
                raise
            matched = matched or not rule.holds or not tokens
            for position, data in enumerate(tokens):
                if rule.holds:
                    if not rule.holds(data, scope):
                        continue
                    matched = condition_matched = True
                    if rule.fan_out:
                        taken.append((rule.source, position))
                if rule.postset:
                    emissions.append((rule.postset, data))
        for rule in self._otherwise:
            # Beside conditions on the same fan-out, it takes the elements that they left.
            skipped = {position for source, position in taken if source == rule.source}
            if condition_matched and not (rule.fan_out and skipped):
                continue
            matched = True
            if rule.postset:
                tokens = _candidates(rule, result, scope)
                emissions += [(rule.postset, d) for i, d in enumerate(tokens) if i not in skipped]
        return emissions if matched else None

    def _compile(self, rule: EmitRule, conditional: bool) -> Rule:
        presets, postsets = self._inscription.presets, self._inscription.postsets
        if rule.to is not None and rule.to not in postsets:
            raise Invalid(
                f"an emit rule names the postset {rule.to!r}. {suggest(rule.to, postsets)}"
            )
        if rule.merge is not None and rule.merge not in presets:
            raise Invalid(f"'merge' names the alias {rule.merge!r}. {suggest(rule.merge, presets)}")
        when, holds = (rule.when or "").strip().lower(), None
        if _is_condition(rule.when):
            if when.isidentifier() and (word := _misspelt(when)):
                raise Invalid(
                    f"'when' is {rule.when!r}. Did you mean {word!r}? To test a field of that "
                    f'name, write "{rule.when} == true".'
                )
            condition = compile_condition(rule.when or "", presets)
            self.uses_meta |= condition.uses_meta
            when, holds = CONDITION, condition.holds
        elif not when:
            when = OTHERWISE if conditional else SUCCESS
        postset = None if rule.to is None else postsets[rule.to]
        select = self._selector(rule.source)
        return Rule(postset, when, holds, select, rule.source, rule.fan_out, rule.merge)

    def _selector(self, source: Any) -> Select | None:
        if source is None:
            return None
        presets = self._inscription.presets
        if not (isinstance(source, str) and source.startswith("@")):
            if isinstance(source, str) and "${" not in source:
                raise Invalid(
                    f"'from' is {source!r}. Write '@response', '@response.FIELD', '@ALIAS.data' "
                    "or a template."
                )
            render = self._template(source, [*presets, "response"])
            return lambda result, scope: render({"response": result.value, **scope})
        root, _, path = source[1:].partition(".")
        if root in _RESULT_NAMES and not (root in presets and path.split(".")[0] == "data"):
            return self._from_result(path)
        if root == "input" and root not in presets and presets:
            root = next(iter(presets))
        if root not in presets:
            known = [f"@{name}" for name in (*_RESULT_NAMES, *presets)]
            raise Invalid(f"'from' names {'@' + root!r}. {suggest('@' + root, known)}")
        render = self._template(f"${{bound.{path or 'data'}}}", ["bound"])
        return lambda _, scope: render({"bound": scope[root]}) if root in scope else None

    def _from_result(self, path: str) -> Select | None:
        view, _, rest = path.partition(".")
        if view == "json":
            path, view = rest, ""
        if not path:
            return None
        if path == "raw":
            return lambda result, _: {"value": result.value if result.text is None else result.text}
        render = self._template(f"${{response.{path}}}", ["response"])

        def select(result: Result, _: Scope) -> Any:
            if view == "text" and result.text is not None:
                return render({"response": {"text": result.text}})
            if view == "meta" and result.meta is not None:
                return render({"response": {"meta": result.meta}})
            return render({"response": result.value})

        return select

    def _template(self, source: Any, roots: list[str]) -> Callable[[Scope], Any]:
        template = compile_template(source, roots, missing=self._inscription.missing)
        self.uses_meta |= template.uses_meta
        return template.render


def _candidates(rule: Rule, result: Result, scope: Scope) -> list[Data]:
    value = rule.select(result, scope) if rule.select else result.value
    if value is None:
        return []
    if not rule.fan_out:
        return [_token_data(rule, value, scope)]
    if not isinstance(value, list):
        raise EvaluationError(
            f"'fanOut' needs a list, but {rule.source or '@response'} gave a "
            f"{type(value).__name__}. Point 'from' at the field that holds the list.",
            code="not_a_list",
        )
    return [_token_data(rule, item, scope) for item in value]


def _token_data(rule: Rule, value: Any, scope: Scope) -> Data:
    data = value if type(value) is dict else {"value": value}
    under = scope.get(rule.merge) if rule.merge else None
    return data if under is None or isinstance(under, TokenList) else under["data"] | data


def _is_condition(when: str | None) -> bool:
    return (when or "").strip().lower() not in ("", SUCCESS, ERROR, OTHERWISE)


def _misspelt(word: str) -> str | None:
    synonyms = {"else": OTHERWISE, "default": OTHERWISE, "always": SUCCESS, "failure": ERROR}
    close = get_close_matches(word, (SUCCESS, ERROR, OTHERWISE), n=1, cutoff=0.8)
    return close[0] if close else synonyms.get(word)


def _rules_as_written(inscription: Inscription) -> list[EmitRule]:
    # Beside an explicit autoEmit, an empty list must not lose the answer.
    automatic = inscription.action.get("autoEmit") is True and len(inscription.postsets) == 1
    if inscription.emit or (inscription.emit == [] and not automatic) or inscription.kind == "link":
        return inscription.emit or []
    if inscription.action.get("autoEmit") is False:
        return []
    if len(inscription.postsets) > 1:
        raise Invalid(
            f"it has {len(inscription.postsets)} postsets and no 'emit'. Add a rule for each, "
            f'such as {{"to": "{next(iter(inscription.postsets))}"}}.'
        )
    return [EmitRule(to=alias) for alias in inscription.postsets]


def _refuse_ambiguous_catch_all(inscription: Inscription) -> None:
    hosts = [preset.host for preset in inscription.presets.values()]
    hosts += [postset.host for postset in inscription.postsets.values()]
    for rule in inscription.emit or ():
        if any(hosts) and not (rule.when or "").strip():
            raise Invalid(
                f"the rule to {rule.to!r} has no 'when', beside rules with conditions. Its 'host' "
                "fields mark an Agentic-Nets file, where that means always; here it means only "
                'when no condition holds. Say which: "when": "success" or "when": "otherwise".'
            )
