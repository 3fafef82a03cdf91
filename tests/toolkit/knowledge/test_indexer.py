import subprocess
import sys
import threading

import psutil
import pytest

from myriad_toolkit.knowledge import base_file, indexer_process
from myriad_toolkit.knowledge.base_file import DocumentVersion
from myriad_toolkit.knowledge.indexer import ReadingLimits
from tests.servers import eventually
from tests.toolkit.knowledge import sites
from tests.toolkit.knowledge.documents import pdf, write


def readers(parent=None):
    def is_reader(process):
        try:
            return "myriad_toolkit.knowledge.indexer_process" in process.cmdline()
        except psutil.Error:
            return False

    return list(filter(is_reader, psutil.Process(parent).children()))


@pytest.mark.parametrize(
    ("limits", "name", "make", "cause"),
    [
        (
            ReadingLimits(1, 0),
            "a.pdf",
            lambda: pdf(*"abcdefgh", drawing=b"q Q " * 10**6),
            "limit of 1 s",
        ),
        (
            ReadingLimits(memory_bytes=250 * 10**6),
            "a.jsonl",
            lambda: f"[{'{},' * 5 * 10**6}0]",
            "memory",
        ),
    ],
)
def test_a_document_past_a_limit_is_skipped_and_the_next_is_read(
    tmp_path, limits, name, make, cause
):
    docs = write(tmp_path / "docs", {name: make(), "z.txt": "fine"})
    with sites.running(tmp_path / "knowledge", limits) as site, site.client() as client:
        indexed = client.knowledge.add("kb", docs, vectors=False)
    assert indexed.added == ["docs/z.txt"]
    assert cause in indexed.skipped[0].problem
    assert not readers()


def test_a_reader_killed_halfway_loses_nothing_and_an_idle_one_ends(tmp_path):
    docs = write(tmp_path / "docs", {"a.jsonl": '"old"'})
    with sites.running(tmp_path / "kb", ReadingLimits(idle_s=0.1)) as site, site.client() as client:
        client.knowledge.add("kb", docs, vectors=False)
        eventually(lambda: not readers())
        write(docs, {"a.jsonl": '"new"\n' * 400_000})
        adding = threading.Thread(target=lambda: client.knowledge.add("kb", docs, vectors=False))
        adding.start()
        log = site.folder / "default@kb.db-wal"
        eventually(lambda: readers() and any(f.path == str(log) for f in readers()[0].open_files()))
        eventually(lambda: log.stat().st_size > 10**5)
        assert [each.text for each in client.knowledge.search("kb", "old new")] == ["old"]
        readers()[0].kill()
        adding.join()
        assert [each.text for each in client.knowledge.search("kb", "old new")] == ["old"]
        [document] = client.knowledge.documents("kb")
        assert (document.digest, "tries again" in document.problem) == ("", True)


def test_a_busy_reader_ends_with_its_server(tmp_path):
    base_file.create(tmp_path / "a.db")
    script = """
import asyncio, pathlib, sys
from myriad_toolkit.knowledge.indexer import DocumentVersion, Indexer, ReadingLimits
content, path = b'"new"\\n' * 400_000, pathlib.Path(sys.argv[1])
version = DocumentVersion("a.jsonl", "", "", len(content))
asyncio.run(Indexer(ReadingLimits()).index(path, version, content))
"""
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "a.db"]) as server:
        eventually((tmp_path / "a.db-wal").exists)
        [reader] = readers(server.pid)
        server.kill()
    eventually(lambda: not _is_alive(reader))
    with base_file.transaction(tmp_path / "a.db") as file:
        assert file.totals()["passages"] == 0


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("setting", "value", "name", "cause"),
    [
        ("myriad_toolkit.extras.find_spec", lambda _: None, "a.pdf", "`apps` extra"),
        ("myriad_toolkit.knowledge.base_file.MOST_PASSAGES", 1, "a.jsonl", "at most 1 passages"),
    ],
)
def test_what_may_work_later_is_sent_again(tmp_path, monkeypatch, setting, value, name, cause):
    monkeypatch.setattr(setting, value)
    base_file.create(path := tmp_path / "a.db")
    indexer_process.index(path, DocumentVersion(name, "", "sha256:0", 7), b'"a"\n"b"')
    with base_file.transaction(path) as file:
        document = file.document(name)
    assert (document["digest"], document["passages"]) == ("", 0)
    assert cause in document["problem"]
