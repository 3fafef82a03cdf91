import numpy as np
import pytest

from myriad_hwsim.inference import step_timer
from myriad_hwsim.inference.experts import busiest_over_mean, touched_share
from myriad_hwsim.models import builtin_shape


@pytest.fixture
def timer(replica):
    return lambda *arguments, **options: step_timer(*replica(*arguments, **options))


def test_decoding_one_request_takes_a_little_longer_than_reading_the_weights(timer):
    reading_s = 2 * 69.5e9 / 2 / 3.35e12
    assert reading_s < timer(tp=2).decode(1, 100).total_s < 1.5 * reading_s


def test_a_long_prefill_takes_a_little_longer_than_its_arithmetic(timer):
    arithmetic_s = 8192 * builtin_shape("llama3-70b").flops_per_token(8192) / 2 / 989e12
    assert arithmetic_s < timer(tp=2).prefill(8192).total_s < 2 * arithmetic_s


def test_small_batches_share_the_reading_of_weights(timer):
    steps = timer(tp=2)
    assert steps.decode(16, 100).total_s < 1.1 * steps.decode(1, 100).total_s


def test_weight_only_precision_speeds_up_decode_and_slows_prefill(timer):
    wide, narrow = (timer(tp=2, precision=precision) for precision in ("bf16", "fp4"))
    assert narrow.decode(1, 100).total_s < 0.5 * wide.decode(1, 100).total_s
    assert 1 < narrow.prefill(8192).total_s / wide.prefill(8192).total_s < 1.5


@pytest.mark.parametrize(("system", "has_fp8"), [("dgx-h100", True), ("dgx-a100-80g", False)])
def test_an_fp8_cache_speeds_up_long_prompts_only_where_the_chip_multiplies_it(
    timer, system, has_fp8
):
    wide_s, narrow_s = (
        timer(system=system, kv_precision=precision).prefill(100_000).total_s
        for precision in ("bf16", "fp8")
    )
    assert narrow_s < 0.9 * wide_s if has_fp8 else narrow_s == wide_s


def test_a_short_prompt_waits_for_the_host(timer):
    steps = timer()
    assert steps.prefill(16).total_s == pytest.approx(steps.prefill(64).total_s, rel=0.05)
    assert steps.prefill(16).total_s > 2 * steps.decode(16, 16).total_s


def test_a_batch_reads_only_the_experts_that_it_touches(timer):
    steps = timer("qwen3-235b-a22b", "dgx-h200", tp=4)
    all_weights_s = 2 * 235e9 / 4 / 4.8e12
    assert steps.decode(1, 100).total_s < all_weights_s / 2
    assert steps.decode(256, 100).total_s > all_weights_s


def test_data_parallel_attention_is_faster_on_long_latent_caches(timer):
    by_head, by_request = (
        timer("deepseek-v3", "dgx-b200", ep=8, precision="fp8", attention_dp=groups)
        for groups in (1, 8)
    )
    assert by_request.decode(256, 8000).total_s < by_head.decode(256, 8000).total_s
    assert by_request.prefill(8000).total_s > by_head.prefill(8000).total_s


def test_chips_that_hold_weights_in_sram_are_not_charged_for_kernel_launches(timer):
    assert timer("llama3-8b", "cerebras-cs3", tp=1).decode(1, 1000).total_s < 0.5e-3


@pytest.mark.parametrize("tokens", [1, 4, 32, 256])
def test_experts_touched_agree_with_sampling(tokens):
    experts, skew = builtin_shape("qwen3-235b-a22b").experts, 0.6
    rng, shares = np.random.default_rng(0), []
    for _ in range(100):
        popularity = rng.gamma(skew**-2, size=experts.count)
        races = rng.exponential(size=(tokens, experts.count)) / popularity
        shares.append(len(np.unique(races.argsort()[:, : experts.active])) / experts.count)
    assert touched_share(experts, tokens, skew) == pytest.approx(np.mean(shares), rel=0.04)


@pytest.mark.parametrize("groups", [1, 2, 8, 64])
def test_the_busiest_group_agrees_with_sampling(groups):
    loads = np.random.default_rng(0).normal(1, 0.2, size=(4000, groups))
    assert busiest_over_mean(groups, 0.04) == pytest.approx(loads.max(axis=1).mean(), rel=0.02)
