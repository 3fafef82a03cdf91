from functools import partial

import pytest

from myriad import PermissionDenied
from tests.servers import MIXED, eventually, gang, myriad

KUNLUN, HOPPER = MIXED["pools"]


def test_real_work_is_billed_in_real_time_and_simulated_work_in_cluster_time(client):
    client.apply_cluster(MIXED | {"allow_commands": ["default"]})
    before = client.cluster()
    real = {"kind": "command", "command": "sleep 0.5", "chips": 8, "pool": "hopper"}
    jobs = [client.submit(each) for each in (real, gang(8, "1m", pool="kunlun"))]
    real, simulated = (client.wait(job.id) for job in jobs)
    hours = {each.pool: each.chip_hours for each in client.usage(since_s=before.time_s)}
    passed_s = client.cluster().time_s - before.time_s
    assert real.state == "succeeded"
    assert 0.5 <= hours["hopper"] * 3600 / 8 <= passed_s / before.speed
    assert hours["kunlun"] * 3600 / 8 >= simulated.end_s - simulated.start_s - 1e-6


def test_neither_a_new_price_nor_removing_the_pool_rewrites_a_bill(client):
    def with_spare(**fields):
        pool = {"name": "spare", "system": "kunlun-64", "chips": 64, **fields}
        client.apply_cluster(MIXED | {"pools": [KUNLUN, HOPPER, pool]})

    def bill():
        (row,) = (each for each in client.usage(since_s=since_s) if each.pool == "spare")
        return row

    since_s, bills = client.cluster().time_s, []
    for price in (None, 2.0, 5.0):
        with_spare(price_per_chip_hour=price)
        assert not bills or bill() == bills[-1]
        client.cancel(client.wait(client.submit(gang(8, "10s", pool="spare")).id).id)
        bills.append(bill())
    client.apply_cluster(MIXED)
    assert bill() == bills[-1]
    unpriced, cheap, dear = (each.chip_hours for each in bills)
    assert (bills[0].cost, bill().unpriced_chip_hours) == (None, unpriced)
    assert bill().cost == pytest.approx(2 * (cheap - unpriced) + 5 * (dear - cheap))


def test_usage_says_where_the_bill_of_a_removed_or_misspelt_tenant_is(server, client):
    client.apply_cluster(MIXED | {"tenants": [{"name": "owls"}]})
    client.wait(client.submit(gang(8, "10s", tenant="owls")).id)
    eventually(lambda: client.cluster().chips_free == 192)
    client.apply_cluster(MIXED)
    client.tenants.delete("owls~1")
    told = [myriad(server.home.root, "usage", "--tenant", name) for name in ("owls", "visoin")]
    assert "is under owls~1" in told[0].stderr and "vision" in told[1].stderr
    assert [each.returncode for each in told] == [0, 2]


def test_moving_or_removing_a_team_changes_neither_its_departments_bill_nor_its_budget(client):
    def organise(**parents):
        tops = [{"name": name, "monthly_budget": {"chip_hours": 1e9}} for name in ("east", "west")]
        teams = [{"name": name, "parent": parent} for name, parent in parents.items()]
        client.apply_cluster(MIXED | {"tenants": tops + teams})

    def work():
        client.wait(client.submit(gang(8, "10s", tenant="larks")).id)
        eventually(lambda: client.cluster().chips_free == 192)

    def hours(name):
        billed = sum(row.chip_hours for row in client.usage(tenant=name))
        if client.usage(tenant=name, month="last") == []:  # Or the month has just ended.
            (budget,) = (it.budget for it in client.cluster().tenants if it.name == name)
            assert budget.chip_hours == pytest.approx(billed)
        return billed

    organise(larks="east")
    work()
    organise(larks="west")
    east = hours("east")
    assert (east > 0, hours("west")) == (True, 0)
    work()
    both = sum(row.chip_hours for row in client.usage(tenant="larks"))
    organise()
    assert (hours("east"), hours("west")) == pytest.approx((east, both - east))
    assert {row.tenant for row in client.usage(tenant="west")} == {"larks~1"}
    client.apply_cluster(MIXED)


def test_a_lead_finds_and_ends_all_that_one_user_has(server, client):
    client.apply_cluster(MIXED | {"tenants": [{"name": "org"}, {"name": "lab", "parent": "org"}]})
    lead = client.tokens.create("org", "lead").token
    made = [client.tokens.create("lab", "user", user=name) for name in ("gone", "gone", "stays")]
    client.tokens.create("default", "user", user="gone")
    with server.client(token=made[0].token) as gone, server.client(token=made[2].token) as stays:
        first, second = (each.submit(gang(8, "1000d")).id for each in (gone, stays))
        gone.secrets.set("KEY", "value")
        for refused in (
            lambda: stays.cancel_many(user="gone"),
            lambda: stays.secrets.list(user="gone"),
            lambda: stays.secrets.delete("KEY", user="gone"),
        ):
            with pytest.raises(PermissionDenied):
                refused()

    revoke = partial(myriad, server.home.root, "token", "revoke", "--user=gone")
    assert "default, lab. Choose one with --tenant" in revoke().stderr
    told = revoke("--tenant=lab").stderr
    assert "1 unfinished job" in told and "1 secret" in told
    with server.client(token=client.tokens.create("org", "lead", user="boss").token) as boss:
        boss.secrets.set("KEY", "value", tenant="lab", shared=False)
    client.tokens.create("org", "user", user="boss", expires_in=0.001)
    told = myriad(server.home.root, "token", "revoke", "--user=boss")
    assert told.stdout.count("is revoked") == 2
    assert "secret list --tenant lab --user boss" in told.stderr
    with server.client(token=lead) as org:
        assert [token.user for token in org.tokens.list(tenant="lab")] == ["stays"]
        assert [job.id for job in org.jobs(tenant="org", user="gone")] == [first]
        assert [job.id for job in org.cancel_many(tenant="lab", user="gone").jobs] == [first]
        org.secrets.delete("KEY", tenant="lab", user="gone")
        assert org.secrets.list(tenant="lab", user="gone") == []
        org.cancel(second)
    eventually(lambda: client.cluster().chips_free == 192)
    client.apply_cluster(MIXED)


def test_a_bill_has_a_byte_order_mark_only_if_a_name_needs_one(server, client, tmp_path):
    with server.client(token=client.tokens.create("default", "user", user="José").token) as own:
        own.wait(own.submit(gang(8, "10s")).id)
    for by, start in (("tenant", "tenant,pool,"), ("user", "\ufefftenant,user,")):
        myriad(server.home.root, "usage", f"--by={by}", f"--csv={tmp_path}/bill.csv")
        assert (tmp_path / "bill.csv").read_text("utf-8").startswith(start)


@pytest.mark.parametrize("line", ["usage --tenant=", "usage --month=", "model-usage --tenant=nope"])
def test_an_empty_or_misspelt_filter_gives_no_bill(server, line):
    refused = myriad(server.home.root, *line.split())
    assert (refused.returncode, refused.stdout) == (2, "")
