"""An operation, as an LLM is offered it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from workbench.core.values import decode, iso
from workbench.errors import Invalid, Refused, nearest
from workbench.operations.principal import Principal
from workbench.operations.registry import Operation, find_operation
from workbench.operations.schemas import GLOSSARY, Json, kinds_of, schema_of

IDEMPOTENCY_KEY = "idempotency_key"
ORIGIN = "origin"
BY_PROGRAM = "by_program"
"""Set for an LLM, whose credential alone would pass for a person's."""

_KINDS = {dict: ["object"], list: ["array"], int: ["integer", "number"], float: ["number"]}
_PATHS = {"path", "file"}
_REVEALS_SECRETS = {"webhook.secret"}
_OWNER_ONLY = {"tool.register_global", "tool.remove_global"}
_PEOPLE_ONLY = {"proposal.approve", "proposal.reject", "question.answer", "place.hold_decisions"}
_TIMES = {"at", "started", "created", "updated", "next", "last", "last_seen", "expires"}
_KEY_SCHEMA = {
    "type": "string",
    "description": "Repeating a call with the same key changes nothing.",
}


@dataclass(frozen=True)
class Tool:
    name: str
    runs: str
    """The operation's name."""
    description: str | None = None
    """In place of the operation's own."""
    fields: Mapping[str, str | Json] = field(default_factory=dict)
    """For an argument, its description, or keywords to lay over its schema, `default` included."""
    fixed: Json = field(default_factory=dict)
    """Arguments that the caller is not offered, and their values."""
    shape: Callable[[Any], Any] | None = None
    """Rewrites the operation's result."""
    effect: Literal["adds", "sets", "any"] = "any"
    """If it writes: it only adds; it sets a state that can be set back; or it may do anything."""

    @property
    def operation(self) -> Operation:
        return find_operation(self.runs)

    @property
    def reads_only(self) -> bool:
        return self.operation.right == "read" or self.operation.mode == "read"

    @property
    def suits_agents(self) -> bool:
        """No secret may reach a prompt, and a path would name a file on the server."""
        arguments = self.operation.arguments.model_fields
        needs_path = any(arguments[name].is_required() for name in _PATHS & arguments.keys())
        reveals = self.operation.right == "execute" or self.runs in _REVEALS_SECRETS
        return not (reveals or needs_path or self.runs in _OWNER_ONLY | _PEOPLE_ONLY)

    def allows(self, principal: Principal) -> bool:
        if self.operation.right is None:
            return bool(set(principal.rights) - {"read", "execute"})
        return self.operation.right in principal.rights

    @cached_property
    def schema(self) -> Json:
        whole, properties = schema_of(self.operation.arguments), {}
        for name, schema in whole["properties"].items():
            if name not in (ORIGIN, BY_PROGRAM, *_PATHS, *self.fixed):
                given = self.fields.get(name, {})
                known = {"description": GLOSSARY[name]} if name in GLOSSARY else {}
                own = {"description": given} if isinstance(given, str) else given
                properties[name] = known | schema | own
        if self.operation.mode == "write" and self.effect != "sets":
            properties[IDEMPOTENCY_KEY] = _KEY_SCHEMA
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name in whole.get("required", ()) if name in properties],
            "additionalProperties": False,
        }

    def arguments(self, given: Json, caller: str) -> Json:
        """The operation's arguments, from those that the caller was offered."""
        arguments = {
            name: unquoted(value, self.schema["properties"][name]) for name, value in given.items()
        }
        for name, own in self.fields.items():
            if isinstance(own, dict) and "default" in own:
                arguments.setdefault(name, own["default"])
            if isinstance(own, dict) and "maximum" in own and name in arguments:
                if type(arguments[name]) not in (int, float):
                    raise Invalid(f"{self.name}: {name} is a number, at most {own['maximum']:,}.")
                arguments[name] = min(arguments[name], own["maximum"])
        if self.runs == "batch" and isinstance(arguments["calls"], list):
            arguments["calls"] = [_step(step, caller) for step in arguments["calls"]]
        return _from(caller, self.operation, arguments | self.fixed)

    def reply(self, result: Any) -> Json:
        is_table = isinstance(result, list)
        result = [_with_iso_times(row) for row in result] if is_table else _with_iso_times(result)
        if self.shape:
            result = self.shape(result)
        if result is None:
            return {"ok": True}
        if isinstance(result, dict):
            return result
        return {"rows" if isinstance(result, list) else "result": result}


def stated(tool: str, schema: Json, given: Json) -> Json:
    """Some LLMs fill every optional argument that they do not want with null."""
    required = schema["required"]
    given = {name: value for name, value in given.items() if value is not None or name in required}
    check_names(tool, schema, given)
    return given


def as_offered(error: Invalid, operation: str, tool: str, schema: Json) -> Invalid:
    """An error about an operation's arguments, as one about the tool's."""
    if (problem := str(error).removeprefix(f"{operation}: ")) == str(error):
        return error
    return Invalid(f"{tool}: {problem.rstrip('.')}. {signature(schema)}")


def check_names(tool: str, schema: Json, given: Json) -> None:
    known = schema["properties"]
    for name in given:
        if name not in known:
            near = nearest(name[:80], known)
            hint = f" Did you mean {near!r}?" if near else ""
            raise Invalid(f"{tool} takes no {name[:80]!r}.{hint} {signature(schema)}")
    for name in schema["required"]:
        if name not in given:
            raise Invalid(f"{tool} needs {name!r}. {signature(schema)}")


def signature(schema: Json) -> str:
    def described(name: str, part: Json) -> str:
        return (
            f"{name} ({' or '.join(kinds_of(part))}{', required' * (name in schema['required'])})"
        )

    arguments = [described(name, part) for name, part in schema["properties"].items()]
    return f"It takes {', '.join(arguments) or 'no arguments'}."


def unquoted(value: Any, schema: Json) -> Any:
    """LLMs often send an object or a list as JSON text, which might else pass for a place's id."""
    kinds = kinds_of(schema)
    if not isinstance(value, str) or kinds == ["string"]:
        return value
    try:
        meant = decode(value)
    except (ValueError, RecursionError):
        return value
    return value if set(kinds).isdisjoint(_KINDS.get(type(meant), ())) else meant


def _from(caller: str, operation: Operation, arguments: Json) -> Json:
    """Left to its default, a deploy's origin would be the server, which all callers share."""
    known, taken = {ORIGIN: caller, BY_PROGRAM: True}, operation.arguments.model_fields
    return arguments | {name: value for name, value in known.items() if name in taken}


def _step(step: Any, caller: str) -> Any:
    match step:
        case [str(name), _] if name in _PEOPLE_ONLY:
            raise Refused(f"Only a person may run {name}. Ask the user to.")
        case [str(name), dict(arguments)]:
            return [name, _from(caller, find_operation(name), arguments)]
    return step


def _with_iso_times(row: Any) -> Any:
    """A row's own columns only: what lies deeper is the user's data."""
    if not isinstance(row, dict):
        return row
    times = (name for name in row if name in _TIMES or name.endswith("_at"))
    return row | {name: iso(row[name]) for name in times if type(row[name]) is float}
