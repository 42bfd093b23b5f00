"""The routes under /api/models: one for every operation, and a few shortcuts."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from workbench.connection.local import LocalConnection
from workbench.errors import Invalid, Refused
from workbench.server import calls
from workbench.server.gateway import Gateway
from workbench.server.replies import json_body, reply

CHUNK_BYTES = 1024 * 1024


def connection_of(request: Request) -> LocalConnection:
    gateway: Gateway = request.app.state.gateway
    return gateway.connect(request.state.client, request.path_params["model"])


async def _answer(request: Request, operation: str, arguments: dict[str, Any]) -> Response:
    key = request.headers.get("idempotency-key")
    return reply(
        await calls.call(connection_of(request), operation, arguments, key and unquote(key))
    )


async def run_operation(request: Request) -> Response:
    arguments = await json_body(request)
    if not isinstance(arguments, dict | None):
        raise Invalid('The body holds the arguments as a JSON object, such as {"place": "inbox"}.')
    return await _answer(request, request.path_params["operation"], arguments or {})


async def put_tokens(request: Request) -> Response:
    given = await json_body(request)
    arguments = {"items": given if isinstance(given, list) else [given], **_about_place(request)}
    return await _answer(request, "place.put", {**request.query_params, **arguments})


async def query_tokens(request: Request) -> Response:
    arguments: dict[str, Any] = {**request.query_params, **_about_place(request)}
    if "cursor" in arguments:
        arguments["cursor"] = arguments["cursor"].split(",")
    page = await calls.call(connection_of(request), "place.query", arguments)
    return reply(page | {"next": page["next"] and ",".join(map(str, page["next"]))})


def _about_place(request: Request) -> dict[str, str]:
    return {"place": request.path_params["place"]}


async def list_models(request: Request) -> Response:
    gateway: Gateway = request.app.state.gateway
    names = gateway.names(request.state.client)
    return reply({"models": [_summary(gateway.models[name]) for name in names]})


async def show_model(request: Request) -> Response:
    return reply(_summary(connection_of(request)))


async def create_model(request: Request) -> Response:
    gateway: Gateway = request.app.state.gateway
    await calls.waiting(lambda: gateway.create(request.state.client, request.path_params["model"]))
    return await show_model(request)


def _summary(connection: LocalConnection) -> dict[str, Any]:
    return {"name": connection.name, "running": connection.runner.active}


async def download_backup(request: Request) -> Response:
    connection = connection_of(request)
    connection.principal.require("admin", "a backup")

    def write() -> BinaryIO:
        with connection.runner.reader.snapshot() as tx:
            if connection.principal.within(tx).reads is not None:
                message = f"A backup holds places that {connection.principal.name} may not read."
                raise Refused(f"{message} Ask the model's owner.", right="read")
        owned = request.app.state.gateway.models[connection.name]
        # Open but nameless, so that no copy is left behind however the download ends.
        with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
            return Path(owned.call("history.backup", {"path": f"{folder}/backup.db"})).open("rb")

    file = await calls.waiting(write)
    # Always whole: each request makes a new backup, so ranges of two would not fit together.
    size = {"content-length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(_chunks(file), headers=size, media_type="application/vnd.sqlite3")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
