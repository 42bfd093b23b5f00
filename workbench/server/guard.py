"""The one check that every request passes first: origin, credential, rate and size."""

import base64
import time
from collections import Counter
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.errors import WorkbenchError
from workbench.server.clients import Client, Clients
from workbench.server.gateway import Gateway
from workbench.server.replies import error_reply, refusal

HEALTH, SIGN_IN, HOOKS = "/health", "/api/token", "/hooks/"
MAX_SIGN_IN_BYTES = 16 * 1024
MAX_HOOK_BYTES = 25 * 1024 * 1024
MAX_OPEN_REQUESTS = 512
"""For one client, as each long wait may hold a thread."""


def basic_credential(header: str) -> tuple[str, str] | None:
    scheme, _, given = header.partition(" ")
    try:
        name, _, secret = base64.b64decode(given).decode().partition(":")
    except ValueError:
        return None
    return (name, secret) if scheme.lower() == "basic" else None


def authenticate(clients: Clients, header: str) -> Client | None:
    scheme, _, given = header.partition(" ")
    if scheme.lower() == "bearer":
        # Some MCP clients can send only a fixed bearer, so a credential may stand there too.
        name, colon, secret = given.strip().partition(":")
        return clients.by_secret(name, secret) if colon else clients.by_token(name)
    credential = basic_credential(header)
    return clients.by_secret(*credential) if credential else None


class _Rate:
    def __init__(self, limit: int) -> None:
        self._limit, self._second = limit, 0
        self._counts: Counter[str] = Counter()

    def allows(self, caller: str) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._counts = second, Counter()
        self._counts[caller] += 1
        return self._counts[caller] <= self._limit


class Guard:
    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app, self._gateway = app, gateway
        self._rate = _Rate(gateway.settings.rate)
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        try:
            verdict = self._admit(scope, Headers(scope=scope))
        except WorkbenchError as error:
            verdict = error_reply(error)
        if isinstance(verdict, Response):
            return await verdict(scope, receive, send)
        caller, limit = verdict
        self._open[caller] += 1
        try:
            return await self._app(scope, _limited(receive, limit), send)
        finally:
            self._open[caller] -= 1
            if not self._open[caller]:
                del self._open[caller]

    def _admit(self, scope: Scope, headers: Headers) -> Response | tuple[str, int]:
        """A refusal, or else who is calling and how large a body they may send."""
        path, limit = scope["path"], self._gateway.settings.max_body
        if "origin" in headers and not self._is_own(headers["origin"], headers.get("host", "")):
            return refusal(403, "A page of another site may not call this server.")
        if path in (HEALTH, SIGN_IN):
            caller, limit = f"{path} {(scope.get('client') or [''])[0]}", MAX_SIGN_IN_BYTES
        elif path.startswith(HOOKS):
            caller, limit = path, min(limit, MAX_HOOK_BYTES)
        elif client := authenticate(self._gateway.clients, headers.get("authorization", "")):
            caller = client.id
            scope.setdefault("state", {})["client"] = client
        else:
            return refusal(
                401,
                f"The credential is missing, wrong, expired or revoked. Get a token at {SIGN_IN}, "
                "and send it as 'Authorization: Bearer TOKEN'.",
                {"www-authenticate": "Bearer"},
            )
        if not self._rate.allows(caller) or self._open[caller] >= MAX_OPEN_REQUESTS:
            return refusal(429, "Too many requests. Wait a second.", {"retry-after": "1"})
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > limit:
            return refusal(413, _too_large(limit))
        return caller, limit

    def _is_own(self, origin: str, host: str) -> bool:
        return origin.partition("://")[2] in (host, urlsplit(self._gateway.public_url).netloc)


def _limited(receive: Receive, limit: int) -> Receive:
    """A chunked body does not say its length beforehand."""
    left = limit

    async def counting() -> Message:
        nonlocal left
        message = await receive()
        left -= len(message.get("body", b""))
        if left < 0:
            raise HTTPException(413, _too_large(limit))
        return message

    return counting


def _too_large(limit: int) -> str:
    return f"A body here is at most {limit:,} bytes. Send it in parts, or raise --max-body."
