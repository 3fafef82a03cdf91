import pytest

from tests.servers import MIXED, TEMPORARY_MOUNTS


@pytest.fixture
def admin(client):
    client.apply_cluster(MIXED | TEMPORARY_MOUNTS | {"allow_commands": ["default", "vision"]})
    return client
