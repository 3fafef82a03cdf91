import pytest

from myriad.specs.loading import load_job
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import Pool

TRAIN = {"kind": "train", "model": "llama3-8b", "chips": 16, "global_batch": 32, "seq_len": 4096}
SERVE = {"kind": "serve", "model": "llama3-70b", "chips": 8, "simulate": True}


@pytest.fixture(scope="session")
def pool():
    def build(system="dgx-h100", chips=256, name=None, **fields):
        return Pool(name or system, load_catalog()[system], chips, **fields)

    return build


@pytest.fixture(scope="session")
def train():
    return lambda **fields: load_job({**TRAIN, "steps": 100, **fields})


@pytest.fixture(scope="session")
def serve():
    return lambda **fields: load_job({**SERVE, **fields})
