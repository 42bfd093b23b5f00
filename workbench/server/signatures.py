"""How the sender of a webhook proves that it knows the secret."""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256

from workbench.core.values import Data
from workbench.nets.webhooks import SECRET_HEADER, standard_key

TOLERANCE_SECONDS = 300

Headers = Mapping[str, str]
"""By lower-case name, decoded as Latin-1."""


class Unproven(Exception):
    """Its text is for the server's log. The sender learns nothing."""


def verify(hook: Data, secret: str, headers: Headers, body: bytes, now: float) -> str | None:
    """Raise Unproven unless the delivery is authentic. Gives an id that its signature covers."""
    match hook["signature"]:
        case "github":
            return _github(secret, headers, body)
        case "stripe":
            return _stripe(secret, headers, body, now)
        case "standard":
            return _standard(secret, headers, body, now)
    _require_among(_shared_secrets(hook["secret_header"], headers), secret.encode(), "secret")
    return None


def _github(secret: str, headers: Headers, body: bytes) -> str:
    expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    _require_among(headers.get("x-hub-signature-256", "").split(), expected.encode(), "signature")
    return sha256(body).hexdigest()


def _stripe(secret: str, headers: Headers, body: bytes, now: float) -> str:
    parts = [part.strip().partition("=") for part in headers.get("stripe-signature", "").split(",")]
    stamp = next((value for name, _, value in parts if name == "t"), "")
    expected = hmac.digest(secret.encode(), f"{stamp}.".encode("latin-1") + body, "sha256").hex()
    offered = [value for name, _, value in parts if name == "v1"]
    _require_among(offered, expected.encode(), "signature")
    _require_fresh(stamp, now)
    return sha256(body).hexdigest()


def _standard(secret: str, headers: Headers, body: bytes, now: float) -> str:
    # Svix, which wrote the standard, sends the same three headers under its own name.
    prefix = "webhook" if "webhook-signature" in headers else "svix"
    message, stamp, offered = (
        headers.get(f"{prefix}-{name}", "") for name in ("id", "timestamp", "signature")
    )
    signed = f"{message}.{stamp}.".encode("latin-1") + body
    expected = b"v1," + b64encode(hmac.digest(standard_key(secret), signed, "sha256"))
    _require_among(offered.split(), expected, "signature")
    _require_fresh(stamp, now)
    return message or sha256(body).hexdigest()


def _shared_secrets(header: str | None, headers: Headers) -> Iterator[str]:
    if given := headers.get((header or SECRET_HEADER).lower()):
        yield given
    if (header or "authorization").lower() == "authorization":
        scheme, _, credential = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            yield credential.strip()
        elif scheme.lower() == "basic":
            with suppress(ValueError):
                yield b64decode(credential).decode("latin-1").partition(":")[2]


def _require_among(offered: Iterable[str], expected: bytes, what: str) -> None:
    matches = [hmac.compare_digest(text.encode("latin-1"), expected) for text in offered]
    if not any(matches):
        raise Unproven(f"its {what} is wrong" if matches else f"it has no {what}")


def _require_fresh(stamp: str, now: float) -> None:
    if not re.fullmatch("[0-9]{1,12}", stamp) or abs(now - int(stamp)) > TOLERANCE_SECONDS:
        raise Unproven(f"its timestamp is not within {TOLERANCE_SECONDS} s of this machine's clock")
