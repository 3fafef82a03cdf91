"""A reservation on a real server, whose clock the test sets."""

import json

from tests.servers import Server, eventually, gang, myriad, write_yaml
from tests.set_clock import SetClock

CLUSTER = {
    "pools": [{"name": "a", "system": "dgx-h100", "chips": 16}],
    "tenants": [{"name": "lab"}, {"name": "ads", "quota": 16}],
}


def test_it_begins_on_its_date_though_the_server_was_down_and_ends_when_cancelled(tmp_path):
    clock, home = SetClock(tmp_path, "2027-02-27 12:00Z"), tmp_path / "home"
    options = "--tray-actors=0", f"--cluster={write_yaml(tmp_path / 'cluster.yaml', CLUSTER)}"
    with clock.start(Server, home, *options) as server, server.client() as admin:
        terms = "--tenant=lab", "--pool=a", "--chips=12", "--at=2027-03-01 09:00Z", "--for=2d"
        made = json.loads(myriad(home, "reserve", *terms, "--note=demo", "--json").stdout)
        token = admin.tokens.create("ads", "user").token
        lent = admin.submit(gang(16, "1000d", tenant="ads"))
        eventually(lambda: admin.job(lent.id).state == "running")
    clock.set("2027-03-02 00:00Z")
    with (
        clock.start(Server, home, *options) as server,
        server.client() as admin,
        server.client(token=token) as ads,
    ):
        eventually(lambda: admin.cluster().pools[0].chips_reserved == 12)
        (seen,) = ads.reservations.list()
        assert (seen.id, seen.is_active, seen.tenant, seen.note) == (made["id"], True, "", "")
        assert seen.end_unix_s == made["end_unix_s"] == made["start_unix_s"] + 2 * 86400
        why = ads.why(lent.id)
        assert (why.refusal.cause, made["id"] in why.summary) == ("reservation", True)
        own = admin.submit(gang(12, "1000d", tenant="lab"))
        eventually(lambda: admin.job(own.id).state == "running")
        assert "demo" in myriad(home, "reservations").stdout
        assert admin.holds.list() == []
        assert myriad(home, "unreserve", made["id"]).returncode == 0
        eventually(lambda: admin.job(lent.id).state == "running")
