"""Local MCP servers, for agent lanes to call."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.feedback import warn
from workbench.api.handle import Handle
from workbench.connection.protocol import Connection
from workbench.errors import Invalid, NotFound, suggest

if TYPE_CHECKING:
    from pandas import DataFrame

Word = str | os.PathLike[str]
_TOOL_COLUMNS = ("tool", "on", "repeatable", "description", "input_schema")


class McpServer(Handle):
    """A program that speaks MCP on stdio. A lane uses it with `mcp=[{"name": NAME}]`."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name

    def _ask(self, verb: str, **arguments: Any) -> Any:
        return self._call(f"mcp_server.{verb}", server=self.name, **arguments)

    @property
    def state(self) -> str:
        """One of idle, starting, running, failed, stopped and forbidden."""
        states = {row["server"]: row["state"] for row in self._call("mcp_server.list")}
        if self.name not in states:
            hint = suggest(self.name, states)
            raise NotFound(f"No local MCP server {self.name!r} is registered. {hint}")
        return str(states[self.name])

    def start(self) -> "McpServer":
        """Start it now, and undo `stop()`. Raises Refused, with the reason, if it cannot run."""
        self._ask("start")
        return self

    def stop(self) -> "McpServer":
        """End its process. Agents see it as UNAVAILABLE until `start()`."""
        self._ask("stop")
        return self

    def inspect(self) -> dict[str, Any]:
        """Its definition, state, pid, error, log and tools. This does not start it."""
        return dict(self._ask("inspect"))

    def tools(self) -> "DataFrame":
        """A row for each of its tools. Starts it, unless it was stopped."""
        about = self._ask("inspect" if self.state == "stopped" else "start")
        if about["tools"] is None:
            warn(f"MCP server {self.name!r} is stopped, so its tools are unknown. Call start().")
        return frames.table(about["tools"] or [], _TOOL_COLUMNS)

    def switch(self, tool: str, on: bool) -> "McpServer":
        """Switch a tool on or off, for every lane."""
        if not self._ask("switch", tool=tool, on=on)["checked"]:
            warn(f"MCP server {self.name!r} is not running, so the name {tool!r} was not checked.")
        return self

    def set_credentials(self, **secrets: str | None) -> "McpServer":
        """Keep secrets in the vault, as its environment variables. None removes one."""
        self._ask("set_credentials", secrets=secrets)
        return self

    def remove(self) -> None:
        """End its process, and remove it with its secrets."""
        self._ask("remove")

    def __repr__(self) -> str:
        try:
            return f"<McpServer {self.name!r}, {self.state}>"
        except NotFound:
            return f"<McpServer {self.name!r}, removed>"


class McpServers(Handle):
    def mcp_server(
        self,
        name: str,
        command: str | Sequence[Word] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Word | None = None,
        description: str = "",
    ) -> McpServer:
        """Register or change a local MCP server. A name alone looks one up.

        command: a list of words, or a text that is split as a shell would. No shell runs it.
        env: variables that are no secret. Give the others to `set_credentials`.

        >>> clock = m.mcp_server("clock", ["uvx", "mcp-server-time"])
        >>> clock.switch("convert_time", on=False).tools()
        """
        server = McpServer(self.connection, name)
        if command is not None:
            options = {"env": env, "cwd": cwd and os.fspath(cwd), "description": description}
            self._call("mcp_server.register", server=name, command=_words(command), **options)
        elif env or cwd or description:
            raise Invalid(f"Give the command too: m.mcp_server({name!r}, command=[...], ...).")
        else:
            _ = server.state
        return server

    def mcp_servers(self) -> "DataFrame":
        """A row for each local MCP server, with its state."""
        columns = ("server", "state", "description", "off")
        return frames.table(self._call("mcp_server.list"), columns)


def _words(command: str | Sequence[Word]) -> list[Any]:
    if not isinstance(command, str):
        return [os.fspath(word) if isinstance(word, os.PathLike) else word for word in command]
    try:
        return shlex.split(command)
    except ValueError as error:
        raise Invalid(f"The command cannot be split ({error}). Give it as a list.") from None
