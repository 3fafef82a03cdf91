"""What the planner tells a real vLLM."""

import pytest

from myriad import InvalidInput
from myriad.specs.loading import load_cluster
from myriad_hwsim.models import builtin_config
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.planning.launch.vllm_replica import replica_options
from tests.builders import cluster

POOL = next(iter(ClusterState(load_cluster(cluster(32))).inventory.pools.values()))


def options(config, chips, share=1.0):
    config = builtin_config(config) if isinstance(config, str) else config
    words = replica_options(config, POOL, chips, -(-chips // 8), 32, share)
    return dict(zip(words, [*words[1:], ""], strict=True))


@pytest.mark.parametrize(
    ("model", "chips"),
    [("llama3-8b", 1), ("llama3-70b", 4), ("llama3-405b", 16), ("deepseek-v3", 32)],
)
def test_the_sizes_use_every_chip_and_leave_the_checkpoint_its_precision(model, chips):
    given = options(model, chips)
    tp, pp, dp = (int(given.get(f"--{n}-parallel-size", 1)) for n in ("tensor", "pipeline", "data"))
    assert tp * pp * dp == chips and int(given["--max-num-seqs"]) * dp >= 32
    assert (given["--gpu-memory-utilization"], given["--kv-cache-dtype"]) == ("0.9", "auto")
    assert not given.keys() & {"--dtype", "--quantization", "--max-model-len"}
    assert "--max-num-batched-tokens" not in given


def test_a_model_that_cannot_fit_is_refused_with_the_size_that_would():
    with pytest.raises(InvalidInput, match=r"memory.*Ask for \d+ chips"):
        options("llama3-70b", 1)


def test_a_share_of_a_device_a_short_context_an_unknown_model_and_cores():
    short = builtin_config("llama3.2-1b") | {"max_position_embeddings": 256, "rope_scaling": None}
    assert options(short, 1, 0.5)["--gpu-memory-utilization"] == "0.45"
    unknown = options({"model_type": "novel"}, 16)
    assert (unknown["--tensor-parallel-size"], unknown["--pipeline-parallel-size"]) == ("8", "2")
    assert replica_options({}, POOL, 0, 1, 4, 1.0) == ["--max-num-seqs", "4"]
