import pytest

from myriad_hwsim import Conditions, Pool, Ranks, load_catalog
from myriad_hwsim.inference import ServingLayout, ServingLoad, estimate_serving
from myriad_hwsim.models import builtin_shape


@pytest.fixture(scope="session")
def catalog():
    return load_catalog()


@pytest.fixture(scope="session")
def replica(catalog):
    """The arguments of an estimate, on the first chips of a pool unless `chips` names others."""

    def build(model="llama3-70b", system="dgx-h100", tp=8, pp=1, ep=1, chips=None, **load):
        conditions = load.pop("conditions", Conditions())
        layout = ServingLayout(tp, pp, ep, load.pop("attention_dp", None))
        load = {"input_tokens": 1024, "output_tokens": 256, "concurrency": 16, **load}
        pool = Pool("pool", catalog[system], catalog[system].chips_per_tray * 128)
        ranks = Ranks(pool, chips or range(layout.chips), conditions)
        return ServingLoad(builtin_shape(model), **load), layout, ranks

    return build


@pytest.fixture(scope="session")
def serve(replica):
    return lambda *arguments, **options: estimate_serving(*replica(*arguments, **options))
