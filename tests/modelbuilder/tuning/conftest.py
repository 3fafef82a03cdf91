import pytest

from tests.real_models import tiny_chat_model


@pytest.fixture(scope="package")
def tiny(tmp_path_factory):
    return tiny_chat_model(tmp_path_factory.mktemp("tiny"))
