"""How an attempt at an action ends: with a result, a fault or an outage."""

from typing import Any, Literal

from msgspec import Struct


class Result(Struct, omit_defaults=True, gc=False):
    """What an action gave. Emit rules choose from it."""

    value: Any
    """`@response` and `@response.json`."""
    text: str | None = None
    """`@response.text` and `@response.raw`, where the action had a textual reply."""
    meta: dict[str, Any] | None = None
    """`@response.meta`, such as an HTTP status."""
    each: bool = False
    """The value is a list of results, to be routed one by one."""
    emits: list[tuple[str, dict[str, Any]]] | None = None
    """Tokens that the action itself addressed to the lane's postsets, by alias."""


class Usage(Struct, omit_defaults=True, frozen=True):
    """What LLM calls used. `input_tokens` includes the cache tokens."""

    llm: str = ""
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = 0.0
    """None when the price is unknown."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            other.llm or self.llm,
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if mine is None or theirs is None else mine + theirs,
        )


class Fault(Exception):
    """The attempt failed. A passing fault is retried; any other is final.

    `facts` become fields of the error token. `outcome="unknown"` among them says that the effect
    may have happened, so that only `retry()` runs it again.
    """

    def __init__(self, code: str, message: str, /, *, passing: bool = False, **facts: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.passing, self.facts = code, message, passing, facts


OutageReason = Literal["no_provider", "no_host", "no_executor", "budget", "rate_limit", "paused"]


class Outage(Exception):
    """The input is not at fault: it waits, no attempt is used, and the lane resumes by itself."""

    def __init__(self, reason: OutageReason, message: str, retry_after: float | None = None):
        super().__init__(message)
        self.reason, self.message, self.retry_after = reason, message, retry_after
