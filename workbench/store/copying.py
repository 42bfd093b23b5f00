"""Copies a model from any store to any other, a page at a time."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Table, bindparam, delete, select, tuple_

from workbench.errors import Refused, StorageError
from workbench.store import schema, statements
from workbench.store.base import COPY, Store
from workbench.store.session import Row, Session
from workbench.store.sqlite import SqliteStore

ROWS_PER_PAGE = 4096
# Fewer where a row can be large: a version holds up to 64 KiB, and a blob a whole token.
_SMALL_PAGES = {"versions": 1024, "blobs": 1, "learned": 1} | dict.fromkeys(
    ("answers", "claims", "inscriptions", "requests"), 64
)
# The original's workers are not the copy's, so their claims are taken back when it opens.
_LEFT_OUT = ("head", "workers")


def copy_model(
    source: Session, target: Store, progress: Callable[[int], None] | None = None
) -> None:
    """Fill an empty model, in one transaction, from the snapshot that `source` has open."""
    copied = 0
    with closing(target.connect()) as session, session.transaction(write=True) as (head, _):
        _refuse_used(target, head)
        for table in schema.metadata.sorted_tables:
            for rows in () if table.name in _LEFT_OUT else _pages(source, table):
                session.insert(table, rows)
                session.rows(statements.read_tick)  # or a session may keep the page queued
                copied += len(rows)
                if progress:
                    progress(copied)
        [(uid, file, *counters)] = source.rows(statements.read_head)
        session.run(delete(schema.head))
        session.insert(schema.head, [(1, uid, COPY + file, *counters)])
        session.commit()


def _pages(session: Session, table: Table) -> Iterator[list[Row]]:
    key, size = list(table.primary_key), _SMALL_PAGES.get(table.name, ROWS_PER_PAGE)
    positions = {column.name: table.c.keys().index(column.name) for column in key}
    first = select(table).order_by(*key).limit(bindparam("limit"))
    later = first.where(tuple_(*key) > tuple_(*(bindparam(f"after_{c.name}") for c in key)))
    rows = session.rows(first, limit=size)
    while rows:
        yield rows
        after = {f"after_{name}": rows[-1][position] for name, position in positions.items()}
        rows = session.rows(later, limit=size, **after)


def _refuse_used(store: Store, head: Row) -> None:
    if head[3]:
        raise Refused(
            f"There is a model at {store.address} already, and it was left alone. Choose another."
        )


def exists(store: Store) -> bool:
    """Whether opening it would find something there. Creates nothing."""
    if isinstance(store, SqliteStore):
        return store.path.exists()
    return _on_postgres(store, "SELECT FROM pg_namespace WHERE nspname = {name}") > 0


def _on_postgres(store: Store, statement: str) -> int:
    from psycopg import sql

    from workbench.store.postgres import PostgresStore

    assert isinstance(store, PostgresStore)
    query = sql.SQL(statement).format(name=store.schema, schema=sql.Identifier(store.schema))
    with store.explained(), closing(store.open_connection()) as connection:
        return connection.execute(query).rowcount


def _check_empty(store: Store) -> None:
    with closing(store.connect()) as session, session.transaction(write=False) as (head, _):
        _refuse_used(store, head)


def empty_model(store: Store) -> AbstractContextManager[Store]:
    """A model to fill. If the block fails, the store is left as it was found."""
    if isinstance(store, SqliteStore) and not exists(store):
        return new_file(store.path)
    return _in_place(store)


@contextmanager
def _in_place(store: Store) -> Iterator[Store]:
    created = not exists(store)
    try:
        store.prepare()
        _check_empty(store)
        yield store
    except BaseException:
        if created:
            # Not if someone else has begun to use it meanwhile.
            with suppress(Refused, StorageError):
                _check_empty(store)
                _on_postgres(store, "DROP SCHEMA {schema} CASCADE")
        raise


@contextmanager
def new_file(path: Path, *, overwrite: bool = False) -> Iterator[Store]:
    """A model to fill, which appears at `path` whole or not at all."""
    try:
        _refuse_taken(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f".{path.name}-draft-", dir=path.parent))
        try:
            draft = SqliteStore(folder / path.name)
            draft.prepare()
            yield draft
            with draft.explained(), closing(draft.open_file()) as connection:
                # Closing would do this too, but would keep quiet about a full disk.
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            _refuse_taken(path, overwrite)
            draft.path.replace(path)
            _sync(path.parent)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise Refused(
            f"Cannot write {path}: {error.strerror}. Check the path and its permissions."
        ) from None


def _refuse_taken(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise Refused(f"{path} exists, and was left alone. Choose another path, or overwrite it.")
    # SQLite would replay that log into the new file.
    if (log := path.with_name(f"{path.name}-wal")).exists():
        raise Refused(
            f"{path} is open, or has left {log.name} behind. Close it, or choose another path."
        )


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
