"""`why` and the other commands about jobs, as a tenant's user meets them."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.ops.server.commands import run, started
from tests.servers import MIXED, eventually, gang, logged, myriad


@pytest.fixture
def token(admin):
    return admin.tokens.create("vision", "user").token


@pytest.fixture
def user(server, token):
    with server.client(token=token) as client:
        yield client


def estimate(client, job):
    return eventually(lambda: client.why(job.id).estimated_start_s)


def test_why_counts_other_tenants_jobs_and_forecasts_backfill(server, admin, user, token):
    firm = {"pool": "hopper", "preemptible": False}
    theirs = admin.submit(gang(40, name="secret", **firm))
    own = user.submit(gang(24, "10d", **firm))
    big, small = (user.submit(gang(chips, "1d", pool="hopper")) for chips in (64, 24))
    assert estimate(user, small) == pytest.approx(user.job(own.id).start_s + 10 * 86400)

    why = user.why(big.id)
    assert (why.blocking_jobs, why.other_tenants_jobs, why.other_tenants_chips) == (
        (own.id,),
        1,
        40,
    )
    assert admin.why(big.id).in_the_way == f"{theirs.id}, {own.id}"
    printed = myriad(server.home.root, "why", big.id, MYRIAD_TOKEN=token).stdout
    assert f"{own.id} and 1 job of another tenant (40 chips)" in printed
    assert re.search(r"start +in about (99d|100d).*\nassuming +No job is submitted", printed)
    assert theirs.id not in printed and "secret" not in printed


def test_callers_share_a_forecast_until_something_changes(server, admin):
    holders = [admin.submit(gang(32, days, pool="hopper")) for days in ("10d", "20d")]
    waiting = admin.submit(gang(64, pool="hopper"))
    later_s, made = estimate(admin, waiting), len(logged(server, "forecast_made"))
    with ThreadPoolExecutor(8) as callers:
        answers = list(callers.map(admin.why, [waiting.id] * 24))
    assert {why.estimated_start_s for why in answers} == {later_s}
    assert len(logged(server, "forecast_made")) == made > 0

    admin.cancel(holders[1].id)
    assert estimate(admin, waiting) == pytest.approx(admin.job(holders[0].id).start_s + 864_000)
    assert not logged(server, "forecast_failed")


def test_both_sides_of_a_preemption_are_told_but_not_each_others_ids(admin, user, tmp_path):
    wait = f"until [ -e {tmp_path / 'go'} ]; do sleep 0.1; done"
    line = f"trap '{wait}; exit' TERM"
    victim = started(
        user, line, chips=8, pool="hopper", grace="10m", name="secret", mounts=str(tmp_path)
    )
    filler = user.submit(gang(64, pool="kunlun", priority=1))
    urgent = admin.submit(gang(64, pool="hopper"))
    assert "ask for" not in urgent.reason
    try:
        stopping = f"waits for {victim.id} (8 chips), which is being stopped to make room."
        eventually(lambda: stopping in admin.job(urgent.id).reason)
        assert estimate(admin, urgent) == admin.why(urgent.id).stop_by_s
        assert re.search(r"That takes at most \d+m", admin.why(urgent.id).summary)
        assert "by another tenant's job. It is being stopped." in user.why(victim.id).summary
    finally:
        (tmp_path / "go").touch()
    why = eventually(lambda: (found := user.why(victim.id)).refusal and found)
    assert why.sent_back == "Preempted by another tenant's job."
    assert urgent.id not in why.model_dump_json() + user.job(victim.id).model_dump_json()
    assert user.job(filler.id).state == "running"


def test_job_shows_the_command_its_submitter_and_first_why_it_failed(server, admin):
    job = run(admin, "echo '\x1b[2J$HOME'; exit 3")
    printed = myriad(server.home.root, "job", job.id).stdout
    assert printed.startswith(f"{job.id} failed. ") and "status 3" in printed.splitlines()[0]
    assert re.search(r"submitted by +admin\ncommand +echo '\$HOME'; exit 3\n", printed)

    done = myriad(server.home.root, "cancel", job.id)
    assert done.returncode == 0
    assert f"{job.id} had already ended (failed), so nothing was cancelled." in done.stderr


def test_jobs_lists_restarts_and_only_a_second_cancel_says_that_it_had_ended(server, admin):
    job = admin.submit(gang(4, pool="kunlun"))
    admin.hardware.inject_fault({"target": job.placement[0].tray})
    eventually(lambda: (now := admin.job(job.id)).restarts and now.state == "running")
    header, _, row = myriad(server.home.root, "jobs", "--state=running").stdout.splitlines()
    end = header.index("restarts") + len("restarts")
    assert row[:end].split()[-1] == "1"
    assert "already" not in myriad(server.home.root, "cancel", job.id).stderr
    assert "already ended (cancelled)" in myriad(server.home.root, "cancel", job.id).stderr


def test_a_job_that_is_moved_to_another_pod_reports_its_new_spread(admin):
    kunlun, hopper = MIXED["pools"]
    admin.apply_cluster(MIXED | {"pools": [kunlun | {"chips_per_pod": 64}, hopper]})
    shape = {"global_batch": 64, "seq_len": 2048, "tokens": "1T"}
    job = admin.submit(
        {"kind": "train", "model": "llama3-8b", "chips": 64, "pool": "kunlun"} | shape
    )
    job = eventually(lambda: (now := admin.job(job.id)).state == "running" and now)
    assert (job.plan.domains, job.plan.pods) == (1, 1)
    admin.hardware.inject_fault({"target": job.placement[0].tray})
    job = eventually(lambda: (now := admin.job(job.id)).restarts and now.state == "running" and now)
    assert (job.plan.domains, job.plan.pods) == (2, 2)
