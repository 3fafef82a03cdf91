"""The tool layer's tables, which share the kernel's database but migrate by themselves."""

from sqlalchemy import Engine, MetaData

from myriad_kernel.store import database

# The tables as they are now. A change to one needs a migration, and a test says so.
metadata = MetaData()


def migrate(engine: Engine) -> None:
    database.migrate(engine, f"{__name__}:migrations/versions", "toolkit_version")
