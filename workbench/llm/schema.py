"""A lane's JSON Schema. It may refer only to itself, so nothing is ever fetched."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from workbench.core.values import shorten
from workbench.errors import Invalid


class JsonSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        dialect = Draft202012Validator
        if isinstance(schema.get("$schema"), str):
            dialect = validator_for(schema, default=dialect)  # type: ignore[assignment]
        registry: Registry[Any] = Registry()
        try:
            dialect.check_schema(schema)
            root = Resource.from_contents(schema, default_specification=DRAFT202012)
            _check_references(root, registry.resolver_with_root(root))
            self._validator = dialect(schema, registry=registry)
            list(self._validator.iter_errors({}))
        except SchemaError as error:
            raise Invalid(f"not a JSON Schema: at {error.json_path}, {error.message}.") from None
        except RecursionError:
            raise Invalid("it refers to itself without end. Check its $ref.") from None
        if not schema.keys() & dialect.VALIDATORS.keys():
            raise Invalid(
                "it has no JSON Schema keyword, so any answer would pass. Write it as "
                '{"type": "object", "properties": {...}, "required": [...]}.'
            )

    def problems(self, value: Any) -> Iterator[str]:
        try:
            for error in self._validator.iter_errors(value):
                yield f"at {error.json_path}, {error.message}"
        except RecursionError:
            yield "it is nested too deeply"

    def problems_by_field(self, value: Any) -> Iterator[tuple[str, str]]:
        """A nested field's name has dots, and that of the whole value is empty."""
        for error in self._validator.iter_errors(value):
            path = [str(step) for step in error.absolute_path]
            if error.validator == "required":
                required: Any = error.validator_value
                given: Any = error.instance
                for name in (name for name in required if name not in given):
                    yield ".".join([*path, name]), "it is required."
            else:
                yield ".".join(path), f"{shorten(error.message, 300)}."


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and keyword in resource.contents:
            target = resource.contents[keyword]
            try:
                resolver.lookup(target)
            except Unresolvable:
                raise Invalid(
                    f"{keyword} {target!r} is not within the schema, and nothing is fetched. "
                    "Put the definition under $defs."
                ) from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))
