"""The sessions that one process has open for one model."""

import asyncio
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from copy import copy
from typing import Any, Self

from mcp import types
from mcp.shared.exceptions import SessionNotFoundError

from workbench.agents.mcp.session import Endpoint, Session, Unavailable

LOOK_SECONDS = 0.25


class CallFailed(Exception):
    """A call that was sent gave no result. `__cause__` is the SDK's error."""


class Pool:
    def __init__(self) -> None:
        self.latest: dict[Hashable, Session] = {}
        """By slot. One that has ended stays, to say why."""
        self._open: set[Session] = set()
        self._tending: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end(list(self._open), "The model was closed.")

    async def end(self, sessions: list[Session], why: str) -> None:
        for session in sessions:
            session.end(why)
        if sessions:
            await asyncio.wait([session.keeper for session in sessions])

    async def stop(self, slot: Hashable, why: str) -> None:
        """Returns when the slot's processes are gone."""
        self.latest.pop(slot, None)
        await self.end([it for it in self._open if it.endpoint.slot == slot], why)

    async def tools(self, endpoint: Endpoint, seconds: float) -> list[types.Tool]:
        """Raises Unavailable."""
        began = time.monotonic()
        while True:
            async with self._session(endpoint, seconds) as session:
                try:
                    return await session.list_tools(seconds)
                except TimeoutError:
                    raise Unavailable(f"It listed no tools within {seconds:g} s.") from None
                except Unavailable:
                    raise
                except Exception as error:
                    session.retired = True
                    # Its server may have been restarted since an earlier fire opened it.
                    if session.began >= began:
                        raise Unavailable(session.explain(error)) from None

    async def call(
        self, endpoint: Endpoint, tool: str, arguments: dict[str, Any], seconds: float
    ) -> types.CallToolResult:
        """Raises Unavailable if nothing was sent, and else TimeoutError or CallFailed."""
        began = time.monotonic()
        while True:
            async with self._session(endpoint, seconds) as session:
                try:
                    return await session.call_tool(tool, arguments, seconds)
                except TimeoutError:
                    raise
                except Exception as error:
                    # The one failure that proves that the tool did not run.
                    forgotten = isinstance(error, SessionNotFoundError)
                    session.retired |= forgotten
                    if not forgotten or session.began >= began:
                        raise CallFailed(session.explain(error)) from error

    @asynccontextmanager
    async def _session(self, endpoint: Endpoint, seconds: float) -> AsyncIterator[Session]:
        if (doubted := self.latest.get(endpoint.slot)) and doubted.probe:
            await asyncio.wait([doubted.probe])
        session = self._take(endpoint)
        with session.in_use():
            try:
                await session.connected(seconds)
                yield session
            finally:
                endpoint.secrets[:] = dict.fromkeys([*endpoint.secrets, *session.endpoint.secrets])

    def _take(self, endpoint: Endpoint) -> Session:
        if session := self.latest.get(endpoint.slot):
            self._review(session)
            rests = time.monotonic() < session.last_used + endpoint.rest_seconds
            never_began = session.failure and not session.client
            if session.endpoint.terms == endpoint.terms and (
                not session.retired or (never_began and rests)
            ):
                return session
            session.retired = True
        session = self.latest[endpoint.slot] = Session(copy(endpoint))
        self._open.add(session)
        session.keeper.add_done_callback(lambda _: self._open.discard(session))
        if self._tending is None or self._tending.done():
            self._tending = asyncio.create_task(self._tend())
        return session

    async def _tend(self) -> None:
        while self._open:
            await asyncio.sleep(LOOK_SECONDS)
            for session in list(self._open):
                self._review(session)

    def _review(self, session: Session) -> None:
        if session.failure:
            return
        now, endpoint = time.monotonic(), session.endpoint
        if why := endpoint.why_over():
            session.end(why)
        elif session.users:
            return
        elif not session.client and now > session.began + endpoint.give_up_seconds:
            session.end("It never answered.")
        elif session.retired or now > session.last_used + endpoint.idle_seconds:
            session.end("The connection was closed.")
