"""Plans with prefill and decode apart, submitted as simulated jobs."""

import pytest
import yaml

from myriad import InvalidInput
from myriad.specs.any_job import TaggedJobSpec
from myriad.specs.loading import load_cluster, load_job
from myriad.v1 import job_spec_pb2 as pb
from myriad.wire.messages import from_message, to_message
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.planning import resolve_model
from myriad_modelbuilder.scheduler.planning.launch.scripts import emit
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans
from myriad_modelbuilder.whatif.sizing.fleets import rank_fleets
from tests.builders import Played, gang

CLUSTER = {
    "pools": [
        {"name": "a", "system": "dgx-h100", "chips": 64},
        {"name": "b", "system": "dgx-a100-40g", "chips": 64},
    ]
}
POOLS = ClusterState(load_cluster(CLUSTER)).inventory.pools
SERVE = {"kind": "serve", "simulate": True, "name": "split", "model": "llama3-70b"}
ACROSS = SERVE | {"chips": 24, "pools": ["a", "b"]}
PREFILL = {"pool": "b", "workers": 2, "chips": 4}


def workers(plan):
    return [stage.model_dump(exclude={"concurrency"}) for stage in plan.stages]


def held(job):
    return [(share.pool, share.count) for lease in job.working_leases for share in lease.shares]


def test_every_plan_for_a_rate_runs_as_the_job_that_it_emits():
    rated = {"chips": 4, "request_rate": 6, "output_tokens": 32, "target": {"tpot": "80ms"}}
    spec, kinds = resolve_model(load_job(SERVE | rated)), set()
    for plan, _ in rank_fleets(spec, POOLS, 5e9, any_size=False).choices:
        fields = yaml.safe_load(emit("job", spec, plan, POOLS))
        assert from_message(TaggedJobSpec, to_message(pb.JobSpec, load_job(fields))) == load_job(
            fields
        )
        job = Played(CLUSTER, [fields], until=60)["split"]
        assert job.state == "running" and sum(chips for _, chips in held(job)) == plan.chips
        if len(plan.stages) == 2:
            assert workers(job.running.plan) == workers(plan)
            assert job.running.plan.tokens_per_s == pytest.approx(plan.tokens_per_s, rel=0.5)
        kinds.add((len(plan.stages), len(plan.pools)))
    assert kinds == {(1, 1), (2, 1), (2, 2)}


def test_the_planner_chooses_the_roles_of_two_pools_and_a_thin_link_delays_the_first_token():
    job = Played(CLUSTER, [ACROSS | {"disaggregated": True}], until=60)["split"]
    plan = job.running.plan
    assert sorted(held(job)) == sorted((it.pool, it.replicas * it.chips) for it in plan.stages)
    assert plan.basis == "datasheet"
    spec = resolve_model(load_job(ACROSS | {"prefill": PREFILL, "concurrency": 64}))
    wide, thin = (rank_plans(spec, POOLS, link).plans[0] for link in (5e9, 1e7))
    assert thin.kv_transfer_ms > 100 * wide.kv_transfer_ms and thin.ttft_ms > wide.ttft_ms
    assert thin.tokens_per_s < wide.tokens_per_s / 2


def test_a_replica_that_is_lost_comes_back_with_the_same_shares():
    urgent = gang("urgent", 56, "10m", at=100, pool="b", priority=9)
    played = Played(CLUSTER, [ACROSS | {"prefill": PREFILL, "replicas": 2}, urgent], until=200)
    assert played["urgent"].state == "running" and len(played["split"].working_leases) < 2
    played.go(3600)
    assert held(played["split"]) == [("a", 16), ("b", 8)] * 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prefill": PREFILL | {"pool": "c"}}, "one of the job's two `pools`"),
        ({"prefill": PREFILL | {"workers": 6}}, "leaves none"),
        ({"prefill": PREFILL, "disaggregated": False}, "Leave one out"),
        ({"prefill": PREFILL, "request_rate": 1}, "Leave one out"),
    ],
)
def test_pins_that_contradict_the_job_are_refused(fields, message):
    with pytest.raises(InvalidInput, match=message):
        load_job(ACROSS | fields)


def test_workers_that_do_not_add_up_are_refused():
    for where in ({"pools": ["a", "b"]}, {"pool": "a"}):
        job = (
            SERVE
            | where
            | {"chips": 23, "prefill": {"workers": 2, "chips": 4}, "layout": {"tp": 8}}
        )
        (refusal,) = rank_plans(resolve_model(load_job(job)), POOLS).refusals.values()
        assert "add up to 23 chips" in refusal.message
