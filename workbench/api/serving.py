"""Handing a model over to a server that outlives the notebook."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from workbench.api.feedback import warn
from workbench.connection import records
from workbench.connection.local import LocalConnection
from workbench.errors import Refused, Timeout
from workbench.home import home
from workbench.private_files import locked
from workbench.runner import Runner

FIRST_PORT = 8765
START_SECONDS = 120


@dataclass(frozen=True, repr=False)
class Served:
    model: str
    url: str
    pid: int | None = None
    """Its process, if it is one of yours on this machine."""

    def stop(self) -> None:
        """Let the server's fires end, and stop it, with every model that it runs."""
        if self.pid is None:
            raise Refused(f"The server at {self.url} was not started here. Ask its owner.")
        if records.is_alive(self.pid):
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)
        while records.is_alive(self.pid):
            time.sleep(0.02)

    def __repr__(self) -> str:
        if self.pid is None:
            return f"The server at {self.url} runs {self.model!r}."
        if not records.is_alive(self.pid):
            return f"The server that ran {self.model!r} has stopped."
        return (
            f"The server at {self.url} runs {self.model!r}, and goes on when this notebook closes."
            "\nA laptop that sleeps or is off runs nothing. To end it: m.serve().stop()"
        )


def hand_over(connection: LocalConnection, port: int | None, options: list[str]) -> Served:
    runner = connection.runner
    connection.principal.require("admin", "serve()")
    _name_what_is_missing(connection)
    digest = sha256(runner.store.address.encode()).hexdigest()[:8]
    log = records.server_folder() / "logs" / f"{connection.name}-{digest}.log"
    with locked(log):
        record = _server_of(runner)
        if record is None and (url := runner.server_url(running=True)):
            return Served(connection.name, url)
        if record is None:
            record = _start(runner, port, options, log)
        else:
            _join(runner, record, port, options)
    runner.writer.call(lambda tx: None)  # catch up with the server's commits
    runner.count_peers()
    return Served(connection.name, runner.server_url() or record.url, record.pid)


def _name_what_is_missing(connection: LocalConnection) -> None:
    if connection.is_scratch:
        raise Refused("A scratch model is gone once closed. Open one by name: wb.open('NAME').")
    overview = connection.call("model.overview")["lanes"]
    if mocked := [lane["id"] for lane in overview if lane["llm"].startswith("mock:")]:
        raise Refused(
            f"A MockLLM answers {', '.join(map(repr, mocked))}, and lives in this process only, so "
            "a server would ignore it. Choose a real LLM with use_llm() first."
        )
    for lane in connection.call("model.readiness"):
        if lane["kind"] == "python":
            warn(
                f"Lane {lane['lane']!r} calls a notebook function, so its tokens wait while no "
                "kernel holds it. To let the server run it, deploy it with save=True."
            )
        elif not lane["ready"]:
            warn(f"Lane {lane['lane']!r} will wait. {lane['why']}")


def _server_of(runner: Runner) -> records.Record | None:
    return next((r for r in records.running() if runner.store.address in r.models.values()), None)


def _join(runner: Runner, record: records.Record, port: int | None, options: list[str]) -> None:
    from workbench.connection.http import HttpConnection

    if port and not record.url.endswith(f":{port}"):
        raise Refused(f"A server has this model at {record.url}. End it first: m.serve().stop()")
    if options and runner.server_url() == record.url:
        warn(f"The server at {record.url} keeps its options. To change them, stop() it first.")
    if not runner.server_url(running=True):
        [name] = [name for name, at in record.models.items() if at == runner.store.address]
        with closing(HttpConnection(record.url, name)) as remote:
            remote.call("model.serve")


def _start(runner: Runner, port: int | None, options: list[str], log: Path) -> records.Record:
    store = runner.store
    environment = os.environ | {"WORKBENCH_HOME": str(home())}
    environment.pop("WORKBENCH_DATABASE", None)
    if store.url:
        environment["WORKBENCH_DATABASE"] = store.url  # others can read a command line
    target = store.name if store.url else store.address
    port = _free_port() if port is None else port
    # -P keeps a notebook's folder from shadowing the server's imports.
    command = [sys.executable, "-P", "-m", "workbench.cli", "serve", f"--port={port}", *options]
    log.touch(0o600)
    with log.open("ab") as output:
        before = output.tell()
        process = subprocess.Popen(
            [*command, "--", target],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="workbench-server", daemon=True).start()
    deadline = time.monotonic() + START_SECONDS
    while (record := _server_of(runner)) is None:
        if process.returncode is not None:
            said = log.read_bytes()[before:].decode(errors="replace").strip()
            raise Refused(f"The server did not start. {said[-2000:]}")
        if time.monotonic() > deadline:
            process.terminate()
            raise Timeout(f"The server did not start in {START_SECONDS} s. See {log}.")
        time.sleep(0.02)
    return record


def _free_port() -> int:
    """The first from the usual one, so that links tend to outlast a restart."""
    for port in range(FIRST_PORT, FIRST_PORT + 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    return 0
