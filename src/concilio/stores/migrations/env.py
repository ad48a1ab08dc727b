"""Alembic runs this, inside the transaction and the lock of `migrate`."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
