"""The tool of `h`: one HTTP request, to a public host or one on the lane's `allowHosts`."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from workbench.agents.native.tool import Agent, NativeTool, Written
from workbench.agents.toolbox import BAD_ARGUMENTS, ToolError
from workbench.core.outcome import Fault
from workbench.core.spec import Spec
from workbench.core.values import encode
from workbench.errors import Invalid
from workbench.kinds.http.action import DEFAULT_TIMEOUT
from workbench.kinds.http.hosts import HostGuard
from workbench.kinds.http.reply import NOT_JSON
from workbench.kinds.http.request import Request, header_name, header_value
from workbench.kinds.http.spec import IDEMPOTENT_METHODS, SAFE_METHODS
from workbench.operations.schemas import Json

Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda method: str(method).upper()),
]


class _Requesting(Spec):
    url: str = Field(description="The whole URL, with http:// or https://.")
    method: Method | None = Field(None, description="By default GET, or POST with a body.")
    headers: dict[str, str] = Field(default_factory=dict, description="Names and values.")
    body: Json | list[Any] | str | None = Field(None, description="JSON, or text.")


def method_of(given: Json) -> str:
    return str(given.get("method") or ("GET" if given.get("body") is None else "POST")).upper()


def _request(given: _Requesting, key: str) -> Request:
    headers = {header_name(name): header_value(name, text) for name, text in given.headers.items()}
    if "host" in headers:
        raise Invalid("The header Host is set from the URL. Remove it.")
    method, body = method_of(dict(given)), None
    if isinstance(given.body, str):
        body = given.body.encode()
    elif given.body is not None:
        body = encode(given.body).encode()
        headers.setdefault("content-type", "application/json")
    if method not in SAFE_METHODS:
        headers.setdefault("idempotency-key", key)
    return Request(method, given.url.strip(), headers, body, host_from_data=True)


async def _send(agent: Agent, given: _Requesting, key: str) -> Json:
    from workbench.kinds.http.call import Call, Terms
    from workbench.kinds.http.client import Client

    client = await agent.workplace.fire.resources.shared(Client, Client)
    guard = HostGuard.allowing(agent.plan.inscription.allow_hosts)
    terms = Terms(client, guard, asyncio.get_running_loop().time() + DEFAULT_TIMEOUT, [])
    try:
        request = _request(given, key)
        repeatable = request.method in IDEMPOTENT_METHODS
        reply = await Call(request, terms, success=range(200, 300), repeatable=repeatable).run()
    except Fault as fault:
        cause = BAD_ARGUMENTS if fault.code in ("bad_url", "bad_header") else fault.code
        raise ToolError(fault.message, cause, **fault.facts) from None
    body = reply.json()
    return {"status": reply.status, "body": reply.text if body is NOT_JSON else body}


TOOLS: list[NativeTool] = [
    Written(
        "HTTP_CALL",
        "Send an HTTP request, and get the reply's status and body.",
        _Requesting,
        _send,
        overlaps=True,
        may_repeat=lambda given: method_of(given) in IDEMPOTENT_METHODS,
    )
]
