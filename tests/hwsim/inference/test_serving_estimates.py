import math

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from myriad_hwsim import Conditions, load_catalog
from myriad_hwsim.inference import estimate_serving, serving_layout_problem, step_timer
from myriad_hwsim.inference.kernels import Batch


def simulate_tokens_per_s(timer, load, cycles=4):
    """An engine run step by step for clients that start together; the closed form's check."""
    requests = [[load.input_tokens, 0] for _ in range(load.concurrency)]  # unread, written
    elapsed_s = written = 0
    while written < cycles * load.concurrency * load.output_tokens:
        contexts = [load.input_tokens + done for unread, done in requests if not unread]
        budget = 8192
        for request in requests:
            taken = min(budget, request[0])
            request[0], budget = request[0] - taken, budget - taken
            if not request[0]:
                request[1], written = request[1] + 1, written + 1
        context = sum(contexts) / max(1, len(contexts))
        batch = Batch(len(contexts), context, 8192 - budget, load.input_tokens)
        elapsed_s += timer.step(batch).total_s
        requests.sort(key=lambda request: request[1] == load.output_tokens)
        requests = [r if r[1] < load.output_tokens else [load.input_tokens, 0] for r in requests]
    return written / elapsed_s


@pytest.mark.parametrize(
    ("input_tokens", "output_tokens", "concurrency"),
    [(1024, 64, 1), (20_000, 32, 1), (1024, 128, 16), (128, 128, 256), (4096, 16, 64)],
)
def test_the_closed_form_agrees_with_an_engine_run_step_by_step(
    replica, input_tokens, output_tokens, concurrency
):
    arguments = replica(
        tp=4, input_tokens=input_tokens, output_tokens=output_tokens, concurrency=concurrency
    )
    simulated = simulate_tokens_per_s(step_timer(*arguments), arguments[0])
    assert estimate_serving(*arguments).output_tokens_per_s == pytest.approx(simulated, rel=0.06)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    model=st.sampled_from(
        ["llama3-8b", "gpt3-175b", "mistral-7b", "deepseek-v3", "gpt-oss-20b", "qwen3-next-80b-a3b"]
    ),
    system=st.sampled_from([system.name for system in load_catalog()]),
    tp=st.sampled_from([1, 2, 8, 16]),
    pp=st.sampled_from([1, 3, 8]),
    ep=st.sampled_from([1, 1, 2, 8]),
    input_tokens=st.integers(1, 200_000),
    output_tokens=st.integers(1, 20_000),
    concurrency=st.none() | st.integers(1, 5000),
    precision=st.sampled_from(["bf16", "fp8", "fp4", "int8"]),
    draft_tokens=st.sampled_from([0, 0, 3]),
    prefix_reuse=st.sampled_from([0, 0.5, 1]),
    batching=st.sampled_from(["closed-loop", "offline", "static"]),
)
def test_every_estimate_is_consistent(replica, **options):
    load, layout, ranks = replica(**options)
    assume(serving_layout_problem(load, layout) is None)
    estimate = estimate_serving(load, layout, ranks)

    parts_s = (estimate.compute_s, estimate.communication_s, estimate.bubble_s)
    assert min(parts_s) >= 0
    assert sum(parts_s) == pytest.approx(estimate.tpot_ms / 1e3)
    assert 0 < estimate.tpot_ms_low < estimate.tpot_ms < estimate.tpot_ms_high < math.inf
    assert 0 < estimate.mfu < 1
    if estimate.memory.fits and load.batching != "static":
        assert estimate.concurrency <= estimate.memory.most_running
    # Little's law, for all the clients: those being served and those that queue.
    latency_s = (estimate.ttft_ms + (load.output_tokens - 1) * estimate.tpot_ms) / 1e3
    clients = estimate.output_tokens_per_s / load.output_tokens * latency_s
    assert clients == pytest.approx(load.concurrency or estimate.concurrency)


def test_more_clients_get_more_tokens_more_slowly(serve):
    estimates = [serve(concurrency=2**power) for power in range(10)]
    for name in ("output_tokens_per_s", "ttft_ms", "tpot_ms"):
        values = [getattr(estimate, name) for estimate in estimates]
        assert values == sorted(values)


def test_clients_beyond_the_cache_only_queue(serve):
    room = serve(tp=2).memory.most_running
    full, over = serve(tp=2, concurrency=room), serve(tp=2, concurrency=3 * room)
    assert (over.concurrency, over.tpot_ms) == (room, full.tpot_ms)
    assert over.ttft_ms > 10 * full.ttft_ms


def test_a_replica_split_across_domains_is_slower(serve):
    whole, split = serve(), serve(chips=range(4, 12))
    assert split.communication_s > 2 * whole.communication_s
    assert split.tpot_ms > whole.tpot_ms


def test_a_pipeline_costs_latency_but_not_throughput(serve):
    assert serve(tp=1, pp=8, concurrency=1).tpot_ms > 3 * serve(concurrency=1).tpot_ms
    wide, deep = (serve(tp=8 // pp, pp=pp, concurrency=None, batching="offline") for pp in (1, 8))
    assert deep.output_tokens_per_s > wide.output_tokens_per_s
    assert wide.bubble_s == 0 < deep.bubble_s


def test_a_broken_switch_slows_a_replica_and_no_route_stops_it(serve):
    def under(switches):
        broken = frozenset((0, switch) for switch in range(switches))
        return serve(conditions=Conditions(broken_switches=broken))

    assert under(0).tpot_ms < under(1).tpot_ms < math.inf
    cut = Conditions(broken_links=frozenset((0, peer) for peer in range(1, 8)))
    stopped = serve(system="mi300x", tp=2, conditions=cut)
    assert (stopped.output_tokens_per_s, stopped.ttft_ms) == (0, math.inf)


def test_unmeasured_chips_say_so_with_a_wider_range(serve):
    known, guessed = serve(), serve(system="kunlun-64")
    assert (known.basis, guessed.basis) == ("calibrated", "datasheet")
    assert guessed.tpot_ms_high / guessed.tpot_ms > known.tpot_ms_high / known.tpot_ms


def test_an_unknown_engine_lies_between_the_measured_ones(serve):
    trtllm, other, vllm = (serve(framework=name).tpot_ms for name in ("trtllm", "tgi", "vllm"))
    assert trtllm < other == serve().tpot_ms < vllm
    assert serve(framework="TensorRT-LLM").tpot_ms == trtllm
    assert serve(framework="ｖＬＬＭ").tpot_ms == vllm


def test_speculation_pays_at_a_small_batch_and_costs_at_a_large_one(serve):
    def gain(acceptance, **options):
        drafting = serve(draft_tokens=3, acceptance=acceptance, **options)
        return serve(**options).tpot_ms / drafting.tpot_ms

    kept = 1 + 0.8 + 0.8**2 + 0.8**3
    assert 0.8 * kept < gain(0.8, concurrency=1) < kept
    assert gain(0, concurrency=1) < 1
    assert gain(0.4, concurrency=1000, input_tokens=16) < 1


def test_a_cached_prefix_spares_its_prefill_but_is_still_attended_to(replica):
    def prefill_s(length, reuse=0.0):
        return step_timer(*replica(tp=2, prefix_reuse=reuse)).prefill(length).total_s

    assert prefill_s(32_000, 0.75) == pytest.approx(prefill_s(32_000) - prefill_s(24_000), rel=0.03)


def test_the_first_token_waits_behind_other_prompts(serve):
    lone, busy = (serve(concurrency=count, input_tokens=8000).ttft_ms for count in (1, 100))
    assert 4 * lone < busy < 50 * lone


def test_a_static_batch_is_its_prefill_and_then_its_decoding(replica):
    arguments = replica(concurrency=4, batching="static")
    timer = step_timer(*arguments)
    whole_s = timer.prefill(1024, 4).total_s + 255 * timer.decode(4, 1152).total_s
    assert estimate_serving(*arguments).output_tokens_per_s == pytest.approx(1024 / whole_s)


def test_hybrids_and_pipelines_say_that_no_measured_run_is_like_them(serve):
    assert serve("qwen3-next-80b-a3b", tp=4).basis == serve(pp=2).basis == "extrapolated"
