"""Access tokens for the OAuth 2 client credentials grant, shared by the fires that need them."""

import asyncio
import math
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import quote_plus, urlencode

from workbench.core.outcome import Fault, Outage
from workbench.kinds.http.auth import Grant, basic_header
from workbench.kinds.http.body import FORM
from workbench.kinds.http.call import Call, Terms
from workbench.kinds.http.reply import Reply
from workbench.kinds.http.request import Request

_REJECTED = (400, 401, 403)
_RENEW_EARLY_SECONDS = 30.0


class _Issued(NamedTuple):
    token: str
    renew_at: float


class AccessTokens:
    def __init__(self) -> None:
        self._issued: dict[Grant, _Issued] = {}
        self._asking: defaultdict[Grant, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._issued.clear()

    async def get(self, grant: Grant, terms: Terms, *, rejected: str | None = None) -> str:
        """A token that has not expired and is not `rejected`. Concurrent fires ask for one."""
        try:
            async with asyncio.timeout_at(terms.deadline), self._asking[grant]:
                issued = self._issued.get(grant)
                # The wall clock, since tokens expire while a laptop sleeps.
                if not issued or issued.token == rejected or issued.renew_at <= time.time():
                    issued = self._issued[grant] = _read(await _ask(grant, terms), grant, terms)
                return issued.token
        except TimeoutError:
            message = "No access token came before timeoutMs ran out. The request was not sent."
            raise Fault("timeout", message, passing=True) from None


async def _ask(grant: Grant, terms: Terms) -> Reply:
    async def post(headers: dict[str, str], fields: dict[str, str]) -> Reply:
        form = {"grant_type": "client_credentials", **dict(grant.extras), **fields}
        request = Request(
            "POST",
            grant.token_url,
            {"content-type": FORM, "accept": "application/json", **headers},
            urlencode(form).encode(),
            body_has_credentials=True,
        )
        try:
            return await Call(request, terms, success=(200, 201, *_REJECTED), repeatable=True).run()
        except Fault as fault:
            if fault.passing:
                raise
            raise _no_token(grant, fault.message) from None

    login = basic_header(quote_plus(grant.client_id), quote_plus(grant.client_secret))
    reply = await post({"authorization": login}, {})
    if reply.status in _REJECTED:
        # The standard lets a server take the client's secret in the form instead; many insist.
        reply = await post({}, {"client_id": grant.client_id, "client_secret": grant.client_secret})
    return reply


def _read(reply: Reply, grant: Grant, terms: Terms) -> _Issued:
    if reply.status in _REJECTED:
        raise _no_token(grant, f"It answered {reply.status}: {reply.excerpt(terms.secrets)}")
    answer = reply.json()
    token = answer.get("access_token") if isinstance(answer, dict) else None
    if not isinstance(token, str) or not token.strip() or not token.isprintable():
        raise _no_token(grant, "Its reply has no access_token.")
    lifetime = math.inf
    with suppress(KeyError, TypeError, ValueError):
        lifetime = float(answer["expires_in"])
    return _Issued(token.strip(), time.time() + max(lifetime - _RENEW_EARLY_SECONDS, lifetime / 2))


def _no_token(grant: Grant, cause: str) -> Outage:
    return Outage(
        "no_provider",
        f"{grant.token_url} gave no access token. {cause} Check auth.params, or replace the "
        "client's secret with lane.set_credentials(...).",
    )
