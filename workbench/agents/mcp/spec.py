"""An entry of `action.mcp`: one server that an agent may reach."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl

from pydantic import AfterValidator, Field, field_validator, model_validator

from workbench.core.inscription import Inscription
from workbench.core.outcome import Outage
from workbench.core.spec import Spec
from workbench.errors import Invalid
from workbench.kinds.http.fields import CREDENTIALS, Fields
from workbench.kinds.http.request import RequestTemplate
from workbench.kinds.http.spec import AuthSpec, HttpSpec
from workbench.kinds.protocol import Resources, missing_credentials

NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"

_SECRET_NAME = re.compile(
    r"(.*[_.-])?(key|auth|authorization|bearer|cookie|pat|pwd|pass)"
    r"|.*(token|secret|password|passwd|apikey)",
    re.IGNORECASE,
)
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off", "none")
_READS_DATA = re.compile(rf"\$\{{(?!\s*(\w+\(\s*)*{CREDENTIALS}\b)")


def is_secret(name: str, value: object) -> bool:
    """Whether a setting of this name holds one, as far as names can tell."""
    return bool(_SECRET_NAME.fullmatch(name)) and str(value).lower() not in _SWITCHES


def _written_inline(where: str, instead: str = "${credentials.NAME}") -> ValueError:
    return ValueError(
        f"{where} holds a secret written inline, which the event log would keep for good. Write "
        f"{instead} in its place, and call lane.set_credentials(NAME=...)."
    )


class ServerSpec(Spec):
    name: str = Field(pattern=NAME)
    url: str | None = None
    """With none, `name` is a local server that an admin has registered."""
    auth: AuthSpec | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    allow_tools: list[str] | None = None
    """None allows every tool."""
    timeout_ms: int = Field(default=30_000, gt=0, le=86_400_000)

    @model_validator(mode="before")
    @classmethod
    def _refuse_programs_and_secrets(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"name": given}
        for field in given if isinstance(given, dict) else ():
            if field in ("command", "args", "env"):
                raise ValueError(
                    "an inscription cannot start a program. An admin registers it, with "
                    "m.mcp_server(NAME, command=[...]), and the lane gives only its name."
                )
            if field != "auth" and is_secret(str(field), given[field]):
                raise _written_inline(field, '"auth": {"type": "bearer", "credentialKey": "NAME"}')
        return given

    @field_validator("auth", mode="before")
    @classmethod
    def _as_http_auth(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise _written_inline("it", '{"type": "bearer", "credentialKey": "NAME"}')
        if not isinstance(given, dict):
            return given
        for field in given:
            if field == "value" or is_secret(str(field), given[field]):
                raise _written_inline(field, '"credentialKey": "NAME"')
        if given.get("type") != "header":
            return given
        rest = {field: value for field, value in given.items() if field != "header"}
        named = {"params": {"name": given["header"]}} if "header" in given else {}
        return rest | {"type": "api_key"} | named

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if self.url is None:
            if self.auth or self.headers:
                raise ValueError("auth and headers need a url. A local server has its own secrets.")
            return self
        params = self.auth.params if self.auth else {}
        query = parse_qsl(self.url.partition("?")[2])
        for where, pairs in (("headers", self.headers.items()), ("the url's query", query)):
            for name, value in pairs:
                if is_secret(name, value) and "${" not in value:
                    raise _written_inline(f"{name!r} in {where}")
        if any(map(_READS_DATA.search, (self.url, *self.headers.values(), *params.values()))):
            raise ValueError(
                "a server's url, headers and auth cannot come from token data, or a token could "
                "widen the allowlist. Write them out, or read only ${credentials.NAME}."
            )
        try:
            _ = self.request
        except Invalid as error:
            why = re.sub("holds a (secret|login)", "holds a secret written inline", str(error))
            raise ValueError(why) from None
        return self

    @cached_property
    def request(self) -> RequestTemplate:
        """Its address and credentials. It is compiled with no presets, so it reads no token."""
        fields = {"url": self.url, "headers": self.headers, "auth": self.auth}
        no_presets = Inscription(id=self.name, kind="agent")
        return RequestTemplate(HttpSpec.model_validate(fields), Fields(no_presets))

    @property
    def credentials(self) -> frozenset[str]:
        return frozenset(self.request.required_credentials if self.url else ())

    def allows(self, tool: str) -> bool:
        return self.allow_tools is None or tool in self.allow_tools


def _each_once(servers: list[ServerSpec]) -> list[ServerSpec]:
    names = [server.name for server in servers]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two servers are called {twice!r}. Give each its own name.")
    return servers


Servers = Annotated[list[ServerSpec], Field(max_length=64), AfterValidator(_each_once)]


def lacks(lane: str, servers: Sequence[ServerSpec], resources: Resources) -> Outage | None:
    """A credential that was never set is no outage of a server's, so tokens wait for it."""
    needed = {name for server in servers for name in server.credentials}
    return missing_credentials(lane, needed, resources.secrets(lane)) if needed else None


def deploy_warnings(lane: str, servers: Sequence[ServerSpec], *, has_flag: bool) -> list[str]:
    if has_flag or not servers:
        return []
    return [
        f"Lane {lane!r} declares MCP servers, but its role lacks the 'm' flag, so it cannot call "
        "them. Write the role in its eleven-character form, such as 'r---------m'."
    ]
