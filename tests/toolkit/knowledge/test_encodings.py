import sqlite3
from contextlib import closing

from tests.toolkit.knowledge.documents import write

KOREAN = "출장 규정\n\n택시 비용은 팀장이 승인합니다."
STRAY = "# Congés\n\nIt".encode() + b"\x92s final."


def test_a_legacy_document_is_read_named_and_read_again_in_a_given_encoding(knowledge, tmp_path):
    files = {"ko.txt": KOREAN.encode("cp949"), "fr.txt": "Congés"}
    folder = write(tmp_path / "docs", files)
    assert knowledge.add("docs", folder, vectors=False).encodings == {"docs/ko.txt": "cp949"}
    assert knowledge.search("docs", "출장")[0].text == KOREAN

    again = knowledge.add("docs", folder, vectors=False, encoding="Latin1")

    assert (again.updated, again.unchanged) == (["docs/ko.txt"], ["docs/fr.txt"])
    assert [each.encoding for each in knowledge.documents("docs")] == ["", "iso8859-1"]
    assert not knowledge.search("docs", "출장")
    assert knowledge.add("docs", folder, vectors=False).encodings == {"docs/ko.txt": "iso8859-1"}


def test_a_wrong_encoding_names_the_line_and_does_not_stick(knowledge, tmp_path):
    folder = write(tmp_path / "docs", {"a.md": STRAY})
    (skipped,) = knowledge.add("docs", folder, vectors=False, encoding="utf-8").skipped
    assert "Line 3 has the byte 0x92" in skipped.problem
    assert knowledge.add("docs", folder, vectors=False).encodings == {"docs/a.md": "cp1252"}


def test_what_the_first_release_indexed_is_searched_and_then_read_again(site, knowledge, tmp_path):
    folder = write(tmp_path / "docs", {"ko.txt": KOREAN.encode("cp949")})
    knowledge.add("docs", folder, vectors=False, encoding="latin-1")
    with closing(sqlite3.connect(site.folder / "default@docs.db")) as file:
        file.executescript(
            "ALTER TABLE documents DROP encoding; ALTER TABLE documents DROP outdated;"
            "PRAGMA user_version = 1"
        )
    assert knowledge.search("docs", "ko") and knowledge.documents("docs")[0].outdated

    assert knowledge.add("docs", folder, vectors=False).updated == ["docs/ko.txt"]

    assert knowledge.search("docs", "출장")[0].text == KOREAN
    assert knowledge.add("docs", folder, vectors=False).unchanged == ["docs/ko.txt"]
