import re

import pytest

from myriad.errors import InvalidInput

TRAIN = {"kind": "train", "model": "llama3-8b", "chips": 8, "global_batch": 8, "seq_len": 512}


def specs(comparison, variant=1):
    return [a.spec for a in comparison.scenario(comparison.variants[variant], 0).arrivals]


def test_a_variant_changes_what_it_names_and_says_so(load):
    patch = {
        "pools": {"add_cabinets": 2, "spares": 64},
        "tenants": [{"name": "a", "Quota": 16}],
        "policy": {"ageing": "1h"},
        "failure_rate": 4,
    }
    baseline, variant = load(patch, policy={"backfill": False}).variants
    assert variant.changes == (
        "pool main: chips 48 → 112, spares 0 → 64",
        "tenant a: quota 0 → 16",
        "policy: ageing 6h → 1h",
        "failure_rate 0 → 4",
    )
    assert not variant.scenario.cluster.policy.backfill
    assert baseline.changes == ("policy: backfill true → false",)


def test_a_total_replaces_quotas_by_pool_and_null_lifts_a_limit(load):
    tenants = [{"name": "a", "quota": {"main": 8}, "limit": 16, "weight": 2}]
    comparison = load({"tenants": {"name": "a", "quota": 24, "limit": None}}, tenants=tenants)
    tenant = comparison.variants[1].scenario.cluster.tenants[0]
    assert (tenant.total_quota, tenant.limit, tenant.weight) == (24, None, 2)


@pytest.mark.parametrize(
    ("chips", "pods"), [(16, (16,)), (40, (16, 24)), (56, (16, 24, 16)), (96, (16, 24, 24, 24, 8))]
)
def test_uneven_pods_follow_the_chips(load, chips, pods):
    comparison = load({"pools": {"chips": chips}}, pool={"pod_sizes": [16, 24, 8]})
    assert comparison.variants[1].scenario.cluster.pools[0].pod_sizes == pods


def test_a_pool_can_be_added_and_a_cluster_replaced(load):
    pool = {"name": "new", "system": "kunlun-64", "chips": 64}
    _, added, replaced = load({"pools": [pool]}, {"cluster": {"pools": [pool]}}).variants
    assert added.changes == ("new pool new: system kunlun-64, chips 64",)
    assert "no pool main" in replaced.changes
    assert [tenant.name for tenant in replaced.scenario.cluster.tenants] == ["a", "b"]


def test_other_hardware_keeps_a_traces_durations_and_says_so_unless_given_a_speedup(load):
    other = {"pools": {"system": "dgx-b200"}}
    comparison = load(other, other | {"jobs": {"speedup": 2}}, pool={"price_per_chip_hour": 2})
    recorded, kept, halved = ([job.duration for job in specs(comparison, v)] for v in range(3))
    assert kept == recorded == [2 * duration for duration in halved]
    assert "keep their durations" in comparison.variants[1].caveats[0]
    assert not comparison.variants[2].caveats
    assert comparison.variants[1].scenario.cluster.pools[0].price_per_chip_hour is None


def test_a_slower_job_gets_a_longer_limit(load):
    jobs = [{"kind": "gang", "chips": 8, "duration": 90, "time_limit": 100}]
    (job,) = specs(load({"jobs": {"speedup": 0.5}}, scenario={"jobs": jobs}))
    assert (job.duration, job.time_limit) == (180, 200)


def test_a_segment_divides_every_job_that_it_is_given_to(load):
    jobs = specs(load({"jobs": {"segment": 16, "where": {"min_chips": 4, "tenant": "a"}}}))
    segments = {(job.chips, job.segment) for job in jobs if job.tenant == "a"}
    assert segments == {(1, None), (4, 4), (8, 8), (24, 8)}
    assert {job.segment for job in jobs if job.tenant == "b"} == {None}


@pytest.mark.parametrize(
    ("variant", "fields", "message"),
    [
        ({"polcy": {}}, {}, "Did you mean 'policy'?"),
        ({"policy": {"backfil": False}}, {}, "Did you mean 'backfill'?"),
        ({"pools": {"name": "mian", "chips": 8}}, {}, "unknown pool 'mian'. Did you mean 'main'?"),
        ({"pools": {"add_cabinet": 1}}, {}, "Did you mean 'add_cabinets'?"),
        ({"pools": {"system": "dgx-h10"}}, {}, "dgx-h100"),
        ({"pools": {"chips": 50}}, {}, "Try 48 or 56"),
        ({"pools": {"add_chips": 2**30}}, {"pool": {"pod_sizes": [8, 40]}}, "from 1 to 131,072"),
        ({"tenants": {"quota": 8}}, {}, "name: missing. Say which tenant"),
        ({"tenants": {"name": "c", "quota": 8}}, {}, "unknown tenant 'c'"),
        ({"tenants": {"name": "a", "quota": 64}}, {}, "quotas guarantee 64 chips"),
        ({"jobs": {"priority": 1, "where": {"min_chips": 99}}}, {}, "selects no job"),
        ({"jobs": {"speedup": 2}}, {"scenario": {"jobs": [TRAIN | {"steps": 1}]}}, "run models"),
        ({"name": "Baseline"}, {}, "'Baseline' is taken"),
        ({}, {"resample": "1d"}, "into 1 block"),
        ({}, {"resample": "1h", "scenario": {}}, "applies to a trace"),
        ({}, {"columns": {"chips": "gpus"}}, "gpus"),
        ({}, {"trace": "absent.csv"}, "absent.csv"),
        ({}, {"trace": None}, "either `trace` or `scenario`"),
        ({}, {"cluster": None}, "A trace needs a cluster"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, variant, fields, message):
    with pytest.raises(InvalidInput, match=rf"what-if\.yaml:\d+: .*{re.escape(message)}"):
        load(variant, **fields)
