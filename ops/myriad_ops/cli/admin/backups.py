"""`myriad backup`, `restore` and `migrate`."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad.errors import InvalidInput
from myriad.home import Home
from myriad.units import counted, format_bytes
from myriad_ops.cli.admin.database_url import DatabaseOption, database_url
from myriad_ops.cli.output import JsonFlag, note, print_fields, print_json

if TYPE_CHECKING:
    from myriad_ops.upkeep.archive import Manifest


def backup(
    file: Annotated[Path, typer.Argument(help="The zip to write, or an older backup to replace.")],
    database: DatabaseOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Save all of MYRIAD_HOME in one file. Run it on the server's machine, at any time."""
    from myriad_ops.upkeep.backup import back_up

    _tidy_up_if_terminated()
    home = Home.from_environment()
    manifest, warnings = back_up(home, file, database_url(database))
    _report(file, home, manifest, as_json, warnings)
    note("The file holds the admin token and every secret. Keep it as safe as the home.")
    if warnings:  # Or a timer would quietly replace every whole backup with a damaged one.
        raise typer.Exit(1)


def restore(
    file: Annotated[Path, typer.Argument(help="What `myriad backup` wrote.")],
    database: DatabaseOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fill an empty MYRIAD_HOME, and with --database an empty database, from a backup."""
    from myriad_ops.upkeep.restore import restore

    _tidy_up_if_terminated()
    home = Home.from_environment()
    _report(file, home, restore(home, file, database_url(database)), as_json)
    note(
        "Start the server with `myriad up`. Apps' links and all tokens but the home's own are "
        "suspended, since some may have been withdrawn after the backup. To let them work again: "
        "myriad token confirm --all"
    )


def migrate(database: DatabaseOption = None, as_json: JsonFlag = False) -> None:
    """Move the tables of MYRIAD_HOME from SQLite to an empty PostgreSQL database."""
    from myriad_ops.upkeep.postgres import move_to_postgres

    if (url := database_url(database)) is None:
        raise InvalidInput("Say where to, with --database URL or MYRIAD_DATABASE.")
    _tidy_up_if_terminated()
    home = Home.from_environment()
    rows, kept = move_to_postgres(home, url)
    if as_json:
        print_json({"home": home.root, "rows": rows, "sqlite_file": kept})
    else:
        moved = f"{counted(sum(rows.values()), 'row')} in {counted(len(rows), 'table')}"
        print_fields([("home", home.root), ("copied and compared", moved), ("old tables", kept)])
    note("Start the server with `myriad up` and the same --database. The old tables may then go.")


def _tidy_up_if_terminated() -> None:
    """Python unwinds on Ctrl-C but not on SIGTERM, which would leave gigabytes half written."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _report(
    file: Path, home: Home, manifest: "Manifest", as_json: bool, warnings: Sequence[str] = ()
) -> None:
    if as_json:
        places = {"file": file.absolute(), "home": home.root}
        sizes = {"files": len(manifest.files), "size_bytes": manifest.size_bytes}
        heading = manifest.model_dump(exclude={"files", "folders", "links"})
        print_json(places | heading | sizes | {"warnings": warnings})
    else:
        taken = f"{manifest.created.astimezone():%F %T %Z}, by Myriad {manifest.myriad_version}"
        holds = f"{counted(len(manifest.files), 'file')}, {format_bytes(manifest.size_bytes)}"
        print_fields([("file", file), ("home", home.root), ("taken", taken), ("holds", holds)])
    for warning in warnings:
        note(f"warning: {warning}")
