import asyncio

import pytest

from myriad_kernel.core import task_messages as w
from myriad_kernel.core.leases import Exit
from tests.builders import Hosted
from tests.kernel.drivers.sites import Crash
from tests.kernel.job_service import Site, exiting, fail, in_loop


@in_loop
async def test_a_program_that_fails_runs_again_in_its_folder(site):
    async with site.server():
        job = await site.send(exiting(3, 4, 0, retries=5, requeue=False))
        dependent = await site.send(exiting(0, after=job.id))
        job = await site.ended(job)
        assert (job.state, job.retried, job.restarts, job.exit_status) == ("succeeded", 2, 0, 0)
        assert site.scripts.runs[job.id][-1] == ["job-1.1", "job-1.2"]
        assert site.events(job) == ["submitted", *["started", "retrying"] * 2, "started", "ended"]
        assert (await site.ended(dependent)).state == "succeeded"


def test_an_interruption_uses_no_retry_and_a_repeated_exit_only_one():
    hosted = Hosted()
    job = hosted.submit(retries=1)
    hosted.kernel.handle(w.Failed(job.working_leases[0].epoch, "its worker died", True), 0)
    hosted.settle()
    assert (job.state, job.retried, job.restarts) == ("running", 0, 1)
    exited = w.Exited(job.working_leases[0].epoch, Exit(error="It broke.", status=2))
    hosted.kernel.handle(exited, 0)
    urgent = hosted.submit("gang", chips=32, priority=1)
    for event in [w.outcome_of(exited.epoch, exited.exit), exited] * 2:
        hosted.kernel.handle(event, 0)
    hosted.settle()
    assert (job.state, job.retried, job.preemptions, urgent.state) == ("pending", 1, 0, "running")


@pytest.mark.parametrize("step", range(8))
def test_each_exit_uses_one_retry_whichever_commit_fails(step, tmp_path):
    async def check(site):
        async with site.server():
            job = await site.send(exiting(7, retries=2))
            site.at_commit(step, fail)
            job = await site.ended(job)
            assert (job.state, job.retried, job.exit_status) == ("failed", 2, 7)
            assert job.reason == "It exited with status 7. It has no retry left."
            assert (len(site.scripts.runs[job.id]), site.events(job).count("retrying")) == (3, 2)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("myriad_kernel.controller._IDLE_TURN_WALL_S", 0.01)
        asyncio.run(check(Site(tmp_path / "home")))


@in_loop
async def test_an_exit_that_was_stored_before_a_crash_is_retried_once(site):
    def crash(save):
        save()
        raise Crash

    async with site.server():
        job = await site.send(exiting(7, 0, retries=1))
        site.at_commit(0, crash)
        await asyncio.Event().wait()
    assert site.store.job(1).has_exited
    async with site.server():
        job = await site.ended(job)
        assert (job.state, job.retried, job.restarts, job.attempts) == ("succeeded", 1, 0, 2)
