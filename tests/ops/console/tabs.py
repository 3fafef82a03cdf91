"""A tab with the console in it, as tests read and work it."""

import re

from playwright.sync_api import expect

from tests.servers import MIXED, TEMPORARY_MOUNTS, eventually

CLUSTER = MIXED | TEMPORARY_MOUNTS | {"allow_commands": ["default"]}
MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
PHONE = {"width": 360, "height": 700}
PLACES = (
    *("", "jobs", "jobs?view=running", "jobs?view=all", "jobs?view=sweeps", "nodes", "people"),
    *("usage", "plan", "knowledge", "apps"),
    *(f"models?view={view}" for view in ("endpoints", "routes", "registry", "datasets")),
)
ADMINS_PLACES = ("alarms", "alarms?view=log", "alarms?view=holds", "access", "access?view=audit")

expect.set_options(timeout=120_000)


class Tab:
    def __init__(self, page, root):
        self.page, self.root = page, root

    def sign_in(self, token):
        self.page.goto(f"{self.root}/#token={token}")
        self.page.get_by_role("navigation", name="Sections").wait_for()

    def go(self, place):
        """Returns once the page has replaced the one before, and has all its data."""
        self.page.evaluate(
            """(hash) => location.hash === hash || new Promise((shown) => {
                addEventListener("hashchange", () => shown(), { once: true });
                location.hash = hash;
            })""",
            f"#/{place}",
        )
        expect(self.page.locator(".loading:visible, [aria-busy=true]")).to_have_count(0)
        return self

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def tile(self, label):
        return self.page.get_by_role("group", name=label, exact=True).locator("b")

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    def legend(self, label):
        """The figure beside an entry of the map's legend."""
        name = self.page.get_by_text(label, exact=True)
        return self.page.locator(".side li").filter(has=name).locator("b")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def confirm(self, verb):
        self.page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()

    def column(self, label, card=None):
        """The cells under a header."""
        return (self.card(card) if card else self.page).locator(f'td[data-label="{label}"]')

    def download(self, button):
        with self.page.expect_download() as saving:
            self.press(button)
        return saving.value

    def shows(self, text):
        expect(self.page.get_by_role("main")).to_contain_text(text)


def fits_a_phone(tab, place):
    """For a tab of the size `PHONE`."""
    expect(tab.go(place).page.get_by_role("heading", level=1)).to_be_visible()
    assert not tab.page.locator(".failure").count(), place
    assert not re.search("undefined|NaN|null|object", tab.page.inner_text("main")), place
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], place


def resize(client, **chips):
    """Give the pools these sizes, and the tenants no quotas. A pool that is not named goes."""
    pools = [it | {"chips": chips[it["name"]]} for it in CLUSTER["pools"] if it["name"] in chips]
    tenants = [{"name": tenant["name"]} for tenant in CLUSTER["tenants"]]
    client.apply_cluster(CLUSTER | {"pools": pools, "tenants": tenants})


def running(client, spec):
    job = client.submit(spec)
    eventually(lambda: client.job(job.id).state == "running")
    return client.job(job.id)
