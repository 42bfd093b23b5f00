"""One connection to a server, which any number of fires use at once."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from importlib.metadata import version
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client import Transport
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from workbench.vault import scrub

MAX_TOOLS = 2000
MAX_PAGES = 200
PROBE_SECONDS = 2.0

# These log URLs and whole messages, where a credential may be. Failures reach the fire instead.
_LOGGERS = ("client", "httpx2", "httpcore2.http11", "mcp.shared.jsonrpc_dispatcher")
_ours = ContextVar("talking_to_an_mcp_server", default=False)
for _name in (*_LOGGERS, "mcp.client.stdio", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(lambda _: not _ours.get())


class Unavailable(Exception):
    """The server cannot be used. The text says why, as sentences."""


def is_garbled(error: BaseException | None) -> bool:
    unparsed = isinstance(error, MCPError) and error.code == types.PARSE_ERROR
    return unparsed or isinstance(error, ValidationError)


class Endpoint(ABC):
    """Where a server is. Each session has its own copy."""

    slot: Hashable
    """Endpoints with the same slot share a session."""
    terms: Hashable
    """When these change, the slot gets a new session."""
    secrets: list[str]
    """All that the server may have been sent. It grows with each access token."""
    switched_off: Collection[str] = ()
    start_seconds = 0.0
    """How long after its start a fire waits for it, whatever the fire's own time-out."""
    give_up_seconds = 0.0
    """How long it may go on connecting when no fire waits for it."""
    idle_seconds = float("inf")
    rest_seconds = 0.0
    """How long a failure to connect stands before another try."""

    @abstractmethod
    def transport(self) -> Transport: ...

    def why_over(self) -> str | None:
        """Why its session must end now."""
        return None

    def explain(self, error: BaseException) -> str:
        if is_garbled(error):  # its text quotes part of the reply, so perhaps part of a secret
            return "Its reply does not follow the protocol."
        return f"{str(error).rstrip('.') or type(error).__name__}."


class Session:
    """The SDK's client must be entered and left by one task, so each session has its own."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.users = endpoint, 0
        self.began = self.last_used = self._last_heard = time.monotonic()
        self.client: Client | None = None
        self.tools: list[types.Tool] | None = None
        """As it last listed them."""
        self.failure: str | None = None
        self.retired = False
        """No fire takes it up any more, and it ends when the last call does."""
        self.probe: asyncio.Task[None] | None = None
        self._settled, self._scope = asyncio.Event(), anyio.CancelScope()
        self._listing: asyncio.Task[list[types.Tool]] | None = None
        self._context = Context()
        self._context.run(_ours.set, True)
        self.keeper = asyncio.create_task(self._keep(), context=self._context.copy())

    async def _keep(self) -> None:
        try:
            with self._scope:
                async with Client(
                    self.endpoint.transport(),
                    client_info=types.Implementation(
                        name="net-workbench", version=version("net-workbench")
                    ),
                    cache=None,
                    # The effect has happened by then, so the LLM had better see what came back.
                    validate_tool_results=False,
                ) as self.client:
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.end(self.explain(error))
        finally:
            self.end("The connection was closed.")

    def end(self, why: str) -> None:
        if self.failure is None:
            self.failure, self.last_used = scrub(why, self.endpoint.secrets), time.monotonic()
        self.retired = True
        self._scope.cancel()
        self._settled.set()

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.failure and isinstance(error, ConnectionClosedError):
            return self.failure
        return str(scrub(self.endpoint.explain(error), self.endpoint.secrets))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        quiet = _ours.set(True)
        try:
            yield
        finally:
            _ours.reset(quiet)
            self.users -= 1
            if self.failure is None:
                self.last_used = time.monotonic()

    async def connected(self, seconds: float) -> None:
        if not self._settled.is_set():
            seconds = max(seconds, self.began + self.endpoint.start_seconds - time.monotonic())
            with anyio.move_on_after(seconds):
                await self._settled.wait()
        if self.failure or not self.client:
            raise Unavailable(self.failure or f"It did not answer within {seconds:.3g} s.")

    async def list_tools(self, seconds: float) -> list[types.Tool]:
        """Fires that start together share one listing."""
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list_pages(), context=self._context.copy())
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        listing = self._listing
        await asyncio.wait([listing], timeout=seconds)
        if not listing.done():
            self._listing = None
            self._doubt()
            raise TimeoutError
        return listing.result()

    async def _list_pages(self) -> list[types.Tool]:
        assert self.client
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(MAX_PAGES if self.client.server_capabilities.tools else 0):
            page = await self.client.list_tools(cursor=cursor)
            self._last_heard = time.monotonic()
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor) or len(tools) > MAX_TOOLS:
                break
        if cursor or len(tools) > MAX_TOOLS:
            raise Unavailable(f"It lists over {MAX_TOOLS:,} tools, or over {MAX_PAGES} pages.")
        self.tools = list(tools.values())
        return self.tools

    async def call_tool(
        self, tool: str, arguments: dict[str, Any], seconds: float
    ) -> types.CallToolResult:
        assert self.client
        try:
            async with asyncio.timeout(seconds):
                result = await self.client.call_tool(tool, arguments)
        except TimeoutError:
            self._doubt()
            raise
        self._last_heard = time.monotonic()
        return result

    def _doubt(self) -> None:
        """One slow tool is no reason to restart a server, but silence towards everyone is."""
        if self.probe is None:
            self.probe = asyncio.create_task(self._probe(), context=self._context.copy())

    async def _probe(self) -> None:
        assert self.client
        began = time.monotonic()
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self.client.list_tools()
        except (TimeoutError, MCPError, RuntimeError, ValidationError):
            self.retired |= self._last_heard < began
        finally:
            self.probe = None
