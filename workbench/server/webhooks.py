"""The route that webhooks' senders call. They have no client credential, only a hook's secret."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers

from workbench.core.values import Data
from workbench.errors import Invalid, WorkbenchError
from workbench.nets import webhooks
from workbench.runner import Runner
from workbench.server import payloads, signatures
from workbench.server.replies import refusal, reply
from workbench.server.signatures import Unproven
from workbench.vault import scrub

if TYPE_CHECKING:
    from workbench.server.gateway import Gateway

DELIVERY_ID_HEADER = "Idempotency-Key"
# Some senders give the login in their URL only after this.
_CHALLENGE = {"www-authenticate": 'Basic realm="webhook"'}

log = logging.getLogger("workbench.webhooks")


class _Admitted(NamedTuple):
    runner: Runner
    definition: Data
    secret: str
    signed_id: str | None


def router(gateway: "Gateway") -> APIRouter:
    routes = APIRouter(tags=["webhooks"])

    @routes.post("/hooks/{model}/{hook}")
    async def deliver(model: str, hook: str, request: Request) -> Response:
        """Put tokens through a webhook. The answer comes after the commit."""
        headers, body = request.headers, await request.body()
        about = {"model": model[:80], "hook": hook[:80]}
        try:
            admitted = await run_in_threadpool(_admit, gateway, model, hook, headers, body)
            return reply(await _put(hook, admitted, headers, body))
        except Unproven as why:
            log.warning("A delivery was refused: %s", why, extra=about)
            message = "There is no such webhook, or the secret or signature is wrong or stale."
            return refusal(401, message, _CHALLENGE)
        except WorkbenchError as error:
            log.warning("A delivery was refused: %s", error, extra=about)
            raise

    return routes


def _admit(gateway: "Gateway", model: str, hook: str, headers: Headers, body: bytes) -> _Admitted:
    if model not in gateway.models:
        raise Unproven("this server has no such model")
    runner = gateway.models[model].runner
    with runner.reader.snapshot() as tx:
        definition = webhooks.hooks_of(tx).get(hook)
    if definition is None:
        raise Unproven("the model has no such webhook")
    if (secret := webhooks.secret_of(runner, hook)) is None:
        raise Unproven("this server's vault has no secret for the webhook")
    signed_id = signatures.verify(definition, secret, headers, body, time.time())
    return _Admitted(runner, definition, secret, signed_id)


async def _put(hook: str, admitted: _Admitted, headers: Headers, body: bytes) -> Any:
    runner, definition, secret, signed_id = admitted
    stated_id = headers.get(definition["key_header"] or DELIVERY_ID_HEADER)
    if definition["key_header"] and not stated_id:
        raise Invalid(
            f"The delivery has no {definition['key_header']} header, so nothing was added. Send "
            "one, or change the webhook's key_header."
        )
    items = await payloads.read_items(headers, body)
    if kept := {field: headers.get(name) for field, name in definition["headers"].items()}:
        items = [item | kept for item in items]
    # Some senders repeat their secret in the body.
    delivery = webhooks.Delivery(scrub(items, [secret]), signed_id, stated_id)
    committed = runner.writer.submit(
        lambda tx: webhooks.deliver(tx, runner, hook, definition, delivery)
    )
    return await asyncio.wrap_future(committed)
