from tests.builders import DAY, HOUR, MINUTE, Played, cluster, gang

PEERS = [{"name": "x"}, {"name": "y"}]


def test_a_higher_priority_goes_first_however_long_both_have_waited():
    jobs = [
        gang("old", 8, "3d", preemptible=False),
        gang("low", 8, at="1m"),
        gang("high", 8, at="2m", priority=1),
    ]
    played = Played(cluster(8), jobs)
    assert played["high"].start_s < played["low"].start_s


def test_ageing_starts_a_low_priority_under_an_endless_stream_and_lets_it_finish():
    stream = [gang(f"high{n}", 8, at=n * 50 * MINUTE, priority=1) for n in range(60)]
    played = Played(cluster(8), [*stream, gang("low", 8, "2h", at=1)])
    assert 6 * HOUR <= played["low"].start_s < 12 * HOUR
    assert played.preempted() == []


def test_the_tenant_that_has_used_less_goes_first():
    flood = [gang(f"x{n}", 8, tenant="x") for n in range(40)]
    played = Played(cluster(8, tenants=PEERS), [*flood, gang("late", 8, at="20.5h", tenant="y")])
    assert played["late"].start_s == 21 * HOUR


def test_old_use_is_forgotten():
    jobs = [
        gang("long ago", 8, "10h", tenant="x"),
        gang("just now", 8, "1h", at=10 * DAY, tenant="y"),
        gang("y next", 8, at=10 * DAY + 1, tenant="y"),
        gang("x next", 8, at=10 * DAY + 2, tenant="x"),
    ]
    played = Played(cluster(8, tenants=PEERS), jobs)
    assert played["x next"].start_s < played["y next"].start_s


def test_a_burst_is_shared_by_weight():
    tenants = [{"name": "x", "weight": 3}, {"name": "y"}]
    jobs = [gang(f"{tenant}{n}", 1, tenant=tenant) for tenant in "xy" for n in range(40)]
    state = Played(cluster(32, tenants=tenants), jobs, until=1).state
    assert [state.accounts[tenant].leased.total() for tenant in "xy"] == [24, 8]


def test_a_tenant_at_its_limit_blocks_no_other_tenant():
    tenants = [{"name": "x", "quota": 8, "limit": 16}, {"name": "y"}]
    jobs = [gang("a", 8, tenant="x"), gang("b", 16, tenant="x"), gang("c", 24, "9h", tenant="y")]
    assert Played(cluster(32, tenants=tenants), jobs)["c"].start_s == 0


def test_small_jobs_do_not_starve_a_large_one_under_their_tenants_limit():
    tenants = [{"name": "x", "quota": 16, "limit": 16}]
    stream = [gang(f"s{n}", 8, at=n * 30 * MINUTE, tenant="x") for n in range(20)]
    played = Played(cluster(64, tenants=tenants), [*stream, gang("big", 16, at=1, tenant="x")])
    assert played["big"].start_s == HOUR


def test_an_owner_is_not_kept_waiting_by_a_borrowers_reservation():
    tenants = [{"name": "x", "quota": 8}, {"name": "y", "quota": 8}]
    jobs = [
        gang("old", 8, tenant="x"),
        gang("big", 16, tenant="x"),
        gang("owned", 8, "9h", at=1, tenant="y"),
    ]
    assert Played(cluster(16, tenants=tenants), jobs)["owned"].start_s == 1


def test_a_job_runs_in_the_pool_where_its_tenant_has_quota():
    pools = [{"name": name, "system": "dgx-h100", "chips": 16} for name in "ab"]
    spec = {"pools": pools, "tenants": [{"name": "x", "quota": {"b": 8}}]}
    assert list(Played(spec, [gang("j", 8, tenant="x")]).domains("j")) == [("b", 0)]


def test_a_job_that_ageing_lifted_can_be_preempted_again_later():
    jobs = [
        gang("old", 8, "8h", preemptible=False),
        gang("low", 8, "100h", at=1),
        gang("high", 8, at="7.5h", priority=1),
    ]
    played = Played(cluster(8), jobs)
    assert (played["low"].start_s, played["high"].start_s) == (8 * HOUR, 14 * HOUR)


def test_fair_share_does_not_hand_out_the_chips_that_a_gang_is_gathering():
    old = [gang(f"old{n}", 8, f"{10 * n}m", tenant="x") for n in (1, 2, 3, 4)]
    small = [gang(f"s{n}", 8, "25m", at=f"{2 + n}m", tenant="y") for n in range(20)]
    played = Played(cluster(32, tenants=PEERS), [*old, gang("big", 32, at=1, tenant="x"), *small])
    assert played["big"].start_s == 40 * MINUTE
