"""One request and its reply, in a shape that belongs to no provider."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct, field

from workbench.core.outcome import Usage
from workbench.core.values import encode

T = TypeVar("T")

_CHARACTERS_PER_TOKEN = 4


class ToolCall(Struct, frozen=True):
    """An LLM's wish to run a tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    garbled: str = ""
    """What it sent for arguments, if that was not a JSON object."""

    @classmethod
    def read(cls, name: str, arguments: Any, call_id: str = "") -> "ToolCall":
        """From arguments as they arrive: an object, the JSON text of one, or a mistake."""
        parsed = arguments
        if isinstance(arguments, str):
            with suppress(msgspec.DecodeError, RecursionError):
                parsed = msgspec.json.decode(arguments.strip() or "{}")
        if parsed is None or isinstance(parsed, dict):
            return cls(name, parsed or {}, call_id)
        return cls(name, {}, call_id, arguments if isinstance(arguments, str) else encode(parsed))


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments."""


class ToolResult(Struct, frozen=True):
    call: ToolCall
    text: str
    """As the LLM reads it: JSON, within its bound."""
    failed: bool = False

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def value(self) -> Any:
        return msgspec.json.decode(self.text)


class Message(Struct, frozen=True, omit_defaults=True, dict=True):
    role: Literal["user", "assistant"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    """A user message answers every call of the message before it."""
    llm: str = ""
    native: Any = None
    """What `llm` wants back with its own message, such as signed reasoning."""
    moved: bool = False
    """What precedes it has changed since it was written, which voids a signature."""

    @cached_property
    def size(self) -> int:
        """The bytes that an LLM reads of it. An agent asks at every later turn."""
        parts = [self.content, *(f"{result.call.id} {result.text}" for result in self.results)]
        parts += [encode(part) for part in (self.calls, self.native) if part]
        return sum(len(part.encode()) for part in parts)


class Request(Struct, frozen=True, omit_defaults=True, rename="camel"):
    messages: tuple[Message, ...]
    max_tokens: int
    system: str = ""
    schema: dict[str, Any] | None = None
    temperature: float | None = None
    tools: tuple[ToolSpec, ...] = ()

    @property
    def instructions(self) -> str:
        """The system prompt, with the schema spelled out: not every server enforces one."""
        if self.schema is None:
            return self.system
        schema = msgspec.json.encode(self.schema).decode()
        return f"{self.system}\n\nReply with only JSON that fits this schema: {schema}".lstrip()

    @property
    def sizes(self) -> list[int]:
        """Of each part, in bytes."""
        tools = [len(msgspec.json.encode(self.tools))] if self.tools else []
        return [len(self.instructions.encode()), *tools, *(m.size for m in self.messages)]


Ending = Literal["complete", "max_tokens", "context_window", "refusal"]


class Reply(Struct, frozen=True):
    text: str
    usage: Usage
    ending: Ending = "complete"
    tool_calls: tuple[ToolCall, ...] = ()
    native: Any = None


def estimate_usage(request: Request, text: str) -> Usage:
    """For an LLM that does not count its own tokens."""
    return Usage(
        input_tokens=-(-sum(request.sizes) // _CHARACTERS_PER_TOKEN),
        output_tokens=-(-len(text) // _CHARACTERS_PER_TOKEN),
    )


class Setup(Protocol):
    """What this process has for one open model."""

    local: dict[Any, Any]

    def setting(self, name: str) -> Any: ...

    async def shared(self, key: Any, create: Callable[[], AbstractAsyncContextManager[T]]) -> T: ...


class Payer(Protocol):
    """The fire that a call is charged to."""

    @property
    def resources(self) -> Setup: ...

    def conceal(self, secret: str) -> None: ...

    async def spend(
        self, worst_case: Usage, call: Callable[[], Awaitable[tuple[T, Usage]]], *, free: bool
    ) -> T: ...


class LLM(Protocol):
    @property
    def label(self) -> str:
        """As users see it: "anthropic:NAME" or "mock:NAME"."""

    @property
    def identity(self) -> str:
        """Differs whenever the same request might be answered by something else."""

    async def ask(self, request: Request, payer: Payer) -> Reply:
        """Make one call within the payer's budgets. Raises Fault or Outage."""
