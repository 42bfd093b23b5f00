"""Inbound webhooks: their definitions in the model, their secrets in the vault, their tokens."""

import re
from base64 import b64decode
from collections.abc import Mapping
from hashlib import sha256
from secrets import token_hex
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote

from pydantic import Field

from workbench.core import events
from workbench.core.inscription import Id
from workbench.core.values import Data
from workbench.engine import tokens
from workbench.engine.transaction import Transaction, key_of
from workbench.errors import Invalid, NotFound, Refused, suggest
from workbench.operations import Context, Principal, WritablePlace, find_operation, operation
from workbench.runner import Call, Runner

WEBHOOKS = "webhooks"
# No id starts with a space, so neither a lane's credentials nor a place's keys can meet these.
OWNER = " webhooks"
ACTOR = "webhook:"
SECRET_HEADER = "X-Webhook-Secret"
SECRET_PREFIX = "whsec_"
MIN_SECRET_LENGTH = 16

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_HOLD_CREDENTIALS = ("authorization", "proxy-authorization", "cookie", SECRET_HEADER.lower())

Signature = Literal["github", "stripe", "standard"]
Header = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]


class Delivery(NamedTuple):
    items: list[Data]
    signed_id: str | None
    """What names it within the signed bytes, where nobody else can have changed it."""
    stated_id: str | None
    """What names it in a header."""


@operation("webhook.add", "admin", "own")
def add(
    call: Call,
    hook: str,
    place: WritablePlace,
    signature: Signature | None = None,
    secret: str | None = None,
    secret_header: Header | None = None,
    key: Id | None = None,
    key_header: Header | None = None,
    headers: dict[str, Header] | None = None,
) -> dict[str, Any]:
    """Create or change a URL whose POSTs put tokens in a place. Creates the place.

    The sender proves itself with a `signature`, or else sends the secret in a header. With no
    `secret`, a new hook gets a random one. Repeats are dropped by the field `key`, or by the
    delivery id in `key_header`. `headers` copies request headers to fields: {field: header}.
    """
    if not _NAME.fullmatch(hook):
        raise Invalid(
            f"{hook[:40]!r} cannot name a webhook. Use up to 63 letters, digits, '-', '_' or '.', "
            "starting with a letter or a digit."
        )
    if signature and secret_header:
        raise Invalid("A signed delivery does not carry its secret. Leave out secret_header.")
    for header in (headers or {}).values():
        if header.lower() in (*_HOLD_CREDENTIALS, (secret_header or "").lower()):
            raise Invalid(f"The header {header!r} holds a secret, so no token may keep it.")
    known = secret_of(call.runner, hook)
    wanted = known if secret is None else secret
    if wanted is not None:
        wanted = _checked(wanted, signature)
    definition = {
        "place": place,
        "signature": signature,
        "secret_header": secret_header,
        "key": key,
        "key_header": key_header,
        "headers": headers or {},
    }

    def define(tx: Transaction) -> None:
        if old := hooks_of(tx).get(hook):
            call.principal.require_places([old["place"]], writing=True)
        tokens.add_place(tx, place, call.actor)
        tx.change_setting(WEBHOOKS, hooks_of(tx) | {hook: definition}, call.actor)

    call.runner.writer.call(define)
    if wanted is None or wanted != known:
        _keep_secret(call, hook, place, wanted)
    return _row(call.runner, hook, definition)


@operation("webhook.list", "read")
def listing(call: Call) -> list[dict[str, Any]]:
    """Each webhook, without its secret. `url` is null while no server runs the model."""
    return [_row(call.runner, hook, definition) for hook, definition in _visible(call).items()]


@operation("webhook.secret", "admin", "read")
def reveal(call: Call, hook: str) -> str:
    """The random secret of a webhook, to give to its sender. One that you chose is not shown."""
    _require(call, hook)
    if made := _secrets(call.runner).get(f"made {hook}"):
        return made
    raise Refused(
        f"The secret of webhook {hook!r} was not made here, so it is not shown. Rotate it to get "
        "a new one."
    )


@operation("webhook.rotate", "admin", "own")
def rotate(call: Call, hook: str, secret: str | None = None) -> None:
    """Replace a webhook's secret, by default with a random one. The old one stops at once."""
    definition = _require(call, hook)
    given = None if secret is None else _checked(secret, definition["signature"])
    _keep_secret(call, hook, definition["place"], given)


@operation("webhook.remove", "admin", "own")
def remove(call: Call, hook: str) -> None:
    """Remove a webhook and its secret. Its place and tokens stay."""
    _require(call, hook)
    # The secret goes first: a crash in between must not leave it for a later hook of this name.
    _store(call.runner, hook, made=None, given=None)

    def forget(tx: Transaction) -> None:
        rest = {name: definition for name, definition in hooks_of(tx).items() if name != hook}
        tx.change_setting(WEBHOOKS, rest, call.actor)

    call.runner.writer.call(forget)


def deliver(
    tx: Transaction, runner: Runner, hook: str, definition: Data, delivery: Delivery
) -> dict[str, int]:
    """Put what is new in an authentic delivery. Its keys commit with its tokens.

    This is no operation, as a client that could call it could make a real delivery a repeat.
    """
    place, items, put = definition["place"], delivery.items, find_operation("place.put")
    call = Context(Principal(ACTOR + hook, ["write"], [place]).within(tx), runner, tx)
    put.authorize(call, put.check(call.principal, {"place": place, "items": []}))
    seen_signed = delivery.signed_id and _is_repeat(tx, hook, "signed", delivery.signed_id)
    # Whoever replays a signed body can choose its other headers, so those are then not recorded.
    if seen_signed or (delivery.stated_id and _is_repeat(tx, hook, "stated", delivery.stated_id)):
        items = []
    elif definition["key"] or definition["signature"] == "stripe":
        items = _unseen(tx, hook, definition["key"], items)
    if items:
        tokens.add_place(tx, place, call.actor)
        put.run(call, {"place": place, "items": items})
    return {"added": len(items), "skipped": len(delivery.items) - len(items)}


def _unseen(tx: Transaction, hook: str, field: str | None, items: list[Data]) -> list[Data]:
    """With no `field`, by Stripe's event id where there is one."""
    unseen = []
    for position, item in enumerate(items, 1):
        key = key_of(item, field or "id")
        if key is None and field:
            raise Invalid(
                f"Item {position} has no value for the key {field!r}, so nothing was added. Send "
                "one, or change the webhook's key."
            )
        if key is None or not _is_repeat(tx, hook, f"field {field or 'id'}", key):
            unseen.append(item)
    return unseen


def _is_repeat(tx: Transaction, hook: str, kind: str, key: str) -> bool:
    """Whether the hook has had this key. From now on it has."""
    digest = sha256(f"{kind}\0{key}".encode()).hexdigest()[:32]
    if tokens.known_keys(tx, OWNER, hook, [digest]):
        return True
    tx.keys.add((OWNER, hook, digest))
    tx.wrote = True
    return False


def hooks_of(tx: Transaction) -> dict[str, Data]:
    return tx.setting(WEBHOOKS) or {}


def secret_of(runner: Runner, hook: str) -> str | None:
    secrets = _secrets(runner)
    return secrets.get(f"made {hook}") or secrets.get(f"given {hook}")


def standard_key(secret: str) -> bytes:
    """Standard Webhooks signs with the bytes that the secret spells in base64."""
    encoded = secret.removeprefix(SECRET_PREFIX).rstrip("=")
    return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _secrets(runner: Runner) -> Mapping[str, str]:
    """From the vault itself, as a copy would let a rotated secret in for a moment."""
    return runner.resources.vault.get(runner.resources.vault_name, OWNER)


def _keep_secret(call: Call, hook: str, place: str, given: str | None) -> None:
    # Hexadecimal digits are also base64, and need no escaping in a URL, so it suits every sender.
    _store(call.runner, hook, made=None if given else SECRET_PREFIX + token_hex(24), given=given)
    call.runner.writer.call(
        lambda tx: tx.record(events.WEBHOOK_SECRET, call.actor, place=place, detail={"hook": hook})
    )


def _store(runner: Runner, hook: str, *, made: str | None, given: str | None) -> None:
    resources = runner.resources
    resources.vault.set(resources.vault_name, OWNER, {f"made {hook}": made, f"given {hook}": given})


def _checked(secret: str, signature: Signature | None) -> str:
    secret = secret.strip()
    if len(secret) < MIN_SECRET_LENGTH or not secret.isprintable():
        raise Invalid(
            f"A webhook's secret is at least {MIN_SECRET_LENGTH} printable characters, so that "
            "nobody guesses it. Give a longer one, or none to have one made."
        )
    if signature == "standard":
        try:
            standard_key(secret)
        except ValueError:
            raise Invalid(
                f"A Standard Webhooks secret is {SECRET_PREFIX!r} and then base64, and this "
                "webhook's is not. Give the one that the sender shows."
            ) from None
    return secret


def _visible(call: Call) -> dict[str, Data]:
    return {name: it for name, it in hooks_of(call.tx).items() if call.principal.sees(it["place"])}


def _require(call: Call, hook: str) -> Data:
    hooks = _visible(call)
    if hook not in hooks:
        raise NotFound(f"There is no webhook {hook!r}. {suggest(hook, hooks)}", hook=hook)
    call.principal.require_places([hooks[hook]["place"]], writing=True)
    return hooks[hook]


def _row(runner: Runner, hook: str, definition: Data) -> dict[str, Any]:
    path, server = f"/hooks/{quote(runner.store.name, safe='')}/{hook}", runner.server_url()
    about = {"hook": hook, "url": server and server.rstrip("/") + path, "path": path}
    return about | definition | {"has_secret": secret_of(runner, hook) is not None}
