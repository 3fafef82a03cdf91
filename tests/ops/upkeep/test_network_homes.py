from contextlib import nullcontext
from types import SimpleNamespace

import psutil
import pytest
from typer.testing import CliRunner

from myriad import InvalidInput
from myriad.home import Home
from myriad_kernel.store.postgres import parse_url
from myriad_ops.cli.app import build_app
from myriad_ops.upkeep.backup import back_up
from myriad_ops.upkeep.restore import restore
from myriad_toolkit.knowledge import base_file
from tests.databases import postgres
from tests.ops.upkeep.homes import new_home, sql


@pytest.fixture
def mount(monkeypatch):
    """Adds to the system's table of mounts, as this process reads it."""
    table = psutil.disk_partitions(all=True)
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    return lambda path, kind: table.append(SimpleNamespace(mountpoint=str(path), fstype=kind))


@pytest.fixture
def backup(tmp_path):
    back_up(new_home(tmp_path / "old"), file := tmp_path / "backup.zip")
    return file


@pytest.mark.parametrize("kind", ["nfs", "nfs4", "cifs", "lustre", "fuse.sshfs"])
def test_up_and_restore_refuse_it_and_write_nothing(tmp_path, mount, backup, monkeypatch, kind):
    (share := tmp_path / "share").mkdir()
    (tmp_path / "link").symlink_to(share)
    mount(share, "autofs")
    mount(share, kind)
    monkeypatch.setenv("MYRIAD_HOME", str(tmp_path / "link/me/.myriad"))
    monkeypatch.setattr("myriad_ops.server.assembly.configure_logs", lambda: None)
    monkeypatch.setattr("myriad_ops.server.solvers.forked_solvers", nullcontext)
    for arguments in (["up", "--port=0", "--http-port=0"], ["restore", str(backup)]):
        error = CliRunner().invoke(build_app(arguments[0]), arguments).exception
        assert isinstance(error, InvalidInput) and error.reason == "HOME_ON_NETWORK"
        assert f"({kind}, mounted at {share})" in str(error) and "MYRIAD_HOME" in str(error)
    assert list(share.iterdir()) == []


def test_a_home_can_move_off_one_to_a_local_disk_within_or_beside_it(tmp_path, mount):
    home = new_home(tmp_path / "share/home")
    mount(tmp_path / "share", "nfs4")
    mount(tmp_path / "share/disk", "ext4")
    back_up(home, file := tmp_path / "share/backup.zip")
    for local in (Home(tmp_path / "share/disk/home"), Home(tmp_path / "share-not")):
        restore(local, file)
        assert local.database.exists()


def test_with_postgres_a_home_may_be_on_one_and_its_bases_keep_no_shared_log(tmp_path, mount):
    folder = (old := new_home(tmp_path / "old")).knowledge_folder
    base_file.create(folder / "a@copied.db")
    back_up(old, file := tmp_path / "backup.zip")
    mount(tmp_path / "share", "nfs4")
    restore(home := Home(tmp_path / "share/home"), file, parse_url(postgres().new_database()))
    base_file.suit_disk(home.knowledge_folder)
    base_file.create(home.knowledge_folder / "a@new.db")
    bases = [*folder.glob("*.db"), *home.knowledge_folder.iterdir()]
    assert [sql(each, "PRAGMA journal_mode")[0][0] for each in bases] == ["wal", "delete", "delete"]
