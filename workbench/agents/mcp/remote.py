"""A server at a URL, over Streamable HTTP."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from http.client import responses
from typing import Any

import httpx2
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from workbench.agents.mcp.session import Endpoint, Unavailable
from workbench.agents.mcp.spec import ServerSpec
from workbench.core.outcome import Fault, Outage
from workbench.core.values import MAX_TOKEN_BYTES
from workbench.errors import Invalid
from workbench.kinds.http.call import Terms, root_cause
from workbench.kinds.http.client import CONNECT_SECONDS, IDLE_SECONDS, LOOPBACK, Client
from workbench.kinds.http.fields import CREDENTIALS
from workbench.kinds.http.hosts import HostGuard
from workbench.kinds.http.oauth import AccessTokens
from workbench.kinds.protocol import Resources

# The protocol's own errors come with these statuses, and the SDK reads them.
_PROTOCOL_STATUSES = (400, 404)
_HEADERS = {"user-agent": "net-workbench", "accept-encoding": "identity"}
_tls = cache(httpx2.create_ssl_context)


class Failed(httpx2.RequestError):
    """As a RequestError it fails one request, and leaves the session open."""


class NotSent(Failed):
    """The server did not take the request up."""


def was_not_sent(error: BaseException | None) -> bool:
    cause = error and error.__cause__
    if not isinstance(cause, NotSent | httpx2.ConnectError | httpx2.ConnectTimeout):
        return False
    # A GET only tries to resume the reply to a call that the server has taken up already.
    return cause.request.method == "POST"


class Remote(Endpoint):
    idle_seconds = 30.0

    def __init__(
        self, lane: str, spec: ServerSpec, credentials: Mapping[str, str], resources: Resources
    ) -> None:
        template, scope = spec.request, {CREDENTIALS: dict(credentials)}
        self._resources = resources
        try:
            self._request = request = template.render(scope, "")
            self._grant = template.auth.grant(scope) if template.auth else None
            self.secrets = [*credentials.values(), *filter(None, template.derived_secrets(scope))]
        except (Fault, Invalid) as error:
            raise Unavailable(str(error)) from None
        # A server may keep state in a session, which one lane must not see of another.
        self.slot = (lane, spec.name)
        self.terms = (request.url, tuple(request.headers.items()), self._grant)

    def transport(self) -> Transport:
        return self._connect()

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Any]:
        url, headers = self._request.url, _HEADERS | self._request.headers
        # The SDK follows a redirect only within the origin, so no credential leaves it.
        async with (
            httpx2.AsyncClient(
                headers=httpx2.Headers(headers, encoding="utf-8"),
                auth=_OAuth(self) if self._grant else None,
                verify=_tls(),
                trust_env=httpx2.URL(url).host not in LOOPBACK,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(max_keepalive_connections=16, keepalive_expiry=IDLE_SECONDS),
                event_hooks={"response": [self._check]},
            ) as http,
            streamable_http_client(
                url,
                http_client=http,
                max_sse_event_size=MAX_TOKEN_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _check(self, response: httpx2.Response) -> None:
        """The SDK reports every status alike, and reads a reply of any size."""
        request, status = response.request, response.status_code
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        if request.method != "POST":
            return
        response.stream = _Limited(response.stream)
        if status == 401 and self._grant:
            return
        # An older server may refuse the probe for the newest protocol in any way at all.
        probes = request.headers.get("mcp-method") == "server/discover"
        if status >= 400 and status not in _PROTOCOL_STATUSES and not probes:
            raise _refusal(request, status, has_credentials=bool(self._request.credentials))

    async def access_token(self, request: httpx2.Request, rejected: str | None) -> str:
        assert self._grant
        deadline = asyncio.get_running_loop().time() + 3 * CONNECT_SECONDS
        client = await self._resources.shared(Client, Client)
        tokens = await self._resources.shared(AccessTokens, AccessTokens)
        terms = Terms(client, HostGuard(()), deadline, self.secrets)
        try:
            token = await tokens.get(self._grant, terms, rejected=rejected)
        except (Fault, Outage) as error:
            raise NotSent(error.message, request=request) from None
        if token not in self.secrets:
            self.secrets.append(token)
        return token

    def explain(self, error: BaseException) -> str:
        cause = error.__cause__
        if isinstance(cause, Failed):
            return str(cause)
        if cause and was_not_sent(error):
            return f"Could not connect to it: {root_cause(cause)}."
        if isinstance(cause, httpx2.RequestError):
            return f"It gave no complete reply: {root_cause(cause)}."
        if str(error) == "Not Found":
            return "It answered 404 Not Found. Check the url, which often ends in /mcp."
        return super().explain(error)


def _refusal(request: httpx2.Request, status: int, *, has_credentials: bool) -> Failed:
    message = f"It answered {status} {responses.get(status, '')}".rstrip() + "."
    if status in (401, 403) and has_credentials:
        message += " Replace the lane's credentials, with lane.set_credentials(...)."
    elif status == 401:
        message += " Give the server an auth in the lane's action.mcp."
    elif status == 405:
        message += " Check that the url is a Streamable HTTP endpoint, which often ends in /mcp."
    return (NotSent if status < 500 else Failed)(message, request=request)


class _OAuth(httpx2.Auth):
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        token = None
        for _ in range(2):  # A server may revoke a token before it expires.
            token = await self._remote.access_token(request, rejected=token)
            request.headers["authorization"] = f"Bearer {token}"
            if (yield request).status_code != 401:
                return
        raise _refusal(request, 401, has_credentials=True)


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_TOKEN_BYTES:
                raise Failed(f"Its reply is over {MAX_TOKEN_BYTES >> 20} MiB. Ask for less.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
