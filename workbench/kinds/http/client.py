"""One request and its reply, over connections that are kept for the next one.

This drives httpx2's connection layer directly. Its client keeps cookies, logs every URL, cannot
check the address that it dials, and scans its whole pool twice for each request.
"""

import asyncio
import logging
import ssl
import time
from collections import OrderedDict
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple, Self, cast
from urllib.request import getproxies, proxy_bypass

import httpcore2
import httpx2

from workbench.core.outcome import Fault
from workbench.core.values import MAX_TOKEN_BYTES
from workbench.kinds.http.hosts import HostGuard
from workbench.kinds.http.network import Dialer
from workbench.kinds.http.reply import Reply

CONNECT_SECONDS = 10.0
TRANSPORT_ERRORS = (
    httpcore2.TimeoutException,
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpx2.DecodingError,
)

# Shorter than servers commonly wait: a POST that crosses the server's close has an unknown outcome.
IDLE_SECONDS = 1.5
_SPARE_CONNECTIONS = 64
_LOOKUP_THREADS = 64
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_DEFAULT_HEADERS = {
    "user-agent": "net-workbench",
    "accept": "*/*",
    "accept-encoding": "gzip, deflate",
}

# The library's debug log quotes reply headers, which can echo a credential.
_exchanging = ContextVar("exchanging", default=False)
logging.getLogger("httpcore2.http11").addFilter(lambda _: not _exchanging.get())


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: httpx2.URL) -> Self:
        default_port = 443 if url.scheme == "https" else 80
        return cls(url.scheme, url.raw_host.decode(), url.port or default_port)


# A connection that one lane may open is not thereby open to a lane with a stricter guard.
_Route = tuple[Origin, HostGuard | None]
# A pool that serves one request at a time: one connection, reopened when the server has closed it.
_Line = httpcore2.AsyncConnectionPool


class Client:
    def __init__(self) -> None:
        self._lookups = ThreadPoolExecutor(_LOOKUP_THREADS, "workbench-dns")
        self._proxies = getproxies()
        self._idle: OrderedDict[_Line, tuple[_Route, float]] = OrderedDict()
        self._idle_by_route: dict[_Route, dict[_Line, None]] = {}
        self._sweeper: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        while self._idle:
            await self._withdraw(next(iter(self._idle))).aclose()
        self._lookups.shutdown(wait=False, cancel_futures=True)

    async def send(
        self,
        method: str,
        url: httpx2.URL,
        headers: Mapping[str, str],
        body: bytes | None,
        guard: HostGuard | None,
        on_send: Callable[[], None],
    ) -> Reply:
        """Calls `on_send` just before the first byte leaves. `headers` have lower-case names."""

        async def trace(event: str, facts: dict[str, Any]) -> None:
            starts = event == "http11.send_request_headers.started"
            if starts and facts["request"].method != b"CONNECT":
                on_send()

        origin = Origin.of(url)
        fields = {"host": url.netloc.decode(), **_DEFAULT_HEADERS, **headers}
        if body is not None or method in ("POST", "PUT", "PATCH"):
            fields["content-length"] = str(len(body or b""))
        request = httpcore2.Request(
            method,
            httpcore2.URL(**origin._asdict(), target=url.raw_path),
            headers=[(name.encode(), value.encode()) for name, value in fields.items()],
            content=body,
            extensions={"trace": trace, "timeout": {"connect": CONNECT_SECONDS}},
        )
        line = await self._take((origin, guard))
        quiet = _exchanging.set(True)
        try:
            async with aclosing(await line.handle_async_request(request)) as response:
                return await _read(response, url, has_body=method != "HEAD")
        finally:
            _exchanging.reset(quiet)
            self._give_back(line, (origin, guard))

    async def _take(self, route: _Route) -> _Line:
        if lines := self._idle_by_route.get(route):
            return self._withdraw(next(reversed(lines)))
        # A lane that visits thousands of hosts would otherwise run out of file descriptors.
        if len(self._idle) >= _SPARE_CONNECTIONS:
            await self._withdraw(next(iter(self._idle))).aclose()
        origin, guard = route
        # A proxy does its own look-up, which no guard could check.
        proxy = None if guard else self._proxy_for(origin)
        return _Line(
            ssl_context=self._tls if origin.scheme == "https" else None,
            proxy=proxy,
            keepalive_expiry=IDLE_SECONDS,
            network_backend=Dialer(guard, self._lookups),
        )

    def _give_back(self, line: _Line, route: _Route) -> None:
        if not line.connections:
            return
        self._idle[line] = route, time.monotonic() + IDLE_SECONDS
        self._idle_by_route.setdefault(route, {})[line] = None
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._close_expired())

    def _withdraw(self, line: _Line) -> _Line:
        route, _ = self._idle.pop(line)
        del self._idle_by_route[route][line]
        if not self._idle_by_route[route]:
            del self._idle_by_route[route]
        return line

    async def _close_expired(self) -> None:
        while self._idle:
            line, (_, expires) = next(iter(self._idle.items()))
            if (left := expires - time.monotonic()) > 0:
                await asyncio.sleep(left)
            else:
                await self._withdraw(line).aclose()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    def _proxy_for(self, origin: Origin) -> httpcore2.Proxy | None:
        address = self._proxies.get(origin.scheme) or self._proxies.get("all")
        if not address or origin.host in LOOPBACK or proxy_bypass(f"{origin.host}:{origin.port}"):
            return None
        proxy = httpx2.Proxy(address if "://" in address else f"http://{address}")
        return httpcore2.Proxy(str(proxy.url), auth=proxy.raw_auth)


class _Stream(httpx2.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._chunks = cast(AsyncIterable[bytes], response.stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._chunks)


async def _read(raw: httpcore2.Response, url: httpx2.URL, *, has_body: bool) -> Reply:
    response = httpx2.Response(raw.status, headers=raw.headers, stream=_Stream(raw))
    headers = dict(response.headers.items())
    if has_body:
        _check_size(int(headers.get("content-length", 0)), raw.status)
    content = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            content += chunk
            _check_size(len(content), raw.status)
    try:
        text = content.decode(response.encoding or "utf-8", "replace")
    except (LookupError, UnicodeError):  # The charset names a codec that is not for text.
        text = content.decode(errors="replace")
    return Reply(str(url), raw.status, headers, text.removeprefix("\ufeff"))


def _check_size(size: int, status: int) -> None:
    if size > MAX_TOKEN_BYTES:
        raise Fault(
            "reply_too_large",
            f"The reply is larger than {MAX_TOKEN_BYTES >> 20} MiB, the most that a token holds. "
            "Ask the server for a page of it.",
            status=status,
        )
