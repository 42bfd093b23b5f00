"""The one place that wires lane kinds, operations and a store into an open model."""

import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from workbench import agents, analysis, apps, crystal, history, nets
from workbench.core.inscription import Inscription
from workbench.core.plan import Effect
from workbench.engine.pump import PAUSED
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused, StorageError
from workbench.history.moving import stop_exempt
from workbench.home import home, model_path
from workbench.runner import Runner
from workbench.store import statements
from workbench.store.base import COPY, Store
from workbench.store.sqlite import SqliteStore
from workbench.vault import default_vault

__all__ = ["Opened", "agents", "analysis", "apps", "crystal", "history", "nets", "store_at"]

EXIT_SECONDS = 2.0
_OTHER_SECRET_OWNERS = (nets.webhooks.OWNER, agents.mcp.OWNER)


def _kind(module: str, name: str) -> Callable[[Inscription], Effect]:
    """A model that has no lane of this kind never imports it."""

    def build(inscription: Inscription) -> Effect:
        effect: Effect = getattr(import_module(f"workbench.{module}"), name)(inscription)
        return effect

    return build


KINDS = {
    "agent": _kind("agents.action", "AgentAction"),
    "command": _kind("kinds.command", "CommandAction"),
    "http": _kind("kinds.http", "HttpAction"),
    "llm": _kind("kinds.llm", "LlmAction"),
    "python": _kind("kinds.python", "PythonAction"),
    "tool": _kind("kinds.tool", "ToolAction"),
}


def store_at(target: str | os.PathLike[str], name: str | None = None) -> Store:
    text = os.fspath(target)
    scheme = text.partition("://")[0].lower() if "://" in text else ""
    if scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        from workbench.store.postgres import PostgresStore

        return PostgresStore(text, name)
    if scheme:
        raise Invalid(
            f"A model cannot be opened over {scheme}://. Give a name, a path that ends in '.db', "
            "or a postgresql:// URL."
        )
    return SqliteStore(Path(text) if text.lower().endswith(".db") else model_path(text), name)


class Opened:
    """One use of a model. All the uses in a process share one runner."""

    _lock = threading.RLock()
    _uses: dict[str, list["Opened"]] = {}  # noqa: RUF012
    _inherited: frozenset[str] = frozenset()

    def __init__(
        self,
        target: str | os.PathLike[str] | None,
        name: str | None,
        run: bool,
        scratch: Path | None = None,
        start: Callable[[Store], Runner] | None = None,
    ) -> None:
        """`scratch` is a folder that holds the model, and goes when it closes.

        `start` makes its runner, in place of one with the real lane kinds and vault.
        """
        self._run, self._scratch, self.closed = run, scratch, False
        if target is None and name is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="workbench-"))
            target = self._scratch / "scratch.db"
        store = store_at(name or "" if target is None else target, name)
        if store.one_machine and store.address in self._inherited:
            # SQLite would believe that it holds its parent's locks, and could corrupt the file.
            raise Refused(
                f"This process was forked while {store.address} was open, so it cannot open it "
                "safely. Use multiprocessing.get_context('spawn'), or close the model first."
            )
        with self._lock:
            for use in list(self._uses.get(store.address, ())):
                if use._file_is_gone():
                    use.close(EXIT_SECONDS)
            uses = self._uses.get(store.address)
            self.runner: Runner = uses[0].runner if uses else (start or _start)(store)
            self._file = self.runner.store.file_identity()
            self._uses.setdefault(store.address, []).append(self)
            try:
                self.runner.set_active(run or self.runner.active)
            except BaseException:
                self.close()
                raise

    def _file_is_gone(self) -> bool:
        """Sharing the runner of a deleted or replaced file would write to where nobody can read."""
        try:
            return self.runner.store.file_identity() != self._file
        except FileNotFoundError:
            return True

    def close(self, patience: float | None = None) -> None:
        with self._lock:
            if self.closed:
                return
            self.closed, address = True, self.runner.store.address
            uses = self._uses[address]
            uses.remove(self)
            if uses:
                self.runner.set_active(any(use._run for use in uses))
                return
            del self._uses[address]
            self.runner.close(patience)
        if self._scratch:
            resources = self.runner.resources
            with suppress(StorageError):  # a vault that is down must not keep the folder
                for lane in (*self.runner.writer.catalog.lanes, *_OTHER_SECRET_OWNERS):
                    if resources.secrets(lane):
                        resources.vault.forget(resources.vault_name, lane)
            shutil.rmtree(self._scratch, ignore_errors=True)

    @classmethod
    def close_all(cls) -> None:
        for use in [use for uses in cls._uses.values() for use in uses]:
            use.close(EXIT_SECONDS)

    @classmethod
    def forget_inherited(cls) -> None:
        """A forked child has its parent's models, but none of the threads that run them."""
        for use in [use for uses in cls._uses.values() for use in uses]:
            use.closed = True
        cls._inherited = cls._inherited.union(cls._uses)
        cls._lock, cls._uses = threading.RLock(), {}


atexit.register(Opened.close_all)
os.register_at_fork(after_in_child=Opened.forget_inherited)


def _start(store: Store) -> Runner:
    store.prepare()
    runner = Runner(store, KINDS, default_vault(home()))
    try:
        with runner.reader.snapshot() as tx:
            copied = tx.file != store.file_identity()
        runner.writer.call(lambda tx: _adopt_copy(runner, tx) if copied else None)
    except BaseException:
        runner.close()
        raise
    return runner


def _adopt_copy(runner: Runner, tx: Transaction) -> None:
    """A copy opens paused, so that it does not repeat what the original is doing."""
    identity, resources = runner.store.file_identity(), runner.resources
    if tx.file == identity:
        return
    for name in (*(lane.id for lane in tx.lanes.current()), *_OTHER_SECRET_OWNERS):
        if secrets := resources.vault.get(f"{tx.uid} {tx.file.removeprefix(COPY)}", name):
            resources.vault.set(resources.vault_name, name, secrets)
    tx.session.run(statements.write_file, file=identity)
    tx.wrote = True
    reason = "This model is a copy. Call resume() to run it."
    paused = tx.setting(PAUSED) or {"by": "system", "reason": reason}
    if exempt := stop_exempt(tx, "system"):
        paused = paused | {"stopped": [*paused.get("stopped", ()), *exempt]}
    tx.change_setting(PAUSED, paused, "system")
