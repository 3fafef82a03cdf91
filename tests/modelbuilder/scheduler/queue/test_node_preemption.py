import random

import pytest

from myriad_kernel.core import task_messages as w
from myriad_kernel.core.attempts import CheckpointPolicy
from myriad_kernel.core.decisions import BadDecision, Start
from myriad_kernel.core.host import LOCAL_NODE, Resources, Slot
from myriad_kernel.core.leases import Share
from tests.builders import GB, Hosted

HALVES = [{"name": "x", "quota": 16}, {"name": "y", "quota": 16}]


def states(*jobs):
    return [str(job.state) for job in jobs]


def small_host(cpus=2, gpus=0, **quotas):
    tenants = [{"name": name, "quota": quota} for name, quota in quotas.items()]
    return Hosted(1024, nodes={LOCAL_NODE: Resources.of(cpus, 8 * GB, gpus)}, tenants=tenants)


@pytest.mark.parametrize("everything", [{"cpus": 4}, {"memory": 8 * GB}, {"gpus": 2}])
def test_idle_room_is_lent_and_its_owner_takes_it_back_whatever_the_priority(everything):
    host = Hosted(gpus=2, tenants=HALVES)
    borrower = host.submit(tenant="x", priority=9, **everything)
    assert borrower.state == "running"
    owner = host.submit(tenant="y", gpus=1)
    host.settle()
    assert states(borrower, owner) == ["pending", "running"]
    host.finish(owner)
    assert (borrower.state, borrower.preemptions) == ("running", 1)


def test_a_tenant_keeps_its_guarantee_and_its_most_important_jobs_in_it():
    host = Hosted(tenants=HALVES)
    jobs = [host.submit(tenant="x", priority=priority) for priority in (0, 2, 0, 1)]
    large = host.submit(tenant="y", cpus=3, priority=9)
    host.settle()
    assert large.state == "pending"
    assert (
        "It would borrow: tenant y, with 16 of the 32 chips in quotas, is guaranteed 2 of the "
        "4 cores, and would hold 3 cores."
    ) in host.why(large).summary
    owner = host.submit(tenant="y", cpus=2)
    host.settle()
    assert states(*jobs, owner) == ["pending", "running", "pending", "running", "running"]


def test_among_borrowers_the_higher_priority_wins():
    host = Hosted(tenants=HALVES)
    first, same = host.submit(tenant="x", cpus=3), host.submit(tenant="y", cpus=3)
    assert same.state == "pending"
    higher = host.submit(tenant="y", cpus=3, priority=1)
    host.settle()
    assert states(first, same, higher) == ["pending", "pending", "running"]


def test_a_job_reclaims_when_evicting_its_tenants_lesser_job_brings_it_within_the_guarantee():
    host = Hosted(tenants=HALVES)
    borrower, lesser = host.submit(tenant="x", cpus=3, priority=5), host.submit(tenant="y")
    owner = host.submit(tenant="y", cpus=2, priority=1)
    host.settle()
    assert (owner.state, borrower.preemptions, lesser.preemptions) == ("running", 1, 1)


def test_room_that_is_kept_for_a_borrower_does_not_hold_up_an_owner():
    host = Hosted(tenants=HALVES)
    host.submit(tenant="x", cpus=2)
    large, owner = host.submit(tenant="x", cpus=4, priority=5), host.submit(tenant="y")
    host.settle()
    assert states(large, owner) == ["pending", "running"]


def test_a_serving_job_gives_up_only_the_replicas_that_it_must():
    host = Hosted(tenants=HALVES)
    serving, owner = host.submit("serve", "x", replicas=4), host.submit(tenant="y")
    host.settle()
    assert (owner.state, len(serving.working_leases)) == ("running", 3)
    host.finish(owner)
    assert (len(serving.working_leases), serving.attempts) == (4, 1)


def test_an_owner_reclaims_chips_from_one_borrower_and_cores_from_another():
    host = Hosted(tenants=HALVES)
    cores, chips = host.submit(tenant="x", chips=8, cpus=4), host.submit("gang", chips=24)
    owner = host.submit(tenant="y", chips=16)
    host.settle()
    assert states(cores, chips, owner) == ["pending", "pending", "running"]


def test_an_owner_and_two_borrowers_do_not_evict_each_other_in_a_circle():
    host = Hosted(16, tenants=[{"name": "y", "quota": 4}])
    owner = host.submit(tenant="y")
    host.submit(cpus=4, priority=2), host.submit("gang", "y", chips=16, priority=1)
    for _ in range(4):
        host.now_s += 30_000
        host.settle()
    assert (owner.state, owner.preemptions) == ("running", 0)


def test_a_job_that_is_not_preemptible_cannot_borrow():
    host = Hosted(tenants=HALVES)
    refused = host.submit(tenant="x", cpus=3, preemptible=False)
    assert (refused.state, refused.refusal.needed, refused.refusal.available) == (
        "rejected",
        3000,
        2000,
    )
    assert "is guaranteed 2 of the 4 cores. Make it preemptible" in refused.reason
    first, large, small = (host.submit(tenant="x", cpus=n, preemptible=False) for n in (1, 2, 1))
    assert "Other such jobs hold 1 core." in host.why(large).summary
    assert f"guaranteed room is kept for {large.id}" in host.why(small).summary

    gang = (Share.of(host.state.inventory.pools["a"], [8]),)
    with pytest.raises(BadDecision, match="would borrow"):
        host.kernel.commit(
            Start(large, (gang,), None, 0, CheckpointPolicy(1), slots=(Slot("local"),)), 0
        )
    host.finish(first)
    assert states(large, small) == ["running", "pending"]


def test_on_a_small_host_anyone_may_use_idle_room():
    host = small_host(x=1000, y=1)
    jobs = host.submit("serve", "y", cpus=0.5), host.submit("finetune", data="d@1")
    assert states(*jobs) == ["running"] * 2


@pytest.mark.parametrize("gpus", [0, 2])
def test_a_guarantee_too_small_for_one_core_still_wins_one_from_a_job_that_has_all(gpus):
    host = small_host(gpus=gpus, x=1000, y=1, z=1)
    everything = host.submit(tenant="x", cpus=2, gpus=gpus, priority=9)
    tunings = [host.submit("finetune", tenant, data="d@1") for tenant in "yz"]
    host.settle()
    assert states(everything, *tunings) == ["pending", "running", "running"]
    owner = host.submit(tenant="x", cpus=1.9)
    host.settle()
    assert states(owner, *tunings) == ["running", "pending", "pending"]


def test_the_tenant_without_quota_is_told_why_it_cannot_reclaim():
    host = small_host(x=8, y=8)
    host.submit(tenant="x", cpus=2)
    assert "default would be past its quota of 0 chips" in host.why(host.submit()).summary


def _submit_at_random(rng, host):
    kind, tenant = (
        rng.choice(["command", "command", "serve", "gang"]),
        rng.choice([*"xyz", "default"]),
    )
    fields = {"chips": rng.choice([1, 1, 4, 8, 16]), "priority": rng.randrange(3)}
    fields["preemptible"] = rng.random() < 0.85
    if kind != "gang":
        fields |= {"cpus": rng.choice([0.25, 0.5, 1, 2, 3]), "memory": rng.choice([1, 1, 3]) * GB}
        fields["gpus"] = rng.choice([0, 0, 0.25, 0.6, 1, 2])
    if kind == "serve":
        fields |= {"replicas": rng.randint(1, 3), "chips": 1}
    host.submit(kind, tenant, **fields)


def _stops(host):
    return sum(job.preemptions for job in host.state.jobs.values()), host.state.counters.epoch


# In the later ones, jobs come close to evicting each other in a circle.
@pytest.mark.parametrize("seed", [*range(6), 197, 566, 583, 768, 775, 880, 1277, 1336, 2149])
def test_random_histories_keep_every_invariant_and_come_to_rest(seed):
    rng = random.Random(seed)
    tenants = [{"name": name, "quota": rng.choice([1, 4, 8, 10])} for name in "xyz"]
    sizes = rng.choice([[(2, 1)], [(4, 2)], [(8, 4)], [(4, 2), (3, 0), (2, 1)]])
    nodes = {f"n{n}": Resources.of(cpus, 8 * GB, gpus) for n, (cpus, gpus) in enumerate(sizes)}
    host = Hosted(nodes=nodes, tenants=tenants)
    for _ in range(60):
        host.now_s += rng.choice([1, 1, 30_000])
        job, act = rng.choice([*host.state.holder_of.values(), None]), rng.random()
        if job is None or act < 0.6:
            _submit_at_random(rng, host)
        elif act < 0.7 and job.spec.kind != "gang" and job.working_leases:
            host.kernel.handle(w.Failed(job.working_leases[0].epoch, "died", True), host.now_s)
        else:
            host.kernel.cancel(job, "test", host.now_s)
        host.settle() if rng.random() < 0.7 else host.schedule()
    # Left alone, jobs stop evicting each other once the priorities that ageing lent have lapsed.
    history = []
    for _ in range(12):
        host.now_s += 30_000
        host.settle()
        history.append(_stops(host))
    assert history[-1] == history[-4]


@pytest.mark.parametrize("seed", range(12))
def test_a_job_within_its_guarantee_starts_at_once_whatever_others_have_done(seed):
    rng = random.Random(seed)
    tenants = [{"name": name, "quota": 16} for name in [*"xyz", "owner"]]
    host = Hosted(64, nodes={LOCAL_NODE: Resources.of(8, 16 * GB, 0)}, tenants=tenants)
    for _ in range(8):
        for _ in range(6):
            host.now_s += rng.choice([1, 30_000])
            _submit_at_random(rng, host)
        host.settle()
        owner = host.submit(tenant="owner", cpus=rng.choice([0.5, 2]), memory=4 * GB)
        host.settle()
        assert owner.state == "running", host.why(owner).summary
        for _ in range(3):
            _submit_at_random(rng, host)
            host.settle()
        assert owner.preemptions == 0
        host.finish(owner)
