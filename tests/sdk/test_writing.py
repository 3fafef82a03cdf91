import io

import pytest

from myriad.errors import InvalidInput
from myriad.files.csv_writing import guarded, unguarded, write_csv
from myriad.files.writing import replacing


def test_formulas_stay_text_and_numbers_stay_numbers():
    file = io.StringIO()
    write_csv(file, ["=name", "n"], [["=1+1", -2.5], ["@x, y", 3.0], ["<script>", None]])
    assert file.getvalue() == "'=name,n\n'=1+1,-2.5\n\"'@x, y\",3\n<script>,\n"


@pytest.mark.parametrize("text", ["=1", "'=1", "''-1", " =1", "\tx", "'x", "x=1", ""])
def test_the_guard_can_be_undone(text):
    assert unguarded(guarded(text)) == text
    assert not guarded(text).lstrip().startswith(("=", "-"))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write("new")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="No such file"), replacing(tmp_path / "no" / "out.csv"):
        pass
