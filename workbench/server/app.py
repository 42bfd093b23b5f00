"""Every route of the one port, behind the guard."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from workbench.errors import WorkbenchError
from workbench.server import events, mcp, metrics, openapi, rest, sign_in, webhooks
from workbench.server.gateway import Gateway
from workbench.server.guard import HEALTH, SIGN_IN, Guard
from workbench.server.openapi import MODEL
from workbench.server.replies import error_reply, refusal, reply

_TOKENS = f"{MODEL}/places/{{place:path}}/tokens"


def create_app(gateway: Gateway) -> ASGIApp:
    mcp_app, mcp_running = mcp.http_app(gateway)
    app = FastAPI(
        lifespan=lambda _: mcp_running,
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={
            WorkbenchError: _explain,
            HTTPException: _refuse,
            ClientDisconnect: _nobody_listens,
            Exception: _apologize,
        },
    )
    app.state.gateway = gateway
    document = cache(lambda: openapi.document(app, gateway.public_url))

    async def describe(_: Request) -> Response:
        return reply(document())

    # Plain routes: the registry checks the arguments, so FastAPI need not.
    for method, path, endpoint in (
        ("POST", f"{MODEL}/{{operation}}", rest.run_operation),
        ("POST", _TOKENS, rest.put_tokens),
        ("GET", _TOKENS, rest.query_tokens),
        ("GET", f"{MODEL}/events", events.stream),
        ("GET", f"{MODEL}/feed", events.feed),
        ("GET", f"{MODEL}/backup", rest.download_backup),
        ("GET", MODEL, rest.show_model),
        ("PUT", MODEL, rest.create_model),
        ("GET", "/api/models", rest.list_models),
        ("POST", SIGN_IN, sign_in.issue_token),
        ("GET", HEALTH, _health),
        ("GET", "/api/openapi.json", describe),
        ("GET", "/openapi.json", describe),
    ):
        app.add_route(path, endpoint, [method])
    app.router.routes.append(Route("/mcp", mcp_app))
    app.include_router(webhooks.router(gateway))
    app.include_router(metrics.router(gateway))
    return metrics.Measured(Guard(app, gateway), gateway)


async def _health(request: Request) -> Response:
    """Anyone may ask, so it names no model."""
    gateway: Gateway = request.app.state.gateway
    if any(model.runner.writer.failure for model in gateway.models.values()):
        return reply({"status": "a store is failing"}, 503)
    return reply({"status": "ok"})


async def _explain(_: Request, error: Any) -> Response:
    return error_reply(error)


async def _refuse(_: Request, error: Any) -> Response:
    hint = ". See /api/openapi.json for the routes." if error.status_code in (404, 405) else ""
    return refusal(error.status_code, f"{error.detail}{hint}", error.headers)


async def _nobody_listens(_: Request, error: Any) -> Response:
    return refusal(400, "The request was cut short.")


async def _apologize(_: Request, error: Any) -> Response:
    message = f"The server met an internal error ({type(error).__name__}). Its log has the details."
    return reply({"error": "StorageError", "message": message}, 500)
