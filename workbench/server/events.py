"""A model's events as they commit: a long-poll, and a stream of server-sent events."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from workbench.connection.http import LONG_POLL_SECONDS
from workbench.connection.local import LocalConnection
from workbench.connection.protocol import FeedPage
from workbench.core.spec import parse_spec
from workbench.core.values import encode
from workbench.errors import WorkbenchError
from workbench.runner import Runner
from workbench.server import calls
from workbench.server.clients import Client
from workbench.server.guard import authenticate
from workbench.server.replies import reply
from workbench.server.rest import connection_of

PING_SECONDS = 10
RING_SECONDS = 0.005
"""The least time between wake-ups, so that followers of a busy model read in pages."""


class FeedQuery(BaseModel):
    cursor: str | None = Field(None, description='Where the last page ended; "0" for the start.')
    wait: float = Field(0, ge=0, le=LONG_POLL_SECONDS, description="Seconds to wait for an event.")
    limit: int = Field(500, ge=1, le=10_000)


class _Bell:
    """Tells all of a model's followers about commits, with one thread."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._loop = runner, asyncio.get_running_loop()
        self._wanted = threading.Event()
        self._rung = asyncio.Event()
        self._tick = 0
        threading.Thread(target=self._listen, name="workbench-bell", daemon=True).start()

    async def wait_past(self, tick: int, seconds: float) -> None:
        if self._runner.writer.catalog.tick == tick:
            self._tick = tick
            self._wanted.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._rung.wait(), seconds)

    def _has_news(self) -> bool:
        return self._runner.writer.catalog.tick != self._tick or self._runner.performer.stopping

    def _listen(self) -> None:
        while not self._runner.performer.stopping:
            self._wanted.wait()
            with self._runner.changed:
                self._runner.changed.wait_for(self._has_news)
            self._wanted.clear()
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._ring)
            time.sleep(RING_SECONDS)

    def _ring(self) -> None:
        self._rung.set()
        self._rung = asyncio.Event()


_bell_of = cache(_Bell)


async def _follow(connection: LocalConnection, query: FeedQuery) -> FeedPage:
    runner, cursor, deadline = connection.runner, query.cursor, time.monotonic() + query.wait
    while True:
        tick = runner.writer.catalog.tick
        page = await calls.reading(lambda: connection.follow(cursor, limit=query.limit))  # noqa: B023
        left = deadline - time.monotonic()
        if page["events"] or cursor is None or left <= 0 or runner.performer.stopping:
            return page
        cursor = page["cursor"]
        await _bell_of(runner).wait_past(tick, min(left, 1))


def _still_admitted(request: Request) -> bool:
    header = request.headers["authorization"]
    client: Client = request.state.client
    return authenticate(request.app.state.gateway.clients, header) == client


async def feed(request: Request) -> Response:
    query = parse_spec(FeedQuery, dict(request.query_params), "The query")
    page = await _follow(connection_of(request), query)
    # Revoked while it waited.
    return reply(page if _still_admitted(request) else {"events": [], "cursor": query.cursor})


async def stream(request: Request) -> Response:
    connection = connection_of(request)
    cursor = request.headers.get("last-event-id") or request.query_params.get("cursor")
    first = await _follow(connection, FeedQuery(cursor=cursor, wait=0, limit=500))

    async def messages(page: FeedPage) -> AsyncIterator[str]:
        # An id with no data moves a client's cursor, so that even an empty stream can resume.
        yield f"retry: 1000\nid: {cursor or page['cursor']}\n\n"
        with suppress(WorkbenchError):  # the client reconnects, and hears the cause then
            while _still_admitted(request) and not connection.runner.performer.stopping:
                sent = (f"id: {e['id']}\ndata: {encode(e)}\n\n" for e in page["events"])
                yield "".join(sent) or ": ping\n\n"
                query = FeedQuery(cursor=page["cursor"], wait=PING_SECONDS, limit=500)
                page = await _follow(connection, query)

    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(messages(first), headers=headers, media_type="text/event-stream")
