"""A model in one PostgreSQL schema.

Writers take turns on the model's head row. So events commit in the order of their ids, and a
cursor can never pass one that has yet to commit.
"""

import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from hashlib import sha256
from typing import Any

from sqlalchemy import ClauseElement, NullPool, Table, create_engine, func
from sqlalchemy.dialects import postgresql

from workbench.core.values import encode
from workbench.errors import Invalid, Refused, StorageError
from workbench.home import home
from workbench.store import migrations, schema, statements
from workbench.store.base import Store
from workbench.store.session import Compiled, OnConflict, Row, Session, raise_hidden_interrupt

try:
    import psycopg
    from psycopg import errors, sql
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise Invalid(
        "PostgreSQL needs the 'postgres' extra. In your clone, run: pip install '.[postgres]'"
    ) from None

CHANNEL = "workbench"
# A runner that freezes inside a transaction holds the model's lock, so the server ends it.
FROZEN_SECONDS = 10
QUEUE_BYTES = 1024 * 1024
RECHECK_SECONDS = 1.0  # notifications do not pass every connection pooler

_DEFAULTS = {
    "application_name": "workbench",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "client_encoding": "utf8",
}
# The driver would take the rest of such a password for a host or a port, and quote it.
_UNESCAPED_PASSWORD = re.compile(r"\w[\w+]*://[^:/]*:[^?]*[@/][^?]*@")
_SCHEMA_NAME = re.compile(r"\w[\w .-]*")
_OLDER = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
    " AND greatest(age(backend_xmin), age(backend_xid)) > age(%s::xid)"
)
_head = statements.read_head.add_columns(func.date_part("epoch", func.clock_timestamp()))
_lock_head = _head.with_for_update()


class PostgresSession(Session):
    """Statements that return nothing are queued, and travel with the next one that does."""

    dialect = postgresql.psycopg.dialect()  # type: ignore[no-untyped-call]
    driver_error = psycopg.Error
    compiled = Compiled()
    gather = "json_agg"

    def __init__(self, store: "PostgresStore") -> None:
        self._store = store
        self._queued: list[tuple[str, dict[str, Any] | None]] = []
        self._queued_bytes = 0
        self._connection = store.open_connection()

    def _send(self, text: str, given: dict[str, Any] | None) -> "psycopg.Cursor[Row]":
        connection, self._queued_bytes = self._connection, 0
        if not self._queued:
            return connection.execute(text.encode(), given, prepare=True)
        queued, self._queued = self._queued, []
        with connection.pipeline():
            for earlier, its in queued:
                connection.execute(earlier.encode(), its, prepare=True)
            return connection.execute(text.encode(), given, prepare=True)

    def rows(self, statement: ClauseElement, **given: Any) -> list[Row]:
        return self._send(*self.sql(statement, given)).fetchall()

    def run(self, statement: ClauseElement, **given: Any) -> None:
        self._queued.append(self.sql(statement, given))

    def insert(self, table: Table, rows: Sequence[Row], on_conflict: OnConflict = "fail") -> None:
        if not rows:
            return
        columns = zip(*rows, strict=True)
        arrays = {
            str(index): _array(column, values)
            for index, (column, values) in enumerate(zip(table.c, columns, strict=False))
        }
        statement = _insert_sql(table, len(arrays), on_conflict)
        self._queued_bytes += sum(map(len, arrays.values()))
        if self._queued_bytes > QUEUE_BYTES:
            self._send(statement, arrays)
        else:
            self._queued.append((statement, arrays))

    def begin(self, *, write: bool) -> tuple[Row, float]:
        for last_try in (False, True):
            if write:
                patience = f"SET LOCAL idle_in_transaction_session_timeout = {FROZEN_SECONDS}000"
                self._queued = [("BEGIN", None), (patience, None)]
            else:
                self._queued = [("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", None)]
            try:
                *head, now = self.rows(_lock_head if write else _head)[0]
                break
            except psycopg.OperationalError as error:
                raise_hidden_interrupt(error)
                # The connection may only have died while it was idle. Nothing has been done yet.
                if last_try or not self._connection.closed:
                    raise
                self._connection = self._store.open_connection()
        return tuple(head), now

    def commit(self) -> None:
        notify = "SELECT pg_notify(%(channel)s, %(schema)s || ':' || tick) FROM head"
        self._queued.append((notify, {"channel": CHANNEL, "schema": self._store.schema}))
        self._send("COMMIT", None)

    def rollback(self) -> None:
        self._queued = []
        if self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            try:
                # Not the driver's rollback(), which forgets every prepared statement.
                self._connection.pgconn.exec_(b"ROLLBACK")
            except psycopg.Error:
                self._connection.close()

    def close(self) -> None:
        self._connection.close()

    def explain(self, error: Exception) -> StorageError:
        return self._store.explain(error)


def _array(column: Any, values: tuple[Any, ...]) -> str:
    """A column of values as an array literal. JSON spells one much faster than the driver can."""
    kind = column.type.python_type
    if kind is bytes:
        return encode([value.hex() for value in values])
    if kind is float:
        return "{" + ",".join(map(repr, values)) + "}"
    return encode(values) if kind is str else "{" + encode(values)[1:-1] + "}"


@cache
def _insert_sql(table: Table, width: int, on_conflict: OnConflict) -> str:
    columns = list(table.c)[:width]
    sources, values = [], []
    for index, column in enumerate(columns):
        kind = column.type.python_type
        if kind in (str, bytes):
            sources.append(f"json_array_elements_text(%({index})s::json)")
        else:
            sources.append(f"unnest(%({index})s::{'int8' if kind is int else 'float8'}[])")
        values.append(f"decode(c{index}, 'hex')" if kind is bytes else f"c{index}")
    names = ", ".join(f'"{column.name}"' for column in columns)
    aliases = ", ".join(f"c{index}" for index in range(width))
    text = (
        f"INSERT INTO {table.name} ({names}) SELECT {', '.join(values)} "
        f"FROM ROWS FROM ({', '.join(sources)}) AS given ({aliases})"
    )
    if on_conflict == "replace":
        key = ", ".join(f'"{column.name}"' for column in table.primary_key)
        changes = ", ".join(
            f'"{c.name}" = excluded."{c.name}"' for c in columns if not c.primary_key
        )
        return f"{text} ON CONFLICT ({key}) DO UPDATE SET {changes}"
    return f"{text} ON CONFLICT DO NOTHING" if on_conflict == "ignore" else text


class PostgresStore(Store):
    one_machine = False

    def __init__(self, url: str, name: str | None) -> None:
        if name is None or not _SCHEMA_NAME.fullmatch(name) or len(name.encode()) > 60:
            raise Invalid(
                "A model on PostgreSQL needs a name of up to 60 letters, digits, spaces, '-', '_' "
                "or '.', as in open(url, name='support')."
            )
        if _UNESCAPED_PASSWORD.match(url):
            raise Invalid("Percent-encode the password in the URL: '@' as %40 and '/' as %2F.")
        try:
            given = conninfo_to_dict("postgresql://" + url.partition("://")[2])
        except psycopg.Error:
            # The driver's own message would quote the URL, password and all.
            raise Invalid(
                "The URL is not valid. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
                "special characters percent-encoded."
            ) from None
        self._options: dict[str, Any] = _DEFAULTS | given
        self.name, self.schema, self.url = name, f"wb_{name}", url
        user, host, port, database = (given.get(k, "") for k in ("user", "host", "port", "dbname"))
        self.address = f"postgresql://{user}@{host}:{port or 5432}/{database} ({name})"
        self.lock_folder = home() / "locks" / sha256(self.schema.encode()).hexdigest()[:16]
        self._identity = ""

    def _session_settings(self) -> sql.Composed:
        return sql.SQL(
            "SET search_path = {}; SET jit = off; SET statement_timeout = 0;"
            # Queues swing between empty and huge faster than statistics follow, and a plan made
            # for an empty table must not scan the full one.
            "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;"
            "SET enable_mergejoin = off; SET enable_material = off; SET enable_sort = off;"
            "SET plan_cache_mode = force_generic_plan;"
            "SELECT set_config('synchronous_commit', 'on', false)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        ).format(sql.Identifier(self.schema))

    def open_connection(self) -> "psycopg.Connection[Row]":
        with self.explained():
            connection = psycopg.connect(autocommit=True, **self._options)
            connection.prepared_max = 300
            connection.execute(self._session_settings())
            return connection

    def explain(self, error: Exception) -> StorageError:
        cause = " ".join(str(error).split())[:400]
        if isinstance(error, errors.DiskFull):
            step = "Nothing acknowledged is lost. Free some space, and work goes on by itself."
        elif isinstance(error, psycopg.OperationalError | errors.IdleInTransactionSessionTimeout):
            step = (
                "Nothing acknowledged is lost, and work goes on by itself once the server answers. "
                "A write that was under way may or may not have committed: repeat it with a key."
            )
        else:
            step = "Nothing was changed. Check the role's rights, and the server's log."
        return StorageError(f"The database {self.address} failed: {cause}. {step}")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self.explain(error) from None

    def prepare(self) -> None:
        with self.explained(), closing(self.open_connection()) as connection:
            connection.execute("SELECT pg_advisory_lock(hashtext(%s))", [self.schema])
            revision = self._revision(connection)
            if not migrations.is_current(revision, self.address):
                self._upgrade(connection, revision)
            self._identity = self._read_identity(connection)

    def _upgrade(self, connection: "psycopg.Connection[Row]", revision: str | None) -> None:
        engine = create_engine("postgresql+psycopg://", creator=self._own, poolclass=NullPool)
        exists = connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [self.schema])
        if exists.fetchone() is None:
            connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(self.schema)))
        with engine.begin() as transaction:
            migrations.upgrade(transaction, revision, self._read_identity(connection))

    def _own(self) -> "psycopg.Connection[Row]":
        connection = self.open_connection()
        connection.autocommit = False
        return connection

    def _read_identity(self, connection: "psycopg.Connection[Row]") -> str:
        """A dump that is restored gets new numbers, as a copied file gets a new inode."""
        query = (
            "SELECT 'schema ' || d.oid || '.' || n.oid FROM pg_database d, pg_namespace n"
            " WHERE d.datname = current_database() AND n.nspname = %s"
        )
        return str(connection.execute(query, [self.schema]).fetchall()[0][0])

    def _revision(self, connection: "psycopg.Connection[Row]") -> str | None:
        listing = connection.execute(
            "SELECT tablename FROM pg_tables WHERE schemaname = %s", [self.schema]
        )
        tables = {table for (table,) in listing}
        if not tables:
            return None
        if migrations.VERSION_TABLE not in tables:
            raise Refused(
                f"The schema {self.schema!r} holds another program's tables, and was left alone. "
                "Choose another name."
            )
        query = f"SELECT version_num FROM {migrations.VERSION_TABLE}".encode()
        return str(connection.execute(query).fetchall()[0][0])

    def connect(self) -> Session:
        return PostgresSession(self)

    def file_identity(self) -> str:
        return self._identity

    async def ticks(self) -> AsyncIterator[int]:
        with self.explained():
            async with await psycopg.AsyncConnection.connect(
                autocommit=True, **self._options
            ) as line:
                await line.execute(self._session_settings())
                await line.execute(f"LISTEN {CHANNEL}".encode())
                while True:
                    found = await line.execute(str(statements.read_tick).encode())
                    yield (await found.fetchall())[0][0]
                    async for notice in line.notifies(timeout=RECHECK_SECONDS):
                        name, _, tick = notice.payload.rpartition(":")
                        if name == self.schema:
                            yield int(tick)

    def reclaim_space(self) -> None:
        with self.explained(), closing(self.open_connection()) as connection:
            # Rows that an older snapshot could still see would be kept.
            [(now,)] = connection.execute("SELECT pg_current_xact_id()::xid::text").fetchall()
            deadline = time.monotonic() + FROZEN_SECONDS
            while time.monotonic() < deadline and connection.execute(_OLDER, [now]).fetchone():
                time.sleep(0.05)
            for table in (schema.events, schema.versions, schema.blobs):
                connection.execute(f"VACUUM (FULL, ANALYZE) {table.name}".encode())

    def check_integrity(self) -> list[str]:
        return []
