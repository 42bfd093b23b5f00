"""Runs the commands of one order."""

import errno
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.core.command import (
    DEFAULT_SECONDS,
    MAX_EMITTED_BYTES,
    Command,
    Ending,
    Local,
    Order,
    Stop,
)
from workbench.processes.capture import Capture
from workbench.processes.tree import MARK, end_tree
from workbench.vault.scrubbing import scrub

MAX_STDOUT_BYTES = 8 * 2**20
MAX_STDERR_BYTES = 2**20
EMIT_FILE = "emit.jsonl"
LOOK_SECONDS = 0.05
ON_KILL_SECONDS = 15.0
_CHUNK = 2**18

_WHY: dict[Stop, str] = {
    "cancelled": "The command was cancelled.",
    "shutdown": "The command was ended because its executor had to stop. Check, then call retry().",
}


class Run:
    def __init__(self, order: Order, env: Mapping[str, str], base: Path | None, temp: Path) -> None:
        """With no `base`, commands run in their private folder, which is made in `temp`."""
        self.order, self._env, self._base, self._temp = order, env, base, temp
        self.stop: Stop | None = None
        """Set from any thread, to end it."""

    def perform(self) -> list[Ending]:
        endings, limit = [], self.order.timeout
        deadline = time.monotonic() + limit if limit else float("inf")
        for command in self.order.commands:
            endings.append(ending := self._perform(command, deadline))
            if self.stop or time.monotonic() >= deadline:
                if ending.succeeded and len(endings) < len(self.order.commands):
                    endings.append(self._ended(None, self.stop or "timeout", limit or 0))
                break
        return endings

    def _ended(self, status: int | None, stop: Stop | None, limit: float, **more: Any) -> Ending:
        too_long = f"The command took longer than its {limit:g} s. Raise 'timeoutMs' if it may."
        why = _WHY.get(stop, too_long) if stop else ""
        return Ending.model_construct(exit_code=status, stop=stop, why=why, **more)

    def _perform(self, command: Command, deadline: float) -> Ending:
        private = folder = None
        try:
            try:
                self._temp.mkdir(mode=0o700, exist_ok=True)  # old temporary folders get swept away
                private = Path(tempfile.mkdtemp(dir=self._temp))
                folder = (self._base or private) / os.path.expanduser(command.folder)  # noqa: PTH111
                process = self._start(command, private, folder)
            except (OSError, ValueError) as error:
                stop, why = _why_not(error, str(command.argv[0]), folder)
                return Ending(stop=stop, why=scrub(why, self.order.secrets))
            with process:
                return self._attend(process, command, private, deadline)
        finally:
            if private:
                shutil.rmtree(private, ignore_errors=True)

    def _start(self, command: Command, private: Path, folder: Path) -> "subprocess.Popen[bytes]":
        # A fork on another thread, while a script is open for writing, would make it unrunnable.
        with _starting, tempfile.TemporaryFile(dir=private) as stdin:
            for name, text in command.files.items():
                (private / name).write_bytes(text.encode())
                (private / name).chmod(0o700)
            stdin.write(command.stdin.encode())
            stdin.seek(0)
            own = {MARK: str(private), "WORKBENCH_EMIT": str(private / EMIT_FILE)}
            return subprocess.Popen(
                [_spelt(word, private) for word in command.argv],
                env={**self._env, **command.env, **own},
                cwd=folder,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )

    def _attend(
        self, process: "subprocess.Popen[bytes]", command: Command, private: Path, deadline: float
    ) -> Ending:
        began, share = time.monotonic(), len(self.order.commands)
        limit = command.timeout or self.order.timeout or DEFAULT_SECONDS
        if began + limit > deadline:
            limit = self.order.timeout or limit
        deadline = min(deadline, began + limit)
        stdout, stderr = Capture(MAX_STDOUT_BYTES // share), Capture(MAX_STDERR_BYTES // share)
        stop: Stop | None = None
        with selectors.DefaultSelector() as pipes:
            for pipe, capture in ((process.stdout, stdout), (process.stderr, stderr)):
                assert pipe
                pipes.register(pipe, selectors.EVENT_READ, capture)
            while process.poll() is None:
                if stop := self.stop or ("timeout" if time.monotonic() >= deadline else None):
                    self._kill(process, command, private)
                    break
                if pipes.get_map():
                    _read(pipes)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(LOOK_SECONDS)
            seconds = time.monotonic() - began
            _finish_reading(pipes)
        secrets = self.order.secrets
        output, cut = stdout.text(secrets)
        return self._ended(
            process.wait(),
            stop,
            limit,
            stdout=output,
            stderr=stderr.text(secrets)[0],
            emitted=scrub(_emitted(private / EMIT_FILE, MAX_EMITTED_BYTES // share), secrets),
            cut=cut,
            stdout_bytes=stdout.size,
            stderr_bytes=stderr.size,
            seconds=seconds,
        )

    def _kill(self, process: "subprocess.Popen[bytes]", command: Command, private: Path) -> None:
        end_tree(str(private), process.pid)
        if command.on_kill:
            with suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(
                    command.on_kill,
                    env={**self._env, **command.env},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=ON_KILL_SECONDS,
                )


_starting = threading.Lock()


def _spelt(word: str | Local, private: Path) -> str:
    if isinstance(word, str):
        return word
    path = sys.executable if word.what == "python" else private / word.name
    return f"{word.before}{path}{word.after}"


def _read(pipes: selectors.BaseSelector) -> None:
    for key, _ in pipes.select(LOOK_SECONDS):
        if chunk := os.read(key.fd, _CHUNK):
            key.data.add(chunk)
        else:
            pipes.unregister(key.fileobj)


def _finish_reading(pipes: selectors.BaseSelector) -> None:
    """A service that the command has started may keep its pipes open for good."""
    patience = time.monotonic() + 2 * LOOK_SECONDS
    last_read = False
    while pipes.get_map() and not last_read:
        last_read = time.monotonic() > patience
        _read(pipes)
    for key in pipes.get_map().values():
        _discard(key.fd)


def _discard(pipe: int) -> None:
    """With no reader, the service would die of its next write. This one outlives the executor."""
    with suppress(OSError):
        null = subprocess.DEVNULL
        reader = subprocess.Popen(
            ["/bin/cat"], stdin=pipe, stdout=null, stderr=null, env={}, start_new_session=True
        )
        threading.Thread(target=reader.wait, daemon=True).start()


def _emitted(path: Path, limit: int) -> str | None:
    if not path.is_file():
        return ""
    try:
        with path.open("rb") as file:
            return None if len(lines := file.read(limit + 1)) > limit else lines.decode()
    except (OSError, UnicodeDecodeError):
        return None


def _why_not(error: Exception, program: str, folder: Path | None) -> tuple[Stop, str]:
    if not isinstance(error, OSError):
        return "cannot_start", (
            f"An argument or a variable cannot be passed on ({error}). Pass such text in 'stdin'."
        )
    if folder and not os.path.isdir(folder):  # noqa: PTH112
        return "not_found", f"The executor has no folder {str(folder)!r}. Check 'workingDir'."
    if error.errno == errno.ENOENT:
        where = f"in {folder}" if "/" in program else "on the executor's PATH"
        fix = "Check its name, and the interpreter in its #! line."
        if " " in program:
            fix = "Give each argument as an item of its own."
        return "not_found", f"There is no program {program!r} {where}. {fix}"
    fixes = {
        errno.EACCES: "Make it executable, with chmod +x.",
        errno.ENOEXEC: "Begin the script with a line such as #!/bin/sh.",
        errno.E2BIG: "Pass long text in 'stdin'.",
    }
    fix = fixes.get(error.errno or 0, "Check the executor's machine.")
    return "cannot_start", f"{program!r} could not start: {error.strerror}. {fix}"
