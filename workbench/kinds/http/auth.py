"""The ways in which a request proves who sends it."""

import base64
from dataclasses import dataclass
from urllib.parse import quote

from workbench.errors import Invalid, suggest
from workbench.kinds.http.fields import CREDENTIALS, Fields, Parts, plain, reads_data
from workbench.kinds.http.spec import AuthSpec
from workbench.kinds.http.url import UrlTemplate
from workbench.language import Scope

# For each type: its secret parameter, those that it requires, and those that it allows.
_PARAMETERS: dict[str, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    "bearer": ("token", (), ()),
    "api_key": ("apiKey", (), ("name", "in")),
    "basic": ("password", (), ("username",)),
    "oauth2_client_credentials": (
        "clientSecret",
        ("tokenUrl", "clientId"),
        ("scope", "audience", "resource"),
    ),
}


@dataclass(frozen=True, repr=False)
class Grant:
    """What an OAuth 2 server is asked for an access token."""

    token_url: str
    client_id: str
    client_secret: str
    extras: tuple[tuple[str, str], ...]


def basic_header(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


class Auth:
    def __init__(self, spec: AuthSpec, fields: Fields) -> None:
        self._type, self.credential_key = spec.type, spec.credential_key
        params = dict(spec.params)
        secret = _check_parameters(spec)
        self._secret: Parts = ()
        if secret in params:
            written = params.pop(secret)
            # Some services take a key as the user name, with no password.
            keyed_by_name = not written and spec.type == "basic"
            if keyed_by_name:
                fields.secret(params.get("username", ""), "auth.params.username")
            else:
                self._secret = fields.secret(written, f"auth.params.{secret}")
        place = params.pop("in", "header")
        if place not in ("header", "query"):
            raise Invalid(f"auth.params.in is {place!r}. Choose 'header' or 'query'.")
        self.in_query = place == "query"
        default_name = "api_key" if self.in_query else "X-API-Key"
        self.name = params.pop("name", default_name if spec.type == "api_key" else "Authorization")
        """The header or query parameter that carries it."""
        self.token_url = None
        if "tokenUrl" in params:
            self.token_url = UrlTemplate(params.pop("tokenUrl"), fields, "auth.params.tokenUrl")
            if reads_data(self.token_url.parts):
                raise Invalid("auth.params.tokenUrl cannot come from token data. Write it out.")
        self._params = {name: fields.text(value) for name, value in params.items()}

    def secret(self, scope: Scope) -> str:
        key = self.credential_key
        secret: str = scope[CREDENTIALS][key] if key else plain(self._secret, scope)
        return secret.strip("\r\n") if self._type == "basic" else secret.strip()

    def query(self, scope: Scope) -> str:
        return f"{quote(self.name, safe='')}={quote(self.secret(scope), safe='')}"

    def header(self, scope: Scope) -> str:
        if self._type == "basic":
            return basic_header(*self._login(scope))
        secret = self.secret(scope)
        return f"Bearer {secret}" if self._type == "bearer" else secret

    def derived_secrets(self, scope: Scope) -> list[str]:
        """What a server could echo that the vault does not hold as such."""
        if self._type != "basic":
            return [self.secret(scope)]
        return [self._login(scope)[1], self.header(scope).removeprefix("Basic ")]

    def grant(self, scope: Scope) -> Grant | None:
        if self.token_url is None:
            return None
        extras = {name: plain(parts, scope) for name, parts in self._params.items()}
        client_id = extras.pop("clientId").strip()
        url = self.token_url.render(scope)
        return Grant(url, client_id, self.secret(scope), tuple(extras.items()))

    def _login(self, scope: Scope) -> tuple[str, str]:
        if "username" in self._params:
            return plain(self._params["username"], scope), self.secret(scope)
        username, _, password = self.secret(scope).partition(":")
        return username, password


def _check_parameters(spec: AuthSpec) -> str:
    """The name of the type's secret parameter."""
    secret, required, optional = _PARAMETERS[spec.type]
    known = (secret, *required, *optional)
    for name in spec.params:
        if name not in known:
            raise Invalid(f"auth.params has the unknown field {name!r}. {suggest(name, known)}")
    if (secret in spec.params) == bool(spec.credential_key):
        raise Invalid(f"auth of type {spec.type!r} needs either params.{secret} or credentialKey.")
    if spec.type == "basic" and secret in spec.params:
        required = ("username",)
    if absent := [name for name in required if name not in spec.params]:
        raise Invalid(f"auth of type {spec.type!r} needs params.{absent[0]}.")
    return secret
