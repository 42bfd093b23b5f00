"""From an action's fields and the bound tokens to the request that is sent."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from workbench.core.outcome import Fault
from workbench.errors import Invalid
from workbench.kinds.http.auth import Auth
from workbench.kinds.http.body import BodyTemplate
from workbench.kinds.http.fields import (
    CREDENTIALS,
    Fields,
    Pairs,
    Parts,
    credential_names,
    plain,
    reads_credentials,
)
from workbench.kinds.http.spec import SAFE_METHODS, HttpSpec, Idempotency
from workbench.kinds.http.url import UrlTemplate, with_query
from workbench.language import Scope, as_text

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_NOT_IN_A_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SECRET_HEADER = re.compile("(proxy-)?authorization|(x-)?api-?key")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_FIXED_HEADERS = ("host", "content-type")
_BOUND_TO_ORIGIN = frozenset({"authorization", "proxy-authorization", "cookie", "host"})
_PATH_OF_URL = re.compile(r"://[^/?#]+([^#]{16,})")


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: str
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes | None = None
    host_from_data: bool = False
    credentials: frozenset[str] = frozenset()
    """The names of those that it carries."""
    secret_headers: frozenset[str] = frozenset()
    body_has_credentials: bool = False

    def as_get(self) -> Self:
        headers = {n: v for n, v in self.headers.items() if not n.startswith("content-")}
        return replace(self, method="GET", headers=headers, body=None, body_has_credentials=False)

    def without_credentials(self) -> Self:
        private = _BOUND_TO_ORIGIN | self.secret_headers
        headers = {name: value for name, value in self.headers.items() if name not in private}
        return replace(self, headers=headers, credentials=frozenset())

    def with_bearer(self, token: str) -> Self:
        return replace(self, headers={**self.headers, "authorization": f"Bearer {token}"})


class RequestTemplate:
    def __init__(self, spec: HttpSpec, fields: Fields) -> None:
        self.method = spec.method or ("GET" if spec.body is None else "POST")
        self._url = UrlTemplate(spec.url, fields)
        self._query = Pairs(spec.query, fields)
        written = {header_name(name): as_text(value) for name, value in spec.headers.items()}
        self._headers = {name: _compile_header(name, written[name], fields) for name in written}
        self._body = None
        if spec.body is not None:
            self._body = BodyTemplate(spec.body, written.get("content-type"), fields)
        self.auth = Auth(spec.auth, fields) if spec.auth else None

        idempotency = spec.idempotency or Idempotency(enabled=self.method not in SAFE_METHODS)
        self._key_header = header_name(idempotency.header) if idempotency.enabled else None
        if self._key_header and idempotency.key:
            self._headers.setdefault(self._key_header, fields.text(idempotency.key))

        secret_headers = {
            name
            for name, parts in self._headers.items()
            if reads_credentials(parts) or _SECRET_HEADER.fullmatch(name)
        }
        if self.auth and not self.auth.in_query:
            if (name := header_name(self.auth.name)) in self._headers:
                raise Invalid(f"Both auth and headers set {self.auth.name}. Remove one of them.")
            secret_headers.add(name)
        self._secret_headers = frozenset(secret_headers)
        self._body_has_credentials = bool(self._body and reads_credentials(self._body.parts))

        self._readers = fields.secret_placeholders
        keyed = {self.auth.credential_key} if self.auth and self.auth.credential_key else set()
        self._credentials = credential_names(self._readers) | keyed
        unconditional = (reader for reader in self._readers if reader.function != "default")
        self.required_credentials = credential_names(unconditional) | keyed
        self.uses_credentials = bool(self._readers or keyed)
        self._host_is_untrusted = self._url.host_from_data or spec.public_only
        if spec.public_only and (self.uses_credentials or self.auth):
            raise Invalid(
                "Credentials go only to a host that a person wrote, so a lane that an agent made, "
                "or that is 'publicOnly', has no auth and no ${credentials}. Leave them out."
            )
        if self._url.host_from_data and self.uses_credentials:
            raise Invalid(
                "The url's host comes from token data, and credentials go only to a host that is "
                "written in the inscription. Write the host in url, with one lane for each host."
            )

    def render(self, scope: Scope, idempotency_key: str) -> Request:
        url = with_query(self._url.render(scope), self._query.render(scope))
        headers = {name: plain(parts, scope) for name, parts in self._headers.items()}
        if self._key_header:
            headers.setdefault(self._key_header, idempotency_key)
        if self.auth and self.auth.in_query:
            url = with_query(url, self.auth.query(scope))
        elif self.auth and not self.auth.token_url:
            headers[self.auth.name.lower()] = self.auth.header(scope)
        body = None
        if self._body:
            body, headers["content-type"] = self._body.render(scope)
        return Request(
            self.method,
            url,
            {name: header_value(name, value) for name, value in headers.items()},
            body,
            self._host_is_untrusted,
            self._credentials,
            self._secret_headers,
            self._body_has_credentials,
        )

    def derived_secrets(self, scope: Scope) -> list[str]:
        """What the request makes of credentials, which the vault does not hold as such."""
        values = (reader.evaluate(scope) for reader in self._readers if reader.function)
        derived = [value for value in values if isinstance(value, str)]
        # A webhook's URL is secret for its path, and a server echoes the path alone.
        if (base := self._url.secret_base) and (path := _PATH_OF_URL.search(plain([base], scope))):
            derived.append(path[1])
        return derived + (self.auth.derived_secrets(scope) if self.auth else [])

    def describe(self, scope: Scope) -> dict[str, Any]:
        masks = {name: f"{CREDENTIALS}.{name}" for name in self._credentials}
        if base := self._url.secret_base:
            masks |= {name: f"https://{masks[name]}" for name in credential_names([base])}
        request = self.render({**scope, CREDENTIALS: masks}, "(one for each fire)")
        if self.auth and self.auth.token_url:
            request = request.with_bearer("(an access token)")
        return {
            "method": request.method,
            "url": request.url,
            "headers": request.headers,
            "body": None if request.body is None else request.body.decode(),
        }


def header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        # Not quoted: a slip such as "Authorization: Bearer ..." puts a secret in the name.
        raise Invalid("A header's name has a character that is not allowed, such as ':' or ' '.")
    if name.lower() in _FRAMING_HEADERS:
        raise Invalid(f"The header {name} is set from the body. Remove it.")
    return name.lower()


def _compile_header(name: str, source: str, fields: Fields) -> Parts:
    if _SECRET_HEADER.fullmatch(name):
        return fields.secret(source, f"The header {name!r}")
    if name in _FIXED_HEADERS and "${" in source:
        raise Invalid(f"The header {name!r} cannot have a placeholder. Write its value out.")
    return fields.text(source)


def header_value(name: str, value: str) -> str:
    value = value.strip()
    if _NOT_IN_A_HEADER.search(value):
        raise Fault(
            "bad_header",
            f"The header {name!r} would hold a line break or another control character. "
            "Send the value in the body, or wrap it in urlencode().",
        )
    return value
