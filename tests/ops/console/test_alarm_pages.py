from playwright.sync_api import expect

from tests.ops.console.tabs import resize, running
from tests.servers import eventually, gang


def test_alarms_and_diagnoses_lead_to_the_jobs_that_were_hit(admin, visit):
    hit = [running(admin, gang(8, pool="kunlun", tenant=name)) for name in ("default", "vision")]
    running(admin, gang(8, pool="hopper", name="spared"))
    (cabinet,) = {job.placement[0].cabinet for job in hit}
    admin.hardware.inject_fault({"kind": "leak", "target": cabinet})
    eventually(lambda: all(admin.job(job.id).placement[0].cabinet != cabinet for job in hit))
    # The trays then start afresh, and repeat their alarms with no job on them.
    resize(admin, kunlun=192, hopper=64)

    tab, ids = visit(), [job.id for job in hit]
    for place in ("", "alarms?view=log", "alarms"):
        leak = tab.go(place).row("Coolant leak").filter(has_text="Critical").first
        expect(leak.locator("[data-label='Jobs hit'] a")).to_have_text(ids)
    leak.get_by_role("link", name="Diagnose").click()
    links = tab.card(f"Diagnosis of {cabinet}").locator(".finding").first.get_by_role("link")
    expect(links).to_have_text(ids)
    links.last.click()
    tab.shows("Halted")
    assert tab.page.url.endswith(f"#/jobs/{ids[-1]}")
