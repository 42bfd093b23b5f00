"""A connection on which the model's log ends early, and its state is the connection's own.

Both databases look a name up among a connection's temporary tables first. So every statement
works unchanged, no history is copied, and nobody else sees anything.
"""

from collections.abc import Iterator

from sqlalchemy import Dialect, MetaData, text
from sqlalchemy.schema import CreateIndex, CreateTable

from workbench.store import schema, statements
from workbench.store.session import Session

_STATE = (
    *(schema.head, schema.places, schema.lanes, schema.settings, schema.inscriptions),
    *(schema.tokens, schema.claims, schema.marks, schema.agenda, schema.requests),
)


def overlay(session: Session, last_event: int, last_version: int) -> None:
    """Give a new session empty tables of state. They go when it closes."""
    for statement in _definitions(session.dialect, last_event, last_version):
        session.run(text(statement))
    session.rows(statements.read_tick)  # or a session may keep them queued


def _definitions(dialect: Dialect, last_event: int, last_version: int) -> Iterator[str]:
    # PostgreSQL resolves a view's names as it is created, and SQLite each time that it is used.
    real = "main." if dialect.name == "sqlite" else ""
    for name, key, last in (("events", "id", last_event), ("versions", "seq", last_version)):
        yield f"CREATE TEMPORARY VIEW {name} AS SELECT * FROM {real}{name} WHERE {key} <= {last:d}"
    for table in (table.to_metadata(MetaData()) for table in _STATE):
        definition = str(CreateTable(table).compile(dialect=dialect))
        yield definition.replace("CREATE TABLE", "CREATE TEMPORARY TABLE", 1)
        yield from (str(CreateIndex(index).compile(dialect=dialect)) for index in table.indexes)
