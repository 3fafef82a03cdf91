import pytest

from tests import servers
from tests.ops.serving.callers import official


@pytest.fixture(scope="module")
def admin(server):
    """The module's jobs and models are removed afterwards."""
    with server.client() as client:
        jobs = {job.id for job in client.jobs()}
        models = {model.reference for model in client.models.list()}
        yield client
        for job in client.jobs():
            if job.id not in jobs and not job.state.ended:
                client.cancel(job.id)
        for model in reversed(client.models.list()):
            if model.reference not in models:
                client.models.remove(model.reference, tenant=model.tenant)
    for event in ("request_failed", "rpc_failed", "runner_failed"):
        assert not servers.logged(server, event)


@pytest.fixture(scope="module")
def api(admin):
    with official(admin, admin.tokens.create("default", "user").token) as client:
        yield client
