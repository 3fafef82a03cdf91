"""Programs that report their steps, through a real server whose clock runs 100 times too fast."""

import json
import time

from tests.ops.server.commands import output, run, started
from tests.real_training import small_gpt
from tests.servers import eventually, myriad

SAY = 'say() { echo "$1" >> $MYRIAD_REPORT_FILE; }; '
HANG = """say '{"step": 9, "loss": 1}'; exec sleep 600"""
MEGATRON = (
    " [2026-03-01 10:00:00] iteration %8d/      40 | consumed samples:    64 |"
    " elapsed time per iteration (ms): 250.0 | lm loss: 3.500000E+00 | grad norm: 1.000 |\\n"
)


def steps(first, last):
    line = '{\\"step\\": $n, \\"loss\\": $((100 - n)), \\"unix_s\\": $((2 * n))}'
    return f'for n in $(seq {first} {last}); do say "{line}"; done'


def losses(client, job):
    return {each.step: each.values["loss"] for each in client.metrics(job.id)}


def test_a_planned_program_gets_its_layout_and_shows_its_pace_in_real_time(admin, server):
    show = 'echo "$MYRIAD_TP $MYRIAD_DP $PET_NPROC_PER_NODE $MYRIAD_MEGATRON_ARGS"'
    script = f"{SAY}{show}; say nonsense; {steps(1, 25)}; exec sleep 600"
    fields = {"chips": 16, "pool": "hopper", "global_batch": 16, "env": {"KEY": "private"}}
    spec = small_gpt(command=script, layout={"tp": 2, "pp": 1, "cp": 1}, **fields)
    assert admin.submit(spec, validate_only=True).layout.dp == 8
    began_unix_s, job_id = time.time(), admin.submit(spec).id
    job = eventually(lambda: (job := admin.job(job_id)).measured_step == 25 and job)
    assert (job.state, job.progress, job.measured_step_s) == ("running", 0.25, 2.0)
    assert job.step_s < 1 and began_unix_s + 140 < job.expected_end_unix_s < time.time() + 160
    assert losses(admin, job) == {step: 100 - step for step in range(1, 26)}
    eventually(lambda: output(admin, job).count("2 8 8 --tensor-model-parallel-size 2 ") == 2)
    assert "A line of the report file was skipped: it is not a JSON object" in output(admin, job)
    with server.client(token=admin.tokens.create("default", "viewer").token) as viewer:
        assert viewer.job(job_id).spec.env == {"KEY": "(hidden)"}

    ended = admin.cancel(job_id)
    assert ended.end_unix_s - ended.start_unix_s <= time.time() - began_unix_s
    shown = myriad(server.home.root, "job", job_id).stdout
    assert "2s measured" in shown and "99 █" in shown and "cluster time" not in shown
    assert json.loads(myriad(server.home.root, "observations", "--json").stdout)["runs"] == []


def test_a_checkpoint_on_sigterm_counts(admin):
    save = """save() { say '{"step": 5, "steps": 10, "checkpoint": true}'; exit; }"""
    job = started(admin, f"{SAY}{save}; trap save TERM")
    admin.requeue(job.id)
    job = eventually(lambda: (now := admin.job(job.id)).measured_step == 5 and now)
    assert "repeated_work" not in job.lost_s
    admin.cancel(job.id)


def test_a_checkpoint_that_was_never_reported_counts_once_the_program_resumes_from_it(admin):
    either = f"if [ -e saved ]; then {steps(6, 8)}; else touch saved; {steps(1, 5)}; fi"
    job = started(admin, f"{SAY}{either}")
    eventually(lambda: admin.job(job.id).measured_step == 5)
    charged_s = admin.requeue(job.id).lost_s["repeated_work"]
    job = eventually(lambda: (now := admin.job(job.id)).measured_step == 8 and now)
    assert job.lost_s.get("repeated_work", 0) < charged_s
    admin.cancel(job.id)


def test_megatrons_log_is_read_to_its_last_line(admin):
    job = run(admin, f"printf '{MEGATRON}' 10 20 30 40")
    assert (job.state, job.measured_step, job.measured_step_s) == ("succeeded", 40, 0.25)
    assert losses(admin, job) == dict.fromkeys((10, 20, 30, 40), 3.5)


def test_a_program_that_stops_stepping_is_restarted_and_its_figures_replaced(admin):
    # In one write, and with its last step, so that no slow machine makes the second run look hung.
    finish = """say '{"step": 4, "steps": 4, "loss": 2}'; exit"""
    job = run(admin, f"{SAY}[ $MYRIAD_RESTARTS = 0 ] || {{ {finish}; }}; {HANG}", step_timeout=0.1)
    assert (job.state, job.restarts, losses(admin, job)) == ("succeeded", 1, {4: 2})


def test_one_that_hangs_at_the_same_step_again_and_again_fails(admin):
    job = run(admin, SAY + HANG, step_timeout=0.1)
    assert (job.state, job.restarts) == ("failed", 2)
    assert "no step for its step_timeout of 100ms, after step 9" in job.reason
