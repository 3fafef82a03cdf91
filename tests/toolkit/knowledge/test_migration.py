import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

from myriad_toolkit.knowledge.terms import postings, query_weights

HOME = Path(__file__).parents[2] / "release/0.1.0/home.tar.gz"


def test_a_base_of_the_first_release_matches_words_whose_stems_differ(site, knowledge):
    """It stored "days" as Porter's "dai", which no query gives."""
    site.folder.mkdir(exist_ok=True)
    with tarfile.open(HOME) as home:
        for name in ("default@notes.db", "default@notes.db-wal"):
            (site.folder / name).write_bytes(home.extractfile(f"home/knowledge/{name}").read())

    def stored(column):
        with closing(sqlite3.connect(site.folder / "default@notes.db")) as file:
            return file.execute(f"SELECT {column} FROM passages ORDER BY id").fetchall()

    before = stored("place, context, text, vector")
    assert [each.text[-8:] for each in knowledge.search("notes", "day")] == ["25 days."]
    assert {each.source for each in knowledge.search("notes", "office")} == {"notes/offices.csv"}
    assert "证明" in knowledge.search("notes", "病假")[0].text
    assert stored("place, context, text, vector") == before


def test_the_stems_are_those_that_bases_have_stored():
    """If a release of Snowball changes one, stored bases need a migration."""
    stems = {"days": "day", "skies": "sky", "generously": "generous", "policies": "polici"}
    stems |= {"universities": "universiti", "organization": "organiz", "added": "add"}
    for word, stem in stems.items():
        assert query_weights(word) == query_weights(stem)
    assert postings("", "", "generous") != postings("", "", "general")
