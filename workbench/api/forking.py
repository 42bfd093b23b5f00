"""Making a fork, which always lives on the caller's machine."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from workbench.api.feedback import Bar, warn
from workbench.api.model import Model
from workbench.api.moment import PastConnection
from workbench.assembly import KINDS, Opened, store_at
from workbench.connection.local import LocalConnection
from workbench.connection.protocol import Connection
from workbench.engine.catalog import Plans
from workbench.engine.reader import Reader
from workbench.errors import Invalid, Refused
from workbench.history.fork import write_fork
from workbench.kinds.python import NotebookFunction
from workbench.llm import MockLLM
from workbench.operations import owner


def fork(connection: Connection, target: str | os.PathLike[str] | None, event: int | None) -> Model:
    if isinstance(connection, PastConnection):
        return fork(connection.present, target, event or connection.event)
    if target is not None and "://" in os.fspath(target):
        raise Invalid(
            "A fork is a SQLite file on this machine. Give a name or a path that ends in '.db', "
            "and to move it afterwards run: workbench migrate"
        )
    with ExitStack() as on_failure, Bar("Forking") as bar:
        if target is None:
            scratch, name = Path(mkdtemp(prefix="workbench-")), f"{connection.name} fork"
            on_failure.callback(shutil.rmtree, scratch, ignore_errors=True)
            file = scratch / "fork.db"
        else:
            file, scratch, name = _new_file(target), None, None
        if isinstance(connection, LocalConnection):
            arguments = {"path": str(file), "event": event}
            made = connection.call("history.fork", arguments, progress=bar)
        else:
            made = _from_download(connection, file, event, bar)
        forked = LocalConnection(Opened(file, name, True, scratch), owner())
        on_failure.pop_all()
    forked.runner.resources.local.update(_held(connection))
    if stopped := made["stopped"]:
        warn(
            f"These lanes act on the outside world, so the fork has stopped them: "
            f"{', '.join(map(repr, stopped))}. Redefine them, or start() them to act for real."
        )
    return Model(forked)


def _held(connection: Connection) -> Mapping[Any, Any]:
    """What lives in this process only: notebook functions and mock LLMs."""
    if isinstance(connection, LocalConnection):
        held = list(connection.runner.resources.local.items())
        return {key: it for key, it in held if isinstance(it, NotebookFunction | MockLLM)}
    from workbench.connection.http import HttpConnection

    return connection.functions if isinstance(connection, HttpConnection) else {}


def _new_file(target: str | os.PathLike[str]) -> Path:
    file = Path(store_at(target).address)
    if file.exists():
        raise Refused(
            f"There is a model {os.fspath(target)!r} already, and it was left alone. Open it with "
            "wb.open(), or choose another name."
        )
    return file


def _from_download(connection: Connection, file: Path, event: int | None, bar: Bar) -> Any:
    """The download is only read. Opened as a model, it would take over the original's secrets."""
    with TemporaryDirectory(prefix="workbench-") as folder:
        path = connection.call("history.backup", {"path": str(Path(folder, "download.db"))})
        store = store_at(path, connection.name)
        store.prepare()
        with closing(Reader(store, Plans(KINDS))) as reader, reader.snapshot() as tx:
            return write_fork(store, tx, file, event, owner().name, bar)
