"""A base's SQLite file, which is consistent after every transaction. Every call blocks."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from myriad.errors import Conflict, NotFound
from myriad.knowledge import MOST_DOCUMENTS
from myriad_kernel.store.disk import network_mount
from myriad_toolkit.knowledge.terms import postings

VERSION = 3
MOST_PASSAGES = 500_000
# Searches hold passages in memory by blocks of consecutive ids. A block's stamp changes with
# anything in it, so a small change to a large base costs one block's reading.
BLOCK_PASSAGES = 4096

_BUSY_S = 30.0
_STAMP = f"REPLACE INTO blocks VALUES (%s.id / {BLOCK_PASSAGES}, random())"
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL; -- So that deleting documents frees the tenant's storage.
BEGIN;
CREATE TABLE embedder (name TEXT NOT NULL, version TEXT NOT NULL, knows_chinese INTEGER NOT NULL);
CREATE TABLE documents (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL DEFAULT '',
    digest TEXT NOT NULL DEFAULT '',
    size_bytes INTEGER NOT NULL DEFAULT 0,
    passages INTEGER NOT NULL DEFAULT 0,
    problem TEXT NOT NULL DEFAULT '',
    notice TEXT NOT NULL DEFAULT '',
    updated_unix_s REAL NOT NULL DEFAULT 0,
    encoding TEXT NOT NULL DEFAULT '',
    outdated INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE passages (
    id INTEGER PRIMARY KEY,
    document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    place TEXT NOT NULL,
    context TEXT NOT NULL,
    text TEXT NOT NULL,
    digest BLOB NOT NULL, -- Of the context and the text, which are what is embedded.
    postings BLOB NOT NULL,
    vector BLOB -- Little-endian 32-bit floats, of length 1.
);
CREATE INDEX passages_by_document ON passages (document);
CREATE INDEX passages_embedded ON passages (digest) WHERE vector IS NOT NULL;
CREATE INDEX passages_to_embed ON passages (digest) WHERE vector IS NULL;
CREATE TABLE blocks (number INTEGER PRIMARY KEY, stamp INTEGER NOT NULL);
CREATE TRIGGER added AFTER INSERT ON passages BEGIN {_STAMP % "new"}; END;
CREATE TRIGGER changed AFTER UPDATE ON passages BEGIN {_STAMP % "new"}; END;
CREATE TRIGGER deleted AFTER DELETE ON passages BEGIN {_STAMP % "old"}; END;
PRAGMA user_version = {VERSION};
COMMIT;
"""
# The statements that take a file from each version to the next.
_MIGRATIONS = {
    1: (
        "ALTER TABLE documents ADD encoding TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE documents ADD outdated INTEGER NOT NULL DEFAULT 0",
        # Their tables and encodings may have been misread.
        "UPDATE documents SET outdated = 1",
    ),
    # From Porter's stems to Snowball's.
    2: (
        "UPDATE passages SET postings"
        " = postings((SELECT source FROM documents WHERE id = document), context, text)",
    ),
}
# Migrating a large base takes longer than SQLite lets another thread wait.
_MIGRATING = threading.Lock()


class EmbedderRecord(NamedTuple):
    name: str
    version: str
    knows_chinese: bool


class NewPassage(NamedTuple):
    place: str
    context: str
    text: str
    postings: bytes


@dataclass(frozen=True)
class DocumentVersion:
    """One version of a document."""

    source: str
    origin: str
    digest: str
    size_bytes: int
    # The one to read it in, if it is text that is not Unicode.
    encoding: str = ""
    # Whether its passages remain an earlier release's.
    outdated: bool = False


class BaseFull(Conflict):
    reason = "KNOWLEDGE_BASE_FULL"


def create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db:
        db.executescript(_SCHEMA)
        db.execute(f"PRAGMA journal_mode = {_journal_mode(path.parent)}")
    draft.rename(path)


def suit_disk(folder: Path) -> None:
    """For bases that may have been copied from another kind of disk, while nothing uses them."""
    for path in folder.glob("*.db"):
        # A damaged base is reported when it is used.
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as db:
            if (mode := _journal_mode(folder)) == "DELETE":
                db.execute("PRAGMA locking_mode = EXCLUSIVE")  # Folds a log in with no sharing.
            db.execute(f"PRAGMA journal_mode = {mode}")


def _journal_mode(folder: Path) -> str:
    """A rollback journal needs only locks, at the price that searches wait for each write."""
    return "DELETE" if network_mount(folder) else "WAL"


def delete(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


@contextmanager
def transaction(path: Path, writes: bool = False) -> Iterator["BaseFile"]:
    try:
        uri = f"{path.as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, _BUSY_S, uri=True, isolation_level=None)) as db:
            db.execute("PRAGMA foreign_keys = ON")
            if _version(db) != VERSION:
                with _MIGRATING:
                    _migrate(path, db)
            db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield BaseFile(db)
            db.commit()
    except sqlite3.DatabaseError as error:
        if not path.exists():
            raise NotFound("The base has been deleted.", "KNOWLEDGE_BASE_NOT_FOUND") from None
        raise Conflict(f"Cannot use {path.name}: {error}.", "KNOWLEDGE_BASE_UNUSABLE") from None


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(path: Path, db: sqlite3.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")
    if (version := _version(db)) > VERSION:
        raise Conflict(
            f"{path.name} was written by a newer Myriad: its version is {version}, and this one "
            f"reads {VERSION}. Upgrade, or restore a backup.",
            "KNOWLEDGE_BASE_TOO_NEW",
        )
    db.create_function("postings", 3, postings)
    for step in range(max(version, 1), VERSION):
        for statement in _MIGRATIONS[step]:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {VERSION}")
    db.commit()


class BaseFile:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def totals(self) -> dict[str, Any]:
        [totals] = self._records(
            "SELECT count(nullif(passages, 0)) AS documents, ifnull(sum(passages), 0) AS passages,"
            " ifnull(max(updated_unix_s), 0) AS updated_unix_s FROM documents"
        )
        lacking = self._value("SELECT count(*) FROM passages WHERE vector IS NULL")
        name, version, _ = self.embedder() or ("", "", False)
        return totals | {
            "embedded_passages": totals["passages"] - lacking,
            "embedder": name,
            "embedder_version": version,
            "size_bytes": self._value("PRAGMA page_count") * self._value("PRAGMA page_size"),
        }

    def document(self, source: str) -> dict[str, Any] | None:
        return next(iter(self._records("SELECT * FROM documents WHERE source = ?", source)), None)

    def documents(self, after: int, most: int) -> list[dict[str, Any]]:
        return self._records(
            "SELECT * FROM documents WHERE id > ? ORDER BY id LIMIT ?", after, most
        )

    def record_version(self, version: DocumentVersion, problem: str) -> int:
        """Record a document's latest version, leaving its passages. Returns its id."""
        is_new = not self.document(version.source)
        if is_new and self._value("SELECT count(*) FROM documents") >= MOST_DOCUMENTS:
            raise BaseFull(f"A base holds at most {MOST_DOCUMENTS:,} documents.")
        [(document,)] = self._db.execute(
            "INSERT INTO documents (source, origin, digest, size_bytes, problem, updated_unix_s)"
            " VALUES (:source, :origin, :digest, :size_bytes, :problem, :now) ON CONFLICT DO UPDATE"
            " SET (origin, digest, size_bytes, problem, updated_unix_s, outdated)"
            " = (:origin, :digest, :size_bytes, :problem, :now, :outdated) RETURNING id",
            asdict(version) | {"problem": problem, "now": time.time()},
        )
        return int(document)

    def replace_passages(self, document: int, passages: Iterable[NewPassage]) -> int:
        """Each takes the vector of any passage with its words, so the old ones go last."""
        newest = self._value("SELECT ifnull(max(id), 0) FROM passages")
        count = self._db.executemany(
            "INSERT INTO passages VALUES (NULL, ?1, ?2, ?3, ?4, ?6, ?5,"
            " (SELECT vector FROM passages WHERE digest = ?6 AND vector IS NOT NULL))",
            ((document, *each, _digest(each)) for each in passages),
        ).rowcount
        self._db.execute("DELETE FROM passages WHERE document = ? AND id <= ?", (document, newest))
        self._db.execute("UPDATE documents SET passages = ? WHERE id = ?", (count, document))
        # Counting is slow, and there are no more passages than ids.
        if newest + count > MOST_PASSAGES and self.totals()["passages"] > MOST_PASSAGES:
            raise BaseFull(f"A base holds at most {MOST_PASSAGES:,} passages.")
        return count

    def set_read_report(self, document: int, notice: str, encoding: str) -> None:
        update = "UPDATE documents SET notice = ?, encoding = ? WHERE id = ?"
        self._db.execute(update, (notice, encoding, document))

    def delete_documents(self, sources: Sequence[str]) -> list[str]:
        deletion = "DELETE FROM documents WHERE source = ?"
        return [source for source in sources if self._db.execute(deletion, [source]).rowcount]

    def embedder(self) -> EmbedderRecord | None:
        row = self._db.execute("SELECT * FROM embedder").fetchone()
        return EmbedderRecord(row[0], row[1], bool(row[2])) if row else None

    def set_embedder(self, embedder: EmbedderRecord) -> None:
        former = self.embedder()
        if former and former.version != embedder.version:
            self._db.execute("UPDATE passages SET vector = NULL WHERE vector IS NOT NULL")
        self._db.execute("DELETE FROM embedder")
        self._db.execute("INSERT INTO embedder VALUES (?, ?, ?)", embedder)

    def vector_bytes(self) -> int | None:
        query = "SELECT (SELECT length(vector) FROM passages WHERE vector IS NOT NULL)"
        return self._value(query) or None

    def texts_to_embed(self, most: int) -> dict[bytes, str]:
        """By digest."""
        query = "SELECT digest, context, text FROM passages WHERE vector IS NULL GROUP BY 1 LIMIT ?"
        rows = self._db.execute(query, [most])
        return {digest: f"{context}\n{text}".lstrip() for digest, context, text in rows}

    def set_vectors(self, by_digest: Mapping[bytes, bytes]) -> int:
        update = "UPDATE passages SET vector = ?2 WHERE digest = ?1 AND vector IS NULL"
        return self._db.executemany(update, by_digest.items()).rowcount

    def stamps(self) -> list[tuple[int, int]]:
        """Each block's number and stamp."""
        return self._db.execute("SELECT number, stamp FROM blocks ORDER BY 1").fetchall()

    def block(self, number: int) -> list[tuple[int, bytes, bytes | None]]:
        """Each passage's id, postings and vector."""
        query = "SELECT id, postings, vector FROM passages WHERE id >= ?1 AND id < ?1 + ?2"
        return self._db.execute(query, (number * BLOCK_PASSAGES, BLOCK_PASSAGES)).fetchall()

    def vectors(self, passage_ids: Sequence[int]) -> bytes:
        query = "SELECT vector FROM passages WHERE id = ?"
        return b"".join(self._db.execute(query, [each]).fetchone()[0] for each in passage_ids)

    def passage(self, passage_id: int) -> dict[str, Any]:
        return self._records(
            "SELECT source, place, text FROM passages JOIN documents ON documents.id = document"
            " WHERE passages.id = ?",
            passage_id,
        )[0]

    def _value(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _records(self, query: str, *parameters: object) -> list[dict[str, Any]]:
        cursor = self._db.execute(query, parameters)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]


def _digest(passage: NewPassage) -> bytes:
    return hashlib.sha256(f"{passage.context}\n{passage.text}".encode()).digest()[:16]
