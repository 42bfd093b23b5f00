"""Making up a value that fits a JSON Schema, and has what its readers need."""

import math
from dataclasses import dataclass, field
from random import Random
from typing import Any

from referencing import Registry
from referencing.jsonschema import DRAFT202012

from workbench.core.values import decode
from workbench.mocking.needs import OTHER, Need, Path, within

Schema = dict[str, Any]

MAX_LENGTH = 1000
# Below this, a schema that refers to itself gets only what it requires; at twice this, nothing.
DEEP = 5
_TYPES = ("object", "array", "number", "integer", "string", "boolean")
_IMPLIED_TYPES = {"properties": "object", "required": "object", "items": "array"}
_FORMATS = {
    "date": "2025-01-15",
    "date-time": "2025-01-15T12:00:00Z",
    "time": "12:00:00Z",
    "email": "mock@example.com",
    "uri": "https://example.com/mock",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


@dataclass
class Shaper:
    """Makes one value. `serial` tells it from the others of its lane or place."""

    random: Random
    serial: int
    root: Schema = field(default_factory=dict)
    choices: list[tuple[Path, str]] = field(default_factory=list)
    """What it chose wherever the choice may decide a route."""

    def make(self, needs: set[Need], schema: Any, path: Path = ()) -> Any:
        if len(path) > 2 * DEEP:
            return None
        schema = self._plain(schema)
        here = [need for need in needs if not need.path]
        values = [decode(v) for v in sorted({n.value for n in here if n.type != "length"} - {""})]
        if "const" in schema or schema.get("enum"):
            return self._choose(path, schema.get("enum") or [schema["const"]])
        kind = self._type(needs, schema, values)
        if kind == "object":
            return self._object(needs, schema, path)
        if kind == "array":
            return self._array(needs, schema, path, values)
        if values := [value for value in values if _is_allowed(value, schema)]:
            chosen = self._choose(path, values)
            if chosen != OTHER or kind == "string":
                return chosen
        if kind == "boolean":
            return self._choose(path, [True, False])
        if kind in ("number", "integer"):
            return self._number(schema, kind)
        return None if kind == "null" else self._text(here, schema, path)

    def _choose(self, path: Path, values: list[Any]) -> Any:
        chosen = self.random.choice(values)
        self.choices.append((path, repr(chosen)))
        return chosen

    def _plain(self, given: Any) -> Schema:
        """With references followed, and one of any alternatives picked."""
        schema = dict(given) if isinstance(given, dict) else {}
        for _ in range(4 * DEEP):
            parts = list(schema.pop("allOf", ()))
            if "$ref" in schema:
                resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self.root))
                parts.append(resolver.lookup(schema.pop("$ref")).contents)
            for keyword in ("anyOf", "oneOf"):
                if options := schema.pop(keyword, None):
                    filled = [option for option in options if option != {"type": "null"}]
                    parts.append(self.random.choice(filled or options))
            if not parts:
                break
            for part in parts:
                schema = _both(part, schema) if isinstance(part, dict) else schema
        return schema

    def _type(self, needs: set[Need], schema: Schema, values: list[Any]) -> str:
        stated = schema.get("type") or [t for key, t in _IMPLIED_TYPES.items() if key in schema]
        if stated:
            return stated if isinstance(stated, str) else min(stated, key=lambda t: t == "null")
        if steps := [need.path[0] for need in needs if need.path]:
            return "array" if all(isinstance(step, int) for step in steps) else "object"
        types = {need.type for need in needs}
        if known := next((kind for kind in _TYPES if kind in types), None):
            return known
        return "array" if "length" in types and not values else "string"

    def _object(self, needs: set[Need], schema: Schema, path: Path) -> dict[str, Any]:
        properties, others = schema.get("properties", {}), schema.get("additionalProperties", {})
        read = sorted({need.path[0] for need in needs if need.path}, key=str)
        names = [*(properties if len(path) < DEEP else ()), *schema.get("required", ())]
        names += [name for name in read if isinstance(name, str) and others is not False]
        return {
            name: self.make(within((name,), needs), properties.get(name, others), (*path, name))
            for name in dict.fromkeys(names)
        }

    def _array(self, needs: set[Need], schema: Schema, path: Path, values: list[Any]) -> list[Any]:
        indexed = [(n.path[0], n) for n in needs if n.path and isinstance(n.path[0], int)]
        items = {need._replace(path=need.path[1:]) for _, need in indexed}
        usual = self._length(needs, path, 2 if len(path) < DEEP else 0)
        fewest = max([schema.get("minItems", 0), *(index + 1 for index, _ in indexed)])
        length = min(max(usual, fewest), schema.get("maxItems", MAX_LENGTH), MAX_LENGTH)
        leading = schema.get("prefixItems", [])
        schemas = [*leading, *[schema.get("items", {})] * (length - len(leading))]
        made = [self.make(items, item, (*path, index)) for index, item in enumerate(schemas)]
        if values and made:  # it is searched with CONTAINS
            made[0] = self._choose(path, values)
        return made

    def _length(self, needs: set[Need], path: Path, usual: int) -> int:
        given = sorted({need.value for need in needs if need.type == "length" and not need.path})
        lengths = [n for n in map(decode, given) if type(n) is int and 0 <= n <= MAX_LENGTH]
        return int(self._choose(path, lengths)) if lengths else usual

    def _number(self, schema: Schema, kind: str) -> float:
        low = schema.get("minimum", schema.get("exclusiveMinimum"))
        high = schema.get("maximum", schema.get("exclusiveMaximum"))
        if low is None:
            low = 1 if high is None or high > 1 else high - 100
        high = low + 99 if high is None else high
        step = schema.get("multipleOf", 1 if kind == "integer" or high - low > 10 else None)
        if step is None:
            return float(f"{self.random.uniform(low, high):.4g}")
        first = math.ceil(low / step)
        number: float = step * self.random.randint(first, max(first, math.floor(high / step)))
        return number

    def _text(self, here: list[Need], schema: Schema, path: Path) -> Any:
        if examples := schema.get("examples") or [schema[key] for key in {"default"} & {*schema}]:
            return self.random.choice(examples)
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        name = next((step for step in reversed(path) if isinstance(step, str)), "answer")
        # Both sides of a join get the same key, whatever their fields are called.
        name = "key" if any(need.type == "key" for need in here) else name
        positions = [step + 1 for step in path if isinstance(step, int)]
        text = "-".join(map(str, ["mock", name, self.serial, *positions]))
        length = self._length(set(here), path, len(text))
        length = min(max(length, schema.get("minLength", 0)), schema.get("maxLength", 10**6), 10**6)
        return text.ljust(length, "x")[:length]


def _both(one: Schema, other: Schema) -> Schema:
    both = one | other
    if "properties" in both:
        both["properties"] = one.get("properties", {}) | other.get("properties", {})
    if "required" in both:
        both["required"] = [*one.get("required", ()), *other.get("required", ())]
    return both


def _is_allowed(value: Any, schema: Schema) -> bool:
    if type(value) in (int, float) and schema.get("type") != "string":
        whole = schema.get("type") != "integer" or value == int(value)
        low, high = schema.get("minimum", value), schema.get("maximum", value)
        return bool(whole and low <= value <= high)
    return value == OTHER or "type" not in schema or schema["type"] not in ("number", "integer")
