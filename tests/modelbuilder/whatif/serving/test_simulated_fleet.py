import numpy as np
import pytest

from myriad_hwsim import Ranks, estimate_serving
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage, simulate
from myriad_modelbuilder.whatif.serving.replays import fewest, smallest_fixed_fleet
from myriad_modelbuilder.whatif.serving.traffic import Requests
from tests.modelbuilder.whatif.serving.builders import (
    TARGET,
    at_rates,
    autoscaled,
    design,
    fixed,
    requests,
)

KINDS = [{}, {"pp": 2}, {"model": "qwen3-235b-a22b", "tp": 8, "ep": 8, "precision": "fp8"}]


def estimated(kind):
    return estimate_serving(kind.load, kind.layout, Ranks(kind.pool, kind.chips))


def split(link_bytes_per_s):
    stages = FleetStage(design(), 1, "prefill"), FleetStage(design(), 1, "decode")
    return Fleet(stages, link_bytes_per_s)


@pytest.mark.parametrize("fields", KINDS)
def test_a_lone_request_takes_what_the_estimator_says(fields):
    kind = design(concurrency=1, **fields)
    outcome, estimate = fixed(requests((0, 1024, 256)), kind=kind), estimated(kind)
    assert outcome.ttft_s[0] * 1e3 == pytest.approx(estimate.ttft_ms, rel=0.01)
    assert outcome.tpot_s[0] * 1e3 == pytest.approx(estimate.tpot_ms, rel=0.01)


@pytest.mark.parametrize("concurrency", [32, 256])
@pytest.mark.parametrize("fields", KINDS)
def test_a_full_replica_delivers_what_the_estimator_says(fields, concurrency):
    kind = design(concurrency=concurrency, **fields)
    tokens_per_s = estimated(kind).output_tokens_per_s
    # As the estimator's clients do, the requests start together.
    traffic = requests(*[(0, 1024, 256)] * 10 * concurrency)
    delivered = len(traffic) * 256 / fixed(traffic, kind=kind).elapsed_s
    assert delivered == pytest.approx(tokens_per_s, rel=0.16 if fields else 0.05)


def test_a_long_prompt_is_read_in_chunks_between_which_others_get_tokens():
    alone = fixed(requests((0, 100, 6)))
    beside = fixed(requests((0, 100, 6), (alone.end_s[0] - 0.035, 40_000, 1)))
    assert alone.end_s[0] + 0.3 < beside.end_s[0] < beside.first_token_s[1] - 1


def test_a_long_reply_is_timed_truly_in_few_runs(monkeypatch):
    kind, runs = design(), []
    decode_s = kind.decode_s
    monkeypatch.setattr(kind, "decode_s", lambda *step: runs.append(step) or decode_s(*step))
    outcome = fixed(requests((0, 1000, 100_000)), kind=kind)
    steps_s = [kind.elapsed(1, context).total_s for context in range(1500, 101_000, 1000)]
    assert outcome.tpot_s[0] == pytest.approx(np.mean(steps_s), rel=0.005)
    assert len(runs) < 150


def test_a_request_joins_the_batch_at_the_next_step():
    alone = fixed(requests((0, 100, 2)))
    joining = fixed(requests((0, 100, 2000), (3, 100, 2)))
    assert 0 < joining.ttft_s[1] - alone.ttft_s[0] < 1.5 * joining.tpot_s[0]


def test_requests_wait_for_kv_cache_and_one_that_can_never_fit_is_refused():
    kind = design(tp=2)
    most = int(kind.memory.kv_cache_bytes / kind.request_bytes(1))
    half = (0, 100, most // 2)
    outcome = fixed(requests(half, half, (0, most, 1), (0, 10, 10)), kind=kind)
    assert outcome.first_token_s[1] > outcome.end_s[0]
    assert outcome.answered.tolist() == [True, True, False, True]
    assert outcome.share_on_target == 0.25


def test_the_kv_transfer_delays_the_first_token_and_queues_on_a_slow_link():
    one, many = requests((0, 4096, 8)), requests(*[(0, 4096, 8)] * 10)
    # 80 layers × 8 KV heads × (128 + 128) numbers × 2 bytes, over four chips' links.
    transfer_s = 4096 * 80 * 8 * 256 * 2 / (4 * 1e8)
    delay_s = simulate(split(1e8), one, TARGET).ttft_s[0] - fixed(one).ttft_s[0]
    assert delay_s == pytest.approx(transfer_s)
    assert np.diff(simulate(split(1e8), many, TARGET).ttft_s) == pytest.approx([transfer_s] * 9)


def test_prompts_elsewhere_do_not_slow_the_replies():
    traffic = at_rates((30, 4), tokens=(2048, 100))
    alone_s = fixed(requests((0, 2048, 100))).tpot_s[0]
    assert simulate(split(5e9), traffic, TARGET).tpot_s.max() < 1.15 * alone_s
    assert fixed(traffic).tpot_s.mean() > 1.5 * alone_s


def test_start_up_and_idle_time_are_paid_for():
    outcome = autoscaled(requests((100, 100, 2)), first=0, start_up_s=60)
    assert outcome.ttft_s[0] == pytest.approx(60, abs=1.1)
    assert outcome.start_up_chip_hours == pytest.approx(4 * 60 / 3600)
    assert outcome.cost == pytest.approx(2 * 4 * (outcome.elapsed_s - 100) / 3600)


def test_a_surplus_replica_is_paid_for_until_it_has_drained():
    outcome = autoscaled(requests((0, 100, 9000), (0, 100, 6000)), first=2)
    assert outcome.lifetimes[1].stopped_s == pytest.approx(outcome.end_s[1], abs=0.1)
    assert 90 < outcome.end_s[1] < outcome.end_s[0] - 30


@pytest.mark.parametrize("seed", range(8))
def test_every_request_is_answered_in_order_of_cause(seed):
    random = np.random.default_rng(seed)
    gaps_s = random.exponential(random.choice([0.01, 0.2, 20], 150))
    sizes = random.integers(1, [20_000, 200], (150, 2))
    traffic = Requests(gaps_s.cumsum(), sizes[:, 0], sizes[:, 1])
    kind = design(concurrency=[None, 3][seed % 2], **KINDS[seed % 3])
    scaled = autoscaled(traffic, kind=kind, start_up_s=seed * 3, idle=5, max_replicas=4)
    for outcome in (scaled, simulate(split(1e9), traffic, TARGET)):
        assert outcome.answered.all()
        assert (outcome.ttft_s > 0).all()
        assert ((outcome.tpot_s > 0) == (traffic.output_tokens > 1)).all()
        assert all(it.ordered_s <= it.ready_s <= it.stopped_s for it in outcome.lifetimes)


def test_one_replica_fewer_than_the_smallest_fixed_fleet_misses():
    traffic = at_rates((40, 25))
    replicas = len(smallest_fixed_fleet(design(), traffic, TARGET).lifetimes)
    assert fixed(traffic, replicas).meets_target
    assert not fixed(traffic, replicas - 1).meets_target


@pytest.mark.parametrize("guess", [0, 1, 7, 20, 99])
def test_the_least_count_is_found_from_any_guess(guess):
    found = [fewest(needed.__le__, guess, 20) for needed in range(1, 22)]
    assert found == [*range(1, 21), None]
