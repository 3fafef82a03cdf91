"""Bills, budgets and maintenance over five weeks of a real server, whose clock the test sets."""

import csv
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest

from myriad import InvalidInput
from tests.servers import Server, eventually, gang, logged, myriad, write_yaml
from tests.set_clock import SetClock

FORMULA = "=HYPERLINK(1)"


def cluster(price, budget=None):
    return {
        "pools": [{"name": "a", "system": "kunlun-64", "chips": 64, "price_per_chip_hour": price}],
        "tenants": [
            {"name": "org", "quota": 64, "monthly_budget": budget},
            {"name": "lab", "parent": "org", "quota": 64},
            {"name": "other", "parent": "org"},
        ],
        "allow_commands": ["lab"],
        "time_zone": "Europe/Berlin",
        "keep_history": "36500d",
    }


def utc(month, day, hour):
    return datetime(2027, month, day, hour, tzinfo=UTC).timestamp()


def hours(first, last):
    return (utc(*last) - utc(*first)) / 3600


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The price rises on 10 March. Down on the 20th, it is back on the 22nd, twice as fast."""
    folder, it = tmp_path_factory.mktemp("calendar"), SimpleNamespace()
    it.clock, it.home = SetClock(folder, "2027-02-27 12:00Z"), folder / "home"
    options = "--tray-actors=0", "--cpus=8"
    file = write_yaml(folder / "cluster.yaml", cluster(2.0))
    with (
        it.clock.start(Server, it.home, f"--cluster={file}", *options) as server,
        server.client() as admin,
    ):
        it.tokens = {n: admin.tokens.create("lab", "user", name=n).token for n in ("ada", "bo")}
        with server.client(token=it.tokens["ada"]) as ada:
            it.simulated = ada.submit(gang(8, "1000d", name=FORMULA))
        eventually(lambda: admin.job(it.simulated.id).state == "running")
        window = "a/tray-15", "--at=2027-06-20 09:00+02:00", "--for=2h"
        assert myriad(it.home, "maintenance", *window).returncode == 0
        it.clock.set("2027-03-10 09:00Z")
        admin.apply_cluster(cluster(3.0))
        it.clock.set("2027-03-15 00:00Z")
        with server.client(token=it.tokens["bo"]) as bo:
            it.real = bo.submit({"kind": "command", "command": "sleep 1000", "chips": 4})
        eventually(lambda: admin.job(it.real.id).state == "running")
        it.clock.set("2027-03-20 00:00Z")
    it.clock.set("2027-03-22 00:00Z")
    with (
        it.clock.start(Server, it.home, "--speed=2", *options) as it.server,
        it.server.client() as it.admin,
    ):
        eventually(lambda: it.admin.job(it.real.id).state == "running")
        it.clock.set("2027-04-02 00:00Z")
        it.admin.cancel(it.real.id)
        eventually(lambda: it.admin.cluster().chips_free == 56)
        yield it


# Berlin's March has 743 hours, from 23:00 UTC to 22:00 UTC. The simulated job's count double
# after the restart, and the real job's do not.
BEFORE, AFTER = hours((3, 10, 9), (3, 20, 0)), hours((3, 22, 0), (3, 31, 22))
CHEAP = hours((2, 28, 23), (3, 10, 9))
ADA = 8 * (CHEAP + BEFORE + 2 * AFTER), 8 * (2 * CHEAP + 3 * BEFORE + 3 * 2 * AFTER)
BO = 4 * (5 * 24 + AFTER), 4 * 3 * (5 * 24 + AFTER)


def figures(rows):
    return [(pytest.approx(float(r["chip_hours"])), pytest.approx(float(r["cost"]))) for r in rows]


def test_a_months_bill_equals_an_independent_sum(lab, tmp_path):
    dates = "--from=2027-03-01 Europe/Berlin", "--to=2027-03-31 Europe/Berlin"
    done = myriad(lab.home, "usage", *dates, "--by=job", "--json", "--csv", tmp_path / "bill.csv")
    rows = json.loads(done.stdout)
    assert [(row["job"], row["user"]) for row in rows] == [("job-1", "ada"), ("job-2", "bo")]
    sheet = list(csv.DictReader((tmp_path / "bill.csv").read_text().splitlines()))
    assert figures(rows) == figures(sheet) == [ADA, BO]
    assert (rows[0]["job_name"], sheet[0]["job_name"]) == (FORMULA, f"'{FORMULA}")

    assert figures(map(dict, lab.admin.usage(month="2027-03", by="user"))) == [ADA, BO]
    months = lab.admin.usage(monthly=True)
    assert [row.month for row in months[:3]] == ["2027-02", "2027-03", "2027-04"]
    assert figures([dict(months[1])]) == [(ADA[0] + BO[0], ADA[1] + BO[1])]
    assert sum(row.cost for row in months) == pytest.approx(lab.admin.usage()[0].cost)
    assert (
        f"{ADA[1] + BO[1]:,.2f}" in myriad(lab.home, "usage", "--month=2027-03", "--by=user").stdout
    )


def test_a_parents_lead_has_its_trees_bill_and_a_siblings_none_of_it(lab):
    whole = lab.admin.usage(month="2027-03")
    assert lab.admin.usage(month="2027-03", tenant="org") == whole != []
    for tenant, seen in (("org", whole), ("other", [])):
        with lab.server.client(token=lab.admin.tokens.create(tenant, "lead").token) as client:
            for asked in (None, "lab", "org"):
                assert client.usage(month="2027-03", tenant=asked) == seen


def test_jobs_events_and_holds_keep_their_dates_across_the_restart(lab):
    job, (hold,) = lab.admin.job(lab.real.id), lab.admin.holds.list()
    assert (job.submit_unix_s, job.end_unix_s) == (utc(3, 15, 0), utc(4, 2, 0))
    assert lab.admin.job(lab.simulated.id).start_unix_s == utc(2, 27, 12)
    assert next(lab.admin.watch(lab.simulated.id)).unix_s == utc(2, 27, 12)
    assert (hold.start_unix_s, hold.end_unix_s) == (utc(6, 20, 7), utc(6, 20, 9))
    assert hold.start_s - job.end_s == 2 * 3600 * hours((4, 2, 0), (6, 20, 7))


@pytest.mark.parametrize(
    ("period", "problem"),
    [
        ({"start": "2027-03-02", "end": "2027-02-01"}, "before its start"),
        ({"month": "March"}, "like 2027-03"),
        ({"month": "2027-13"}, "not on the calendar"),
        ({"month": "2027-03", "end": "2027-04"}, "not both"),
        ({"start": "3/4/2027"}, "start: .*day first"),
        ({"by": "usr"}, "Did you mean 'user'"),
    ],
)
def test_a_period_that_cannot_be_meant_is_refused(lab, period, problem):
    for ask in (lab.admin.usage, lab.admin.model_usage):
        with pytest.raises(InvalidInput, match=problem):
            ask(**period)


def test_a_correction_of_the_hosts_clock_bills_nothing_and_moves_no_date(tmp_path):
    clock, file = SetClock(tmp_path, "2027-03-01"), write_yaml(tmp_path / "c.yaml", cluster(2.0))
    options = f"--cluster={file}", "--tray-actors=0"
    with clock.start(Server, tmp_path / "home", *options) as server, server.client() as admin:
        job = admin.submit(gang(8))
        job = eventually(lambda: admin.job(job.id).start_unix_s and admin.job(job.id))
        hold = admin.holds.create({"targets": ["a"], "at": "2027-06-01", "duration": "1h"})
        clock.set("2027-03-02")
        clock.set("2027-05-31 23:00", is_correction=True)
        eventually(lambda: admin.holds.list()[0].start_s == 25 * 3600)
        assert admin.holds.list()[0].start_unix_s == hold.start_unix_s
        assert admin.job(job.id).start_unix_s == job.start_unix_s
        assert admin.usage()[0].chip_hours == 8 * 24


def test_a_budget_warns_then_holds_new_jobs_back_and_renews(lab, tmp_path):
    def state():
        return next(it.budget.state for it in admin.cluster().tenants if it.name == "org")

    admin, file = lab.admin, write_yaml(tmp_path / "job.yaml", gang(4, "1000d", tenant="lab"))
    # April has used 520 chip-hours so far, and the job that runs takes 384 a day.
    admin.apply_cluster(cluster(3.0, {"chip_hours": 1000}))
    assert state() == "ok"
    lab.clock.set("2027-04-03 00:00Z")
    eventually(lambda: admin.job(lab.simulated.id).budget_warning)
    warned = myriad(lab.home, "submit", file, "--dry-run")
    assert "org has used over 80% of its budget of 1,000 chip-hours for 2027-04" in warned.stderr
    headers = {"authorization": f"Bearer {lab.server.home.token_file.read_text().strip()}"}
    scrape = httpx.get(f"{admin.cluster().http_url}/metrics", headers=headers, trust_env=False)
    assert 'myriad_budget_used_ratio{tenant="org"} 0.904' in scrape.text

    lab.clock.set("2027-04-04 00:00Z")
    eventually(lambda: "all of" in admin.job(lab.simulated.id).budget_warning)
    job = admin.submit(file)
    why = admin.why(job.id)
    assert why.refusal.cause == "budget" and "renews at 2027-05-01 00:00 +02:00" in why.summary
    assert (state(), admin.job(lab.simulated.id).state) == ("spent", "running")
    assert logged(lab.server, "budget_warning") and logged(lab.server, "budget_spent")

    lab.clock.set("2027-04-30 22:00:01Z")
    eventually(lambda: admin.job(job.id).state == "running")
    assert state() == "ok"
    admin.cancel(lab.simulated.id)
    told = [event.message for event in admin.watch(lab.simulated.id) if "budget" in event.message]
    assert ["over 80%" in each for each in told] == [True, False]
