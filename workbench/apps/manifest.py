"""An application's manifest, in the form of `agenticos.app.json`."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from workbench.core.inscription import check_id
from workbench.core.spec import Spec
from workbench.errors import Invalid, NotFound, suggest

if TYPE_CHECKING:
    from workbench.llm.schema import JsonSchema

ACTOR, CREATED_AT = "actor", "createdAt"
PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_COMMAND_NAMES = ("modelId", "application", "action")

T = TypeVar("T")
Id = Annotated[str, AfterValidator(check_id)]
Allowed = dict[str, Annotated[list[Any], BeforeValidator(lambda v: v if type(v) is list else [v])]]
"""For each field, the values that it may have."""


def _compiled(schema: dict[str, Any] | None) -> "JsonSchema | None":
    from workbench.llm.schema import JsonSchema

    try:
        return JsonSchema(schema) if schema else None
    except Invalid as error:
        raise ValueError(f"its schema: {error}") from None


def operand(given: Any) -> tuple[str, str] | None:
    """The side and the field that "$input.f" or "$target.f" names; None for a constant."""
    match = re.fullmatch(r"\$(input|target)\.(.+)", given) if isinstance(given, str) else None
    return (match[1], match[2]) if match else None


class Store(Spec):
    role: str
    place_id: Id
    required: bool = True
    description: str | None = None
    token_schema: dict[str, Any] | None = Field(None, alias="schema")
    external: bool = False
    """Something else creates its place."""

    @cached_property
    def checker(self) -> "JsonSchema | None":
        return _compiled(self.token_schema)

    @model_validator(mode="after")
    def _compiles(self) -> "Store":
        _ = self.checker
        return self


class Comparison(Spec):
    left: Any
    operator: Literal["equals", "notEquals", "in", "notIn"]
    right: Any

    @model_validator(mode="after")
    def _names_real_sides(self) -> "Comparison":
        # Taken for a constant, a misspelt side would make notEquals hold for ever.
        for side in (self.left, self.right):
            if isinstance(side, str) and re.match(r"\$[A-Za-z.{]", side) and not operand(side):
                raise ValueError(f"{side!r} is no operand. Write $input.FIELD or $target.FIELD.")
        return self


class Guard(Spec):
    role: str
    match_key: str
    exists: bool = True
    where: Allowed = Field(default_factory=dict)
    compare: list[Comparison] = Field(default_factory=list)


class Effect(Spec):
    update_role: str
    match_key: str
    set: dict[str, Any] = Field(default_factory=dict)
    set_from_input: dict[str, str] = Field(default_factory=dict)
    when: Allowed = Field(default_factory=dict)


class Command(Spec):
    role: str
    tool_id: str
    argv: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    timeout_ms: PositiveInt | None = None
    executor: Literal["script"] = "script"
    command: Literal["invoke"] = "invoke"
    expect: str = "text"

    @property
    def placeholders(self) -> list[str]:
        return [n for text in (*self.argv, *self.env.values()) for n in PLACEHOLDER.findall(text)]

    @model_validator(mode="after")
    def _names_what_it_can_read(self) -> "Command":
        for name in self.placeholders:
            if name not in _COMMAND_NAMES and not name.startswith("input."):
                hint = suggest(name, [*_COMMAND_NAMES, "input.FIELD"])
                raise ValueError(f"a command cannot read ${{{name}}}. {hint}")
        return self


class Gate(Spec):
    """Makes an action a person's decision on the `token` and `version` that its input names."""

    role: str
    expires_ms: PositiveInt | None = None
    edit: list[str] = Field(default_factory=list)
    """The fields of that token which the input's `fields` may correct."""


class Action(Spec):
    name: Id
    target_role: str
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    defaults: dict[str, Any] = Field(default_factory=dict)
    guard: Guard | None = None
    gate: Gate | None = None
    effects: list[Effect] = Field(default_factory=list)
    command: Command | None = None

    @cached_property
    def checker(self) -> "JsonSchema | None":
        return _compiled(self.input_schema)

    @model_validator(mode="after")
    def _compiles(self) -> "Action":
        _ = self.checker
        return self

    @cached_property
    def fields(self) -> set[str]:
        """The fields of the input that the action names anywhere."""
        schema, guard = self.input_schema or {}, self.guard
        named = {*schema.get("properties", ()), *schema.get("required", ())}
        for effect in self.effects:
            named |= {effect.match_key, *effect.set_from_input.values(), *effect.when}
        if guard:
            sides = (operand(side) for test in guard.compare for side in (test.left, test.right))
            named |= {guard.match_key, *(side[1] for side in sides if side and side[0] == "input")}
        for name in self.command.placeholders if self.command else ():
            named |= set() if name in _COMMAND_NAMES else {name.removeprefix("input.")}
        return named | ({"token", "version"} if self.gate else set())

    @property
    def written(self) -> list[str]:
        roles = [self.target_role, *(effect.update_role for effect in self.effects)]
        roles += [self.command.role] if self.command else []
        return roles + ([self.gate.role] if self.gate and self.gate.edit else [])

    @property
    def consulted(self) -> list[str]:
        return [test.role for test in (self.guard, self.gate) if test]


class Permissions(Spec):
    read_stores: list[str] | None = None
    watch_stores: list[str] | None = None
    actions: list[str] | None = None


class Application(Spec):
    scope: Literal["model"] = "model"
    instance_policy: Literal["singleton", "multiple"] = "singleton"
    surface: dict[str, Any] | None = None
    stores: list[Store]
    actions: list[Action] = Field(default_factory=list)
    permissions: Permissions = Field(default_factory=Permissions)
    agent_protocol: Any = None
    identity_fields: list[str] = Field(default_factory=lambda: ["createdBy", "requestedBy"])
    """Like `actor`, these hold whoever acts."""

    @model_validator(mode="after")
    def _names_agree(self) -> "Application":
        if problem := next(self._problems(), None):
            raise ValueError(problem)
        return self

    def _problems(self) -> Iterator[str]:
        roles, names = [s.role for s in self.stores], [a.name for a in self.actions]
        for kind, listed in (("stores have the role", roles), ("actions are named", names)):
            for name, count in Counter(listed).items():
                if count > 1:
                    yield f"{count} {kind} {name!r}. Give each its own."
        may = self.permissions
        uses = {f"action {a.name!r}": [*a.written, *a.consulted] for a in self.actions}
        uses["permissions"] = [*(may.read_stores or ()), *(may.watch_stores or ())]
        for user, used in uses.items():
            for role in sorted(set(used).difference(roles)):
                yield f"{user}: there is no store {role!r}. {suggest(role, roles)}"
        for name in sorted(set(may.actions or ()).difference(names)):
            yield f"permissions: there is no action {name!r}. {suggest(name, names)}"


class Manifest(Spec):
    schema_url: str | None = Field(None, alias="$schema")
    name: Id
    version: str = "1.0.0"
    display_name: str | None = None
    description: str | None = None
    author: str | None = None
    visibility: str | None = None
    tags: list[str] = Field(default_factory=list)
    runtime_package: str | None = None
    output: str | None = None
    ui: dict[str, Any] | None = None
    application: Application

    def store(self, role: str) -> Store:
        return self._named("store", role, {s.role: s for s in self.application.stores})

    def place(self, role: str) -> str:
        return self.store(role).place_id

    def action(self, name: str) -> Action:
        return self._named("action", name, {a.name: a for a in self.application.actions})

    def _named(self, kind: str, name: str, known: dict[str, T]) -> T:
        if name not in known:
            hint = suggest(name[:80], known)
            raise NotFound(f"The application {self.name!r} has no {kind} {name[:80]!r}. {hint}")
        return known[name]
