"""An inscription, checked and compiled."""

from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import Any, Protocol

from workbench.core.inscription import Inscription, Retry
from workbench.core.outcome import Result
from workbench.core.presets import Presets
from workbench.core.routing import Router, Scope
from workbench.core.shell import check_command_token
from workbench.core.spec import Spec, parse_spec
from workbench.core.token_paths import check_token_paths
from workbench.core.tokens import Binding, Token, visit
from workbench.core.values import canonical
from workbench.errors import Invalid, suggest
from workbench.language import NOW, TokenList, compile_template

PURE_KINDS = ("pass", "map", "link")
_RESERVED_ALIASES = ("credentials",)
_QUESTION = dict.fromkeys(("kind", "action", "missing", "presets"), True)
_PLACES_ONLY = {"__all__": {"place_id"}}


class Setup(Protocol):
    """A model's settings, as a transaction or a process sees them."""

    def setting(self, name: str) -> Any: ...


class Effect(Protocol):
    """What the engine needs to know about an action that it never runs itself."""

    default_timeout: float | None
    repeatable: bool
    warnings: Sequence[str]

    def may_repeat(self, setup: Setup) -> bool: ...

    def reaches(self, setup: Setup) -> tuple[str, ...]: ...


Kinds = Mapping[str, Callable[[Inscription], Effect]]


class MapAction(Spec):
    template: Any


class Plan:
    def __init__(self, document: dict[str, Any], version: int, kinds: Kinds) -> None:
        named = document.get("id") if isinstance(document, dict) else None
        subject = f"Lane {named!r}" if isinstance(named, str) else "The inscription"
        self.document, self.version = document, version
        self.inscription = inscription = parse_spec(Inscription, document, subject)
        self.id, self.kind = inscription.id, inscription.kind
        self.retry = inscription.retry or Retry()
        self.single, self.free_path = inscription.mode == "SINGLE", inscription.free_path
        self.evaluate: Callable[[Scope], Result] | None = None
        """The action of a pure lane, which runs inside the transaction."""
        self.effect: Effect | None = None
        self._visits: dict[str, tuple[str, int]] = {}
        try:
            self._compile(kinds)
            check_token_paths(inscription)
        except Invalid as error:
            message = str(error) if subject in str(error) else f"{subject}: {error}"
            raise Invalid(message, **error.facts | {"lane": self.id}) from None
        self.capacities: dict[str, int] = {}
        for postset in inscription.postsets.values():
            if postset.capacity:
                known = self.capacities.get(postset.place_id, postset.capacity)
                self.capacities[postset.place_id] = min(known, postset.capacity)

    def _compile(self, kinds: Kinds) -> None:
        inscription = self.inscription
        if self.kind not in PURE_KINDS and self.kind not in kinds:
            hint = suggest(self.kind, [*PURE_KINDS, *kinds])
            raise Invalid(f"there is no lane kind {self.kind!r}. {hint}")
        for alias in _RESERVED_ALIASES:
            if alias in inscription.presets:
                raise Invalid(f"the alias {alias!r} is reserved. Choose another.")
        self.presets = Presets(inscription)
        self.router = Router(inscription)
        self.uses_meta = self.presets.uses_meta or self.router.uses_meta
        if self.kind == "map":
            self.evaluate = self._map()
        elif self.kind in PURE_KINDS:
            parse_spec(Spec, inscription.action, f"a {self.kind} lane's action")
            if self.kind == "pass":
                self.evaluate = self._pass()
            elif not (inscription.presets and inscription.postsets):
                raise Invalid("a link relates places, so it needs a preset and a postset.")
        else:
            self.effect = kinds[self.kind](inscription)

    def _map(self) -> Callable[[Scope], Result]:
        inscription = self.inscription
        action = parse_spec(MapAction, inscription.action, "action")
        template = compile_template(
            action.template, inscription.presets, missing=inscription.missing
        )
        check_command_token(action.template, inscription.presets)
        self.uses_meta |= template.uses_meta
        render = template.render
        return lambda scope: Result(render(scope))

    def _pass(self) -> Callable[[Scope], Result]:
        """Its result is what it consumed. In a join, the first preset's fields are on top."""
        first = self.presets.first
        if first is None:
            return lambda _: Result({})
        alias = first.alias
        if first.many:
            each = all(rule.select is None and not rule.fan_out for rule in self.router.rules)
            return lambda scope: Result([token["data"] for token in scope[alias]], each=each)
        joined = self.presets.taking
        if len(joined) < 2 and not first.optional:
            return lambda scope: Result(scope[alias]["data"])

        def combine(scope: Scope) -> Result:
            fields: dict[str, Any] = {}
            for step in joined:
                if step.many:
                    fields.setdefault(step.alias, [token["data"] for token in scope[step.alias]])
                elif step.alias in scope:
                    fields = fields | scope[step.alias]["data"] | fields
            return Result(fields)

        return combine

    @property
    def fingerprint(self) -> str:
        """Equal for inscriptions that differ only in spelling out defaults."""
        return self._digest()

    @property
    def plain_fingerprint(self) -> str:
        """Equal also for those that differ in their free paths."""
        return self._digest(exclude={"free_path"})

    @property
    def plain_document(self) -> dict[str, Any]:
        return {name: value for name, value in self.document.items() if name != "freePath"}

    @property
    def question(self) -> str:
        """Equal for versions that put the same tokens to the same action."""
        return self._digest(include=_QUESTION)

    @property
    def basis(self) -> str:
        """Equal for versions that also route the answers alike."""
        return self._digest(include=_QUESTION | {"emit": True, "postsets": _PLACES_ONLY})

    def _digest(self, **fields: Any) -> str:
        spelled = self.inscription.model_dump(mode="json", exclude_defaults=True, **fields)
        # The order of presets decides which one leads.
        return sha256(canonical([spelled, list(self.inscription.presets)])).hexdigest()

    @property
    def timeout(self) -> float | None:
        if self.inscription.timeout_ms:
            return self.inscription.timeout_ms / 1000
        return self.effect.default_timeout if self.effect else None

    def view(self, bound: Token | list[Token], meta: bool = False) -> Any:
        """Bound tokens as expressions read them."""
        if isinstance(bound, list):
            return TokenList([self.view(token, meta) for token in bound])
        if meta or self.uses_meta:
            return {"data": bound.data, "_meta": bound.meta()}
        return {"data": bound.data}

    def scope(self, binding: Binding, now: float, meta: bool = False) -> Scope:
        scope: Scope = {NOW: now}
        for alias, bound in binding.items():
            scope[alias] = self.view(bound, meta)
        return scope

    def visits(self, parents: list[Token]) -> tuple[str, int]:
        """The visits of a fire's outputs, and how often their line has now passed this lane."""
        if len(parents) != 1:
            return visit(self.id, list({token.visits for token in parents}))
        before = parents[0].visits
        after = self._visits.get(before)
        if after is None:
            if len(self._visits) > 4096:
                self._visits.clear()
            after = self._visits[before] = visit(self.id, [before])
        return after
