"""A stand-in LLM that a Python function answers, for tests and tutorials."""

import asyncio
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from workbench.core.outcome import Fault, Outage, Usage
from workbench.errors import Invalid
from workbench.llm.exchange import (
    Message,
    Payer,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    estimate_usage,
)


class MockRequest(Struct, frozen=True):
    """What a MockLLM's function is asked."""

    prompt: str
    """The lane's prompt, filled in. It is the same on every turn."""
    system: str = ""
    tools: list[str] = []
    """The names of the tools on offer."""
    turn: int = 0
    """How many replies came before this one in the same fire."""
    messages: tuple[Message, ...] = ()
    """The conversation so far. On a repair, the last message says what was wrong."""

    @property
    def results(self) -> list[ToolResult]:
        """Of every tool call so far, oldest first: each has `name`, `value` and `failed`."""
        return [result for message in self.messages for result in message.results]


class MockLLM:
    """Answers with `function(request)`: text, JSON, a ToolCall or a list of them.

    It lives in this process only, and is free.
    A `pretend_usd_per_call` only shows as its cost, for a demonstration.

    >>> MockLLM(lambda request: {"words": len(request.prompt.split())}, name="counter")
    <MockLLM mock:counter>
    """

    def __init__(
        self,
        function: Callable[[MockRequest], Any],
        name: str | None = None,
        *,
        pretend_usd_per_call: float = 0.0,
    ) -> None:
        if not callable(function):
            raise Invalid(
                f"MockLLM needs a function, not a {type(function).__name__}. "
                "For a fixed answer, write MockLLM(lambda request: answer)."
            )
        if not (isinstance(pretend_usd_per_call, int | float) and 0 <= pretend_usd_per_call < 1e6):
            raise Invalid(f"{pretend_usd_per_call!r} is not a price. Give one such as 0.002.")
        self.function, self._price = function, float(pretend_usd_per_call)
        self.name = name or getattr(function, "__name__", type(function).__name__).strip("<>")
        self.label = f"mock:{self.name}"
        # With the source in it, an edited function is not answered from an old preview.
        self.identity = f"{self.label} {hashlib.sha256(_source(function).encode()).hexdigest()}"

    def __repr__(self) -> str:
        return f"<MockLLM {self.label}>"

    async def ask(self, request: Request, payer: Payer) -> Reply:
        async def call() -> tuple[Reply, Usage]:
            reply = await self._reply(request)
            return reply, reply.usage

        worst_case = replace(self._usage(request, ""), output_tokens=request.max_tokens)
        return await payer.spend(worst_case, call, free=True)

    async def _reply(self, request: Request) -> Reply:
        asked = MockRequest(
            prompt=request.messages[0].content,
            system=request.system,
            tools=[tool.name for tool in request.tools],
            turn=sum(message.role == "assistant" for message in request.messages),
            messages=request.messages,
        )
        if inspect.iscoroutinefunction(self.function):
            answer = self._call(asked)
        else:
            answer = await _on_own_thread(lambda: self._call(asked))
        if inspect.isawaitable(answer):
            with self._errors_as_faults():
                answer = await answer
        text = self._as_text(answer)
        given = answer if isinstance(answer, list | tuple) else [answer]
        if given and all(isinstance(call, ToolCall) for call in given):
            calls = (ToolCall.read(str(c.name), self._as_text(c.arguments or {})) for c in given)
            return Reply("", self._usage(request, text), tool_calls=tuple(calls))
        return Reply(text, self._usage(request, text))

    def _call(self, asked: MockRequest) -> Any:
        with self._errors_as_faults():
            return self.function(asked)

    @contextmanager
    def _errors_as_faults(self) -> Iterator[None]:
        try:
            yield
        except (Fault, Outage):
            raise
        except (Exception, SystemExit) as error:
            message = f"{self.label} raised {type(error).__name__}: {error}"
            raise Fault("llm_error", message, passing=True, llm=self.label) from error

    def _as_text(self, answer: Any) -> str:
        if isinstance(answer, str):
            return answer
        try:
            if answer is not None:
                return msgspec.json.encode(answer).decode()
            problem = "None"
        except TypeError as error:
            problem = f"something that is not JSON ({error})"
        raise Fault(
            "llm_error",
            f"{self.label} returned {problem}. Return text, a dict, a list or a ToolCall.",
            llm=self.label,
        )

    def _usage(self, request: Request, text: str) -> Usage:
        return replace(estimate_usage(request, text), llm=self.label, calls=1, cost_usd=self._price)


def _source(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


async def _on_own_thread(work: Callable[[], Any]) -> Any:
    """A pool would cap the lane's concurrency, and a stuck function would keep Python alive."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="workbench-mock-llm", daemon=True).start()
    return await asyncio.wrap_future(outcome)
