"""Tenants in a tree, and the users in a tenant."""

import random

import pytest

from myriad import InvalidInput
from myriad.specs.loading import load_cluster
from myriad_modelbuilder.scheduler.queue import cache
from tests.builders import DAY, HOUR, Played, cluster, gang


def tree(chips=64, research=(), vision=()):
    tenants = [
        {"name": "research", "quota": 32, **dict(research)},
        {"name": "vision", "parent": "research", "quota": 16, **dict(vision)},
        {"name": "speech", "parent": "research", "quota": 16},
        {"name": "ads", "quota": 32},
    ]
    return cluster(chips, tenants=tenants)


def trays(tenant, count, duration="9h", **fields):
    prefix = fields.get("user", tenant)
    return [gang(f"{prefix}{n}", 8, duration, tenant=tenant, **fields) for n in range(count)]


def held(played):
    return {
        name: chips for name, it in played.state.accounts.items() if (chips := it.leased.total())
    }


def test_idle_quota_goes_to_a_sibling_before_a_stranger_of_any_priority():
    jobs = [*trays("ads", 8, priority=9), *trays("vision", 8)]
    assert held(Played(tree(), jobs, until=1)) == {"vision": 32, "ads": 32}


def test_a_tenant_reclaims_its_siblings_quota_from_a_stranger_and_then_gives_it_back():
    jobs = [*trays("ads", 8, priority=9), *trays("vision", 8, at=60), *trays("speech", 4, at=HOUR)]
    played = Played(tree(), jobs, until=120)
    assert held(played) == {"vision": 32, "ads": 32}
    played.go(until=2 * HOUR)
    assert held(played) == {"vision": 16, "speech": 16, "ads": 32}
    assert len(played.preempted()) == 6


def test_a_stranger_within_its_quota_takes_only_what_the_group_has_borrowed():
    jobs = [*trays("vision", 8), *trays("ads", 8, at=60, priority=9)]
    played = Played(tree(), jobs, until=HOUR)
    assert held(played) == {"vision": 32, "ads": 32}
    assert "siblings come first" in played.why("ads7").summary


def test_siblings_together_lose_no_more_than_their_group_has_borrowed():
    spec = tree(64, research={"quota": 56})
    spec["tenants"][3]["quota"] = 0
    jobs = [
        *trays("vision", 4),
        *trays("speech", 4),
        gang("big", 16, at=60, tenant="ads", priority=9),
    ]
    assert Played(spec, jobs, until=HOUR).preempted() == []


def test_a_parents_own_jobs_borrow_what_its_children_leave():
    firm = gang("firm", 8, tenant="research", preemptible=False)
    jobs = [firm, *trays("ads", 4), *trays("research", 4), *trays("vision", 2, at=60)]
    played = Played(tree(), jobs, until=HOUR)
    assert held(played) == {"research": 16, "vision": 16, "ads": 32}
    assert "quota of 0 chips beside its children's" in played["firm"].reason


def test_a_parents_limit_holds_for_its_children_together_and_yields_to_their_quotas():
    jobs = [*trays("vision", 6), gang("owned", 16, "9h", at=HOUR, tenant="speech")]
    played = Played(tree(research={"limit": 32}), jobs, until=60)
    why = played.why("vision5")
    assert "tenant research, with all below it, is limited to 32 chips" in why.summary
    assert (why.refusal.cause, len(why.blocking_jobs)) == ("limit", 4)
    played.go(until=2 * HOUR)
    assert held(played) == {"vision": 16, "speech": 16}
    assert len(played.preempted()) == 2


def test_a_group_has_one_turn_at_borrowed_chips_however_many_tenants_it_has():
    tenants = [{"name": "big"}, {"name": "lone"}, *({"name": n, "parent": "big"} for n in "abcd")]
    jobs = [gang(f"{t}{n}", 1, tenant=t) for t in [*"abcd", "lone"] for n in range(20)]
    played = Played(cluster(32, tenants=tenants), jobs, until=1)
    assert held(played) == {"lone": 16, **dict.fromkeys("abcd", 4)}


@pytest.mark.parametrize("level", ["vision", "research"])
def test_a_user_at_the_limit_holds_up_no_colleague(level):
    jobs = [*trays("vision", 4, user="ann"), *trays("vision", 2, "20h", at=60, user="bob")]
    jobs.append(gang("huge", 24, tenant="vision", user="cy"))
    played = Played(tree(**{level: {"limit_per_user": 16}}), jobs, until=HOUR)
    assert played.state.accounts["vision"].by_user == {"ann": 16, "bob": 16}
    why = played.why("ann2")
    assert (
        f"each user of tenant {level} is limited to 16 chips, 16 of them in use by ann"
        in why.summary
    )
    assert why.blocking_jobs == (played["ann0"].id, played["ann1"].id)
    assert (why.estimated_start_s, played["huge"].state) == (9 * HOUR, "rejected")


def test_a_parents_limit_for_each_user_counts_their_jobs_in_all_its_children():
    jobs = [gang(tenant, 16, tenant=tenant, user="ann") for tenant in ("vision", "speech")]
    assert Played(tree(research={"limit_per_user": 16}), jobs)["speech"].start_s == HOUR


def test_a_users_small_jobs_do_not_starve_their_large_one_under_the_limit():
    stream = [gang(f"s{n}", 8, at=n * 1800, tenant="vision", user="ann") for n in range(20)]
    big = gang("big", 16, at=1, tenant="vision", user="ann")
    played = Played(tree(vision={"limit_per_user": 16}), [*stream, big], until=2000)
    assert "under its user's limit is kept for" in played.why("s1").summary
    played.go()
    assert played["big"].start_s == HOUR


@pytest.mark.parametrize("seed", range(4))
def test_a_deep_queue_starts_users_jobs_as_a_short_one_does(seed, monkeypatch):
    rng = random.Random(seed)
    spec = cluster(256, tenants=[{"name": "default", "limit_per_user": 32}])
    jobs = [
        gang(f"j{n}", rng.randint(1, 32), rng.randint(60, 4 * HOUR), at=rng.randrange(8 * HOUR))
        | {"priority": rng.randrange(3), "user": rng.choice("abc")}
        for n in range(40)
    ]
    plain = [job.start_s for job, _ in Played(spec, jobs).jobs]
    monkeypatch.setattr(cache, "DEEP_BUCKETS", 0)
    assert [job.start_s for job, _ in Played(spec, jobs).jobs] == plain


def test_priority_preempts_a_users_own_jobs_and_no_colleagues():
    jobs = [
        *(gang(user, 8, "9h", user=user) for user in ("ann", "bob")),
        *(gang(f"urgent{n}", 8, "5h", at=60, user="bob", priority=1000) for n in range(2)),
    ]
    played = Played(cluster(16), jobs, until=HOUR)
    assert (played.preempted(), played["urgent1"].state) == (["bob"], "pending")
    assert "only if the tenant's lead had set it" in played.why("urgent1").summary


def test_why_names_the_colleague_who_floods_the_queue_and_what_a_lead_can_do():
    flood = [gang(f"flood{n}", 8, user="ann", priority=100) for n in range(13)]
    played = Played(cluster(8), [*flood, gang("late", 8, at=60, user="bob")], until=120)
    why = played.why("late").refusal
    assert "12 of the jobs ahead of it belong to ann" in why.message
    assert "have a lead raise its priority to 101" in why.suggestion


def test_the_colleague_who_has_used_less_goes_first():
    flood = [gang(f"ann{n}", 8, user="ann") for n in range(40)]
    played = Played(
        cluster(8), [*flood, gang("late", 8, at="20.5h", user="bob")], until=20.6 * HOUR
    )
    assert "behind 1 later job of colleagues" in played.why("ann21").summary
    played.go()
    assert played["late"].start_s == 21 * HOUR


def test_a_burst_is_shared_among_colleagues():
    jobs = [gang(f"{user}{n}", 1, user=user) for user in "abcd" for n in range(40)]
    played = Played(cluster(32), jobs, until=1)
    assert played.state.accounts["default"].by_user == dict.fromkeys("abcd", 8)


def test_colleagues_small_jobs_do_not_take_the_chips_that_a_gang_is_gathering():
    old = [gang(f"old{n}", 8, f"{10 * n}m", user="ann") for n in (1, 2, 3, 4)]
    small = [gang(f"s{n}", 8, "25m", at=f"{2 + n}m", user="bob") for n in range(20)]
    played = Played(cluster(32), [*old, gang("big", 32, at=1, user="ann"), *small])
    assert played["big"].start_s == 2400


def test_the_shortest_max_time_limit_above_a_tenant_ends_or_rejects_its_jobs():
    jobs = [
        gang("endless", 8, "9d", tenant="vision"),
        gang("asks", 8, tenant="vision", time_limit="4d"),
        gang("stranger", 8, "9d", tenant="ads"),
    ]
    played = Played(tree(research={"max_time_limit": "3d"}, vision={"max_time_limit": "5d"}), jobs)
    assert (played["endless"].end_s, played["stranger"].end_s) == (3 * DAY, 9 * DAY)
    assert played["endless"].reason == "It reached its time limit of 3d."
    assert "tenant research has a max_time_limit of 3d" in played["asks"].reason


def test_a_max_time_limit_does_not_keep_short_jobs_from_backfilling():
    jobs = [gang("old", 8, "2h"), gang("big", 16, at=1), gang("short", 8, at=2)]
    spec = cluster(16, tenants=[{"name": "default", "max_time_limit": "3d"}])
    assert Played(spec, jobs)["short"].start_s == 2


@pytest.mark.parametrize(
    ("tenants", "problem"),
    [
        ([{"name": "a", "parent": "a"}], "form a cycle: a → a"),
        ([{"name": n, "parent": p} for n, p in ("ca", "ab", "ba")], "form a cycle: a → b → a"),
        ([{"name": "a", "parent": "gone"}], "To remove a parent, move or remove its children"),
        ([{"name": "t0"}, *({"name": f"t{n + 1}", "parent": f"t{n}"} for n in range(8))], "8 deep"),
        (
            [{"name": "p", "quota": 8}, *({"name": n, "parent": "p", "quota": 5} for n in "ab")],
            "the children of p have quotas of 10 chips, but its own",
        ),
        (
            [{"name": "p", "quota": {"a": 8}}, {"name": "c", "parent": "p", "quota": {"a": 9}}],
            "9 chips in pool 'a'",
        ),
        (
            [{"name": "p", "quota": {"a": 8}}, {"name": "c", "parent": "p", "quota": 4}],
            "its child c must too",
        ),
        ([{"name": "c", "parent": "default", "quota": 4}], "the children of default"),
    ],
)
def test_a_bad_tree_is_refused_with_its_cause(tenants, problem):
    with pytest.raises(InvalidInput, match=problem):
        load_cluster(cluster(16, tenants=tenants))


@pytest.mark.parametrize("quota", [16, {"a": 16}])
def test_a_childs_quota_is_not_promised_twice(quota):
    tenants = [{"name": "p", "quota": quota}, {"name": "c", "parent": "p", "quota": {"a": 16}}]
    assert load_cluster(cluster(16, tenants=tenants)).tenants[1].parent == "p"
