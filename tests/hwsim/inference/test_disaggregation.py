import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myriad_hwsim.inference import Stage, estimate_disaggregated, step_timer
from myriad_hwsim.inference.disaggregation import prompts_per_s
from myriad_hwsim.inference.estimate import prefill_workers


@pytest.fixture(scope="module")
def split(replica):
    def estimate(prefills=1, decodes=1, **options):
        load, layout, ranks = replica(**{"tp": 4, "precision": "fp8"} | options)
        stages = (Stage(count, layout, ranks) for count in (prefills, decodes))
        return estimate_disaggregated(load, *stages)

    return estimate


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    model=st.sampled_from(["llama3-8b", "llama3-405b", "qwen3-235b-a22b", "qwen3-next-80b-a3b"]),
    prefills=st.integers(1, 40),
    decodes=st.integers(1, 40),
    input_tokens=st.integers(1, 100_000),
    output_tokens=st.integers(1, 10_000),
    concurrency=st.integers(1, 50_000),
    draft_tokens=st.sampled_from([0, 2]),
)
def test_every_client_is_somewhere(split, **options):
    estimate, replies = split(**options), options["output_tokens"]
    assert 0 < estimate.kv_transfer_ms < estimate.ttft_ms < math.inf
    assert 0 < estimate.mfu < 1
    latency_s = (estimate.ttft_ms + (replies - 1) * estimate.tpot_ms) / 1e3
    clients = estimate.output_tokens_per_s / replies * latency_s
    assert clients == pytest.approx(options["concurrency"])


def test_decoding_is_not_held_up_by_prompts(split, replica):
    estimate = split(prefills=4, concurrency=32, input_tokens=8000)
    timer = step_timer(*replica(tp=4, precision="fp8"))
    step_s = timer.decode(estimate.concurrency, 8128).total_s
    assert estimate.tpot_ms == pytest.approx(1e3 * step_s, rel=0.02)


def test_too_little_prefill_queues_the_clients_and_bounds_the_rate(split, replica):
    load, layout, ranks = replica(tp=4, precision="fp8", input_tokens=8000)
    most = prompts_per_s(prefill_workers(load, Stage(1, layout, ranks)))
    short, enough = (split(n, 4, concurrency=400, input_tokens=8000) for n in (1, 16))
    assert 0.95 * most < short.output_tokens_per_s / 256 < most
    assert short.ttft_ms > 10 * enough.ttft_ms
    assert short.tpot_ms < enough.tpot_ms


def test_clients_beyond_the_decoding_cache_wait_for_their_first_token(split):
    room = split(prefills=30).memory.most_running
    estimate = split(prefills=30, concurrency=5 * room)
    assert estimate.concurrency == room
    assert estimate.ttft_ms == pytest.approx(4 * 255 * estimate.tpot_ms)


def test_the_cache_crosses_the_nics(replica):
    load, layout, ranks = replica(tp=4)
    stage = Stage(1, layout, ranks)
    for precision, size_bytes in (("bf16", 320 * 1024), ("fp8", 160 * 1024)):
        estimate = estimate_disaggregated(replace(load, kv_precision=precision), stage, stage)
        assert estimate.kv_transfer_ms == pytest.approx(1e3 * 1024 * size_bytes / (4 * 50e9))
