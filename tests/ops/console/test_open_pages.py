"""Pages that are left open while the cluster changes under them."""

from playwright.sync_api import expect

from tests.ops.console.tabs import resize, running
from tests.servers import gang

_PICTURE = "document.querySelector('canvas').toDataURL()"


def test_a_diagnosis_follows_a_fault_and_its_repair(admin, visit):
    card = visit("alarms?target=kunlun/cabinet-1").card("Diagnosis of kunlun/cabinet-1")
    admin.hardware.inject_fault({"kind": "leak", "target": "kunlun/cabinet-1"})
    expect(card).to_contain_text("The leak detector reads Critical")
    admin.hardware.repair("kunlun")
    expect(card).to_contain_text("the cabinet is forced off (cleared)")
    expect(card).not_to_contain_text("Critical")
    expect(card.locator(".finding").filter(has_text="Coolant leak")).to_contain_text("Cleared")


def test_a_diagnosis_follows_its_tray_out_of_the_cluster_and_back(admin, visit):
    card = visit("alarms?target=kunlun/tray-30").card("Diagnosis of kunlun/tray-30")
    admin.hardware.inject_fault({"kind": "disk", "target": "kunlun/tray-30"})
    expect(card).to_contain_text("The drive failed.")
    resize(admin, kunlun=64)
    expect(card).to_contain_text("The cluster has no such hardware")
    # Its fault went with it, so no controller will ever log that the alarm has cleared.
    resize(admin, kunlun=128)
    expect(card).to_contain_text("The drive failed (cleared).")


def test_the_map_and_an_open_cabinet_follow_a_pool_that_shrinks_and_grows(admin, visit):
    tab = visit("?by=power&tray=kunlun/tray-20")
    panel = tab.page.locator(".panel")
    expect(panel).to_contain_text("Hottest card")
    resize(admin, kunlun=64)
    expect(panel).to_contain_text("The cluster has no such tray")
    expect(tab.page.locator(".pool h3")).to_contain_text(["64 chips in 1 cabinet"])
    expect(tab.tile("Chips free")).to_have_text("64")

    resize(admin, kunlun=256, hopper=64)
    expect(panel).to_contain_text("Hottest card")
    expect(tab.page.locator(".pool h3")).to_contain_text(["256 chips in 4 cabinets", "hopper"])
    expect(tab.tile("Chips free")).to_have_text("320")


def test_what_is_under_a_pointer_at_rest_follows_the_jobs(admin, visit):
    job = running(admin, gang(128, name="brief", pool="kunlun"))
    tab = visit()
    tab.page.locator("canvas").first.hover(position={"x": 40, "y": 40})
    expect(tab.page.get_by_role("tooltip")).to_contain_text("brief")
    admin.cancel(job.id)
    expect(tab.page.get_by_role("tooltip")).to_contain_text("Free")
    idle = tab.page.evaluate(_PICTURE)

    job = running(admin, gang(8, name="pointed-at", pool="kunlun"))
    link = tab.page.locator(".panel").get_by_role("link", name="pointed-at")
    link.focus()
    admin.cancel(job.id)
    expect(link).to_have_count(0)
    assert tab.page.evaluate(_PICTURE) == idle, "the map is still dimmed for a job that has gone"
