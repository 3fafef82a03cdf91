import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from myriad.client import knowledge_calls as calls
from myriad.errors import Conflict, InvalidInput, NotFound, PermissionDenied
from tests.toolkit.knowledge.documents import pdf, word, write


def sources(knowledge, base="kb"):
    return sorted(document.source for document in knowledge.documents(base))


def found(knowledge, query, base="kb"):
    return [passage.source for passage in knowledge.search(base, query)]


def test_bad_documents_are_named_and_the_rest_are_indexed(knowledge, tmp_path):
    good = {"a.md": "# Apples", "sub/b.pdf": pdf("x", "Bananas"), "c.docx": word("Cherries")}
    bad = {"cut.pdf": pdf("x")[:99], "empty.txt": " \n", "scan.pdf": pdf(None)}
    other = {"logo.png": b"\x89PNG", ".git/x.md": "Hidden", "~$c.docx": b"lock"}
    docs = write(tmp_path / "docs", good | bad | other)
    os.mkfifo(docs / "pipe.txt")
    (docs / "loop").symlink_to(docs)
    (docs / "link.md").symlink_to(docs / "nowhere")
    with (docs / "huge.txt").open("wb") as file:
        file.truncate(10**10)
    for outcome in ("added", "unchanged"):
        indexed = knowledge.add("kb", docs, vectors=False)
        assert getattr(indexed, outcome) == ["docs/a.md", "docs/c.docx", "docs/sub/b.pdf"]
        assert indexed.ignored == ["docs/logo.png"]
        assert [(each.source[5:], each.problem[:5]) for each in indexed.skipped] == [
            ("cut.pdf", "Broke"),
            ("empty.txt", "Empty"),
            ("huge.txt", "Large"),
            ("link.md", "No su"),
            ("pipe.txt", "Not a"),
            ("scan.pdf", "Scann"),
        ]
    [passage] = knowledge.search("kb", "banana")
    assert (passage.source, passage.place, passage.text) == ("docs/sub/b.pdf", "page 2", "Bananas")


def test_scanned_pages_are_named_at_each_add_until_they_have_text(knowledge, tmp_path):
    docs = write(tmp_path / "docs", {"a.pdf": pdf("Apples", None)})
    for _ in range(2):
        [partial] = knowledge.add("kb", docs, vectors=False).partly_read
        assert (partial.source, "no text: 2." in partial.problem) == ("docs/a.pdf", True)
    write(docs, {"a.pdf": pdf("Apples", "Pears")})
    assert knowledge.add("kb", docs, vectors=False).partly_read == []


def test_adding_again_sends_and_embeds_only_what_changed(site, knowledge, tmp_path, monkeypatch):
    files = {
        "a.md": "# One\nkept\n# Two\nstale",
        "b.txt": "same",
        "c.txt": "gone",
        "d.txt": "moved",
    }
    docs = write(tmp_path / "docs", files | {"bad.pdf": "no"})
    assert knowledge.add("kb", docs, embedder="bag").embedded == 5
    assert found(knowledge, "gone")[0] == "docs/c.txt"
    write(docs, {"a.md": "# One\nkept\n# Two\nfresh"})
    (docs / "c.txt").unlink()
    (docs / "d.txt").rename(docs / "e.txt")
    sent, add = [], calls.add
    monkeypatch.setattr(calls, "add", lambda *given: sent.extend(given[2]) or add(*given))
    site.gateway.heard.clear()

    again = knowledge.add("kb", docs)

    assert [each["source"] for each in sent] == ["docs/a.md", "docs/e.txt"]
    assert site.gateway.heard == [("default", "Two\nTwo\n\nfresh")]
    assert (again.added, again.updated) == (["docs/e.txt"], ["docs/a.md"])
    assert (again.unchanged, again.deleted) == (["docs/b.txt"], ["docs/c.txt", "docs/d.txt"])
    texts = {passage.text for passage in knowledge.search("kb", "stale gone", 100)}
    assert texts == {"One\n\nkept", "Two\n\nfresh", "same", "moved"}


def test_files_of_one_name_never_overwrite_each_other(knowledge, tmp_path):
    places = [
        "x/docs/README.md",
        "y/docs/README.md",
        "wiki/README.md",
        "p/README.md",
        "q/README.md",
    ]
    write(tmp_path, {place: place.split("/")[0] for place in places})
    paths = ["x/docs", "y/docs", "wiki", "p/README.md", "q/README.md"]
    for path in paths:
        knowledge.add("kb", tmp_path / path, vectors=False)
    names = ["README.md", "docs/README.md", "q/README.md", "wiki/README.md", "y/docs/README.md"]
    assert sources(knowledge) == names
    everything = [tmp_path / path for path in paths]
    assert knowledge.add("kb", everything[::-1], vectors=False).unchanged == names
    assert knowledge.add("at-once", everything, vectors=False).added == names


def test_a_file_is_known_however_it_is_reached(knowledge, tmp_path, monkeypatch):
    docs = write(tmp_path / "docs", {"sub/a.md": "one", "b.md": "two"})
    knowledge.add("kb", docs, vectors=False)
    monkeypatch.chdir(docs / "sub")
    for path in (".", "a.md", "../sub/"):
        again = knowledge.add("kb", path, vectors=False)
        assert (again.unchanged, again.deleted) == (["docs/sub/a.md"], [])


def test_a_moved_folder_takes_its_old_place(knowledge, tmp_path):
    docs = write(tmp_path / "old" / "docs", {"a.md": "one", "b.md": "two"})
    knowledge.add("kb", docs, vectors=False)
    docs = shutil.move(docs, tmp_path / "docs")
    assert knowledge.add("kb", docs, vectors=False).unchanged == ["docs/a.md", "docs/b.md"]
    (docs / "a.md").unlink()
    assert knowledge.add("kb", docs, vectors=False).deleted == ["docs/a.md"]


@pytest.mark.parametrize("place", ["home", "other-home"])
def test_another_machines_documents_stay_unless_pruned(knowledge, tmp_path, monkeypatch, place):
    def add(host, home, files, **options):
        monkeypatch.setattr("socket.gethostname", lambda: host)
        docs = write(tmp_path / home / "docs", files)
        indexed = knowledge.add("kb", docs, vectors=False, **options)
        shutil.rmtree(docs)
        return indexed

    add("one", "home", {"a.md": "apples", "b.md": "beans", "c.md": "shared"})
    second = add("two", place, {"a.md": "pears", "c.md": "shared"})
    assert (second.added, second.unchanged) == ([f"{place}/docs/a.md"], ["docs/c.md"])
    assert (second.updated, second.deleted) == ([], [])
    assert "1 document from another machine, such as docs/a.md" in second.notice
    assert [each.source for each in knowledge.search("kb", "apples")] == ["docs/a.md"]

    again = add("two", place, {"a.md": "plums", "c.md": "shared"})
    assert (again.updated, again.notice) == ([f"{place}/docs/a.md"], "")
    assert add("three", place, {"a.md": "figs"}, prune=True).updated == ["docs/a.md"]
    assert sources(knowledge) == ["docs/a.md"]


def test_an_origin_without_a_host_is_of_this_machine(site, knowledge, tmp_path):
    docs = write(tmp_path / "docs", {"a.md": "edited"})
    as_released = [
        {"source": f"docs/{name}", "origin": (docs / name).as_uri(), "content": name.encode()}
        for name in ("a.md", "b.md")
    ]
    with site.client() as client:
        client._transport.send(calls.add("kb", None, as_released))
    again = knowledge.add("kb", docs, vectors=False)
    assert (again.updated, again.deleted) == (["docs/a.md"], ["docs/b.md"])


def test_a_renamed_folder_or_file_leaves_no_twin_but_a_copy_does(knowledge, tmp_path):
    write(tmp_path, {"docs/a.md": "one", "b.md": "two", "c.md": "three"})
    knowledge.add("kb", tmp_path.iterdir(), embedder="bag")
    (tmp_path / "docs").rename(tmp_path / "manuals")
    (tmp_path / "b.md").rename(tmp_path / "d.md")
    shutil.copy(tmp_path / "c.md", tmp_path / "e.md")
    again = knowledge.add("kb", [tmp_path / name for name in ("manuals", "d.md", "e.md")])
    assert (again.deleted, again.embedded) == (["b.md", "docs/a.md"], 0)
    assert sources(knowledge) == ["c.md", "d.md", "e.md", "manuals/a.md"]


def test_pruning_and_removing(knowledge, tmp_path):
    write(tmp_path, {"a/1.md": "one", "ab/2.md": "two", "ab/3.md": "three", "c/4.md": "four"})
    (tmp_path / "empty").mkdir()
    knowledge.add("kb", [tmp_path / name for name in ("a", "ab", "c")], vectors=False)
    with pytest.raises(InvalidInput, match="no documents"):
        knowledge.add("kb", tmp_path / "empty", prune=True)
    with pytest.raises(NotFound, match=r"Did you mean 'c/4\.md'"):
        knowledge.delete_documents("kb", ["a", "c/4.mdd"])
    assert knowledge.delete_documents("kb", "a") == ["a/1.md"]
    assert knowledge.add("kb", tmp_path / "c", prune=True).deleted == ["ab/2.md", "ab/3.md"]
    assert knowledge.delete("kb").passages == 1
    assert knowledge.list() == []
    with pytest.raises(NotFound):
        knowledge.search("kb", "four")


def test_a_document_that_breaks_keeps_its_passages_and_one_emptied_does_not(knowledge, tmp_path):
    docs = write(tmp_path / "docs", {"a.jsonl": '{"a": "apple"}', "b.txt": "banana"})
    knowledge.add("kb", docs, vectors=False)
    write(docs, {"a.jsonl": '{"a": "cherry"}\n{', "b.txt": ""})
    assert "earlier version stays" in knowledge.add("kb", docs, vectors=False).skipped[0].problem
    assert [p.text for p in knowledge.search("kb", "apple banana cherry")] == ["a: apple"]


def test_many_documents_large_ones_and_odd_names(site, knowledge, tmp_path):
    files = {f"{number}.txt": f"item{number}" for number in range(210)}
    files |= {"large.html": f"<!-- {'x' * 5_000_000} -->needle", "a\n\udcff%20.md": "odd"}
    docs = write(tmp_path / "docs", files)
    assert len(knowledge.add("kb", docs, vectors=False).added) == 212
    assert found(knowledge, "odd") == ["docs/a\ufffd\ufffd%20.md"]
    assert found(knowledge, "needle") == ["docs/large.html"]
    assert not list(site.folder.glob("uploads/*/*"))
    assert len(knowledge.add("kb", docs, vectors=False).unchanged) == 212
    for path in docs.iterdir():
        path.unlink()
    assert len(knowledge.add("kb", docs, vectors=False).deleted) == 212
    assert found(knowledge, "needle") == []


def test_an_upload_must_be_whole_and_within_the_limit(site):
    digest = f"sha256:{'0' * 64}"
    with site.client() as client:
        send = client._transport.send
        for bad in (("../../x", 0), (digest, 5), (digest, -1), (digest, 10**9)):
            with pytest.raises(InvalidInput):
                send(calls.upload(None, *bad, b"data"))
        send(calls.upload(None, digest, 0, b"data"))
        with pytest.raises(Conflict, match="No whole upload"):
            send(calls.add("kb", None, [{"source": "a.txt", "digest": digest}]))


@pytest.mark.parametrize("name", ["", "../x", "a/b", ".", "a@b", "x" * 64, "𠀀" * 63, "a\n"])
def test_a_bases_name_is_safe_as_a_path(site, knowledge, tmp_path, name):
    with pytest.raises(InvalidInput, match="base"):
        knowledge.add(name, write(tmp_path, {"a.md": "one"}), vectors=False)
    assert not list(site.folder.parent.rglob("*.db"))


def test_a_missing_path_changes_nothing(knowledge, tmp_path):
    with pytest.raises(InvalidInput, match="No such file"):
        knowledge.add("kb", [write(tmp_path, {"a.md": "one"}), tmp_path / "typo"])
    assert knowledge.list() == []


def test_roles_and_tenants(site, knowledge, tmp_path):
    docs = write(tmp_path / "docs", {"a.md": "secret"})
    with site.client("vision") as owner, site.client("vision", "viewer") as viewer:
        owner.knowledge.add("知识", docs, embedder="bag")
        assert found(viewer.knowledge, "secret", "知识") == ["docs/a.md"]
        assert {tenant for tenant, _ in site.gateway.heard} == {"vision"}
        for change in (
            lambda: viewer.knowledge.add("知识", docs),
            lambda: viewer.knowledge.delete("知识"),
            lambda: viewer.knowledge.delete_documents("知识", "docs"),
            lambda: knowledge.search("知识", "secret", tenant="vision"),
        ):
            with pytest.raises(PermissionDenied):
                change()
    assert knowledge.list() == []
    with pytest.raises(NotFound):
        knowledge.search("知识", "secret")
    with site.client(role="admin") as admin:
        assert [base.name for base in admin.knowledge.list(tenant="vision")] == ["知识"]
        with pytest.raises(NotFound, match="Unknown tenant"):
            admin.knowledge.list(tenant="*")


def test_a_backup_is_a_whole_base_and_a_newer_or_damaged_file_is_refused(site, knowledge, tmp_path):
    docs = write(tmp_path, {"a.md": "apple"})
    knowledge.add("kb", docs, embedder="bag")
    with (
        closing(sqlite3.connect(site.folder / "default@kb.db")) as original,
        closing(sqlite3.connect(site.folder / "default@copy.db")) as copy,
    ):
        original.backup(copy)
        original.execute("PRAGMA user_version = 99")
    (site.folder / "default@torn.db").write_text("not a database " * 99)
    for use in (lambda: knowledge.search("kb", "apple"), lambda: knowledge.add("kb", docs)):
        with pytest.raises(Conflict, match="newer Myriad"):
            use()
    assert [bool(base.problem) for base in knowledge.list()] == [False, True, True]
    passages = knowledge.search("copy", "apple")
    assert (len(passages), passages.notice) == (1, "")
    assert knowledge.delete("torn").name == "torn"
