"""Filling an empty home from a backup, whole or not at all."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path

from sqlalchemy import URL

from myriad.errors import Conflict, MyriadError
from myriad.home import Home
from myriad.units import format_bytes
from myriad_kernel.store.database import newer
from myriad_kernel.store.disk import flush
from myriad_ops.server.ownership import owned
from myriad_ops.upkeep import archive
from myriad_ops.upkeep.archive import DATABASE, KEPT, LAYOUT, Manifest, Reader
from myriad_ops.upkeep.postgres import empty_database, load
from myriad_ops.upkeep.schema import is_newer

# Inside the home, which may be a volume of its own.
_STAGING = ".restoring"
_FLUSHES_AT_ONCE = 32
_RESTORED = (*KEPT, LAYOUT.term_file)


def restore(home: Home, source: Path, url: URL | None = None) -> Manifest:
    """With `url`, the tables go to that PostgreSQL database, which must be empty too."""
    with archive.reading(source) as reader, empty_database(url) if url else nullcontext() as engine:
        try:
            with _empty(home, has_sqlite=not url) as staging:
                _require_room(home, reader.manifest.size_bytes)
                _unpack(reader, source, staging)
                if engine:
                    load(staging / DATABASE, Home(staging), engine)
                    (staging / DATABASE).unlink()
                _move_in(staging, home)
        except OSError as error:
            raise MyriadError(f"Nothing was restored: {error}.", "STORAGE_FAILED") from None
    return reader.manifest


def mark_restored(database: Path) -> None:
    """In the file's header, which needs no migration and goes wherever the file does."""
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 1")


@contextmanager
def _empty(home: Home, has_sqlite: bool) -> Iterator[Path]:
    """Keep servers out of the home, and lend a folder in it. A failure leaves no trace."""
    _require_empty(home)
    made = [path for path in (home.lock_file, home.root, *home.root.parents) if not path.exists()]
    staging = home.root / _STAGING
    with owned(home, has_sqlite=has_sqlite):
        _require_empty(home)
        try:
            shutil.rmtree(staging, ignore_errors=True)  # From a restore that was killed.
            staging.mkdir(mode=0o700)
            yield staging
            shutil.rmtree(staging)
        except BaseException:
            for path in (staging, *(home.root / name for name in _RESTORED)):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            for path in made:
                with suppress(OSError):
                    path.rmdir() if path.is_dir() else path.unlink()
            raise


def _require_empty(home: Home) -> None:
    names = {path.name for path in home.root.iterdir()} if home.root.is_dir() else set()
    if others := names - {home.lock_file.name, _STAGING, "lost+found"}:
        raise Conflict(
            f"{home.root} is not empty: it holds {min(others)!r}. A restore replaces nothing, "
            "so stop any server and move that folder aside, or set another MYRIAD_HOME.",
            "HOME_NOT_EMPTY",
        )


def _require_room(home: Home, size_bytes: int) -> None:
    if size_bytes > (free_bytes := shutil.disk_usage(home.root).free):
        raise MyriadError(
            f"The backup unpacks to {format_bytes(size_bytes)}, and the disk of {home.root} has "
            f"{format_bytes(free_bytes)} free.",
            "DISK_FULL",
        )


def _unpack(reader: Reader, source: Path, staging: Path) -> None:
    """The database comes first, so that a newer one is refused before any weights are copied."""
    reader.extract(DATABASE, staging)
    try:
        if is_newer(staging / DATABASE):
            raise newer(source)
        mark_restored(staging / DATABASE)
    except sqlite3.Error as error:
        raise archive.damaged(source, f"its database does not open ({error})") from None
    for name in sorted(reader.manifest.files.keys() - {DATABASE}):
        reader.extract(name, staging)
    for blob in Home(staging).registry_folder.glob("blobs/*"):
        blob.chmod(0o444)
    reader.make_folders_and_links(staging)
    folders = [Path(folder) for folder, _, _ in os.walk(staging)]
    # Side by side, they share the file system's commits.
    with ThreadPool(_FLUSHES_AT_ONCE) as threads:
        threads.map(flush, [*(staging / name for name in reader.manifest.files), *folders])


def _move_in(staging: Path, home: Home) -> None:
    for name in _RESTORED:
        if (staging / name).exists():
            (staging / name).rename(home.root / name)
            flush(home.root)
