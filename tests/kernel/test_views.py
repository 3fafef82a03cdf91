from myriad_kernel.core.views import job_view
from tests.builders import HOUR, Played, cluster, gang, train


def test_a_placement_names_the_jobs_own_chips_of_a_shared_tray():
    played = Played(cluster(8), [gang("first", 2), gang("second", 3)], until=0)
    shares = (job_view(played[name], 0, None).placement for name in ("first", "second"))
    assert [share.slots for (share,) in shares] == [(0, 1), (2, 3, 4)]


def test_a_plans_spread_follows_a_move():
    pools = cluster(64, "kunlun-32", chips_per_pod=32)
    faults = [{"at": "10m", "target": "a/tray-0"}]
    played = Played(pools, [train("t", 32, steps=100_000)], until=HOUR, faults=faults)
    job = played["t"]
    assert (job.running.plan.domains, job.running.plan.pods) == (1, 1)
    plan = job_view(job, HOUR, None, pools=played.state.inventory.pools).plan
    assert (plan.domains, plan.pods) == (2, 2)
