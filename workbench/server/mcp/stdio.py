"""One client, on this process's standard input and output."""

import asyncio
import os
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

from mcp.server.stdio import stdio_server

from workbench.connection.local import LocalConnection
from workbench.connection.protocol import Connection
from workbench.operations import Principal
from workbench.server import calls
from workbench.server.mcp.protocol import mcp_server
from workbench.server.mcp.seat import Seat, reading_only


def serve_stdio(connection: Connection, *, read_only: bool = False, full: bool = False) -> None:
    """Answer until the client closes standard input, or sends a signal."""
    if isinstance(connection, LocalConnection):
        owner = connection.principal
        name = f"mcp:{owner.name.removeprefix('user:')}"
        principal = replace(owner, name=name, rights=set(owner.rights) - {"execute"})
        principal = reading_only(principal) if read_only else principal
        connection = connection.acting_as(principal)
    else:
        status = connection.call("model.status")
        principal = Principal(status["caller"], status["rights"])
        principal = reading_only(principal) if read_only else principal

    async def run(model: str, operation: str, arguments: dict[str, Any], key: str | None) -> Any:
        return await calls.waiting(partial(connection.call, operation, arguments, key=key))

    asyncio.run(_serve(Seat(principal, [connection.name], run, full), connection))


async def _serve(seat: Seat, connection: Connection) -> None:
    def leave(number: int) -> None:
        # The thread that reads standard input cannot be cancelled, and would keep us here.
        connection.close()
        os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, leave, number)
    server = mcp_server(lambda _: seat)
    async with stdio_server() as (requests, replies):
        # A print left in sys.stdout's buffer would reach the client once the pipe is given back.
        with redirect_stdout(sys.stderr):
            await server.run(requests, replies, server.create_initialization_options())
