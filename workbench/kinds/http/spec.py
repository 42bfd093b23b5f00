"""The fields of an http action."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from workbench.core.spec import Spec
from workbench.errors import suggest

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
IDEMPOTENT_METHODS = SAFE_METHODS | {"PUT", "DELETE"}
METHODS = IDEMPOTENT_METHODS | {"POST", "PATCH"}


class AuthSpec(Spec):
    type: Literal["bearer", "api_key", "basic", "oauth2_client_credentials"]
    params: dict[str, str] = Field(default_factory=dict, repr=False)
    credential_key: str | None = None

    @field_validator("credential_key")
    @classmethod
    def _is_a_name(cls, key: str | None) -> str | None:
        if key is not None and not re.fullmatch(r"[A-Za-z_][\w.-]{0,99}", key):
            raise ValueError("give only the NAME from lane.set_credentials(NAME=...) here.")
        return key


class Success(Spec):
    codes: frozenset[int] = frozenset(range(200, 300))

    @field_validator("codes", mode="before")
    @classmethod
    def _expand_classes(cls, given: Any) -> list[int]:
        codes: list[int] = []
        for code in map(str, given if isinstance(given, list) and given else [given]):
            if not re.fullmatch("[2-5]([0-9][0-9]|xx)", code):
                raise ValueError(f"{code} is not a status. Write a list such as ['2xx', 404].")
            codes += range(int(code.replace("x", "0")), int(code.replace("x", "9")) + 1)
        return codes


class On(Spec):
    success: Success = Field(default_factory=Success)


class Idempotency(Spec):
    enabled: bool = True
    header: str = "Idempotency-Key"
    key: str | None = None


class HttpSpec(Spec):
    url: str
    method: str | None = None
    headers: dict[str, str | int | float | bool] = Field(default_factory=dict)
    query: dict[str, Any] = Field(default_factory=dict)
    body: Any = None
    auth: AuthSpec | None = None
    on: On = Field(default_factory=On)
    idempotency: Idempotency | None = None
    public_only: bool = False
    """Holds a written host to the rule for one that comes from data. An agent's lanes have it."""

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str | None) -> str | None:
        if method is not None and method.upper() not in METHODS:
            raise ValueError(f"{method!r} is not a method. {suggest(method.upper(), METHODS)}")
        return method and method.upper()

    @field_validator("idempotency", mode="before")
    @classmethod
    def _on_or_off(cls, given: Any) -> Any:
        return {"enabled": given} if isinstance(given, bool) else given
