"""What owners, colleagues, leads and admins are offered."""

from playwright.sync_api import expect

from tests.ops.console.tabs import MARKUP, running
from tests.servers import eventually, gang


def button(tab, name):
    return tab.page.get_by_role("button", name=name, exact=True)


def test_an_owner_changes_a_waiting_job_and_a_colleague_is_offered_nothing(admin, live, visit):
    ann, bob = (admin.tokens.create("vision", "user", user=it).token for it in (MARKUP, "bob"))
    first = running(admin, gang(8, "1000d", tenant="vision"))
    with live.client(token=ann) as client:
        job = client.submit(gang(8, after=[first.id]))
    tab = visit("jobs", bob)
    expect(tab.row(job.id)).to_contain_text(MARKUP)
    tab.go(f"jobs/{job.id}").shows(job.id)
    for name in ("Change", "Cancel job"):
        expect(button(tab, name)).to_have_count(0)
    tab = visit(f"jobs/{job.id}", ann)
    tab.press("Change")
    tab.page.get_by_label("Priority").fill("7")
    tab.confirm("Change the job")
    eventually(lambda: admin.job(job.id).spec.priority == 7)


def test_an_admin_extends_and_requeues_a_job_and_reserves_chips(admin, visit):
    job = running(admin, gang(8, "1000d", time_limit="500d"))
    tab = visit(f"jobs/{job.id}")
    tab.press("Time limit")
    tab.page.get_by_label("Time limit in hours").fill("20000")
    tab.confirm("Set the limit")
    eventually(lambda: admin.job(job.id).spec.time_limit == 20000 * 3600)
    tab.press("Requeue")
    tab.confirm("Requeue the job")
    eventually(lambda: admin.job(job.id).attempts == 2)

    tab.go("").press("Reserve chips")
    dialog = tab.page.get_by_role("dialog")
    dialog.locator("[name=tenant]").select_option("vision")
    for name, value in ("chips", "8"), ("at", "2099-01-01T09:00"), ("until", "2099-01-03T09:00"):
        dialog.locator(f"[name={name}]").fill(value)
    tab.confirm("Reserve")
    expect(tab.card("Reservations")).to_contain_text("vision")
    tab.press("Cancel")
    tab.confirm("Cancel the reservation")
    eventually(lambda: not admin.reservations.list())


def test_a_lead_makes_tokens_and_has_no_audit_log(admin, visit):
    tab = visit("access", admin.tokens.create("vision", "lead", name="lee").token)
    tab.shows("lee")
    expect(tab.page.get_by_role("link", name="Audit log")).to_have_count(0)
    tab.press("New token")
    for name, value in ("name", "laptop"), ("user", "cy"):
        tab.page.get_by_role("dialog").locator(f"[name={name}]").fill(value)
    tab.confirm("Create")
    eventually(lambda: ("laptop", "cy") in [(it.name, it.user) for it in admin.tokens.list()])
