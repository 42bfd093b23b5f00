"""A registered server, as a process of this machine that talks over stdio."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import anyio
import psutil
from mcp.client import Transport
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.shared.exceptions import ConnectionClosedError

from workbench.agents.mcp import registry
from workbench.agents.mcp.session import Endpoint, Unavailable
from workbench.errors import NotFound, StorageError
from workbench.kinds.protocol import Resources
from workbench.processes.capture import Capture
from workbench.processes.environment import inherited
from workbench.processes.tree import MARK, end_tree, watch_over
from workbench.runner.presence import may_launch

LOG_BYTES = 2**17
LAST_WORDS = 400

# The SDK shows neither the process nor how it ended, so a shell around the server tells both.
_WRAPPER = f'echo $$ >"${MARK}/pid"; "$@"; echo "It exited with status $?." >&2'


class Local(Endpoint):
    # The first start of an npx or uvx command downloads the server.
    start_seconds, give_up_seconds = 30.0, 300.0
    rest_seconds = 2.0

    def __init__(self, name: str, resources: Resources) -> None:
        self._name, self._resources = name, resources
        self.slot, self.definition = name, _usable(name, resources)
        secrets = _secrets(name, self.definition, resources)
        self.secrets = list(secrets.values())
        self.switched_off = self.definition.off
        self._env = self.definition.env | secrets
        self.terms = (*self.definition.command, self.definition.cwd, *self._env.items())
        self._folder: Path | None = None
        self._shell: psutil.Process | None = None
        self._stderr: Capture | None = None
        self._pipe: int | None = None

    def transport(self) -> Transport:
        return self._run()

    @asynccontextmanager
    async def _run(self) -> AsyncIterator[Any]:
        if not os.path.isdir(self.definition.cwd):  # noqa: PTH112
            raise Unavailable(f"Its folder {self.definition.cwd!r} is gone. Register it again.")
        async with _watched_folder() as self._folder:
            parameters = StdioServerParameters(
                command="/bin/sh",
                args=["-c", _WRAPPER, "workbench-mcp", *self.definition.command],
                env=inherited() | self._env | {MARK: str(self._folder)},
                cwd=self.definition.cwd,
            )
            with self._captured() as stderr:
                async with stdio_client(parameters, stderr) as streams:
                    yield streams

    @contextmanager
    def _captured(self) -> Iterator[TextIO]:
        """Not our own stderr, which in Jupyter has no descriptor, and which nobody scrubs."""
        loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
        os.set_blocking(reading, False)
        self._stderr, self._pipe = Capture(LOG_BYTES), reading
        loop.add_reader(reading, self._read_stderr)
        try:
            with os.fdopen(writing, "w") as stderr:
                yield stderr
        finally:
            self._read_stderr()
            self._pipe = None
            loop.remove_reader(reading)
            os.close(reading)

    def _read_stderr(self) -> None:
        if self._stderr and self._pipe is not None:
            with suppress(BlockingIOError):
                self._stderr.add(os.read(self._pipe, 2**20))

    @property
    def log(self) -> str:
        self._read_stderr()
        return self._stderr.text(self.secrets)[0] if self._stderr else ""

    @property
    def pid(self) -> int | None:
        with suppress(psutil.Error, IndexError):
            return self._shell.children()[0].pid if self._runs() and self._shell else None
        return None

    def _runs(self) -> bool:
        try:
            if self._folder and not self._shell:
                self._shell = psutil.Process(int((self._folder / "pid").read_text()))
        except (OSError, ValueError):
            return True  # it is only just starting
        except psutil.NoSuchProcess:
            return False
        return not self._shell or self._shell.is_running()

    def why_over(self) -> str | None:
        try:
            _usable(self._name, self._resources)
        except Unavailable as error:
            return str(error)
        # A child that it left behind may hold the pipes open, so the SDK would not notice.
        return None if self._runs() else self._last_words()

    def explain(self, error: BaseException) -> str:
        died = isinstance(error, ConnectionClosedError)
        return self._last_words() if died else super().explain(error)

    def _last_words(self) -> str:
        lines = self.log.strip().splitlines()[-3:]
        return f"Its process ended. {' '.join(map(str.strip, lines))[-LAST_WORDS:]}".strip()


def _usable(name: str, resources: Resources) -> registry.Registered:
    try:
        definition = registry.find(resources, name)
    except NotFound:
        raise Unavailable(
            f"No local server {name!r} is registered. Give the lane's entry a url, or have an "
            f"admin call m.mcp_server({name!r}, command=[...])."
        ) from None
    if not may_launch():
        raise Unavailable(
            "WORKBENCH_LOCAL_EXECUTOR=0 forbids this process to start programs. Run the server "
            "elsewhere, and give its url."
        )
    if definition.stopped:
        raise Unavailable(f"An admin has stopped it. Call m.mcp_server({name!r}).start().")
    return definition


def _secrets(name: str, definition: registry.Registered, resources: Resources) -> dict[str, str]:
    try:
        held = resources.secrets(registry.OWNER) if definition.secrets else {}
    except StorageError as error:
        raise Unavailable(str(error)) from None
    keys = {secret: registry.vault_key(name, secret) for secret in definition.secrets}
    if missing := next((secret for secret in keys if keys[secret] not in held), None):
        raise Unavailable(
            f"The vault lacks its secret {missing}. "
            f"Call m.mcp_server({name!r}).set_credentials({missing}=...)."
        )
    return {secret: held[key] for secret, key in keys.items()}


@asynccontextmanager
async def _watched_folder() -> AsyncIterator[Path]:
    """Every process that is marked with it is ended afterwards, even if this one is killed."""
    parent = Path(tempfile.mkdtemp(prefix="workbench-mcp-"))
    (folder := parent / "server").mkdir()
    watcher = watch_over(parent)

    def clear_up() -> None:
        end_tree(str(folder))
        shutil.rmtree(parent, ignore_errors=True)
        watcher.communicate(b"\n")

    assert watcher.stdin
    with watcher.stdin:  # closed with no line, it leaves the clearing up to the watcher
        try:
            yield folder
        finally:
            with anyio.CancelScope(shield=True):
                await asyncio.to_thread(clear_up)
