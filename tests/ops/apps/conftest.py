import pytest

from tests import servers
from tests.apps import scripted_model


@pytest.fixture(scope="module")
def _scripted():
    with scripted_model() as started:
        yield started


@pytest.fixture(scope="module")
def admin(server, _scripted):
    """On the shared server, where `scripted` answers and the default tenant may run code.

    What a module deploys, indexes, serves and registers is deleted afterwards.
    """
    with server.client() as client:
        jobs = {job.id for job in client.jobs()}
        models = {model.reference for model in client.models.list()}
        client.apply_cluster(servers.MIXED | {"allow_commands": ["default"]})
        _scripted.register(client)
        yield client
        for tenant in ("default", "vision"):
            for app in client.apps.list(tenant=tenant):
                client.apps.delete(app.name, tenant=tenant)
            for base in client.knowledge.list(tenant=tenant):
                client.knowledge.delete(base.name, tenant=tenant)
        servers.remove_all_but(client, jobs, models)
        client.apply_cluster(servers.MIXED)
        servers.eventually(lambda: (now := client.cluster()).chips_free == now.chips)
    for event in ("request_failed", "rpc_failed", "run_crashed"):
        assert not servers.logged(server, event)


@pytest.fixture
def model(_scripted):
    """The model `scripted`, which echoes until it is told otherwise."""
    _scripted.reset()
    return _scripted
