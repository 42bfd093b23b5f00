"""The inscription: the JSON document that defines a lane."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveInt, field_validator, model_validator

from workbench.core.schedule import Schedule
from workbench.core.spec import Spec

DEFAULT_CONCURRENCY = 8
MAX_ID_LENGTH = 200

# People write these beside the action's own fields as often as on the lane.
_LANE_FIELDS_IN_ACTION = ("allowHosts", "idempotent", "missing", "retry", "timeoutMs")


def check_id(name: str) -> str:
    if not 0 < len(name) <= MAX_ID_LENGTH or not name.isprintable() or name != name.strip():
        raise ValueError(
            f"{name[:40]!r} is not an id. Use 1 to {MAX_ID_LENGTH} printable characters, "
            "with no space at either end."
        )
    return name


Id = Annotated[str, AfterValidator(check_id)]


class Preset(Spec):
    place_id: Id
    arcql: str = "FROM $"
    take: Literal["FIRST", "ALL"] = "FIRST"
    consume: bool = True
    optional: bool = False
    count: PositiveInt | None = None
    absent: bool = False
    host: str | None = None
    reservation_ttl_ms: int | None = None
    description: str | None = None

    @model_validator(mode="after")
    def _absent_binds_no_tokens(self) -> "Preset":
        if self.absent and (self.count or self.optional):
            raise ValueError("'absent' binds no tokens, so leave out 'count' and 'optional'.")
        return self

    @property
    def consumes(self) -> bool:
        return self.consume and not self.absent


class Postset(Spec):
    place_id: Id
    capacity: PositiveInt | None = None
    retain: PositiveInt | None = None
    unique: str | None = None
    host: str | None = None
    description: str | None = None


class EmitRule(Spec):
    to: str | None
    """A postset. None discards on purpose."""
    source: Any = Field(default=None, alias="from")
    when: str | None = None
    fan_out: bool = False
    merge: str | None = None
    description: str | None = None


class Retry(Spec):
    max_attempts: int = Field(default=3, ge=1, le=100)
    backoff_ms: int = Field(default=250, ge=0)
    max_backoff_ms: int = Field(default=60_000, ge=0)

    def delay(self, failed_attempts: int) -> float:
        """Seconds to wait before the next attempt."""
        return min(self.backoff_ms << (failed_attempts - 1), self.max_backoff_ms) / 1000


class RelationSpec(Spec):
    name: str | None = None
    directionality: str = "directed"
    hierarchical: bool = False
    symmetric: bool = False
    transitive: bool = False


class FreePathSpec(Spec):
    """Written by an approval. The learned data is stored apart, since inscriptions load often."""

    learned: str
    basis: str
    """The action, presets and routes that it was certified for."""
    base: int
    """The version that it was proposed for, which tells two approvals of the same data apart."""
    agreement: float = Field(ge=0.5, lt=1)
    """It steps back if audits show less."""
    audit: float = Field(ge=0, le=1)


class Inscription(Spec):
    id: Id
    kind: str
    label: str | None = None
    description: str | None = None
    presets: dict[Id, Preset] = Field(default_factory=dict)
    postsets: dict[Id, Postset] = Field(default_factory=dict)
    action: dict[str, Any] = Field(default_factory=dict)
    """The kind's own fields, without `type` and those that the lane takes over."""
    emit: list[EmitRule] | None = None
    mode: Literal["SINGLE", "FOREACH"] = "SINGLE"
    schedule: Schedule | None = None
    concurrency: int = Field(default=DEFAULT_CONCURRENCY, ge=1, le=10_000)
    priority: int = 0
    retry: Retry | None = None
    timeout_ms: PositiveInt | None = None
    idempotent: bool = False
    on_park: Literal["continue", "hold"] = "continue"
    max_visits: PositiveInt = 1000
    missing: Literal["error", "empty"] = "error"
    pause_exempt: bool = False
    allow_hosts: list[str] = Field(default_factory=list)
    relation: str | None = None
    relation_spec: RelationSpec | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    role: str | None = None
    free_path: FreePathSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _gather_lane_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        lane = dict(given)
        if "graceMs" in lane and isinstance(lane.get("schedule"), dict):
            lane["schedule"] = {"graceMs": lane.pop("graceMs"), **lane["schedule"]}
        if isinstance(lane.get("action"), dict):
            action = lane["action"] = dict(lane["action"])
            named = action.pop("type", None)
            kind = lane.setdefault("kind", named)
            if named is not None and _spell_kind(named) != _spell_kind(kind):
                raise ValueError(f"kind is {kind!r} but action.type is {named!r}. Make them agree.")
            for name in _LANE_FIELDS_IN_ACTION:
                if name in action:
                    lane[name] = action.pop(name)
        return lane

    @field_validator("kind")
    @classmethod
    def _one_spelling(cls, kind: str) -> Any:
        return _spell_kind(kind)

    @field_validator("retry", mode="before")
    @classmethod
    def _number_of_attempts(cls, retry: Any) -> Any:
        return {"maxAttempts": retry} if isinstance(retry, int) else retry


def _spell_kind(kind: Any) -> Any:
    return "pass" if kind == "task" else kind
