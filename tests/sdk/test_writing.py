import pytest

from myriad.errors import InvalidInput
from myriad.files.writing import replacing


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
