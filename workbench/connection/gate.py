"""Requests to a server: signing in, and turning its refusals back into errors."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from workbench import errors
from workbench.connection import records
from workbench.core.retry_after import retry_after
from workbench.core.values import decode
from workbench.errors import Invalid, Refused, StorageError, WorkbenchError

CREDENTIAL_VARIABLE = "WORKBENCH_CREDENTIAL"
PLAIN_HTTP_VARIABLE = "WORKBENCH_ALLOW_HTTP"
CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 30
WAITS_WHEN_LIMITED = 30


class Gate:
    """Any number of threads may share one."""

    def __init__(self, url: str, credential: str | None = None, role: str = "admin") -> None:
        """With no credential, this user's own server is entered with the `role`'s first one."""
        self.url, in_url = _split_credential(url)
        credential = credential or in_url or os.environ.get(CREDENTIAL_VARIABLE)
        self._client_id, _, self._secret = (credential or self._own(role)).strip().partition(":")
        if not (self._secret and f"{self._client_id}{self._secret}".isascii()):
            raise Invalid("A credential reads CLIENT:SECRET. Make one with: workbench client add")
        local = _is_loopback(self.url)
        if not (local or self.url.startswith("https:") or os.environ.get(PLAIN_HTTP_VARIABLE)):
            raise Refused(
                f"{self.url} is not encrypted, so others could read the credential. Use https, "
                f"or on a private network set {PLAIN_HTTP_VARIABLE}=1."
            )
        self._http = httpx2.Client(
            base_url=self.url,
            trust_env=not local,  # a proxy would see the credential, and could not reach the server
            verify=self.url.startswith("https:"),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS),
        )
        self._signing_in = threading.Lock()
        self._token = ""

    def _own(self, role: str) -> str:
        for record in records.running():
            path = records.credential_path(role)
            if record.url == self.url.replace("//localhost:", "//127.0.0.1:") and path.exists():
                self.url = record.url  # "localhost" may lead to another program, on IPv6
                return path.read_text()
        raise Refused(
            f"{self.url} needs a credential, or no server of yours is running there. Pass "
            f"credential=, or set {CREDENTIAL_VARIABLE}. The server's owner makes one with: "
            "workbench client add"
        )

    def ask(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as response:
            return self._json(response)

    @contextmanager
    def stream(
        self, method: str, path: str, *, timeout: float | None = None, **options: Any
    ) -> Iterator[httpx2.Response]:
        try:
            limits = httpx2.Timeout(timeout, connect=CONNECT_SECONDS)
            request = self._http.build_request(method, path, timeout=limits, **options)
            with closing(self._send(request)) as response:
                if not response.is_success:
                    raise self._error(response)
                yield response
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise StorageError(
                f"The server {self.url} cannot be reached ({error}). Check that it runs."
            ) from None
        except httpx2.TransportError as error:
            raise StorageError(
                f"The server {self.url} did not answer ({type(error).__name__}). A write that was "
                "under way may or may not have committed: repeat it with a key."
            ) from None

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        """What the server has turned away had no effect, so it can be sent again."""
        token, renewed = self._token or self._sign_in(""), False
        for _ in range(WAITS_WHEN_LIMITED):
            request.headers["authorization"] = f"Bearer {token}"
            response = self._http.send(request, stream=True)
            if response.status_code == 401 and not renewed:
                response.read()
                token, renewed = self._sign_in(token), True
            elif response.status_code == 429:
                response.read()
                time.sleep(min(retry_after(response.headers, time.time()) or 1, 5))
            else:
                break
        return response

    def _sign_in(self, expired: str) -> str:
        with self._signing_in:
            if self._token == expired:
                response = self._http.post(
                    "/api/token",
                    data={"grant_type": "client_credentials"},
                    auth=(self._client_id, self._secret),
                    timeout=CONNECT_SECONDS,
                )
                if not response.is_success:
                    raise self._error(response)
                self._token = self._json(response)["access_token"]
            return self._token

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return decode(response.read())
        except ValueError:
            raise self._stranger(response) from None

    def _error(self, response: httpx2.Response) -> WorkbenchError:
        body = self._json(response)
        if not (isinstance(body, dict) and "message" in body):
            return self._stranger(response)
        kind = errors.KINDS.get(body.get("error", ""), Refused)
        return kind(body["message"], **body.get("facts", {}))

    def _stranger(self, response: httpx2.Response) -> StorageError:
        return StorageError(
            f"{self.url} answered with status {response.status_code}, and not as a Net Workbench "
            "server does. Check the URL, and that the server behind it runs."
        )

    def close(self) -> None:
        self._http.close()


def _split_credential(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or not url.strip().isprintable():
        # The URL may hold a credential, so it is not repeated.
        raise Invalid("That is not a server's URL. Give one such as https://HOST:PORT.")
    credential, _, host = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}", unquote(credential)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
