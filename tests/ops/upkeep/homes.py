"""Homes with no server, made by the real stores."""

import hashlib
import json
import sqlite3
import zipfile
from contextlib import closing

from myriad.home import Home
from myriad_kernel.store.database import open_database
from myriad_modelbuilder import store as modelbuilder_store
from myriad_ops.upkeep.archive import MANIFEST
from myriad_toolkit import store as toolkit_store


def new_home(folder):
    home = Home(folder)
    write(home.token_file, "myriad_secret\n")
    engine = open_database(home.database)
    modelbuilder_store.migrate(engine)
    toolkit_store.migrate(engine)
    engine.dispose()
    return home


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def sql(database, statement, *parameters):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def add_blob(home, text):
    """In the registry's order: the file, and then its row."""
    blob = write(home.registry_folder / "blobs" / hashlib.sha256(text.encode()).hexdigest(), text)
    sql(home.database, "INSERT INTO registry_files VALUES ('a', ?, 1, 0)", f"sha256:{blob.name}")
    return blob


def remove_blob(home, blob):
    sql(home.database, "DELETE FROM registry_files WHERE digest = ?", f"sha256:{blob.name}")
    blob.unlink()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def rewritten(backup, files=None, **heading):
    """A backup whose manifest agrees with other files, as a careful forger would make it."""
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | (files or {})
    manifest = json.loads(members.pop(MANIFEST)) | heading
    manifest["files"] = {
        name: {"sha256": hashlib.sha256(data).hexdigest(), "size_bytes": len(data)}
        for name, data in members.items()
    }
    return zipped(backup.with_name("rewritten.zip"), members | {MANIFEST: json.dumps(manifest)})


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path
