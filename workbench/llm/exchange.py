"""One request and its reply, in a shape that belongs to no provider."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct, field

from workbench.core.outcome import Usage

T = TypeVar("T")

_CHARACTERS_PER_TOKEN = 4


class ToolCall(Struct, frozen=True):
    """An LLM's wish to run a tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


class Message(Struct, frozen=True):
    role: Literal["user", "assistant"]
    content: str


class Request(Struct, frozen=True, omit_defaults=True, rename="camel"):
    messages: tuple[Message, ...]
    max_tokens: int
    system: str = ""
    schema: dict[str, Any] | None = None
    temperature: float | None = None

    @property
    def instructions(self) -> str:
        """The system prompt, with the schema spelled out: not every server enforces one."""
        if self.schema is None:
            return self.system
        schema = msgspec.json.encode(self.schema).decode()
        return f"{self.system}\n\nReply with only JSON that fits this schema: {schema}".lstrip()

    @property
    def texts(self) -> list[str]:
        return [self.instructions, *(message.content for message in self.messages)]


Ending = Literal["complete", "max_tokens", "context_window", "refusal"]


class Reply(Struct, frozen=True):
    text: str
    usage: Usage
    ending: Ending = "complete"
    tool_calls: tuple[ToolCall, ...] = ()


def estimate_usage(request: Request, text: str) -> Usage:
    """For an LLM that does not count its own tokens."""
    return Usage(
        input_tokens=-(-sum(map(len, request.texts)) // _CHARACTERS_PER_TOKEN),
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
