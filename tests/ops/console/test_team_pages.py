"""What owners, colleagues, leads and admins are offered."""

from playwright.sync_api import expect

from tests.ops.console.tabs import CLUSTER, MARKUP, running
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


def test_users_stand_against_their_limits_and_find_their_own_jobs(admin, live, visit):
    below = [{"name": name, "parent": "lab"} for name in ("optics", "sound")]
    tree = [{"name": "lab", "limit_per_user": 16}, below[0] | {"limit_per_user": 10}, below[1]]
    admin.apply_cluster(CLUSTER | {"tenants": [*CLUSTER["tenants"], *tree]})
    running(admin, gang(8, name="elsewhere"))
    tokens = {}
    for tenant, user, chips in ("optics", "ann", 4), ("sound", "ann", 8), ("optics", MARKUP, 2):
        tokens[tenant, user] = admin.tokens.create(tenant, "user", user=user).token
        with live.client(token=tokens[tenant, user]) as client:
            job = running(client, gang(chips, name=f"{chips} chips"))
    with live.client(token=tokens["optics", MARKUP]) as client:
        client.submit(gang(1, name="later", after=[job.id]))

    tab = visit("people", admin.tokens.create("lab", "lead").token)
    expect(tab.column("Tenant", "Tenants")).to_have_text(["lab", "optics", "sound"])
    expect(tab.column("Chips in use")).to_have_text(["14", "6", "8"])
    expect(tab.column("User")).to_have_text([MARKUP, "ann", "ann"])
    expect(tab.column("Against their limit")).to_have_text(["2 of 10", *["12 of 16 in lab"] * 2])
    expect(tab.page.locator(".sidebar .count")).to_have_text("1")
    tab.card("Users").get_by_role("link", name=MARKUP).click()
    expect(tab.column("Job")).to_contain_text(["later", "2 chips"])
    expect(tab.column("Owner")).to_have_text([MARKUP] * 2)

    tab = visit(token=tokens["optics", "ann"])
    expect(tab.column("Job", "My jobs")).to_contain_text(["4 chips"])
    expect(tab.go("people").column("Against their limit")).to_have_text(["2 of 10", "4 of 10"])
    tab.go("jobs?view=running").page.get_by_label("Owner").select_option(label="My jobs")
    expect(tab.column("Owner")).to_have_text(["ann"])
    tab.page.get_by_role("link", name="History").click()
    expect(tab.column("State")).to_have_text(["Running"])


def test_reserved_chips_are_not_out_of_service_on_the_map(admin, visit):
    booking = {"tenant": "vision", "pool": "hopper", "chips": 16, "duration": "1000d"}
    reservation = admin.reservations.create(booking)
    tab = visit(token=admin.tokens.create("vision", "user").token)
    expect(tab.legend("Reserved")).to_have_text("16")
    admin.reservations.delete(reservation.id)
    expect(tab.legend("Free")).to_have_text("192")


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
