"""Backing up a home, beside its server or without one. The server takes no part in it."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import URL, Engine

from myriad.errors import Conflict, InvalidInput, MyriadError, NotFound
from myriad.home import Home
from myriad.units import counted
from myriad_kernel.access.secrets import DRAFT
from myriad_kernel.store.database import transaction
from myriad_kernel.store.disk import flush
from myriad_ops.server.pairing import require_sqlite
from myriad_ops.upkeep import archive
from myriad_ops.upkeep.archive import JOBS_FOLDERS, Manifest, Writer, manifest_bytes
from myriad_ops.upkeep.listing import Listing, Pins, list_folder, unreadable, unstorable
from myriad_ops.upkeep.postgres import database_of, dump
from myriad_ops.upkeep.schema import read_only, refuse_newer_schema, snapshot

_MOST_SNAPSHOTS = 10
# A home that is about to be upgraded from 0.1.0 has only the first table.
_ENDED_JOBS = "SELECT number FROM jobs WHERE settled", "SELECT number FROM archived_jobs"


def back_up(home: Home, target: Path, url: URL | None = None) -> tuple[Manifest, list[str]]:
    """Write `target` whole or not at all. Also returns what was found wrong with the home."""
    if not (home.database.exists() or home.term_file.exists()):
        raise NotFound(
            f"There is nothing to back up in {home.root}. Run this on the server's machine, "
            "with its MYRIAD_HOME.",
            "HOME_NOT_FOUND",
        )
    if url:
        with database_of(home, url) as engine:
            return _back_up(home, target, _Tables(partial(dump, engine), _ended_in(engine)))
    require_sqlite(home)
    refuse_newer_schema(home.database)  # A newer Myriad may keep files that this would miss.
    tables = _Tables(partial(snapshot, home.database), _ended_jobs(home.database))
    return _back_up(home, target, tables)


class _Tables(NamedTuple):
    # Writes them as a SQLite file, so that any backup restores to either database.
    copy_to: Callable[[Path], None]
    ended_jobs: set[str]


def _back_up(home: Home, target: Path, tables: _Tables) -> tuple[Manifest, list[str]]:
    try:
        target = _destination(target)
        with (
            tempfile.TemporaryDirectory(prefix=".myriad-backup-", dir=target.parent) as scratch,
            closing(Pins(home.root)) as pins,
        ):
            draft = Path(scratch, "archive")
            with archive.writing(draft) as writer:
                problems = _Backup(home, tables, writer, pins, Path(scratch, "snapshot")).run()
            draft.replace(target)
            flush(target.parent)
    except (OSError, sqlite3.Error) as error:
        raise MyriadError(f"No backup was made: {error}.", "STORAGE_FAILED") from None
    return writer.manifest, problems


def _destination(path: Path) -> Path:
    target = path.resolve()
    if not target.parent.is_dir():
        raise InvalidInput(f"Cannot write {path}: its folder does not exist.", "UNWRITABLE_FILE")
    if target.exists() and not (target.is_file() and _may_replace(target)):
        raise InvalidInput(
            f"{path} exists, and is not a backup. Name a new file.", "UNWRITABLE_FILE"
        )
    return target


def _may_replace(path: Path) -> bool:
    try:
        with archive.reading(path):
            return True
    except MyriadError:
        return not path.stat().st_size


class _Backup:
    def __init__(self, home: Home, tables: _Tables, writer: Writer, pins: Pins, copy: Path) -> None:
        self._home, self._writer, self._pins, self._copy = home, writer, pins, copy
        self._blobs = home.registry_folder / "blobs"
        self._copy_tables, self._ended = tables
        # The latest of each folder that a job may still change.
        self._changing: dict[str, Listing] = {}
        self._problems: list[str] = []

    def run(self) -> list[str]:
        home = self._home
        blobs = self._take_snapshot()
        self._add_snapshot(home.database)
        for base in _files_in(home.knowledge_folder):
            if base.suffix == ".db":
                self._add_knowledge(base)
        # The admin's own files may well be links.
        own = [home.token_file, home.registry_folder / "secret.key"]
        for folder in (home.secrets_folder, home.systems_folder):
            own += _files_in(folder, follow_links=True)
        for path in (each for each in own if each.is_file() and not each.name.startswith(DRAFT)):
            # A user may delete a secret at any moment.
            with suppress(FileNotFoundError), path.open("rb") as file:
                self._writer.add(self._name(path), file)
        for log in _files_in(home.jobs_folder / "logs"):
            self._add(log, compress=True)
        for blob in blobs:
            if self._add(blob) != blob.name:
                self._problems.append(f"{self._name(blob)} is lost or damaged. Upload it again.")
        self._add_job_folders()
        return self._problems

    def _take_snapshot(self) -> list[Path]:
        """Copy the database, and return the blobs that the copy names.

        Each was on the disk at that moment, so pinning before and after misses only one that came
        and went in between. One that two copies in a row lack had been lost already.
        """
        lacking: set[Path] = set()
        self._pins.pin(_files_in(self._blobs))
        self._pin_changing_folders()
        for _ in range(_MOST_SNAPSHOTS):
            self._copy_tables(self._copy)
            with read_only(self._copy) as connection:
                digests = connection.execute("SELECT DISTINCT digest FROM registry_files")
                blobs = sorted(self._blobs / row[0].removeprefix("sha256:") for row in digests)
            self._pins.pin(blobs)
            self._pin_changing_folders()
            formerly = lacking
            lacking = {blob for blob in blobs if blob not in self._pins.held and not blob.exists()}
            if lacking <= formerly:
                return blobs
        raise Conflict("The registry's files come and go too fast to back up. Try again.")

    def _add_knowledge(self, base: Path) -> None:
        try:
            snapshot(base, self._copy)
        except sqlite3.Error as error:
            if base.exists():
                raise sqlite3.Error(f"{base}: {error}") from None
        else:
            self._add_snapshot(base)

    def _add_snapshot(self, database: Path) -> None:
        with read_only(self._copy) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                self._problems.append(f"{self._name(database)} is damaged. Keep older backups.")
        with self._copy.open("rb") as file:
            self._writer.add(self._name(database), file, compress=True)

    def _job_folders(self) -> list[Path]:
        parents = (self._home.root / each for each in JOBS_FOLDERS)
        found = (path for parent in parents for path in sorted(parent.glob("*")))
        return [path for path in found if path.is_dir() and not path.is_symlink()]

    def _pin_changing_folders(self) -> None:
        """Each is pinned as soon as it is listed, so that its links lead to saved files."""
        root = self._home.root
        for name in (self._name(f) for f in self._job_folders() if f.name not in self._ended):
            listing, former = list_folder(root, name), self._changing.get(name, Listing())
            self._pins.pin(root / each for each in listing.files)
            # The database's copy may count on a checkpoint that has been deleted since.
            listing.files += _still_fitting(former.files, listing)
            self._changing[name] = listing

    def _add_job_folders(self) -> None:
        """The smallest first, so that one of a million files costs no other its place."""
        root, manifest = self._home.root, self._writer.manifest
        ended = (self._name(path) for path in self._job_folders() if path.name in self._ended)
        listings = {name: list_folder(root, name) for name in ended} | self._changing
        room_bytes = self._writer.manifest_room_bytes
        for name, listing in sorted(listings.items(), key=lambda each: len(each[1].names)):
            room_bytes -= manifest_bytes([*listing.names, *listing.links.values()])
            if room_bytes < 0:
                self._problems.append(
                    f"{name} is left out, since a backup has no room for its "
                    f"{counted(len(listing.files), 'file')}. Pack them into fewer, or delete them."
                )
                continue
            self._problems += listing.problems
            manifest.folders |= listing.folders
            manifest.links |= listing.links
            for file in sorted(listing.files):
                self._add(root / file)

    def _add(self, path: Path, compress: bool = False) -> str | None:
        """Returns the digest. None for a file that has gone, or that is no plain file."""
        name = self._name(path)
        if problem := unstorable(name):
            self._problems.append(problem)
            return None
        try:
            file = self._pins.take(path)
        except PermissionError:
            self._problems.append(unreadable(name))
            return None
        if file is None:
            return None
        with file:
            return self._writer.add(name, file, compress).sha256

    def _name(self, path: Path) -> str:
        return path.relative_to(self._home.root).as_posix()


def _ended_jobs(database: Path) -> set[str]:
    """Their folders need no pins. A damaged database is reported later, and still saved."""
    ended: set[str] = set()
    with suppress(sqlite3.DatabaseError), read_only(database) as connection:
        for query in _ENDED_JOBS:
            ended |= {f"job-{number}" for (number,) in connection.execute(query)}
    return ended


def _ended_in(engine: Engine) -> set[str]:
    with transaction(engine) as connection:
        found = (row for query in _ENDED_JOBS for row in connection.exec_driver_sql(query))
        return {f"job-{number}" for (number,) in found}


def _still_fitting(files: list[str], listing: Listing) -> list[str]:
    """Those that the listing lacks, unless it has something else in their place."""
    taken, leaves = set(listing.names), {*listing.files, *listing.links}
    lacking = (name for name in files if name not in taken)
    return [name for name in lacking if leaves.isdisjoint(map(str, Path(name).parents))]


def _files_in(folder: Path, follow_links: bool = False) -> Iterator[Path]:
    def unless_gone(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error

    for parent, _, names in os.walk(folder, onerror=unless_gone, followlinks=follow_links):
        yield from (Path(parent, name) for name in sorted(names))
