import pytest

from tests import servers
from tests.ops.serving.callers import official
from tests.ops.serving.provider import providing


@pytest.fixture(scope="module")
def admin(server):
    """The module's jobs and models are removed afterwards."""
    with server.client() as client:
        jobs = {job.id for job in client.jobs()}
        models = {model.reference for model in client.models.list()}
        yield client
        servers.remove_all_but(client, jobs, models)
    for event in ("request_failed", "rpc_failed", "runner_failed"):
        assert not servers.logged(server, event)


@pytest.fixture(scope="module")
def api(admin):
    with official(admin, admin.tokens.create("default", "user").token) as client:
        yield client


@pytest.fixture(scope="module")
def echo(admin):
    """The provider of the model `echo`."""
    with providing() as provider:
        admin.models.add_remote("echo", "any", base_url=provider.url)
        yield provider


@pytest.fixture(scope="module")
def colleague(admin):
    token = admin.tokens.create("default", "user", user="a-colleague").token
    with official(admin, token) as client:
        yield client
