"""Agentic-Nets' compact net (`*.net.json`), with the meaning that it has there."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from workbench.core.inscription import Id
from workbench.core.spec import Spec, parse_spec
from workbench.errors import Invalid

Charters = Callable[[str], str]

_MASTER = "${master}"
_ACTION_FIELDS = {"map": "template", "http": "http", "command": "command", "agent": "agent"}
_AGENT_DEFAULTS = {"role": "rw", "maxIterations": 12, "autoEmit": False}
_HTTP_RULES = [
    {"to": "raw", "from": "@response.json", "when": "success"},
    {"to": "err", "from": "@response", "when": "error"},
]


def _text_stands_for(field: str) -> BeforeValidator:
    return BeforeValidator(lambda given: {field: given} if isinstance(given, str) else given)


class Read(Spec):
    place: Id
    arcql: str = "FROM $ LIMIT 1"
    take: Literal["FIRST", "ALL"] = "FIRST"
    consume: bool = True
    optional: bool = False
    ttl: int | None = None

    def preset(self) -> dict[str, Any]:
        same = self.model_dump(include={"arcql", "take", "consume", "optional"})
        return _present({"placeId": self.place, **same, "reservationTtlMs": self.ttl})


class Write(Spec):
    place: Id
    capacity: int | None = None
    retain: int | None = None

    def postset(self) -> dict[str, Any]:
        return _present({"placeId": self.place, "capacity": self.capacity, "retain": self.retain})


class Place(Spec):
    label: str | None = None
    store: Any = None


class CommandOptions(Spec):
    input: str | None = None
    executor_id: str | None = None
    timeout_ms: int = 600_000

    def action(self) -> dict[str, Any]:
        named = {"inputPlace": self.input, "executorId": self.executor_id}
        return _present(named) | {"timeoutMs": self.timeout_ms}


class Transition(Spec):
    id: Id
    kind: Literal["map", "http", "command", "agent"]
    label: str | None = None
    description: str | None = None
    schedule: dict[str, Any] | None = None
    mode: Literal["SINGLE", "FOREACH"] = "SINGLE"
    reads: dict[str, Annotated[Read, _text_stands_for("place")]] = Field(default_factory=dict)
    writes: dict[str, Annotated[Write, _text_stands_for("place")]] = Field(default_factory=dict)
    emit: list[dict[str, Any]] | None = None
    template: Any = None
    http: dict[str, Any] | None = None
    command: CommandOptions | None = None
    agent: dict[str, Any] | None = None

    def inscription(self, master: str | None, read_charter: Charters) -> dict[str, Any]:
        same = self.model_dump(include={"id", "kind", "label", "description", "schedule", "mode"})
        return _present(same) | {
            "presets": {alias: read.preset() for alias, read in self.reads.items()},
            "postsets": {alias: write.postset() for alias, write in self.writes.items()},
            "action": self._action(master, read_charter),
            # There, a rule without a condition fires beside those with one.
            "emit": [
                {"from": "@response", **rule, "when": rule.get("when") or "success"}
                for rule in (self._default_rules() if self.emit is None else self.emit)
            ],
            "missing": "empty",
        }

    def _action(self, master: str | None, read_charter: Charters) -> dict[str, Any]:
        field = _ACTION_FIELDS[self.kind]
        for other in _ACTION_FIELDS.values():
            if other != field and getattr(self, other) is not None:
                raise Invalid(
                    f"the {self.kind} lane {self.id!r} needs {field!r}, and no {other!r}."
                )
        if self.kind == "command":
            return (self.command or CommandOptions()).action()
        if getattr(self, field) is None:
            raise Invalid(f"the {self.kind} lane {self.id!r} needs {field!r}. Add it.")
        if self.agent is not None:
            action = _AGENT_DEFAULTS | self.agent
            if (charter := action.pop("charter", None)) is None:
                return action
            if not isinstance(charter, str) or "nl" in action:
                raise Invalid(f"lane {self.id!r} takes an 'nl' or a charter's name. Give one.")
            return action | {"nl": read_charter(charter)}
        if self.http is None:
            return {"template": self.template}
        action = {"method": "GET", "timeoutMs": 60_000} | self.http
        if isinstance(url := action.get("url"), str) and _MASTER in url:
            if master is None:
                raise Invalid(f"lane {self.id!r} calls {_MASTER}. Give its URL as 'master'.")
            action["url"] = url.replace(_MASTER, master)
        return action

    def _default_rules(self) -> list[dict[str, Any]]:
        if self.kind == "map":
            return [{"to": alias} for alias in self.writes]
        if self.kind == "agent":
            emits = (self.agent or {}).get("autoEmit")
            if emits and len(self.writes) > 1:
                raise Invalid(f"lane {self.id!r} has 'autoEmit' and several writes. Add 'emit'.")
            return [{"to": alias} for alias in self.writes if emits]
        if self.kind == "command":
            if self.writes and "log" not in self.writes:
                raise Invalid(
                    f"lane {self.id!r} has no 'emit', so its results go to the write named 'log', "
                    "which it lacks. Name one 'log', or add 'emit'."
                )
            return [{"to": "log", "from": "@result"}] if self.writes else []
        if self.writes.keys() - {"err"} and "raw" not in self.writes:
            raise Invalid(
                f"lane {self.id!r} has no 'emit', so its replies go to the write named 'raw', "
                "which it lacks. Name one 'raw', or add 'emit'."
            )
        return [rule for rule in _HTTP_RULES if rule["to"] in self.writes]

    @property
    def consumed(self) -> list[str]:
        return [read.place for read in self.reads.values() if read.consume]

    @property
    def joins_by_order(self) -> bool:
        keyed = any("${" in read.arcql for read in self.reads.values())
        return len(self.consumed) > 1 and not keyed


class CompactNet(Spec):
    net: Id
    model: str | None = None
    session: str | None = None
    description: str | None = None
    node_host: str | None = None
    master: str | None = None
    places: dict[Id, Annotated[Place, _text_stands_for("label")]] = Field(default_factory=dict)
    transitions: list[Transition]

    def labels(self) -> dict[str, str | None]:
        return {name: place.label for name, place in self.places.items()}

    def inscriptions(self, read_charter: Charters) -> list[dict[str, Any]]:
        holding = self._ahead_of_joins_by_order()
        return [
            lane.inscription(self.master, read_charter)
            | ({"onPark": "hold"} if lane.id in holding else {})
            for lane in self.transitions
        ]

    def _ahead_of_joins_by_order(self) -> set[str]:
        """If one of these lanes moved on past a parked token, the join would pair strangers."""
        writers: dict[str, list[Transition]] = {}
        for lane in self.transitions:
            for write in lane.writes.values():
                writers.setdefault(write.place, []).append(lane)
        ahead: set[str] = set()
        places = [p for lane in self.transitions if lane.joins_by_order for p in lane.consumed]
        while places:
            for lane in writers.pop(places.pop(), ()):
                ahead.add(lane.id)
                places += lane.consumed
        return ahead


def parse(document: dict[str, Any]) -> CompactNet:
    if isinstance(document.get("net"), dict):
        raise Invalid("this is only the drawing of a net. Give the file with its inscriptions.")
    return parse_spec(CompactNet, document, "the compact net")


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
