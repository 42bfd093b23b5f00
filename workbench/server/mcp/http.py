"""Streamable HTTP, behind the gateway's guard."""

import sys
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Literal

from mcp import MCPError, types
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from pydantic import ConfigDict
from starlette.requests import Request
from starlette.types import ASGIApp

from workbench.core.spec import Spec, parse_spec
from workbench.errors import WorkbenchError
from workbench.server import calls
from workbench.server.mcp.protocol import Context, mcp_server
from workbench.server.mcp.seat import Seat, reading_only

if TYPE_CHECKING:
    from workbench.server.gateway import Gateway


class _Options(Spec):
    """The URL's query. A misspelt `read_only` must not give a connection that can write."""

    model_config = ConfigDict(alias_generator=None)

    model: str | None = None
    catalog: Literal["curated", "full"] = "curated"
    read_only: bool = False


def http_app(gateway: "Gateway") -> tuple[ASGIApp, AbstractAsyncContextManager[None]]:
    """The app for /mcp, and the block within which it can answer."""

    def seat_of(context: Context) -> Seat:
        assert isinstance(context.request, Request)
        try:
            return _seat(gateway, context.request)
        except WorkbenchError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

    # With no sessions there is none to outlive a revoked credential, or to lose in a restart.
    # The guard has checked the Host, the Origin and the body's size.
    manager = StreamableHTTPSessionManager(
        mcp_server(seat_of), json_response=True, stateless=True, max_request_body_size=sys.maxsize
    )
    return StreamableHTTPASGIApp(manager), manager.run()


def _seat(gateway: "Gateway", request: Request) -> Seat:
    client = request.state.client
    options = parse_spec(_Options, dict(request.query_params), "The URL's query")
    principal = reading_only(client.principal) if options.read_only else client.principal
    if options.model is None:
        models = gateway.names(client)
    else:
        gateway.connect(client, options.model)
        models = [options.model]

    async def run(model: str, operation: str, arguments: dict[str, Any], key: str | None) -> Any:
        connection = gateway.connect(client, model)
        if options.read_only:
            connection = connection.acting_as(reading_only(connection.principal))
        return await calls.call(connection, operation, arguments, key=key)

    return Seat(principal, models, run, full=options.catalog == "full")
