"""Creates a model's schema, and brings an older one up to date with Alembic."""

from pathlib import Path
from uuid import uuid4

from sqlalchemy import Column, Connection, MetaData, String, Table, insert

from workbench.errors import Refused
from workbench.store import schema

VERSION_TABLE = "workbench_version"
SCRIPTS = Path(__file__).parent


def is_current(revision: str | None, address: str) -> bool:
    if revision is not None and revision > schema.REVISION:
        raise Refused(
            f"The model at {address} was written by a newer release (format {revision}; this "
            f"release reads up to {schema.REVISION}), and was left alone. Upgrade Net Workbench.",
            format=revision,
        )
    return revision == schema.REVISION


def upgrade(connection: Connection, revision: str | None, file_identity: str) -> None:
    """Runs inside the caller's transaction, which must keep other processes out."""
    if revision is None:
        _create(connection, file_identity)
    elif revision < schema.REVISION:
        run_migrations(connection)


def _create(connection: Connection, file_identity: str) -> None:
    # Importing Alembic would take longer than the rest of opening a new model.
    stamp = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
    stamp.create(connection)
    schema.metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(stamp).values(version_num=schema.REVISION))
    connection.execute(insert(schema.head).values((1, uuid4().hex, file_identity, 1, 0, 0, 0)))


def run_migrations(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(settings, "head")
