import pytest

from tests.ops.access.ports import OpenPorts


@pytest.fixture
def open_ports(tmp_path, monkeypatch):
    monkeypatch.setenv("MYRIAD_HOME", str(tmp_path / "home"))
    opened = []

    def open_(**settings):
        opened.append(OpenPorts(tmp_path / "home", **settings))
        return opened[-1]

    yield open_
    for each in opened:
        each.close()


@pytest.fixture
def site(open_ports):
    return open_ports()


@pytest.fixture
def admin(site):
    return site.client()
