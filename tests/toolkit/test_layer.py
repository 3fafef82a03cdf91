import subprocess
import sys

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import myriad_toolkit
from myriad_kernel.store.database import open_database
from myriad_toolkit.store import migrate, schema


def test_the_migrations_make_the_tables(tmp_path):
    migrate(engine := open_database(tmp_path / "myriad.db"))
    tables = schema.metadata.tables
    own = {"include_name": lambda name, kind, _: kind != "table" or name in tables}
    with engine.connect() as connection:
        assert not compare_metadata(
            MigrationContext.configure(connection, opts=own), schema.metadata
        )
    engine.dispose()


def test_each_public_name_is_there():
    assert [getattr(myriad_toolkit, name).__name__ for name in dir(myriad_toolkit)] == sorted(
        myriad_toolkit.__all__
    )


def test_marking_a_tool_loads_no_library():
    probe = "from myriad_toolkit import tool; import sys; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)
