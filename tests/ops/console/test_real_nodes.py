"""A machine that has really joined, with stand-in GPUs behind the real NVML binding."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from myriad import PoolCorrections
from tests.browser import watched_page
from tests.ops.console.tabs import MARKUP, PHONE, Tab, fits_a_phone, running
from tests.ops.nodes.machines import CLUSTER, Lab
from tests.real_training import small_gpt
from tests.servers import eventually, logged

TENANTS = {"tenants": [{"name": "default"}, {"name": "vision"}], "allow_commands": ["vision"]}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("nodes"), CLUSTER | TENANTS) as lab:
        lab.cards = lab.join("gpu01", "gpus", cards=4).cards
        lab.ann = lab.client.tokens.create("vision", "user", user="ann").token
        line = '{\\"step\\": $n, \\"loss\\": $((9 - n)), \\"step_s\\": 30}'
        script = f'for n in 1 2 3 4 5; do echo "{line}" >> $MYRIAD_REPORT_FILE; done; sleep 6000'
        with lab.server.client(token=lab.ann) as ann:
            lab.job = running(ann, small_gpt(command=script, pool="gpus", name=MARKUP, grace=1))
        theirs = {"kind": "gang", "chips": 2, "duration": "9d", "name": "secret", "pool": "gpus"}
        lab.theirs = running(lab.client, theirs)
        yield lab
        lab.client.cancel(lab.job.id)
    assert not logged(lab.server, "request_failed")


@pytest.fixture
def open_as(browser, lab):
    with ExitStack() as stack:

        def open_tab(token=None, **options):
            page = stack.enter_context(watched_page(browser, **options))
            tab = Tab(page, lab.client.cluster().http_url)
            tab.sign_in(token or lab.server.home.token_file.read_text().strip())
            return tab

        yield open_tab


def test_an_admin_goes_from_the_map_to_a_nodes_devices_and_sees_one_fail(lab, open_as):
    tab = open_as().go("?tray=gpus/gpu01")
    expect(tab.card("Nodes")).to_contain_text("4 chips on 1 node")
    assert not re.search("cabinet|tray|domain|simulated|cluster time", text_of(tab), re.IGNORECASE)
    tab.page.get_by_role("link", name="Its devices and jobs").click()
    expect(tab.column("Owner")).to_have_text(["ann", "admin"])
    expect(tab.column("Device")).to_contain_text(lab.cards.uuids)

    (free,) = {0, 1, 2, 3} - {n for job in (lab.job, lab.theirs) for n in job.placement[0].slots}
    lab.cards.set(free, celsius=71)
    lab.cards.xid(free, 79)
    expect(tab.card("Devices").locator("tbody tr").nth(free)).to_contain_text(
        re.compile("Out of serviceCritical.*71 °C")
    )
    expect(tab.card("Alarms")).to_contain_text("Xid 79")
    expect(tab.go("nodes?show=out").column("State")).to_contain_text(["DegradedXid 79"])
    tab.shows("myriad join ADDRESS --pool cores")
    lab.client.hardware.repair(f"gpu01/card-{free}")
    tab.shows("No node matches")


def test_a_member_is_sent_no_reading_no_address_and_no_other_tenants_job(lab, open_as):
    hold = lab.client.holds.create({"targets": ["gpu01"], "note": MARKUP})
    tab, answers = open_as(lab.ann, viewport=PHONE), []
    tab.page.on("requestfinished", lambda request: answers.append(request.response()))
    for place in ("", "nodes", "nodes/gpus", "nodes/cores", "nodes/gpus/no", "nodes/gpus/gpu01"):
        fits_a_phone(tab, place)
    expect(tab.card("Jobs on it").locator("tbody a")).to_have_text([MARKUP])
    tab.shows("Other tenants hold 2 of its chips")
    expect(tab.card("Holds")).to_contain_text(MARKUP)
    expect(tab.card("Devices").locator("th")).to_have_text(["Device", "Use"])
    sent = [answer.text() for answer in answers[:] if "/api/node-rows" in answer.url]
    assert sent and not re.search(rf"secret|{lab.theirs.id}\b|default|127\.0|GPU-", str(sent))
    lab.client.holds.delete(hold.id)


def test_both_jobs_on_a_shared_device_are_found_on_the_map(lab, open_as):
    spec = {"kind": "command", "command": "sleep 6000", "gpus": 0.25, "pool": "gpus", "grace": 1}
    jobs = [running(lab.client, spec | {"tenant": "vision"}) for _ in range(2)]
    tab = open_as()
    for job in jobs:
        expect(tab.go(f"?job={job.id}").page.locator(".panel")).to_contain_text("1 chip on 1 node")
    expect(tab.go("nodes/gpus/gpu01").column("Chips")).to_contain_text(["25% of one"] * 2)
    for job in jobs:
        lab.client.cancel(job.id)
    eventually(lambda: lab.client.cluster().chips_free == 1)


def test_a_job_and_its_pool_set_measured_steps_against_the_predicted(lab, open_as):
    tab = open_as(lab.ann).go(f"jobs/{lab.job.id}")
    card = tab.card("Predicted against measured")
    expect(card.get_by_label("Usual step, as measured by step, from 30 s to 30 s")).to_be_visible()
    expect(card.locator(".range")).to_have_count(1)
    expect(card).to_contain_text(re.compile("Measured30 sOff by-100%.*At its pace50m"))
    assert set(lab.client.job(lab.job.id).step_curve_s) == {30}
    card.get_by_role("link", name="Other runs on gpus").click()
    expect(tab.column("Measured")).to_have_text(["30 s"])

    # Real corrections take several runs, which the tests of learning make.
    fitted = PoolCorrections(
        pool="gpus", arithmetic=1.25, overhead=2, communication=0.5, range_factor=1.1, runs=3
    )
    reply = {"runs": [], "corrections": [fitted.model_dump()]}
    tab.page.route("**/api/GetObservations", lambda route: route.fulfill(json=reply))
    for place in ("plan", "nodes/gpus"):
        tab.go(place).shows(re.compile("From 3 runs.*× 1.25.*× 2.*× 0.5.*÷ 1.1 to × 1.1"))


def text_of(tab):
    expect(tab.page.locator(".loading:visible")).to_have_count(0)
    # The alarms' empty state speaks of all kinds of hardware.
    return (
        tab.page.inner_text(".tiles")
        + tab.card("Nodes").inner_text()
        + tab.page.inner_text("aside")
    )
