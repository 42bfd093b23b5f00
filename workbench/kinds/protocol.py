"""What a lane kind with effects gives the runner, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from workbench.core.command import Command, Ending
from workbench.core.inscription import Inscription
from workbench.core.outcome import Outage, Result, Usage
from workbench.core.plan import Setup
from workbench.core.tokens import Binding
from workbench.engine.claims import Suspended

T = TypeVar("T")

EXECUTOR_KINDS = ("command", "tool")
"""The kinds whose actions may be ExecutorActions, so that no other lane is compiled to ask."""


class Resources(Protocol):
    """What this process has for one open model."""

    local: dict[Any, Any]
    """What lives in this process only: mock LLMs and notebook functions."""

    def setting(self, name: str) -> Any:
        """A JSON value stored in the model, or None."""

    def secrets(self, lane: str) -> Mapping[str, str]:
        """The lane's credentials, as the vault holds them now."""

    async def shared(self, key: Any, create: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """One client for each key, entered on first use and left when the model closes."""


class Fire(Protocol):
    """One attempt at one fire."""

    resources: Resources
    binding: Binding
    scope: dict[str, Any]
    """The bound tokens, as templates read them."""
    idempotency_key: str
    """The same for every attempt."""
    saved: Any
    """The last checkpoint of an earlier attempt, or None."""
    woken_by: Any
    """The token that ended a suspension, as templates read it, or None."""

    def secrets(self) -> Mapping[str, str]:
        """The lane's credentials. Whatever the fire stores is scrubbed of them."""

    def conceal(self, secret: str) -> None:
        """Scrub this too: a key from the environment, or one derived from a credential."""

    async def checkpoint(self, state: Any) -> None:
        """Commit progress, for a later attempt to resume from."""

    async def spend(
        self, worst_case: Usage, call: Callable[[], Awaitable[tuple[T, Usage]]], *, free: bool
    ) -> T:
        """Reserve `worst_case` against the budgets, make the call, and record what it used.

        `free` marks a local or mock LLM, which has no cap by default. Raises Outage when a daily
        budget is spent, and Fault when the fire's own is.
        """

    async def once(self, request: Any, buy: Callable[[], Awaitable[Result]]) -> Result:
        """The answer that a preview already bought for this JSON `request`, or else `buy()`."""


def missing_credentials(lane: str, needed: Iterable[str], held: Iterable[str]) -> Outage | None:
    if not (missing := sorted(set(needed).difference(held))):
        return None
    arguments = ", ".join(f"{name}=..." for name in missing)
    return Outage(
        "no_provider",
        f"Lane {lane!r} has no credential {' or '.join(missing)}. "
        f"Call lane.set_credentials({arguments}).",
    )


class Action(ABC):
    """One version of a lane's action. Building it checks it: raise Invalid to refuse the deploy."""

    default_timeout: float | None = None
    """Seconds, where the inscription has no `timeoutMs`. The runner enforces it."""
    repeatable: bool = True
    """Whether it may run again when nobody knows how an attempt ended."""
    retries_timeout: bool = True
    previewable: bool = True
    warnings: Sequence[str] = ()
    """For whoever deploys it: what is allowed, but will not do what it seems to."""
    """False for an action that may safely run again, but changes something."""

    def __init__(self, inscription: Inscription) -> None:
        self.inscription = inscription

    def may_repeat(self, setup: Setup) -> bool:
        return self.repeatable

    def reaches(self, setup: Setup) -> tuple[str, ...]:
        """The places that it reads or changes, beyond the lane's presets and postsets."""
        return ()

    def on_executor(self, setup: Setup) -> bool:
        """Whether executors run it, instead of runners. Only an ExecutorAction says yes."""
        return False

    def lacks(self, resources: Resources) -> Outage | None:
        """What keeps this process from running it. Asked before every claim, so it is quick."""
        return None

    def uses(self, resources: Resources) -> str:
        """What would answer here, such as "anthropic:NAME" or "mock:NAME"; empty for no LLM."""
        return ""

    @abstractmethod
    async def perform(self, fire: Fire) -> Result | Suspended:
        """Make one attempt, on the runner's event loop. Raises Fault or Outage."""

    def describe(self, scope: dict[str, Any]) -> Any:
        """What `perform` would send, as JSON with no secret in it, for a dry run."""
        return None


class ExecutorAction(Action):
    """An action that runs as commands. Its `lacks` tells of all but the want of an executor."""

    executor: str | None = None
    """The executor that it asks for; None takes any."""
    local_folder: str = ""

    def on_executor(self, setup: Setup) -> bool:
        return True

    async def perform(self, fire: Fire) -> Result | Suspended:
        raise Outage("no_executor", "A command runs only on an executor. Start one.")

    @abstractmethod
    def commands(
        self, setup: Setup, scope: dict[str, Any], credentials: Mapping[str, str]
    ) -> list[Command]:
        """What the executor is to run. Raises Invalid, Fault or Outage."""

    def usage(self, endings: list[Ending]) -> Usage | None:
        """What the commands say that they spent on LLMs."""
        return None

    @abstractmethod
    def result(self, setup: Setup, scope: dict[str, Any], endings: list[Ending]) -> Result:
        """What the commands' endings come to. Raises Fault."""
