"""The OpenAPI document, derived from the registry."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from workbench.errors import KINDS
from workbench.operations import OPERATIONS, Operation
from workbench.server.events import FeedQuery
from workbench.server.guard import HEALTH, SIGN_IN

Json = dict[str, Any]
MODEL = "/api/models/{model}"
_SCHEMAS = "#/components/schemas/"
_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "required": ["error", "message"],
    "properties": {
        "error": _TEXT | {"examples": list(KINDS)},
        "message": _TEXT | {"description": "The cause, and the next step."},
        "facts": {"type": "object"},
    },
}


def _parameter(name: str, where: str, description: str, schema: Json = _TEXT) -> Json:
    about = {"name": name, "in": where, "required": where == "path"}
    return about | {"description": description, "schema": schema}


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {"content": {media_type: {"schema": schema}}}


def _route(summary: str, *parameters: Json, gives: str = "application/json", **more: Any) -> Json:
    error = {"description": "A refusal", **_content({"$ref": f"{_SCHEMAS}Error"})}
    responses = {"200": {"description": "The result", **_content({}, gives)}, "default": error}
    return {"summary": summary, "parameters": list(parameters), "responses": responses, **more}


_MODEL = _parameter("model", "path", "The model's name.")
_PLACE = _parameter("place", "path", "The place's id.")
_KEY = _parameter(
    "Idempotency-Key", "header", "A repeat with the same key gives the first result again."
)


def _operation(step: Operation, arguments: Json) -> Json:
    summary, _, rest = step.description.partition("\n")
    needs = f"Needs the right '{step.right}'." if step.right else ""
    return _route(
        summary,
        _MODEL,
        *([_KEY] if step.mode == "write" else []),
        operationId=step.name,
        description=f"{rest}\n\n{needs}".strip(),
        tags=[step.name.partition(".")[0]],
        requestBody=_content(arguments),
    )


def _fixed_paths() -> Json:
    feed = FeedQuery.model_json_schema()["properties"]
    fields = {"grant_type": {"const": "client_credentials"}, "client_id": _TEXT}
    form = {"type": "object", "properties": fields | {"client_secret": _TEXT}}
    tokens = {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}
    return {
        HEALTH: {"get": _route("Whether the server and its stores work.", security=[])},
        SIGN_IN: {
            "post": _route(
                "Trade a credential for a short-lived token.",
                security=[],
                requestBody=_content(form, "application/x-www-form-urlencoded"),
            )
        },
        "/api/models": {"get": _route("The models that this client may use.")},
        MODEL: {
            "get": _route("One model, and whether this server runs it.", _MODEL),
            "put": _route("Create a model, on a server that was given none by name.", _MODEL),
        },
        f"{MODEL}/places/{{place}}/tokens": {
            "get": _route(
                "A page of tokens.",
                *(_MODEL, _PLACE, _parameter("arcql", "query", "A query.")),
                _parameter("limit", "query", "The size of a page.", {"type": "integer"}),
                _parameter("cursor", "query", "The `next` of the page before."),
            ),
            "post": _route(
                "Put the body, one token or a list.",
                *(_MODEL, _PLACE, _KEY),
                _parameter("key", "query", "Skip a token whose value of this field is known."),
                requestBody=_content(tokens),
            ),
        },
        f"{MODEL}/events": {
            "get": _route(
                "Events as they commit.",
                *(_MODEL, _parameter("Last-Event-ID", "header", "Resume after this event.")),
                _parameter("cursor", "query", 'The same; "0" starts at the first event.'),
                gives="text/event-stream",
            )
        },
        f"{MODEL}/feed": {
            "get": _route(
                "A page of events, waiting for one if asked.",
                _MODEL,
                *(_parameter(n, "query", s.get("description", ""), s) for n, s in feed.items()),
            )
        },
        f"{MODEL}/backup": {
            "get": _route("The model as a SQLite file.", _MODEL, gives="application/vnd.sqlite3")
        },
    }


def document(app: FastAPI, public_url: str) -> Json:
    whole = get_openapi(
        title="Net Workbench",
        version=version("net-workbench"),
        routes=app.routes,
        servers=[{"url": public_url}],
    )
    references, schemas = models_json_schema(
        [(step.arguments, "validation") for step in OPERATIONS.values()],
        ref_template=_SCHEMAS + "{model}",
    )
    whole["paths"] |= _fixed_paths() | {
        f"{MODEL}/{name}": {"post": _operation(step, references[step.arguments, "validation"])}
        for name, step in sorted(OPERATIONS.items())
    }
    components = whole.setdefault("components", {})
    components["schemas"] = components.get("schemas", {}) | schemas["$defs"] | {"Error": _ERROR}
    flows = {"clientCredentials": {"tokenUrl": public_url + SIGN_IN, "scopes": {}}}
    components["securitySchemes"] = {
        "token": {"type": "oauth2", "flows": flows},
        "credential": {"type": "http", "scheme": "basic"},
    }
    return whole | {"security": [{"token": []}, {"credential": []}]}
