"""A model in one SQLite file."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import aiosqlite
from sqlalchemy import ClauseElement, NullPool, Table, create_engine
from sqlalchemy.dialects.sqlite import pysqlite

from workbench.errors import Refused, StorageError
from workbench.store import migrations, schema, statements
from workbench.store.base import Store
from workbench.store.session import Compiled, OnConflict, Row, Session
from workbench.store.turnstile import Turnstile

POLL_SECONDS = 0.02
IDLE_POLL_SECONDS = 0.04
QUIET_SECONDS = 2.0
BUSY_SECONDS = 60
# One statement takes many rows: each one hands the GIL to other threads and must win it back.
ROWS_PER_STATEMENT = (256, 64, 16, 4, 1)

_VERBS = {"fail": "INSERT", "ignore": "INSERT OR IGNORE", "replace": "INSERT OR REPLACE"}
_DAMAGED = "is damaged. Nothing was changed. Restore a backup, or try sqlite3's '.recover'"
_CAUSES = {
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Nothing acknowledged is lost. Free some "
    "space, and work goes on by itself",
    sqlite3.SQLITE_IOERR: "could not be written: the disk is full or failing. Nothing "
    "acknowledged is lost. Free some space or check the disk, and work goes on by itself",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: f"is not a model, or {_DAMAGED}",
    sqlite3.SQLITE_BUSY: "is held by another program. Close that program and try again",
    sqlite3.SQLITE_READONLY: "is read-only. Allow writing to it and its folder, or copy it",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check the path and its permissions",
}


class SqliteSession(Session):
    dialect = pysqlite.dialect(paramstyle="named")
    driver_error = sqlite3.Error
    compiled = Compiled()
    gather = "json_group_array"

    def __init__(self, store: "SqliteStore") -> None:
        self._store = store
        self._turnstile: Turnstile | None = None
        self._writing = False
        with store.explained():
            self._connection = store.open_file()

    def rows(self, statement: ClauseElement, **given: Any) -> list[Row]:
        return self._connection.execute(*self.sql(statement, given)).fetchall()

    def run(self, statement: ClauseElement, **given: Any) -> None:
        self._connection.execute(*self.sql(statement, given))

    def insert(self, table: Table, rows: Sequence[Row], on_conflict: OnConflict = "fail") -> None:
        done = 0
        for size in ROWS_PER_STATEMENT if rows else ():
            while len(rows) - done >= size:
                sql = _insert_sql(table, len(rows[0]), size, on_conflict)
                self._connection.execute(sql, [*chain.from_iterable(rows[done : done + size])])
                done += size

    def begin(self, *, write: bool) -> tuple[Row, float]:
        if write:
            self._turnstile = self._turnstile or Turnstile(self._store.lock_folder)
            self._turnstile.enter()
            self._writing = True
        self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        return self.rows(statements.read_head)[0], round(time.time(), 6)

    def commit(self) -> None:
        self._connection.execute("COMMIT")

    def rollback(self) -> None:
        try:
            self._connection.rollback()
        except sqlite3.Error:
            pass  # SQLite has rolled back by itself, and the first error is the one to report
        finally:
            if self._writing and self._turnstile:
                self._writing = False
                self._turnstile.leave()

    def close(self) -> None:
        self._connection.close()
        if self._turnstile:
            self._turnstile.close()

    def explain(self, error: Exception) -> StorageError:
        return self._store.explain(error)


@cache
def _insert_sql(table: Table, width: int, count: int, on_conflict: OnConflict) -> str:
    columns = ", ".join(f'"{column.name}"' for column in table.c[:width])
    row = f"({', '.join('?' * width)})"
    return f"{_VERBS[on_conflict]} INTO {table.name} ({columns}) VALUES {', '.join([row] * count)}"


class SqliteStore(Store):
    one_machine = True

    def __init__(self, path: Path, name: str | None = None) -> None:
        self.path = path.expanduser().resolve()
        self.name = name or self.path.stem
        self.address = str(self.path)
        self._log = self.path.with_name(f"{self.path.name}-wal")
        self.lock_folder = self.path.with_name(f"{self.path.name}-locks")

    def open_file(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        try:
            connection.execute("PRAGMA synchronous=FULL")
            # Some builds zero every freed page, which doubles the writes of a queue.
            connection.execute("PRAGMA secure_delete=FAST")
            connection.execute("PRAGMA temp_store=MEMORY")
            connection.execute("PRAGMA journal_size_limit=67108864")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def explain(self, error: Exception) -> StorageError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        cause = _CAUSES.get(code, f"could not be used: {error}")
        return StorageError(f"The file {self.path} {cause}.", path=str(self.path))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self.explain(error) from error

    @contextmanager
    def _alone(self) -> Iterator[sqlite3.Connection]:
        with self.explained(), closing(Turnstile(self.lock_folder)) as turnstile:
            turnstile.enter()
            with closing(self.open_file()) as connection:
                yield connection

    def prepare(self) -> None:
        with self.explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(0o600)
            # SQLite takes a tiny file for an empty one, and reads a cut-off page as zeros.
            if self.path.stat().st_size % 512 and not self._log.exists():
                raise self._damaged()
            with closing(self.open_file()) as connection:
                revision = self._revision(connection)
                in_wal = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
            current = migrations.is_current(revision, self.address)
            self.lock_folder.mkdir(exist_ok=True)
        if current and in_wal:
            return
        with self._alone() as connection:
            connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
            connection.execute("PRAGMA journal_mode=WAL")
            engine = create_engine("sqlite://", creator=lambda: connection, poolclass=NullPool)
            with engine.begin() as transaction:
                transaction.exec_driver_sql("BEGIN IMMEDIATE")
                migrations.upgrade(transaction, self._revision(connection), self.file_identity())

    def _revision(self, connection: sqlite3.Connection) -> str | None:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
        if not tables:
            return None
        if migrations.VERSION_TABLE not in tables:
            raise Refused(
                f"The file {self.path} is a database of another program, and was left alone. "
                "Choose another path."
            )
        query = f"SELECT version_num FROM {migrations.VERSION_TABLE}"
        found = connection.execute(query).fetchone()
        if found is None or (
            found[0] == schema.REVISION and not connection.execute("SELECT 1 FROM head").fetchone()
        ):
            raise self._damaged()
        return str(found[0])

    def _damaged(self) -> StorageError:
        message = f"The file {self.path} {_CAUSES[sqlite3.SQLITE_NOTADB]}."
        return StorageError(message, path=str(self.path))

    def connect(self) -> Session:
        return SqliteSession(self)

    def file_identity(self) -> str:
        return f"inode {self.path.stat().st_ino}"

    async def ticks(self) -> AsyncIterator[int]:
        query = str(statements.read_tick)
        with self.explained():
            connection = aiosqlite.Connection(self.open_file, 1)
            connection._thread.daemon = True  # or an open model would keep Python from exiting
            try:
                await connection
                while True:
                    for (tick,) in await connection.execute_fetchall(query):
                        yield tick
                    await self._until_log_may_have_changed()
            finally:
                # Not awaited: the loop may close next, and the thread must have answered by then.
                connection.stop()
                connection._thread.join()

    async def _until_log_may_have_changed(self) -> None:
        """Looking at the file's time costs an idle model a third of what a query would."""
        before = self._log.stat().st_mtime
        # A commit shows only some time after its write, so a recent write proves nothing.
        if abs(time.time() - before) < QUIET_SECONDS:
            await asyncio.sleep(POLL_SECONDS)
            return
        for _ in range(round(QUIET_SECONDS / IDLE_POLL_SECONDS)):
            await asyncio.sleep(IDLE_POLL_SECONDS)
            if self._log.stat().st_mtime != before:
                return

    def reclaim_space(self) -> None:
        left = float("inf")
        while True:
            with self._alone() as connection:  # a few pages a turn, so that lanes keep running
                connection.executescript("PRAGMA incremental_vacuum(2000)")
                before, left = left, connection.execute("PRAGMA freelist_count").fetchone()[0]
            if not 0 < left < before:
                break
        with self._alone() as connection:
            connection.execute("PRAGMA busy_timeout=2000")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def check_integrity(self) -> list[str]:
        with self.explained(), closing(self.open_file()) as connection:
            return [line for (line,) in connection.execute("PRAGMA quick_check(5)") if line != "ok"]
