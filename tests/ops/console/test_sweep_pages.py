"""A sweep as one thing, and jobs that wait for others."""

import csv

from playwright.sync_api import expect

from tests.ops.console.tabs import MARKUP, PHONE, fits_a_phone, running
from tests.servers import gang

# A figure may have any name, also one that every object in the page has.
FIGURES = r"{\"step\": 1, \"loss\": $LR, \">x\": 7, \"__proto__\": 2}"


def test_a_sweeps_jobs_stand_side_by_side_and_sort_by_value(admin, visit):
    tab = visit("jobs?view=sweeps")
    variables = {"LR": ["0.1", "1e-3", "broken"], "NOTE": [f"={MARKUP}"]}
    line = f'test $LR != broken && echo "{FIGURES}" >> $MYRIAD_REPORT_FILE'
    jobs = admin.submit({"kind": "command", "name": "rates", "command": line, "sweep": variables})
    tab.page.get_by_role("link", name="rates").click()
    expect(tab.page.locator(".title .status")).to_have_text(["2 succeeded", "1 failed"])
    expect(tab.column("loss")).to_have_text(["0.1", "0.001", "–"])
    for name, figure in (">x", "7"), ("__proto__", "2"):
        expect(tab.column(name)).to_have_text([figure, figure, "–"])
    expect(tab.column("NOTE")).to_have_text([f"={MARKUP}"] * 3)
    for order in (["1e-3", "0.1", "broken"], ["0.1", "1e-3", "broken"]):
        tab.press("loss")
        expect(tab.column("LR")).to_have_text(order)
        expect(tab.card("Loss").locator(".legend li")).to_contain_text(order[:2])
    sheet = list(csv.DictReader(tab.download("Download CSV").path().read_text().splitlines()))
    assert [(row["loss"], row["NOTE"][0]) for row in sheet[1:]] == [("0.001", "'"), ("", "'")]

    viewer = admin.tokens.create("default", "viewer").token
    tab = visit(token=viewer, viewport=PHONE)
    fits_a_phone(tab, f"jobs/{jobs[0].sweep}")
    tab.page.get_by_label("Sort by").select_option(label="loss, lowest first")
    expect(tab.column("loss")).to_have_text(["0.001", "0.1", "–"])
    expect(tab.column("LR")).to_have_text(["(hidden)"] * 3)
    tab = visit(f"jobs/{jobs[0].sweep}", admin.tokens.create("vision", "lead").token)
    tab.shows("There is no sweep")


def test_a_job_that_diverged_has_no_loss_to_pass_for_the_best(admin, visit):
    lines = r"{\"step\": 1, \"loss\": 1}\n{\"step\": 2, \"loss\": $LAST}\n"
    spec = {"kind": "command", "command": f'printf "{lines}" >> $MYRIAD_REPORT_FILE'}
    sweep = admin.submit(spec | {"sweep": {"LAST": ["2", "NaN"]}})[0].sweep
    steady, diverged = admin.wait_all(sweep)
    assert (steady.metrics, diverged.metrics, diverged.measured_step) == ({"loss": 2}, {}, 2)
    assert [each.values for each in admin.metrics(diverged.id)] == [{"loss": 1}]
    expect(visit(f"jobs/{sweep}").column("loss")).to_have_text(["2", "–"])


def test_a_sweep_that_waits_is_followed_and_cancelled_with_what_waits_for_it(admin, visit):
    first = running(admin, gang(name="prepare"))
    spec = {"kind": "command", "name": "wide", "command": "true", "after": [first.id]}
    jobs = admin.submit(spec | {"sweep": {"N": list(range(110))}})
    last = admin.submit(gang(name="report", after=[sweep := jobs[0].sweep]))
    tab = visit(f"jobs/{first.id}")
    expect(tab.column("State", "Waiting for it")).to_have_text(["110 pending", "Pending"])
    tab.card("Waiting for it").get_by_role("link", name="report").click()
    expect(tab.column("State", "It starts after")).to_have_text(["110 pending"])

    tab.card("It starts after").get_by_role("link", name="wide").click()
    expect(tab.card("What it waits for")).to_contain_text(f"waits for {first.id} (running)")
    tab.press("Next page")
    expect(tab.column("N")).to_have_text([str(number) for number in range(100, 110)])
    tab.press("Cancel sweep")
    dialog = tab.page.get_by_role("dialog")
    for words in (f"110 jobs of {sweep}", f"to start afterwards: {last.id}."):
        expect(dialog).to_contain_text(words)
    tab.confirm("Cancel the sweep")
    expect(tab.column("State")).to_have_text(["Cancelled"] * 10)
    expect(tab.column("N").first).to_have_text("100")
    assert (admin.job(last.id).state, admin.job(first.id).state) == ("cancelled", "running")


def test_pages_of_sweeps_miss_and_repeat_none(admin, live, visit):
    token = admin.tokens.create("default", "user", user="sweeper").token
    spec = {"kind": "command", "command": "true", "sweep": {"N": [1, 2, 3]}}
    spec |= {"after": [running(admin, gang()).id]}
    with live.client(token=token) as client:
        ids = [client.submit(spec)[0].sweep for _ in range(27)][::-1]
    tab = visit("jobs?view=sweeps&owner=sweeper", token)
    expect(tab.column("Sweep")).to_have_text(ids[:25])
    tab.page.get_by_role("link", name="Next page").click()
    expect(tab.column("Sweep")).to_have_text(ids[25:])
