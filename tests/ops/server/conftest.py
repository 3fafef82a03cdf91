import pytest

from tests.servers import MIXED


@pytest.fixture
def admin(client):
    client.apply_cluster(MIXED | {"allow_commands": ["default", "vision"]})
    return client
