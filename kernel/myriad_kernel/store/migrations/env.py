"""Alembic's entry point for every layer. `migrate` hands it the connection and version table."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
