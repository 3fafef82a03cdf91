"""A home in a folder that all users can write, such as /var/tmp on a login node."""

import os

import pytest

from myriad.client.connection import Connection
from myriad.errors import InvalidInput
from myriad.home import Home
from myriad_ops.server.ownership import owned

OTHER_UID = 54321
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")


@pytest.fixture
def public(tmp_path, monkeypatch):
    monkeypatch.delenv("MYRIAD_ADDRESS", raising=False)
    (folder := tmp_path / "public").mkdir()
    folder.chmod(0o1777)
    return folder


@pytest.mark.parametrize("path", ["public/theirs", "public/theirs/myriad", "link", "public/link"])
def test_no_server_or_client_uses_a_home_that_another_user_made_first(public, tmp_path, path):
    (public / "theirs").mkdir()
    (tmp_path / "link").symlink_to(public / "theirs")
    (public / "link").symlink_to(tmp_path)
    for each in ("theirs", "link"):
        os.lchown(public / each, OTHER_UID, -1)
    home = Home(tmp_path / path)
    with pytest.raises(InvalidInput, match="belongs to another user"), owned(home):
        pass
    assert not home.lock_file.exists()
    home.address_file.write_text("127.0.0.1:1")
    with pytest.raises(InvalidInput, match="belongs to another user"):
        Connection.find(None, None, home)


def test_a_new_home_is_private_and_a_services_home_still_opens(public, tmp_path):
    (service := tmp_path / "service").mkdir()
    os.chown(service, OTHER_UID, -1)
    with owned(Home(public / "mine")), owned(Home(service)):
        assert (public / "mine").stat().st_mode & 0o077 == 0
