"""An operation's arguments as a JSON Schema that every MCP client and LLM provider accepts."""

from typing import Any

from pydantic import BaseModel

Json = dict[str, Any]

# Arguments that mean the same in every operation.
GLOSSARY = {
    "place": "The id of a place.",
    "lane": "The id of a lane.",
    "net": "The name of a net.",
    "arcql": "A query, such as: status == 'new' AND total > 10 ORDER BY total DESC LIMIT 5",
    "cursor": "The `next` of the page before.",
    "limit": "The most rows in one page.",
    "ids": "Token ids.",
    "token": "A token's id.",
}


def schema_of(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema()
    return _plain(schema, schema.pop("$defs", {}), frozenset())


def kinds_of(schema: Json) -> list[str]:
    return list({choice.get("type", "any"): None for choice in schema.get("anyOf", [schema])})


def _plain(schema: Json, definitions: Json, inside: frozenset[str]) -> Json:
    """With no references, titles or tuples, and no null where leaving it out says the same."""
    schema = {word: value for word, value in schema.items() if word != "title"}
    if schema.get("default", ...) is None:
        del schema["default"]
        choices = [choice for choice in schema.pop("anyOf", ()) if choice != {"type": "null"}]
        schema = (
            choices[0] if len(choices) == 1 else {"anyOf": choices} if choices else {}
        ) | schema
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        target = {"type": "object"} if name in inside else definitions[name]
        return _plain(target | schema, definitions, inside | {name})

    def plain(part: Json) -> Json:
        return _plain(part, definitions, inside)

    if positions := schema.pop("prefixItems", None):
        kinds = [kind for at, kind in enumerate(positions) if kind not in positions[:at]]
        schema["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    for word in ("items", "additionalProperties"):
        if isinstance(schema.get(word), dict):
            schema[word] = plain(schema[word])
    for word in {"anyOf", "oneOf"} & schema.keys():
        schema[word] = [plain(choice) for choice in schema[word]]
    if "properties" in schema:
        schema["properties"] = {name: plain(part) for name, part in schema["properties"].items()}
    return schema
