"""What the two programs have in common: how one is started, and what its run comes to."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Struct

from workbench.core.command import Command, Ending
from workbench.core.outcome import Outage, Usage
from workbench.llm import exchange
from workbench.llm.reading import excerpt

T = TypeVar("T")

DEFAULT = "default"
"""The name that leaves the choice of LLM to the program."""
LIMIT_RETRY_SECONDS = 300.0

_NO_LOGIN = re.compile(
    r"not logged in|/login|log ?in again|sign in again|401 unauthorized|invalid api key"
    r"|authentication_error|token (has )?expired",
    re.I,
)
_USAGE_LIMIT = re.compile(
    r"hit your .{0,30}limit|(usage|session|weekly|hour) limit|credit balance|out of credits"
    r"|quota exceeded",
    re.I,
)
_RATE_LIMIT = re.compile(r"rate.limit|too many requests", re.I)
_TOO_OLD = re.compile(r"unknown option|unexpected argument", re.I)


class Said(Struct):
    """What a program's output tells of its run."""

    text: str = ""
    usage: Usage = Usage()
    error: str = ""
    ending: exchange.Ending = "complete"
    acted: bool = False
    """It may have used a tool of its own."""
    denied: Sequence[str] = ()
    """The tools that it was refused."""
    strayed: bool = False
    """Its output shows the use of a tool of its own."""


class Program(ABC):
    binary: str
    login: str
    """The command that signs in."""
    login_variables: tuple[str, ...]
    """Where it looks for its login, besides the home folder."""
    reports_cost: bool

    @abstractmethod
    def answering(self, name: str, system: str, prompt: str, max_tokens: int) -> Command:
        """Text in and text out: no tools, files, MCP servers or settings of its own."""

    @abstractmethod
    def coding(self, name: str, tools: Sequence[str], prompt: str) -> Command:
        """With only these tools. Raises Invalid if it cannot be held to them."""

    @abstractmethod
    def parse(self, stdout: str) -> Said | None:
        """None if the output does not tell how the run ended."""

    def read(self, ending: Ending) -> Said:
        said = self.parse(ending.stdout)
        if said and (said.error or ending.succeeded):
            return said
        last = ending.why or ending.stderr.strip()[-600:]
        error = last or f"it exited with status {ending.exit_code}, and gave no result"
        # With no result to go by, anything on stdout may mean that it had begun.
        said = said or Said(acted=bool(ending.stdout.strip()))
        return msgspec.structs.replace(said, error=error)

    def outage(self, label: str, error: str) -> Outage | None:
        """What the error means, if it says that no other prompt would do better."""
        quoted = quote(error)
        # First, since the notice of a limit may suggest another login.
        if _USAGE_LIMIT.search(error):
            message = (
                f"{label} is at its usage limit ({quoted}). The lane resumes when that resets."
            )
            return Outage("no_provider", message, LIMIT_RETRY_SECONDS)
        if _NO_LOGIN.search(error):
            step = f"Run `{self.login}` as the user who runs the lane"
            return Outage("no_provider", f"{label} is not signed in ({quoted}). {step}.")
        if _RATE_LIMIT.search(error):
            return Outage("rate_limit", f"{label} asks for fewer calls ({quoted}).")
        if _TOO_OLD.search(error):
            message = f"This `{self.binary}` lacks an option that we need ({quoted}). Update it."
            return Outage("no_provider", message)
        return None

    def missing(self, label: str, where: str) -> Outage:
        return Outage(
            "no_provider",
            f"{label} needs the program `{self.binary}`, which is not on the PATH of {where}. "
            f"Install it, and run `{self.login}`.",
        )


def quote(error: str) -> str:
    return excerpt(" ".join(error.split()).rstrip("."), 400)


def model_option(name: str) -> list[str]:
    # As one word, so that no name can pass for another option.
    return [] if name == DEFAULT else [f"--model={name}"]


def json_lines(stdout: str, shape: type[T]) -> Iterator[T]:
    """Warnings, and the mark of a cut, may stand between them."""
    for line in stdout.split("\n"):
        with suppress(msgspec.DecodeError, RecursionError):
            yield msgspec.json.decode(line, type=shape)
