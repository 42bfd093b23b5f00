"""A server's answer, and the result that it makes."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Result
from workbench.core.retry_after import retry_after
from workbench.core.values import shorten
from workbench.vault import scrub

NOT_JSON: Any = object()

_COOKIE_HEADERS = ("set-cookie", "set-cookie2")


@dataclass(frozen=True, repr=False)
class Reply:
    url: str
    status: int
    headers: dict[str, str]
    """By lower-case name."""
    text: str

    def json(self) -> Any:
        """The parsed body, or NOT_JSON."""
        try:
            return msgspec.json.decode(self.text)
        except (msgspec.DecodeError, RecursionError):
            return NOT_JSON

    def excerpt(self, secrets: Iterable[str]) -> str:
        # Scrub first: nothing would recognise the half of a secret that a cut leaves.
        return shorten(scrub(self.text, secrets))

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks us to wait."""
        return retry_after(self.headers, time.time())


class ReplyReader:
    """Gives a lane's emit rules the parts of a successful reply that they read."""

    def __init__(self, inscription: Inscription) -> None:
        parts = {
            rule.source.split(".")[1]
            for rule in inscription.emit or ()
            if (rule.when or "").strip().lower() != "error"
            and str(rule.source).startswith(("@response.", "@result."))
        }
        self._needs_json = "json" in parts
        self._keeps_text = not parts.isdisjoint({"text", "raw"})

    def result(self, reply: Reply, secrets: Iterable[str]) -> Result:
        value, content_type = reply.json(), reply.headers.get("content-type", "")
        if not reply.text.strip():
            value = {"status": reply.status}
        elif value is NOT_JSON and self._needs_json:
            raise Fault(
                "not_json",
                f"The reply ({content_type or 'no content type'}) cannot be read as JSON, but an "
                "emit rule reads @response.json. Check the URL, or emit @response.text.",
                status=reply.status,
                body=reply.excerpt(secrets),
            )
        elif value is None:
            # A null result emits nothing, so the input would vanish.
            value = {"status": reply.status, "value": None}
        elif value is NOT_JSON or not (
            # A page that says 42 or true is text, unless someone calls it JSON.
            isinstance(value, dict | list) or self._needs_json or "json" in content_type.lower()
        ):
            value = {"status": reply.status, "value": reply.text}
        headers = {
            name: text for name, text in reply.headers.items() if name not in _COOKIE_HEADERS
        }
        return Result(
            value,
            text=reply.text if self._keeps_text else None,
            meta={"status": reply.status, "headers": headers, "url": reply.url},
        )
