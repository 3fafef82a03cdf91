import re

import pytest

from myriad.resources import Refusal
from myriad_modelbuilder.scheduler.planning import Workload, shortlist
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans


def answer(spec, *pools):
    return shortlist(Workload.of(spec), pools, 5e9, rivals=1)


def suggested_chips(refusal):
    return int(re.search(r"[Aa]sk for ([\d,]+) chip", refusal.suggestion)[1].replace(",", ""))


def test_too_little_memory_gives_the_bytes_and_the_fewest_chips_that_work(train, pool):
    refusal = answer(train(model="llama3-405b", chips=64, seq_len=8192), pool())
    assert refusal.cause == "memory"
    assert refusal.needed > refusal.available == int(pool().system.chip.memory_bytes)
    enough = suggested_chips(refusal)
    assert isinstance(answer(train(model="llama3-405b", chips=enough, seq_len=8192), pool()), tuple)
    fewer = answer(train(model="llama3-405b", chips=enough - 8, seq_len=8192), pool())
    assert isinstance(fewer, Refusal)


def test_the_pinned_field_that_is_to_blame_is_named(train, pool):
    unsharded = {"tp": 1, "pp": 1, "sharding": "none"}
    refusal = answer(train(model="llama3-70b", chips=64, global_batch=64, layout=unsharded), pool())
    assert refusal.cause == "memory"
    assert refusal.suggestion == "Leave sharding out of the layout."


@pytest.mark.parametrize(
    ("fields", "cause", "words"),
    [
        ({"layout": {"tp": 3}}, "layout", "tp 3 must divide the job's 16 chips"),
        ({"chips": 24, "layout": {"tp": 3}}, "layout", "32 attention heads"),
        ({"layout": {"tp": 2, "pp": 2, "dp": 2, "cp": 1}}, "layout", "or ask for 8 chips"),
        ({"layout": {"ep": 2}}, "layout", "no experts"),
        ({"layout": {"vp": 99}}, "layout", "more chunks"),
        ({"requires": "rocm"}, "software", "runs cuda"),
        ({"precision": "fp4"}, "software", "Set precision to bf16 or fp8"),
        ({"chips": 512}, "capacity", "at most 256"),
        ({"segment": 16}, "topology", "Set segment to 8"),
    ],
)
def test_each_cause_is_told_with_its_mend(train, pool, fields, cause, words):
    refusal = answer(train(**fields), pool())
    assert refusal.cause == cause
    assert words in str(refusal)


def test_a_count_that_nothing_divides_gets_the_nearest_that_works(train, pool):
    refusal = answer(train(chips=248, global_batch=4, model="llama3.2-1b"), pool())
    assert refusal.cause == "layout"
    mended = train(chips=suggested_chips(refusal), global_batch=4, model="llama3.2-1b")
    assert isinstance(answer(mended, pool()), tuple)


def test_a_torus_grants_only_its_slices(train, pool):
    torus = pool("tpu-v5p", 512)
    assert answer(train(chips=296), torus).suggestion == "Ask for 256 or 320 chips."
    too_few = answer(train(model="llama3-70b", chips=4), torus)
    assert suggested_chips(too_few) in torus.system.fabric.slice_sizes


def test_a_replica_that_is_too_small_is_offered_chips_or_precision(serve, pool):
    refusal = answer(serve(chips=1), pool())
    assert refusal.cause == "memory"
    assert refusal.suggestion == "Ask for 2 chips, or set precision to fp4."


def test_serving_has_no_training_settings_and_spans_no_pools(serve, pool):
    assert "has no dp" in answer(serve(layout={"dp": 2}), pool()).message
    assert isinstance(answer(serve(layout={"dp": 1}), pool()), tuple)
    assert "cannot span" in answer(serve(), pool(), pool("kunlun-64")).message


def test_replicas_are_counted_against_the_pool(serve, pool):
    refusals = rank_plans(serve(replicas=40), {"dgx-h100": pool()}).refusals
    assert refusals["dgx-h100"].suggestion == "Set replicas to 32."


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"chips": 1024}, "capacity"),
        ({"chips": 1}, "topology"),
        ({"precision": "fp8"}, "software"),
        ({"model": "llama3-405b", "chips": 32}, "memory"),
        ({"layout": {"tp": 16}}, "layout"),
    ],
)
def test_a_job_across_pools_is_refused_for_its_true_cause(train, pool, fields, cause):
    assert answer(train(**fields), pool(), pool("kunlun-64")).cause == cause
