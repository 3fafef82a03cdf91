import os

import pytest

from myriad_kernel.drivers.node.files import tree


@pytest.mark.parametrize("entries_before", [1, 2, 3, 4])
def test_a_walk_lists_nothing_from_where_a_swapped_folder_leads(tmp_path, entries_before):
    for path in ("job/a/b/one", "job/a/c/two", "outside/b/secret", "outside/c/secret"):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).touch()
    walk = tree.walk(tmp_path / "job")
    seen = [next(walk)[0] for _ in range(entries_before)]
    (tmp_path / "job/a").rename(tmp_path / "aside")
    (tmp_path / "job/a").symlink_to(tmp_path / "outside")
    seen += [name for name, _ in walk]
    assert set(seen) <= {"a", "a/b", "a/b/one", "a/c", "a/c/two"}


def test_only_a_plain_file_that_no_link_leads_to_is_opened(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("kept")
    (tmp_path / "link").symlink_to("folder")
    (tmp_path / "folder/link").symlink_to("file")
    os.mkfifo(tmp_path / "pipe")
    with tree.open_file(tmp_path, "folder/file") as file:
        assert file.read() == b"kept"
    for name in ("link/file", "folder/link", "folder", "pipe", "none/file"):
        assert tree.open_file(tmp_path, name) is None
