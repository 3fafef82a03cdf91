import gc
import os

import pytest

from tests import servers
from tests.databases import each_database  # noqa: F401

pytest.register_assert_rewrite("tests.invariants")
# The tests' matrices are small, and a second thread would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")


# Their fixtures take long to build, so each of these folders stays in one process.
_KEPT_TOGETHER = {"console", "engine", "tuning"}
_SLOW = ("tests/ops/", "tests/release/", "tests/test_packaging.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run each file in one process, and the slow, live ones first."""
    items.sort(key=lambda item: not item.nodeid.startswith(_SLOW))
    for item in items:
        unit = item.path.parent if item.path.parent.name in _KEPT_TOGETHER else item.path
        item.add_marker(pytest.mark.xdist_group(f"{unit.parent.name}.{unit.stem}"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """With torch imported, each full garbage collection would take half a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def _no_real_server(monkeypatch, tmp_path):
    """A test must never reach the server or the system files of whoever runs it."""
    monkeypatch.setenv("MYRIAD_HOME", str(tmp_path / "unused-home"))
    monkeypatch.delenv("MYRIAD_ADDRESS", raising=False)
    monkeypatch.delenv("MYRIAD_TOKEN", raising=False)
    monkeypatch.delenv("MYRIAD_DATABASE", raising=False)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all the tests that leave it running."""
    with servers.start(tmp_path_factory.mktemp("server")) as started:
        started.client().close()
        yield started
    assert not servers.logged(started, "rpc_failed")
    assert not servers.logged(started, "scheduling_failed")


@pytest.fixture
def client(server):
    """An admin's client. The cluster is left idle afterwards."""
    with server.client() as admin:
        yield admin
        for state in ("pending", "recovering", "running"):
            for job in admin.jobs(state=state):
                admin.cancel(job.id)
        servers.restore(admin, servers.MIXED)
