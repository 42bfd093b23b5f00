import shutil
from contextlib import contextmanager

import pytest
from sqlalchemy import NullPool, create_engine, inspect

import workbench as wb
from tests.storage.contents import check_that_it_goes_on, furnish
from workbench.store import migrations, schema

NEXT_REVISION = """
from alembic import op
from sqlalchemy import Column, Text

revision, down_revision = "9000", "{current}"


def upgrade():
    op.add_column("places", Column("colour", Text, server_default="teal"))
    {ending}
"""


@contextmanager
def connected(address):
    if "name" in address:
        url = address["target"].replace("postgresql", "postgresql+psycopg", 1)
    else:
        url = f"sqlite:///{address['target']}"
    with create_engine(url, poolclass=NullPool).begin() as connection:
        if name := address.get("name"):
            connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS wb_{name}")
            connection.exec_driver_sql(f"SET search_path = wb_{name}")
        yield connection


def definition(connection):
    """The tables as the database itself describes them, and the revision."""
    if connection.dialect.name == "sqlite":
        queries = [
            "SELECT name, wr FROM pragma_table_list",
            "SELECT t.name, c.* FROM sqlite_schema t, pragma_table_xinfo(t.name) c",
            "SELECT name, sql FROM sqlite_schema WHERE type != 'table'",
        ]
    else:
        queries = [
            "SELECT table_name, ordinal_position, column_name, data_type, collation_name,"
            " column_default, is_nullable, is_identity FROM information_schema.columns"
            " WHERE table_schema = current_schema",
            "SELECT replace(indexdef, schemaname, '') FROM pg_indexes"
            " WHERE schemaname = current_schema AND tablename != 'workbench_version'",
        ]
    queries.append("SELECT version_num FROM workbench_version")
    return {tuple(row) for query in queries for row in connection.exec_driver_sql(query)}


def test_the_migrations_make_the_schema_that_a_new_model_gets(address):
    wb.open(**address).close()
    key = "name" if "name" in address else "target"
    with connected(address) as new, connected(address | {key: address[key] + "2"}) as migrated:
        migrations.run_migrations(migrated)
        assert set(inspect(migrated).get_table_names()) > set(schema.metadata.tables)
        assert definition(migrated) == definition(new)


@pytest.fixture
def release(address, tmp_path, monkeypatch):
    """Gives a way to become a later release, after this one has written a model."""
    with wb.open(**address) as model:
        furnish(model)
    scripts, current = shutil.copytree(migrations.SCRIPTS, tmp_path / "scripts"), schema.REVISION

    def become(ending=""):
        script = NEXT_REVISION.format(current=current, ending=ending)
        (scripts / "versions" / "9000_colour.py").write_text(script)
        monkeypatch.setattr(migrations, "SCRIPTS", scripts)
        monkeypatch.setattr(schema, "REVISION", "9000")

    return become


def test_an_older_model_is_migrated_on_open(address, release):
    release()
    with wb.open(**address) as model:
        check_that_it_goes_on(model)
    with connected(address) as connection:
        assert connection.exec_driver_sql("SELECT colour FROM places").scalar() == "teal"
        assert ("9000",) in definition(connection)


def test_a_migration_that_fails_changes_nothing(address, release):
    with connected(address) as connection:
        before = definition(connection)
    release("raise InterruptedError")
    with pytest.raises((InterruptedError, wb.StorageError)):
        wb.open(**address)
    with connected(address) as connection:
        assert definition(connection) == before
