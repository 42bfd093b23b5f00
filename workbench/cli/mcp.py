"""`workbench mcp`."""

from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from workbench.cli.models import ModelOption, NameOption, chosen, connected, is_server, store_of

if TYPE_CHECKING:
    from workbench.connection.protocol import Connection


def mcp(
    *,
    model: ModelOption = None,
    name: NameOption = None,
    read_only: Annotated[bool, Parameter(negative="")] = False,
    catalog: Literal["curated", "full"] = "curated",
) -> None:
    """Serve a model to a coding agent, over MCP on stdio.

    The model is created if need be, and its lanes run while the agent is connected.

    Parameters
    ----------
    read_only
        Offer only the tools that read. Creates no model, and runs no lanes.
    catalog
        A short list of tools, or one for every operation.
    """
    from workbench.server.mcp import serve_stdio

    target, name = chosen(model, name)
    opened: AbstractContextManager[Connection]
    if is_server(target):
        opened = closing(_remote(target, name, read_only))
    elif read_only:
        opened = connected(target, name)
    else:
        from workbench import api

        opened = closing(api.open(target, name=store_of(target, name).name).connection)
    with opened as connection:
        serve_stdio(connection, read_only=read_only, full=catalog == "full")


def _remote(url: str, name: str | None, read_only: bool) -> "Connection":
    from workbench.connection.http import HttpConnection

    connection = HttpConnection(url, name, role="reader" if read_only else "admin")
    if not read_only:
        connection.create_if_missing()
    return connection
