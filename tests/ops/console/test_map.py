import random
import re

from playwright.sync_api import expect

from myriad.units import parse_duration_s
from myriad_ops.console.floor import edges
from tests.ops.console.tabs import CLUSTER, MARKUP, resize, running
from tests.servers import eventually, gang

_COLOUR_UNDER_CHOICE = """() => {
    const box = document.querySelector(".outline.chosen:not([hidden])");
    const context = box.parentElement.querySelector("canvas").getContext("2d");
    return [...context.getImageData(box.offsetLeft + 1, box.offsetTop, 1, 1).data];
}"""


def test_sets_of_chips_survive_their_way_to_the_page():
    draw = random.Random(0)
    for chips in (0, 1, 2**64 - 1, *(draw.getrandbits(draw.randrange(200)) for _ in range(200))):
        found = edges(chips)
        runs = zip(found[::2], found[1::2], strict=True)
        assert sum((1 << stop) - (1 << start) for start, stop in runs) == chips


def test_the_map_follows_jobs_and_faults_in_every_view(admin, visit):
    tab = visit()
    expect(tab.legend("Free")).to_have_text("192")
    expect(tab.card("Cabinets and trays")).to_contain_text("Simulated")
    expect(tab.card("Nodes for real jobs")).to_contain_text("8 of 8")

    running(admin, gang(16, name="detector", tenant="vision", pool="hopper"))
    admin.hardware.inject_fault({"target": "kunlun/tray-17/card-2"})
    expect(tab.legend("detector")).to_have_text("16")
    expect(tab.tile("Jobs running")).to_have_text("1")
    expect(tab.card("Active alarms")).to_contain_text("kunlun/tray-17/card-2")

    tab.press("Tenant")
    expect(tab.legend("vision")).to_have_text("16")
    tab.press("Health")
    expect(tab.legend("Down")).to_have_text("4")
    expect(tab.legend("kunlun/cabinet-1")).to_have_text("4")
    tab.press("Power")
    expect(tab.legend("All pools")).to_have_text(re.compile(r"[\d.]+ kW"))
    tab.press("Temperature")
    expect(tab.legend("hopper")).to_have_text(re.compile(r"\d+ °C"))
    assert tab.page.url.endswith("by=temperature")

    tab.go("alarms").row("fell off the bus").get_by_role("link", name="Diagnose").click()
    expect(tab.card("Diagnosis of kunlun/tray-17")).to_contain_text("reseat the card")
    admin.hardware.repair("kunlun")
    tab.shows("No alarms")
    tab.go("alarms?view=log").shows("Cleared")


def test_holds_are_listed_and_drawn(admin, visit):
    hold = admin.holds.create({"targets": ["kunlun/cabinet-1"], "note": "firmware"})
    tab = visit("?by=health")
    expect(tab.legend("Held by an admin")).to_have_text("64")
    expect(tab.go("alarms?view=holds").row("firmware")).to_contain_text("When it is lifted")
    admin.holds.delete(hold.id)


def test_any_tray_of_30720_chips_can_be_chosen_by_keyboard_and_pointer(admin, visit):
    resize(admin, kunlun=30_720)
    job = running(admin, gang(4096, name="pretrain"))
    tab = visit(f"?tray={job.placement[0].tray}", viewport={"width": 1440, "height": 900})
    page, panel = tab.page, tab.page.locator(".cabinet")
    expect(panel.get_by_role("link", name="pretrain")).to_be_visible()
    in_use = page.evaluate(_COLOUR_UNDER_CHOICE)
    tab.go("?tray=kunlun/tray-7679")
    assert page.evaluate(_COLOUR_UNDER_CHOICE) != in_use
    last = page.locator(".outline.chosen").bounding_box()
    assert last["y"] + last["height"] < 900

    tab.press("Close")
    page.mouse.click(last["x"] + last["width"] / 2, last["y"] + last["height"] / 2)
    expect(page.get_by_role("tooltip")).to_contain_text("cabinet-479")
    expect(panel.locator("h2")).to_have_text("kunlun/tray-7679")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowUp")
    expect(panel.locator("h2")).to_have_text("kunlun/tray-7662")
    page.keyboard.press("Escape")
    expect(tab.legend("Free")).to_have_text("26,624")

    tab.go(f"jobs/{job.id}").shows("4,096 chips on 1,024 trays in 64 cabinets")


def test_a_small_job_among_30720_chips_is_found_by_its_name_and_by_a_link(admin, visit):
    resize(admin, kunlun=30_720)
    large = running(admin, gang(30_000, name="pretrain"))
    small = running(admin, gang(1, name=f"Probe {MARKUP}"))
    waiting = admin.submit(gang(1024, name="probe-later"))
    tab = visit(viewport={"width": 1440, "height": 500})
    page, panel, ring = tab.page, tab.page.locator(".panel"), tab.page.locator(".ring")
    expect(panel.get_by_role("listitem").filter(has_text="pretrain")).to_contain_text(large.id)

    page.get_by_label("Find a job").fill("PROBE")
    expect(tab.legend(small.name)).to_have_text("1")
    expect(tab.legend("probe-later")).to_have_text("pending")
    page.keyboard.press("Enter")
    expect(panel.locator("h2")).to_have_text(small.name)
    assert page.url.endswith(f"?job={small.id}")

    tab.go("usage").go(f"overview?job={small.id}")
    expect(ring).to_be_in_viewport()
    tab.press(small.placement[0].tray)
    expect(panel).to_contain_text(f"{small.id} · default")
    assert page.locator(".outline.chosen").bounding_box() == ring.bounding_box()

    tab.press("Close")
    admin.cancel(small.id)
    expect(panel).to_contain_text("Cancelled")
    expect(ring).to_have_count(0)
    tab.go(f"?job={waiting.id}").shows("It holds no chips")
    tab.go("?search=nothing").shows("No running or waiting job")


def test_a_search_finds_nothing_of_another_tenant(admin, visit):
    theirs = running(admin, gang(name="sweep-secret"))
    running(admin, gang(name="sweep-mine", tenant="vision"))
    tab = visit("?search=sweep", token=admin.tokens.create("vision", "viewer").token)
    expect(tab.page.locator(".panel li button")).to_have_text(["sweep-mine"])
    tab.go(f"?job={theirs.id}").shows("There is no such job")
    tab.go(f"?search={theirs.id}").shows("No running or waiting job")
    expect(tab.page.locator(".ring")).to_have_count(0)


def test_waiting_longest_counts_only_time_in_the_queue(admin, visit):
    old = running(admin, gang(64, name="old", pool="hopper"))
    eventually(lambda: admin.cluster().time_s > old.submit_s + 120)
    patient = admin.submit(gang(64, name="patient", pool="hopper"))
    eventually(lambda: admin.cluster().time_s > patient.submit_s + 120)
    running(admin, gang(64, name="urgent", pool="hopper", priority=10))
    card = visit().card("Waiting longest")
    expect(card.locator("td a")).to_have_text(["patient", "old"])
    waits = [
        parse_duration_s(text) for text in card.locator("[data-label=Waited]").all_inner_texts()
    ]
    assert waits[0] > waits[1]


def test_machines_go_by_name_and_are_unknown_while_they_are_silent(admin, visit):
    nodes = [{"name": f"gpu0{n}", "chips": n, "cpus": 8, "memory": "64GB"} for n in (2, 4)]
    lab = {"name": "lab", "driver": "ray", "system": "dgx-h100", "nodes": nodes}
    admin.apply_cluster(CLUSTER | {"pools": [*CLUSTER["pools"], lab]})
    tab = visit()
    expect(tab.legend("Unknown")).to_have_text("6")
    expect(tab.card("Cabinets and nodes")).to_contain_text("Real and simulated")
    expect(tab.card("Cabinets and nodes")).to_contain_text("6 chips on 2 nodes")
    expect(tab.go("nodes").column("State")).to_contain_text(["Unknown", "Unknown"])
    expect(tab.go("nodes/lab/gpu04").card("Devices").get_by_role("columnheader")).to_have_count(2)
    tab.go("alarms?target=lab/gpu04").shows("achine does not answer")
