import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.inference import (
    ServingLayout,
    ServingLoad,
    serving_layout_problem,
    serving_memory,
)
from myriad_hwsim.models import builtin_config, builtin_shape, read_shape


@pytest.fixture
def memory(replica):
    def of(*arguments, **options):
        load, layout, ranks = replica(*arguments, **options)
        return serving_memory(load, layout, ranks.pool.system)

    return of


def test_weights_and_cache_match_the_published_sizes(memory):
    use = memory(tp=1)
    assert use.weights_bytes == pytest.approx(2 * 70.55e9, rel=0.001)
    assert use.kv_bytes_per_request == 1280 * 320 * 1024


@pytest.mark.parametrize(
    ("model", "tp", "pp", "precision", "fits"),
    [
        ("llama3-70b", 1, 1, "bf16", False),
        ("llama3-70b", 2, 1, "bf16", True),
        ("llama3-405b", 8, 1, "bf16", False),
        ("llama3-405b", 8, 1, "fp8", True),
        ("llama3-405b", 8, 2, "bf16", True),
        ("deepseek-v3", 8, 1, "fp8", False),
        ("gpt-oss-120b", 1, 1, "mxfp4", True),
    ],
)
def test_what_fits_on_h100s(memory, model, tp, pp, precision, fits):
    use = memory(model, tp=tp, pp=pp, precision=precision)
    assert use.fits is fits
    assert (use.needed_bytes <= use.capacity_bytes) is fits


def test_the_cache_stops_shrinking_once_kv_heads_are_copied(memory):
    four, eight, sixteen = (memory(tp=tp).kv_bytes_per_request for tp in (4, 8, 16))
    assert four / 2 == eight == sixteen


def test_a_latent_cache_is_not_split_by_heads(memory):
    assert memory("deepseek-v3", "dgx-b200", precision="fp8").kv_bytes_per_request == (
        1280 * 61 * 576
    )


def test_sliding_window_layers_keep_only_their_window(memory):
    use = memory("gpt-oss-120b", tp=1, input_tokens=9744)
    assert use.kv_bytes_per_request == 18 * (10_000 + 128) * 1024 * 2


def test_a_chip_without_the_format_shrinks_weights_but_not_the_cache(memory):
    native, widened = memory(precision="fp8"), memory(system="dgx-a100-80g", precision="fp8")
    assert widened.weights_bytes == native.weights_bytes
    assert widened.kv_bytes_per_request == 2 * native.kv_bytes_per_request


def test_attention_turns_data_parallel_only_when_copies_of_the_cache_leave_no_room(memory):
    def groups(model="qwen3-235b-a22b", **options):
        return memory(model, precision="fp8", **options).attention_dp

    assert groups(concurrency=16) == 1
    assert groups(concurrency=None) == groups(concurrency=50_000) == 8
    assert groups(concurrency=None, attention_dp=2) == 2
    assert groups("mixtral-8x7b", concurrency=None) == 1
    assert groups("llama3-70b", tp=16, concurrency=None) == 1


@pytest.mark.parametrize(
    ("model", "layout", "problem"),
    [
        ("llama3-70b", ServingLayout(tp=16, pp=3), None),
        ("llama3-70b", ServingLayout(tp=3), "64 attention heads"),
        ("llama3-70b", ServingLayout(pp=81), "80 layers"),
        ("llama3-70b", ServingLayout(tp=2, ep=2), "no experts"),
        ("qwen2.5-7b", ServingLayout(tp=7), "4 KV heads"),
        ("mixtral-8x7b", ServingLayout(tp=2, ep=4), "does not divide"),
        ("mixtral-8x7b", ServingLayout(tp=16, ep=16), "only 8 experts"),
        ("deepseek-v3", ServingLayout(tp=72, ep=72), None),
        ("deepseek-v3", ServingLayout(tp=72, ep=72, attention_dp=1), "128 attention heads"),
    ],
)
def test_layout_problems(model, layout, problem):
    found = serving_layout_problem(ServingLoad(builtin_shape(model), 1, 1), layout)
    assert found is None if problem is None else problem in found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_tokens": 0}, "input_tokens is 0"),
        ({"concurrency": -1}, "concurrency is -1"),
        ({"precision": "bf61"}, "Did you mean 'bf16'"),
        ({"kv_precision": "fp9"}, "Unknown kv_precision"),
        ({"prefix_reuse": 60}, "prefix_reuse is 60"),
        ({"acceptance": float("nan")}, "acceptance is nan"),
        ({"tp": 0}, "tp is 0"),
        ({"model": "mixtral-8x7b", "tp": 2, "ep": 4}, "does not divide"),
        ({"chips": [0, 1]}, "has 2 chips"),
        ({"tp": 1, "chips": [99_999]}, "numbered 0 to"),
        ({"tp": 2, "chips": [3, 3]}, "distinct chips"),
    ],
)
def test_nonsense_is_refused(serve, options, message):
    with pytest.raises(InvalidInput, match=message):
        serve(**options)


def test_gpt_oss_leaves_one_h100_no_room_for_a_full_request(memory):
    """vLLM's logs: 64.4 to 66 GiB of weights, at most 1.7 GiB free, and 4.5 GiB needed."""
    use = memory("gpt-oss-120b", tp=1, precision="fp4", framework="vllm", input_tokens=130_816)
    assert use.weights_bytes / 2**30 == pytest.approx(65, rel=0.03)
    assert use.kv_bytes_per_request / 2**30 == pytest.approx(4.5, rel=0.01)
    assert use.kv_cache_bytes < 2 * 2**30
    assert not use.fits


def test_the_cache_has_the_precision_asked_for(memory):
    wide, narrow = (memory(precision="fp8", kv_precision=it) for it in ("bf16", None))
    assert wide.kv_bytes_per_request == 2 * narrow.kv_bytes_per_request


def test_a_hybrid_holds_a_state_for_each_request_and_each_draft(memory):
    plain, drafting = (memory("qwen3-next-80b-a3b", tp=2, draft_tokens=n) for n in (0, 1))
    state_bytes = builtin_shape("qwen3-next-80b-a3b").kv_bytes(0) / 2
    assert plain.kv_bytes_per_request == state_bytes + 1280 * 12 * 512 * 2
    assert drafting.kv_bytes_per_request > plain.kv_bytes_per_request + state_bytes


BLOCKS = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}


@pytest.mark.parametrize(
    ("asked", "served"), [("bf16", "fp8"), ("fp8", "fp8"), ("int8", "fp8"), ("fp4", "fp4")]
)
def test_a_quantised_checkpoint_is_never_served_wider(asked, served):
    shape = read_shape(builtin_config("qwen3-8b") | BLOCKS, "m")
    assert ServingLoad(shape, 1, 1, precision=asked).precision == served


@pytest.mark.parametrize(
    ("model", "layout", "options", "problem"),
    [
        ("qwen3-235b-a22b", (8, 1, 1, 1), {}, "is 192 wide, which cuts the checkpoint's blocks"),
        ("qwen3-235b-a22b", (8, 1, 8, 1), {}, None),
        ("qwen3-235b-a22b", (4, 2, 1, 1), {}, None),
        ("qwen3-235b-a22b", (8, 1, 2, 1), {"framework": "vllm"}, "vLLM takes only 1 or all"),
        ("qwen3-235b-a22b", (8, 1, 2, 1), {"framework": "sglang"}, None),
        ("deepseek-v3", (32, 1, 32, 1), {}, "the MLP split over 32 chips is 576 wide"),
        ("deepseek-v3", (32, 1, 32, 32), {}, None),
        ("deepseek-v3", (72, 1, 72, 72), {"framework": "sglang"}, "divide the 256 experts"),
        ("deepseek-v3", (8, 1, 8, 2), {"framework": "trtllm"}, "takes only 1 or tp"),
        ("llama3-70b", (4, 2), {"framework": "vllm", "draft_tokens": 1}, "in a pipeline"),
    ],
)
def test_what_an_engine_would_refuse_to_start(model, layout, options, problem):
    load = ServingLoad(read_shape(builtin_config(model) | BLOCKS, "m"), 1, 1, **options)
    found = serving_layout_problem(load, ServingLayout(*layout))
    assert found is None if problem is None else problem in found
