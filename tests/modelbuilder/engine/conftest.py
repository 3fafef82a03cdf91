import pytest

from tests.real_models import tiny_chat_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_chat_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tokenizer(tiny):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(tiny)


@pytest.fixture(scope="session")
def plain(tiny):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(tiny)


@pytest.fixture(scope="session")
def replica(tiny):
    from myriad_modelbuilder.models.serving.engine.worker import ServingWorker

    return ServingWorker(tiny, "chat", 4)
