import random

import pytest
import yaml

from myriad_modelbuilder.whatif.compare.comparison import load_comparison


@pytest.fixture
def load(tmp_path):
    """Reads a comparison of these variants, by default on a busy day's trace."""
    rng = random.Random(0)
    rows = [
        f"j{i},{i * 600},{rng.randint(600, 5400)},{rng.choice([1, 4, 8, 24])},{'ab'[i % 2]}\n"
        for i in range(80)
    ]
    (tmp_path / "trace.csv").write_text("name,submit_s,run_time_s,chips,tenant\n" + "".join(rows))

    def read(*variants, pool=None, scenario=None, **fields):
        cluster = {"pools": [{"name": "main", "system": "dgx-h100", "chips": 48} | (pool or {})]}
        workload = {"trace": "trace.csv"}
        if scenario is not None:
            (tmp_path / "scenario.yaml").write_text(yaml.safe_dump(scenario))
            workload = {"scenario": "scenario.yaml"}
        named = [{"name": f"v{index}"} | variant for index, variant in enumerate(variants)]
        document = workload | {"cluster": cluster, "variants": named} | fields
        (tmp_path / "what-if.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        return load_comparison(tmp_path / "what-if.yaml")

    return read
