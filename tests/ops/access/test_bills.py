import pytest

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
