"""What the three SDKs have in common: a pool of clients, and options that an LLM may not take."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import httpx2
import msgspec

from workbench.llm.endpoint import Endpoint
from workbench.llm.exchange import Message, Reply, Request, ToolCall
from workbench.llm.rejection import Rejection

ClientT = TypeVar("ClientT")
T = TypeVar("T")

# The lane's own time-out bounds the wait for a reply.
CONNECT_TIMEOUT = 10.0
KEEP_ALIVE = 30.0

# An HTTP client scans all its connections twice a call, so one client for hundreds of calls at
# once would spend quadratic time. Many small ones do not.
_CALLS_PER_CLIENT = 4

_ABOUT_SCHEMA = "schema|response_format|output_config|output.format|structured output|grammar"


class Api(ABC, Generic[ClientT]):
    """One provider's SDK, pointed at one endpoint."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # Given no key, an SDK would look for one of its own, in the environment or on disk.
        self.key = endpoint.key or "none"
        self.tls = httpx2.create_ssl_context()
        self._clients: list[ClientT] = []
        self._idle: list[ClientT] = []
        self._refused: set[str | bytes] = set()
        self._turnstile = asyncio.Lock()
        self._add_client()

    @abstractmethod
    def connect(self) -> ClientT:
        """A client that neither retries nor follows redirects."""

    @abstractmethod
    async def disconnect(self, client: ClientT) -> None: ...

    @abstractmethod
    async def send(self, client: ClientT, request: Request) -> Reply:
        """Raises Rejection."""

    async def complete(self, request: Request) -> Reply:
        # Calls that start together advance in step, and none is sent until all are ready.
        # Let in one at a time, they overlap their CPU work with each other's waiting.
        async with self._turnstile:
            await asyncio.sleep(0)
        if not self._idle:
            self._add_client()
        client = self._idle.pop()
        try:
            while True:
                refused_before = frozenset(self._refused)
                try:
                    return await self.send(client, request)
                except Rejection as rejection:
                    # Nothing lists which LLM takes which option, and a rejection costs nothing.
                    refused = set(self.options_refused(request, rejection)) - refused_before
                    if not refused:
                        raise
                    self._refused |= refused
        finally:
            self._idle.append(client)

    async def close(self) -> None:
        for client in self._clients:
            await self.disconnect(client)

    def options_refused(self, request: Request, rejection: Rejection) -> Iterator[str | bytes]:
        """The options of this request that the rejection blames."""
        if request.schema and rejection.blames(_ABOUT_SCHEMA):
            yield schema_option(request)

    def takes(self, option: str | bytes) -> bool:
        return option not in self._refused

    def schema(self, request: Request) -> dict[str, Any] | None:
        """The schema for the provider to enforce. The instructions state it either way."""
        return request.schema if self.takes(schema_option(request)) else None

    def native(self, message: Message) -> Any:
        """What this LLM asked to have back. Another's reasoning means nothing to it."""
        return message.native if message.llm == self.endpoint.label else None

    def http_options(self) -> dict[str, Any]:
        return {
            "verify": self.tls,
            "follow_redirects": False,
            "timeout": httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            "limits": httpx2.Limits(keepalive_expiry=KEEP_ALIVE),
        }

    def _add_client(self) -> None:
        self._clients.append(self.connect())
        self._idle += self._clients[-1:] * _CALLS_PER_CLIENT


def schema_option(request: Request) -> bytes:
    """An LLM that refuses one schema may take another."""
    return msgspec.json.encode(request.schema)


def chat_messages(
    request: Request,
    assistant: Callable[[Message], dict[str, Any]],
    answers: Callable[[ToolCall], dict[str, Any]],
) -> list[dict[str, Any]]:
    """The conversation, for the APIs in which the system prompt and each result is a message.

    `assistant` gives the fields that an LLM's message has beside its text, and `answers` those
    that tie a result to its call.
    """
    instructions = request.instructions
    chat = [{"role": "system", "content": instructions}] if instructions else []
    for message in request.messages:
        chat += [{"role": "tool", "content": r.text, **answers(r.call)} for r in message.results]
        if message.role == "assistant":
            chat.append({"role": "assistant", "content": message.content, **assistant(message)})
        elif message.content and message.results:
            # Some servers refuse a user's message straight after a tool's.
            chat[-1]["content"] += f"\n\n{message.content}"
        elif not message.results:
            chat.append({"role": "user", "content": message.content})
    return chat


def chat_tools(request: Request) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.schema},
        }
        for t in request.tools
    ]


def decode_reply(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except ValueError as error:
        raise Rejection(f"its answer is not this API's: {error}") from None


def unreachable(error: BaseException) -> Rejection:
    return Rejection(str(error) or type(error).__name__)


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and those within it that describe a part of the answer."""
    if isinstance(schema, dict):
        yield schema
        for keyword in ("properties", "$defs", "definitions"):
            for part in schema.get(keyword, {}).values():
                yield from subschemas(part)
        for keyword in ("anyOf", "oneOf", "allOf"):
            for part in schema.get(keyword, ()):
                yield from subschemas(part)
        yield from subschemas(schema.get("items"))


def describes_object(schema: dict[str, Any]) -> bool:
    kind = schema.get("type")
    return "properties" in schema or "object" in (kind if isinstance(kind, list) else [kind])
