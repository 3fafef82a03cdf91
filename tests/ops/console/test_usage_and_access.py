import csv

import pytest
from playwright.sync_api import expect

from myriad.home import Home
from myriad_ops.upkeep.backup import back_up
from myriad_ops.upkeep.restore import restore
from tests.browser import watched_page
from tests.ops.console.tabs import CLUSTER, MARKUP, Tab
from tests.servers import Server, gang, myriad


def test_usage_shows_prices_and_each_tenants_total(admin, visit):
    admin.apply_cluster(CLUSTER | {"tenants": [*CLUSTER["tenants"], {"name": "billed"}]})
    for pool in ("kunlun", "hopper"):
        job = admin.submit(gang(64, "1m", tenant="billed", pool=pool))
        admin.cancel(admin.wait(job.id).id)
    rows = {row.pool: row for row in admin.usage() if row.tenant == "billed"}
    tab = visit("usage")

    def cells(card, *texts):
        row = tab.card(card).get_by_role("row")
        for text in texts:
            row = row.filter(has_text=text)
        return row.get_by_role("cell")

    expect(cells("Prices now", "hopper").last).to_have_text("$2.50")
    expect(cells("Prices now", "kunlun").last).to_have_text("No price")
    cost = f"${rows['hopper'].cost:.2f}"
    expect(cells("Chip-hours", "billed", "hopper")).to_contain_text(["$2.50", cost])
    total = cells("Totals by tenant", "billed")
    expect(total.last).to_have_text(cost)
    hours, unpriced = (float(total.nth(n).inner_text()) for n in (2, 3))
    assert abs(hours - sum(row.chip_hours for row in rows.values())) < 0.06
    assert abs(unpriced - rows["kunlun"].chip_hours) < 0.06


def test_a_months_bill_by_job_is_shown_and_saved_and_a_spent_budget_stands_out(admin, visit):
    tenants = [*CLUSTER["tenants"], {"name": "thrifty"}]
    admin.apply_cluster(CLUSTER | {"tenants": tenants})
    name = f'=1+1, "{MARKUP}"'
    job = admin.wait(admin.submit(gang(64, "1m", tenant="thrifty", pool="hopper", name=name)).id)
    tenants[-1]["monthly_budget"] = {"cost": 0}
    admin.apply_cluster(CLUSTER | {"tenants": tenants})
    row = next(row for row in admin.usage(by="job", monthly=True) if row.job == job.id)
    tab = visit()
    expect(tab.card("Budgets this month")).to_contain_text("Spent")

    tab.go(f"usage?period={row.month}&by=job")
    expect(tab.card("Chip-hours").get_by_role("row").filter(has_text=name)).to_contain_text("admin")
    sheet = csv.DictReader(tab.download("Download CSV").path().read_text().splitlines())
    (saved,) = (each for each in sheet if each["job"] == job.id)
    assert (saved["job_name"], float(saved["cost"])) == (f"'{name}", pytest.approx(row.cost))


def test_a_leads_bill_by_month_is_the_commands_and_can_be_narrowed(live, admin, visit, tmp_path):
    teams = [{"name": "firm"}, *({"name": name, "parent": "firm"} for name in ("east", "west"))]
    admin.apply_cluster(CLUSTER | {"tenants": [*CLUSTER["tenants"], *teams]})
    for tenant, chips in ("east", 8), ("west", 32), ("vision", 8):
        admin.cancel(
            admin.wait(admin.submit(gang(chips, "10s", tenant=tenant, pool="hopper")).id).id
        )
    lead = admin.tokens.create("firm", "lead").token
    tab = visit("usage?monthly=yes&by=user&sort=-cost", lead)
    expect(tab.column("Tenant", "Totals by tenant")).to_have_text(["west", "east"])
    expect(tab.column("Tenant", "Chip-hours").first).to_have_text("west")
    options = "--monthly", "--by=user", f"--csv={tmp_path}/bill.csv"
    assert not myriad(live.home.root, "usage", *options, MYRIAD_TOKEN=lead).returncode
    saved, written = (
        list(csv.reader(file.read_text("utf-8-sig").splitlines()))
        for file in (tab.download("Download CSV").path(), tmp_path / "bill.csv")
    )
    assert [row[:5] for row in saved] == [row[:5] for row in written]
    assert saved[0] == written[0]

    tab.card("Totals by tenant").get_by_role("link", name="east").click()
    expect(tab.column("Tenant", "Totals by tenant")).to_have_text(["east"])
    expect(tab.column("Cost", "Totals by month").first).to_contain_text("$")
    assert (
        tab.go("usage?period=7").download("Download CSV").suggested_filename[:11] == "usage-since"
    )

    admin.wait(admin.submit(gang(8, "10s", tenant="east", pool="kunlun")).id)
    costs = tab.go("people?tenant=east").column("Cost", "Users")
    expect(costs).to_contain_text(["Some hours had no price"])


@pytest.fixture(scope="module")
def restored(live, tmp_path_factory):
    folder = tmp_path_factory.mktemp("restored")
    with live.client() as client:
        client.tokens.create("vision", "user", name="from-before")
    back_up(live.home, folder / "backup.zip")
    restore(Home(folder / "home"), folder / "backup.zip")
    with Server(folder / "home", "--tray-actors=0") as server, server.client() as client:
        yield client


@pytest.fixture
def signed_in(restored, browser):
    """The Access page of the restored server, and the token that it is open with."""
    own = restored.tokens.create("default", "admin", name="twin")
    with watched_page(browser) as page:
        tab = Tab(page, restored.cluster().http_url)
        tab.sign_in(own.token)
        yield tab.go("access"), own


def test_revoking_your_own_token_warns(restored, signed_in):
    (tab, own), other = signed_in, restored.tokens.create("vision", "admin", name="twin")
    dialog = tab.page.get_by_role("dialog")
    tab.row("twin").filter(has_text="vision").get_by_role("button", name="Revoke").click()
    expect(dialog).to_contain_text("Whoever holds it")
    tab.confirm("Revoke the token")
    expect(dialog).to_have_count(0)
    tab.row(f"{own.id}, yours").get_by_role("button", name="Revoke").click()
    expect(dialog).to_contain_text("This is the token that you are signed in with")
    tab.confirm("Revoke it and sign out")
    expect(tab.page.get_by_role("button", name="Sign in")).to_be_visible()
    assert not {own.id, other.id} & {each.id for each in restored.tokens.list()}


def test_suspended_tokens_are_shown_and_can_be_revoked(restored, signed_in):
    tab, _ = signed_in
    expect(tab.row("from-before")).to_contain_text("Suspended")
    tab.shows("myriad token confirm --all")
    tab.row("from-before").get_by_role("button", name="Revoke").click()
    tab.confirm("Revoke the token")
    expect(tab.row("from-before")).to_have_count(0)
    restored.tokens.confirm(all=True)
    expect(tab.page.get_by_role("main")).not_to_contain_text("myriad token confirm")
