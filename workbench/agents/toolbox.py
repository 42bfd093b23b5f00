"""What gives an agent its tools, and what those tools work with."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from workbench.engine import claims
from workbench.engine.claims import Suspended
from workbench.engine.reader import MAX_IDLE_SESSIONS
from workbench.engine.transaction import Transaction
from workbench.errors import Refused
from workbench.llm.exchange import ToolCall, ToolSpec
from workbench.operations import Context, Principal, find_operation
from workbench.operations.running import run, run_once
from workbench.runner import Call
from workbench.runner.attempt import Attempt
from workbench.runner.threads import Pool
from workbench.store import statements

if TYPE_CHECKING:
    from workbench.agents.spec import AgentSpec

T = TypeVar("T")
Who = Principal | Callable[[Transaction], Principal]

BAD_ARGUMENTS = "bad_arguments"
AGAIN = object()
"""What `resumed` gives to have the call made again."""


class ToolError(Exception):
    """Recorded as a failed call, and shown to the LLM. BAD_ARGUMENTS uses up a repair."""

    def __init__(self, message: str, cause: str = "tool_error", **facts: Any) -> None:
        super().__init__(message)
        self.message, self.cause, self.facts = message, cause, facts


class Toolbox(Protocol):
    specs: list[ToolSpec]
    notes: str
    """For the system prompt. Whatever differs from fire to fire defeats the prompt cache."""

    def repeatable(self, call: ToolCall) -> bool:
        """Whether it may run again when a crash has hidden how it ended."""

    def overlaps(self, call: ToolCall) -> bool:
        """Whether it may run beside its neighbours in a turn. The others run in order."""

    def wrote(self, call: ToolCall, result: Any) -> list[str]:
        """The places that a call which succeeded has written to."""

    async def call(self, call: ToolCall, key: str) -> Any | Suspended:
        """`key` is the same after a crash. A ToolError or a WorkbenchError fails only the call."""

    def resumed(self, call: ToolCall, woken_by: Any) -> Any:
        """The result of a call that suspended the fire. `woken_by` is None if nobody answered."""


class Workplace:
    """One attempt at an agent's fire, as its tools see it."""

    def __init__(self, fire: Attempt, spec: "AgentSpec") -> None:
        self.fire, self.spec = fire, spec
        self.inscription, self.runner = fire.claim.plan.inscription, fire.services.runner

    async def operate(
        self,
        principal: Who,
        operation: str,
        arguments: Mapping[str, Any],
        key: str | None = None,
        *,
        guard: Callable[[Call], None] | None = None,
    ) -> Any:
        """Run an operation, unless this attempt has lost its claim.

        A `principal` function and `guard` see the operation's own transaction. Only an operation
        in mode "write" takes notice of `key`, and then happens once.
        """
        step = find_operation(operation)

        def admit(tx: Transaction) -> tuple[Call, dict[str, Any]]:
            if step.mode != "read" and step.right != "read":
                self.require_claim(tx)
            who = principal if isinstance(principal, Principal) else principal(tx)
            call = Context(who.within(tx), self.runner, tx)
            checked = step.check(call.principal, dict(arguments))
            if guard:
                guard(call)
            return call, checked

        def within(tx: Transaction) -> Any:
            once = key if step.mode == "write" else None
            return run_once(step, *admit(tx), once) if once else run(step, *admit(tx))

        def on_its_own() -> Any:
            with self.runner.reader.snapshot() as tx:
                call, checked = admit(tx)
                step.authorize(call, checked)
            return step.run(call, checked)

        if step.mode == "write":
            return await asyncio.wrap_future(self.runner.writer.submit(within))
        return await (self.read(within) if step.mode == "read" else self.on_thread(on_its_own))

    def require_claim(self, tx: Transaction) -> None:
        if self.fire.preview:
            raise Refused("This is a preview, which changes nothing.")
        attempt = self.fire.claim.attempt
        if not tx.session.column(statements.held_attempts, attempts=[attempt]):
            raise claims.fenced(attempt)

    async def read(self, look: Callable[[Transaction], T]) -> T:
        def in_snapshot() -> T:
            with self.runner.reader.snapshot() as tx:
                return look(tx)

        # Bounded, unlike `on_thread`: each snapshot in progress holds a connection.
        readers = await self.fire.resources.shared("agent readers", _reading_slots)
        async with readers:
            return await self.on_thread(in_snapshot)

    async def on_thread(self, work: Callable[[], T]) -> T:
        """A tool may wait for a fire that needs a thread itself, so the pool has no limit."""
        done: Future[T] = Future()

        def task() -> None:
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(work())
                except BaseException as error:
                    done.set_exception(error)

        (await self.fire.resources.shared("agent threads", _threads)).run(task)
        return await asyncio.wrap_future(done)


@asynccontextmanager
async def _reading_slots() -> AsyncIterator[asyncio.Semaphore]:
    yield asyncio.Semaphore(MAX_IDLE_SESSIONS)


@asynccontextmanager
async def _threads() -> AsyncIterator[Pool]:
    pool = Pool()
    try:
        yield pool
    finally:
        pool.close()
