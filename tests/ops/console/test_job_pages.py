import re
from pathlib import Path

import yaml
from playwright.sync_api import expect

from tests.ops.console.tabs import MARKUP, running
from tests.real_models import tiny_chat_model
from tests.servers import gang

EXAMPLES = Path(__file__).parents[3] / "examples"
TRAINING = {"kind": "train", "model": "llama3-8b", "chips": 16, "pool": "kunlun"}
TRAINING |= {"global_batch": 64, "seq_len": 2048, "tokens": "1T"}


def test_the_queue_says_why_a_job_waits_until_what_blocks_it_is_cancelled(admin, visit):
    blocker = running(admin, gang(64, pool="hopper", preemptible=False))
    job = admin.submit(gang(8, name=MARKUP, pool="hopper"))
    tab = visit("jobs")
    expect(tab.row(MARKUP)).to_contain_text(admin.why(job.id).refusal.message[1:])

    tab.page.get_by_role("link", name=MARKUP).click()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    tab.card("Why it waits").get_by_role("link", name=blocker.id).click()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text(blocker.id)
    former = tab.card("Placement").get_by_text("Where it last ran")
    expect(former).to_be_hidden()
    tab.press("Cancel job")
    tab.confirm("Cancel the job")
    expect(former).to_be_visible()

    expect(tab.go("jobs?view=running").row(MARKUP)).to_contain_text("hopper")
    expect(tab.go("jobs?view=all&state=cancelled").row(f"{blocker.id} ·")).to_be_visible()
    expect(tab.go("usage").card("Chip-hours")).to_contain_text("hopper")
    expect(tab.tile("Cost")).to_have_text(re.compile(r"\$\d"))


def test_a_long_queue_comes_in_pages(admin, visit):
    running(admin, gang(64, pool="hopper"))
    jobs = [admin.submit(gang(64, pool="hopper")) for _ in range(52)]
    tab = visit("jobs")
    tab.page.get_by_role("link", name="Next page").click()
    expect(tab.page.locator("tbody a")).to_have_text([job.id for job in jobs[50:]])
    for job in jobs:
        admin.cancel(job.id)


def test_a_rejected_job_and_one_that_does_not_exist(admin, visit):
    tab = visit(f"jobs/{admin.submit(gang(6400)).id}")
    expect(tab.card("Why it can never run here")).to_contain_text("6,400 chips")
    tab.go("jobs/job-999999").shows("Not found")


def test_a_simulated_job_has_its_placement_step_and_lost_time_but_no_loss(admin, visit):
    job = running(admin, TRAINING)
    tab = visit(f"jobs/{job.id}")
    expect(tab.card("Placement")).to_contain_text("16 chips on 4 trays in 1 cabinet")
    expect(tab.card("Step time")).to_contain_text(re.compile("Simulated.*Compute.*Communication"))

    admin.hardware.inject_fault({"target": job.placement[0].tray})
    expect(tab.card("Lost time")).to_contain_text("Restarting")
    expect(tab.card("Events")).to_contain_text("Interrupted")
    expect(tab.card("Loss")).to_have_count(0)
    admin.hardware.repair("kunlun")


def test_the_end_of_a_long_log_is_shown_as_text_and_the_environment_is_not(admin, visit):
    command = {"kind": "command", "command": 'seq 200000; echo "$LAST"', "chips": 1}
    job = admin.wait(admin.submit(command | {"env": {"LAST": MARKUP, "KEY": "hunter2"}}).id)
    tab = visit(f"jobs/{job.id}")
    expect(tab.card("Log")).to_contain_text(MARKUP)
    expect(tab.card("Log")).to_contain_text("This is the end of the log")
    expect(tab.card("Spec")).to_contain_text("KEY")
    assert "hunter2" not in tab.page.content()


def test_a_real_fine_tune_draws_the_loss_that_it_measured(admin, visit, tmp_path):
    spec = {"kind": "finetune", "name": "tuned", "steps": 12, "global_batch": 1}
    spec |= {"model": str(tiny_chat_model(tmp_path)), "data": str(EXAMPLES / "support/test.jsonl")}
    job = admin.submit(spec)
    tab = visit(f"jobs/{job.id}")
    assert admin.wait(job.id).state == "succeeded"

    expect(tab.card("Log")).to_contain_text("Registered tuned@1")
    curve = tab.card("Loss").locator("polyline")
    expect(curve).to_have_attribute("points", re.compile(r"^(\S+ ){11}100\.00,"))
    depths = [float(point.split(",")[1]) for point in curve.get_attribute("points").split()]
    losses = [each.values["loss"] for each in admin.metrics(job.id) if "loss" in each.values]
    assert [depth for _, depth in sorted(zip(losses, depths, strict=True))] == sorted(depths)[::-1]
    expect(tab.card("Loss")).to_contain_text("Measured")

    expect(tab.go("models?view=registry").row("tuned@1")).to_contain_text(f"Tuned by {job.id}")
    expect(tab.go("models?view=datasets").row("test@1")).to_contain_text("20")


def test_the_plan_form_gives_a_job_that_runs_as_planned(admin, visit):
    tab = visit("plan")
    tab.page.get_by_label("Model").fill("llama3-8c")
    tab.press("Plan")
    tab.shows("llama3-8b")

    tab.page.get_by_label("Model").fill("llama3-8b")
    tab.page.get_by_label("Chips").fill("16")
    tab.press("Plan")
    expect(tab.card("Plans, fastest first")).to_contain_text("Estimated")
    spec = yaml.safe_load(tab.card("To run it").locator("pre").first.inner_text())
    plan = running(admin, spec).plan
    expect(tab.card("Plan 1")).to_contain_text(f"{plan.step_s:.3g} s")

    tab.go("plan?kind=serve&model=llama3-8b&chips=1&on=pool:hopper").shows("First token")
