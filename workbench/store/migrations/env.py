"""Alembic runs this file to migrate the connection that it was handed."""

from alembic import context

from workbench.store.migrations import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    version_table=VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
