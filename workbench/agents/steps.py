"""The steps of an agent's fire. Together they are its transcript, and all of its state."""

from typing import Any

from msgspec import Struct

from workbench.llm.exchange import Reply


class Briefed(Struct, tag="prompt", tag_field="kind"):
    prompt: str
    system: str
    tools: list[str]


class Replied(Struct, tag="reply", tag_field="kind"):
    turn: int
    reply: Reply
    prefix: str
    """A digest of the system prompt and the tools that the reply followed."""
    seconds: float = 0.0


class Began(Struct, tag="began", tag_field="kind"):
    """A call that must not run twice is about to run."""

    turn: int
    index: int


class Called(Struct, tag="tool", tag_field="kind", omit_defaults=True):
    turn: int
    index: int
    """The call's position in its turn."""
    tool: str
    arguments: dict[str, Any]
    result: str
    """As the LLM reads it: JSON, within its bound."""
    cause: str = ""
    """Why it failed, if it did."""
    wrote: tuple[str, ...] = ()
    seconds: float = 0.0


Step = Briefed | Replied | Began | Called
