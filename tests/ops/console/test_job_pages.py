import re
from pathlib import Path

import yaml
from playwright.sync_api import expect

from tests.ops.console.tabs import CLUSTER, MARKUP, running
from tests.real_models import tiny_chat_model
from tests.real_training import small_gpt
from tests.servers import eventually, gang

EXAMPLES = Path(__file__).parents[3] / "examples"
TRAINING = {"kind": "train", "model": "llama3-8b", "chips": 16, "pool": "kunlun"}
TRAINING |= {"global_batch": 64, "seq_len": 2048, "tokens": "1T"}
# The first and last columns of a canvas that have the colour of a job's own chips.
_LIT_FROM_AND_TO = """async (canvas) => {
    const { themeColour } = await import("./console/static/core/theme.js");
    const probe = new OffscreenCanvas(1, 1).getContext("2d");
    probe.fillStyle = themeColour("accent");
    probe.fillRect(0, 0, 1, 1);
    const pixels = (context, ...box) => new Uint32Array(context.getImageData(...box).data.buffer);
    const [lit] = pixels(probe, 0, 0, 1, 1);
    const all = pixels(canvas.getContext("2d"), 0, 0, canvas.width, canvas.height);
    const columns = [...all.keys()].filter((at) => all[at] === lit).map((at) => at % canvas.width);
    return [Math.min(...columns), Math.max(...columns)];
}"""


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
    expect(tab.page.locator("td:first-child a")).to_have_text([job.id for job in jobs[50:]])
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


def test_a_spec_shows_its_nested_parts_but_no_value_that_may_be_a_key(visit):
    spec = {"engine": {"name": "vllm", "env": {"KEY": "hunter2"}}, "mounts": [{"path": "/data"}]}
    spec |= {"webhook": "https://ann:hunter2@hooks.example.com/hunter2?hunter2"}
    shown = visit().page.evaluate(
        """async (spec) => {
            const { specCard } = await import("./console/static/pages/job-spec.js");
            return [...specCard({ spec }).querySelectorAll("dd")].map((it) => it.textContent);
        }""",
        spec,
    )
    assert shown == ["name: vllm, env: KEY", "path: /data", "https://hooks.example.com/…"]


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


def test_why_counts_other_tenants_jobs_and_states_what_its_estimate_assumes(admin, visit):
    firm = {"pool": "hopper", "preemptible": False}
    theirs = running(admin, gang(40, **firm))
    own = running(admin, gang(24, tenant="vision", **firm))
    job = admin.submit(gang(64, tenant="vision", pool="hopper"))
    card = visit(f"jobs/{job.id}", admin.tokens.create("vision", "user").token).card("Why it waits")
    expect(card).to_contain_text(f"{own.id} and 1 job of another tenant (40 chips)")
    expect(card).to_contain_text(re.compile("In about (99|100)d.*AssumingNo job is submitted"))
    expect(card).not_to_contain_text(theirs.id)
    admin.cancel(theirs.id), admin.cancel(own.id)
    expect(card).to_be_hidden()


def test_a_preempted_job_says_by_what_and_has_waited_only_while_queued(admin, visit):
    def pass_time(cluster_s):
        until_s = admin.cluster().time_s + cluster_s
        eventually(lambda: admin.cluster().time_s > until_s)

    old = running(admin, gang(64, pool="hopper"))
    patient = admin.submit(gang(64, pool="hopper"))
    tab = visit(f"jobs/{old.id}")
    pass_time(100)
    urgent = running(admin, gang(64, pool="hopper", priority=1))
    expect(tab.card("Why it waits")).to_contain_text(f"RequeuedPreempted by {urgent.id}.")
    expect(tab.tile("Waited")).to_have_text(re.compile(r"^\d+m"))
    assert admin.job(old.id).waited_s < admin.job(patient.id).waited_s - 100

    expect(tab.go("jobs").page.locator("td:first-child a")).to_have_text([patient.id, old.id])
    expect(tab.row(f"{old.id} ·")).to_contain_text(f"Preempted by {urgent.id}.")
    longest = tab.go("overview").card("Waiting longest").locator("tbody a")
    expect(longest).to_have_text([patient.id, old.id])


def test_a_moved_job_shows_its_restart_and_its_new_spread(admin, visit):
    job = running(admin, TRAINING | {"chips": 64})
    tab = visit(f"jobs/{job.id}")
    expect(tab.card("Step time")).to_contain_text("Spread1 domain")
    admin.hardware.inject_fault({"target": job.placement[0].tray})
    expect(tab.card("Step time")).to_contain_text("Spread2 domains")
    for view in ("running", "all"):
        row = tab.go(f"jobs?view={view}").row(f"{job.id} ·")
        expect(row.locator("[data-label=Restarts]")).to_have_text("1")
    admin.hardware.repair("kunlun")


def test_placement_lights_the_jobs_own_chips_of_a_shared_tray(admin, visit):
    first, second = (running(admin, gang(4, pool="hopper")) for _ in range(2))
    assert first.placement[0].tray == second.placement[0].tray
    tab, spans = visit(), []
    for job in (first, second):
        card = tab.go(f"jobs/{job.id}").card("Placement")
        expect(card).to_contain_text("4 chips on 1 tray")
        spans.append(card.locator("canvas").evaluate(_LIT_FROM_AND_TO))
    assert spans[0][0] < spans[0][1] < spans[1][0] < spans[1][1]

    card.get_by_role("link", name="Show on the map").click()
    expect(tab.page).to_have_url(re.compile(rf"#/overview\?job={second.id}$"))
    expect(tab.page.locator(".outline.ring")).to_have_count(1)


def test_a_job_that_starts_on_new_trays_is_shown_on_them(admin, visit):
    running(admin, gang(64, pool="hopper"))
    job = admin.submit(gang(8, pool="hopper"))
    tab = visit(f"jobs/{job.id}")
    kunlun, hopper = CLUSTER["pools"]
    admin.apply_cluster(CLUSTER | {"pools": [kunlun, hopper | {"chips": 72}]})
    expect(tab.card("Placement")).to_contain_text("hopper/tray-8")

    admin.cancel(job.id)
    eventually(lambda: admin.cluster().chips_free == 136)
    admin.apply_cluster(CLUSTER)
    expect(tab.card("Placement")).to_contain_text("Its trays have left the cluster")


def test_search_finds_jobs_by_id_name_and_tenant(admin, visit):
    def search(text):
        tab.page.get_by_role("searchbox").fill(text)
        tab.press("Search")
        return tab.page.locator("td:first-child a")

    ended = admin.cancel(admin.submit(gang(1, name="Übung 100%")).id)
    other = running(admin, gang(1, name="übung two", tenant="vision"))
    tab = visit("jobs")
    expect(search(" ÜBUNG ")).to_have_text([other.name, ended.name])
    expect(search(ended.id)).to_have_text([ended.name])
    expect(search("visio").first).to_have_text(other.name)
    expect(search("0%")).to_have_text([ended.name])
    search(f"{MARKUP}?")
    tab.shows(f"No job matches “{MARKUP}?”")

    tab = visit("jobs", admin.tokens.create("vision", "user").token)
    expect(search("übung")).to_have_text([other.name])
    expect(search(ended.id)).to_have_count(0)


def test_a_job_that_fails_under_the_cancel_dialog_says_so_and_why(admin, visit, tmp_path):
    line = f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; exit 3 # {MARKUP}"
    job = running(admin, {"kind": "command", "command": line, "mounts": str(tmp_path)})
    tab = visit(f"jobs/{job.id}")
    expect(tab.card("Command").locator("pre")).to_have_text(line)
    tab.shows("submitted by admin")
    tab.press("Cancel job")
    expect(tab.page.get_by_role("dialog")).to_be_visible()
    (tmp_path / "go").touch()
    admin.wait(job.id)
    tab.confirm("Cancel the job")
    told = tab.page.get_by_role("dialog", name="Nothing was cancelled")
    expect(told).to_contain_text(f"{job.id} had already ended (failed).")
    tab.confirm("Done")
    expect(tab.card("Why it failed")).to_contain_text("status 3")


def test_a_real_training_job_shows_its_measured_step_beside_the_predicted(admin, visit):
    line = '{\\"step\\": $n, \\"loss\\": $((9 - n)), \\"step_s\\": 30}'
    script = f'for n in 1 2 3 4; do echo "{line}" >> $MYRIAD_REPORT_FILE; done; exec sleep 600'
    job = running(admin, small_gpt(command=script, pool="hopper"))
    tab = visit(f"jobs/{job.id}")
    expect(tab.tile("Progress")).to_have_text("4.0%")
    expect(tab.tile("Measured step")).to_have_text("30 s")
    expect(tab.tile("Ends in")).to_have_text(re.compile(r"4\dm"))
    tab.shows("predicted for the simulated chips")
    expect(tab.card("Step times")).to_contain_text("the two are not compared")
    expect(tab.card("Loss").get_by_label("Training loss by step, from 8 to 5")).to_be_visible()


def test_a_job_with_a_range_shows_the_sizes_that_were_weighed(admin, visit):
    job = running(admin, TRAINING | {"chips": {"min": 16, "max": 32}, "deadline": "1h"})
    card = visit(f"jobs/{job.id}").card("Its size, as last chosen")
    expect(card).to_contain_text("Of 16 to 32 chips, it takes 32 of kunlun")
    expect(card).to_contain_text("after its deadline")
    expect(card.get_by_role("row").filter(has_text="Chosen")).to_contain_text("32")
