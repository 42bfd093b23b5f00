"""What an executor is told to run, and what it tells back."""

from typing import Annotated, Literal

from msgspec import Struct
from pydantic import Field

from workbench.core.spec import Spec

LOCAL = "local"
"""The name by which a lane asks for the executor that starts on demand."""
LOCAL_PRINCIPAL = "executor:local"
DEFAULT_SECONDS = 600.0
MAX_EMITTED_BYTES = 8 * 2**20


class Local(Struct, frozen=True, omit_defaults=True):
    """An argument that only the executor can spell. It is no text, so no token can pass for one."""

    what: Literal["python", "file"]
    """The executor's own Python, or a path in the command's private folder."""
    name: str = ""
    """One of `Command.files`; empty for the folder itself."""
    before: str = ""
    after: str = ""


class Command(Struct, omit_defaults=True):
    argv: list[str | Local]
    env: dict[str, str] = {}
    stdin: str = ""
    folder: str = ""
    """Where it runs. A relative one is taken from the executor's folder."""
    timeout: float | None = None
    """Seconds. None leaves it to the lane."""
    files: dict[str, str] = {}
    """Written to a private folder before it starts, executable, and removed when it ends."""
    on_kill: list[str] = []
    """Run after a time-out or a cancel, to end what is no child of it, such as a container."""


class Order(Struct, omit_defaults=True):
    """One attempt at one fire. The commands run in turn."""

    attempt: int
    lane: str
    commands: list[Command]
    timeout: float | None = None
    """Seconds for all of them."""
    local_folder: str = ""
    """Where the lane was written. It stands in for the local executor's own folder."""
    secrets: list[str] = []


Stop = Literal["timeout", "cancelled", "shutdown", "not_found", "cannot_start"]


class Ending(Spec):
    """How one command ended."""

    exit_code: Annotated[int, Field(ge=-255, le=255)] | None = None
    """Negative for a signal, and None if it never started."""
    stdout: str = ""
    stderr: str = ""
    emitted: str | None = ""
    """The JSON lines that it wrote for its lane's postsets; None if they were past the limit."""
    cut: bool = False
    """Part of its stdout is left out."""
    stdout_bytes: int = 0
    stderr_bytes: int = 0
    """How much it wrote, kept or not."""
    seconds: Annotated[float, Field(ge=0, le=1e9)] = 0
    stop: Stop | None = None
    why: str = ""

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0 and self.stop is None


def is_addressed(wanted: str | None, principal: str) -> bool:
    """Whether a lane that asks for the executor `wanted` may run on this one."""
    if wanted == LOCAL:
        return principal == LOCAL_PRINCIPAL
    return wanted is None or principal in (wanted, f"client:{wanted}")
