import pytest

from tests.toolkit.knowledge import sites


@pytest.fixture(scope="module")
def _shared_site(tmp_path_factory):
    with sites.running(tmp_path_factory.mktemp("home") / "knowledge") as site:
        yield site


@pytest.fixture
def site(_shared_site, monkeypatch):
    # A slow machine must not look like an embedder that is down.
    monkeypatch.setattr("myriad_toolkit.knowledge.vectors._QUERY_TIMEOUT_S", 600)
    yield _shared_site
    _shared_site.gateway.reset()
    for path in _shared_site.folder.glob("*.db*"):
        path.unlink()


@pytest.fixture
def knowledge(site):
    with site.client() as client:
        yield client.knowledge
