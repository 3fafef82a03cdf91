from tests.builders import HOUR, MINUTE, Played, cluster, gang


def server(replicas, chips=8, **fields):
    model = {"kind": "serve", "simulate": True, "model": "llama3-8b"}
    return model | {"name": "s", "chips": chips, "replicas": replicas, **fields}


def epochs(job):
    return [lease.epoch for lease in job.working_leases]


def test_a_fault_costs_one_replica_and_the_others_never_stop():
    faults = [{"at": "10m", "job": "s"}]
    played = Played(cluster(32), [server(3)], until=MINUTE, faults=faults)
    _, *others = epochs(played["s"])
    played.go(HOUR)
    assert epochs(played["s"]) == [*others, others[-1] + 1]
    assert (played["s"].attempts, played["s"].restarts) == (1, 1)


def test_a_lost_replica_waits_for_chips_and_says_why():
    faults = [{"at": "10m", "job": "s", "repair": "1h"}]
    played = Played(cluster(16), [server(2)], until=30 * MINUTE, faults=faults)
    assert (played["s"].state, len(epochs(played["s"]))) == ("running", 1)
    assert played.why("s").refusal.cause == "fault"
    played.go(2 * HOUR)
    assert len(epochs(played["s"])) == 2


def test_a_missing_replica_takes_chips_back_from_lower_priority_work():
    jobs = [server(2, priority=1), gang("filler", 8, "10h")]
    played = Played(cluster(24), jobs, until=HOUR, faults=[{"at": "10m", "job": "s"}])
    assert (len(epochs(played["s"])), played.preempted()) == (2, ["filler"])


def test_a_hang_in_one_replica_restarts_that_replica_alone():
    faults = [{"at": "10m", "job": "s", "kind": "hang"}]
    played = Played(cluster(32), [server(2)], until=MINUTE, faults=faults)
    spared = epochs(played["s"])[1]
    played.go(HOUR)
    assert epochs(played["s"]) == [spared, spared + 1]


def test_maintenance_moves_only_the_replica_in_its_way():
    hold = {"targets": ["a/tray-0"], "mode": "maintenance", "starts_in": "1h"}
    played = Played(cluster(24), [server(2)], until=2 * HOUR, holds=[hold])
    assert (len(epochs(played["s"])), played["s"].attempts, played.preempted()) == (2, 1, [])


def test_a_job_that_loses_its_last_replica_is_queued_again():
    faults = [{"at": "10m", "target": f"a/tray-{n}", "repair": "1h"} for n in (0, 1)]
    played = Played(cluster(16), [server(2)], until=30 * MINUTE, faults=faults)
    assert (played["s"].state, played.state.leased) == ("pending", 0)
    played.go(2 * HOUR)
    assert (played["s"].attempts, len(epochs(played["s"]))) == (2, 2)


def test_small_replicas_in_one_cabinet_keep_to_different_trays():
    played = Played(cluster(32), [server(3, chips=1)], until=MINUTE)
    assert len({share.ranks[0] // 8 for _, share in played["s"].shares()}) == 3
