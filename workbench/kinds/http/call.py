"""One attempt at a request: its redirects, and what each way of failing means for the token."""

import asyncio
import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from http.client import responses
from urllib.parse import urlsplit

import httpx2

from workbench.core.outcome import Fault, Outage
from workbench.kinds.http.auth import basic_header
from workbench.kinds.http.client import TRANSPORT_ERRORS, Client, Origin
from workbench.kinds.http.hosts import HostGuard
from workbench.kinds.http.reply import Reply
from workbench.kinds.http.request import Request
from workbench.vault import scrub

MAX_REDIRECTS = 10

_REDIRECTS = (301, 302, 303, 307, 308)


class CredentialsRejected(Outage):
    def __init__(self, host: str, status: int, names: Collection[str]) -> None:
        arguments = ", ".join(f"{name}=..." for name in sorted(names))
        super().__init__(
            "no_provider",
            f"{host} rejected the lane's credentials ({status}). "
            f"Replace them with lane.set_credentials({arguments}).",
        )


@dataclass(frozen=True, repr=False)
class Terms:
    """What holds for every request of one attempt."""

    client: Client
    guard: HostGuard
    deadline: float
    """On the event loop's clock."""
    secrets: Sequence[str]


class Call:
    def __init__(
        self, request: Request, terms: Terms, *, success: Collection[int], repeatable: bool
    ) -> None:
        self._request, self._terms = request, terms
        self._success, self._repeatable = success, repeatable
        self._url = _parse(request.url)
        if self._url.userinfo:
            login = basic_header(self._url.username, self._url.password)
            self._request = replace(request, headers={"authorization": login, **request.headers})
            self._url = self._url.copy_with(userinfo=b"")
        self._written_host = None if request.host_from_data else self._url.host
        self._sent = False
        # The server has answered "done, see elsewhere": whatever fails next, the effect happened.
        self._acted = False

    async def run(self) -> Reply:
        """The successful reply. Raises Fault or Outage for any other end."""
        try:
            async with asyncio.timeout_at(self._terms.deadline):
                for _ in range(MAX_REDIRECTS + 1):
                    reply = await self._send()
                    if reply.status in self._success:
                        return reply
                    if reply.status not in _REDIRECTS or "location" not in reply.headers:
                        raise self._refused(reply)
                    self._follow(reply)
        except (TimeoutError, *TRANSPORT_ERRORS) as error:
            raise self._broken(error) from None
        except Fault as fault:
            if self._acted and not self._repeatable:
                fault.facts["outcome"] = "unknown"
            raise
        raise Fault(
            "too_many_redirects",
            f"{self._host} was still redirecting after {MAX_REDIRECTS} redirects. Check the URL.",
            status=reply.status,
        )

    @property
    def _host(self) -> str:
        return self._url.netloc.decode()

    @property
    def _host_is_written(self) -> bool:
        return self._url.host == self._written_host

    async def _send(self) -> Reply:
        def on_send() -> None:
            self._sent = True

        self._sent = False
        request, guard, origin = self._request, self._terms.guard, Origin.of(self._url)
        trusted = self._host_is_written or guard.trusts_name(origin.host, origin.port)
        return await self._terms.client.send(
            request.method,
            self._url,
            request.headers,
            request.body,
            None if trusted else guard,
            on_send,
        )

    def _follow(self, reply: Reply) -> None:
        location, request = reply.headers["location"], self._request
        target = _parse(location, base=self._url).copy_with(userinfo=b"")
        here, there = Origin.of(self._url), Origin.of(target)
        to_tls = (here, there) == (("http", here.host, 80), ("https", here.host, 443))
        # Servers answer a POST that they have carried out with 302 as often as with 303.
        if reply.status == 303 or (reply.status == 302 and request.method == "POST" and not to_tls):
            self._acted = True
            request = request if request.method == "HEAD" else request.as_get()
        if here != there and not to_tls:
            if request.body_has_credentials or scrub(location, self._terms.secrets) != location:
                raise Fault(
                    "redirect_refused",
                    f"{self._host} redirected to {target.netloc.decode()}, which would have "
                    "received the lane's credentials. If you trust it, write it in the lane's url.",
                    status=reply.status,
                )
            request = request.without_credentials()
        self._request, self._url = request, target

    def _refused(self, reply: Reply) -> Fault | Outage:
        status, request = reply.status, self._request
        answered = f"{self._host} answered {status} {responses.get(status, '')}".rstrip()
        turned_away = self._repeatable or not self._acted
        if status == 401 and request.credentials and turned_away:
            return CredentialsRejected(self._host, status, request.credentials)
        if status == 429 and self._host_is_written and turned_away:
            return Outage("rate_limit", f"{answered}, so the lane slows down.", reply.retry_after)
        server_trouble = status >= 500 or status == 408
        advice = ""
        if server_trouble and not self._repeatable:
            advice = " If the request is safe to repeat, set idempotent: true."
        wait = reply.retry_after
        return Fault(
            "http_status",
            f"{answered}.{advice}",
            passing=turned_away if status == 429 else server_trouble and self._repeatable,
            status=status,
            body=reply.excerpt(self._terms.secrets),
            **({} if wait is None else {"retry_after": wait}),
        )

    def _broken(self, error: BaseException) -> Fault:
        timed_out = isinstance(error, TimeoutError)
        cause = "timeoutMs ran out" if timed_out else root_cause(error)
        if not self._sent and not self._acted:
            message = f"Could not connect to {self._host}: {cause}. The request was not sent."
            return Fault("connection_failed", message, passing=True)
        code = "timeout" if timed_out else "connection_lost"
        message = f"{self._host} gave no complete reply: {cause}."
        if self._repeatable:
            return Fault(code, message, passing=True)
        return Fault(
            code,
            f"{message} The request may have run, so it is not sent again. Check with the server, "
            "then call lane.retry(); or set idempotent: true if it is safe to repeat.",
            outcome="unknown",
        )


def _parse(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        url = base.join(text) if base else httpx2.URL(text)
        urlsplit(str(url)).port  # noqa: B018 (raises when the port is out of range)
    except (httpx2.InvalidURL, ValueError):
        url = None
    if url is None or url.scheme not in ("http", "https") or not url.host or url.port == 0:
        subject = "The server redirected to something that" if base else "The request's address"
        raise Fault("bad_url", f"{subject} is not a valid http or https URL.", url=text)
    return url


def root_cause(error: BaseException) -> str:
    """The library wraps the system's error in several of its own, some with no text."""
    cause: BaseException | None = error
    text = "the connection timed out" if "Timeout" in type(error).__name__ else "it hung up"
    while cause is not None:
        if isinstance(cause, ConnectionRefusedError):
            return "the connection was refused"
        if isinstance(cause, socket.gaierror):
            return f"the name has no address ({cause.strerror})"
        if isinstance(cause, asyncio.CancelledError):
            break
        text = str(cause).rstrip(".") or text
        cause = cause.__cause__ or cause.__context__
    return text
