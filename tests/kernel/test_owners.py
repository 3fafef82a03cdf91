"""Who may do what to a job: its owner, a colleague, a lead, an admin, and a token from before."""

from dataclasses import replace

import pytest

from myriad import Conflict, NotFound, PermissionDenied
from myriad.resources import Role
from myriad.v1 import job_files_pb2
from myriad.v1 import jobs_pb2 as pb
from myriad.wire.messages import to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.job_files import JobFileService
from myriad_kernel.core import tray_messages as m
from tests.builders import DAY, HOUR, Played, cluster, gang
from tests.kernel.job_service import ADMIN, ANN, BOB, LEAD, LONG, exiting, in_loop

OLD = Caller("ci", "default", Role.USER, predates_owners=True)
WHOLE = LONG | {"chips": 16}


async def update(site, job, by, **changes):
    request = to_message(pb.UpdateJobRequest, {"id": job.id, "changes": changes})
    return await site.service.UpdateJob(request, by)


async def running(site, fields, by=ANN):
    job = await site.send(fields, by)
    await site.until(lambda: int(job.id[4:]) in site.controller.state.chips_of)
    return job


@in_loop
async def test_a_colleague_reads_a_job_and_ends_it_in_no_way(site):
    async with site.server():
        own, job = await site.send(LONG, BOB), await site.send(LONG, ANN)
        assert (await site.job(job, BOB)).owner == "ann"
        with pytest.raises(PermissionDenied, match=f"{job.id} belongs to ann"):
            await site.service.CancelJob(pb.CancelJobRequest(id=job.id), BOB)
        for ids, fields in ([own.id, job.id], {}), ([], {"all": True, "everyone": True}):
            with pytest.raises(PermissionDenied):
                await site.cancel(*ids, by=BOB, **fields)
        cancelled = await site.cancel("1..9", by=BOB)
        assert ([each.id for each in cancelled.jobs], cancelled.others_jobs) == ([own.id], 1)
        assert not (await site.job(job)).state.ended


@in_loop
async def test_a_colleague_reads_neither_a_batch_script_nor_what_it_took_of_the_shell(site):
    env = {"MYRIAD_SBATCH_SCRIPT": "run $DB", "MYRIAD_SBATCH_KEY": "k", "DB": "hunter2"}
    async with site.server():
        script, plain = [await site.send(exiting(0, env=each)) for each in (env, {"A": "b"})]
        for other in BOB, LEAD:
            assert (await site.job(script, other)).spec.env == dict.fromkeys(env, "(hidden)")
            assert "hunter2" not in str(await site.service.ListJobs(pb.ListJobsRequest(), other))
        assert (await site.job(script, ANN)).spec.env == env
        assert (await site.job(plain, BOB)).spec.env == {"A": "b"}


@in_loop
async def test_the_owners_other_token_a_lead_and_an_old_token_may_cancel(site):
    async with site.server():
        above = replace(LEAD, tenant="other", below={"default"})
        for caller in (replace(ANN, name="laptop"), LEAD, above, OLD):
            job = await site.send(LONG, ANN)
            assert await site.listed(job.id, by=caller) == [int(job.id[4:])]
            assert (await site.cancel(job.id, by=caller)).jobs
        with pytest.raises(NotFound):
            await site.cancel(job.id, by=replace(LEAD, tenant="other"))


@in_loop
async def test_a_priority_preempts_a_colleague_only_once_a_lead_has_set_it(site):
    async with site.server():
        first = await running(site, WHOLE)
        urgent = await site.send(WHOLE | {"priority": 1000}, BOB)
        with pytest.raises(PermissionDenied):
            await update(site, urgent, ANN, priority=0)
        assert (await update(site, urgent, BOB, priority=2000)).spec.priority == 2000
        assert (await site.job(first)).preemptions == 0
        await update(site, urgent, LEAD, priority=1)
        await site.until(lambda: site.store.job(2).state == "running")
        assert (await site.job(first)).preemptions == 1


@in_loop
async def test_an_owners_change_takes_back_what_a_lead_allowed(site):
    async with site.server():
        await running(site, WHOLE | {"priority": 5})
        job = await site.send(LONG, BOB)
        await update(site, job, LEAD, priority=1)
        await update(site, job, BOB, chips=8)
        assert not site.store.job(2).submission.may_preempt_colleagues


@in_loop
async def test_an_old_token_still_preempts_by_priority(site):
    async with site.server():
        first = await running(site, WHOLE)
        await running(site, WHOLE | {"priority": 1}, OLD)
        assert (await site.job(first)).preemptions == 1


@in_loop
async def test_only_an_admin_goes_past_the_longest_time_limit_or_requeues(site):
    async with site.server(tenants=[{"name": "default", "quota": 16, "max_time_limit": "100d"}]):
        job, waiting = await running(site, WHOLE), await site.send(WHOLE)
        with pytest.raises(Conflict, match="max_time_limit of 100d"):
            await update(site, waiting, LEAD, time_limit=200 * DAY)
        for caller in (ANN, LEAD):
            with pytest.raises(PermissionDenied, match="role admin"):
                await update(site, job, caller, time_limit=200 * DAY)
        await update(site, job, ADMIN, time_limit=200 * DAY)
        await site.cancel(waiting.id)
        await site.service.RequeueJob(pb.RequeueJobRequest(id=job.id), ADMIN)
        await site.until(lambda: site.store.job(1).attempts == 2)
        assert site.store.job(1).running.time_limit_s == 200 * DAY
        with pytest.raises(Conflict, match="only a running job"):
            await site.service.RequeueJob(pb.RequeueJobRequest(id=waiting.id), ADMIN)


@in_loop
async def test_a_job_that_must_not_run_twice_is_not_requeued(site):
    async with site.server():
        job = await running(site, exiting("wait", requeue=False))
        with pytest.raises(Conflict, match="never runs twice"):
            await site.service.RequeueJob(pb.RequeueJobRequest(id=job.id), ADMIN)


@in_loop
async def test_colleagues_share_results_unless_secrets_may_be_among_them(site):
    async with site.server() as controller:
        files = JobFileService(controller)
        plain = await site.ended(await site.send(exiting(0)))
        keyed = await site.ended(await site.send(exiting(0, secrets=["KEY"])))
        copy = await site.ended(await site.send(exiting(0, resume_from=keyed.id)))
        listing = job_files_pb2.ListJobFilesRequest
        assert (await files.ListJobFiles(listing(id=plain.id), BOB)).files
        await site.ended(await site.send(exiting(0, resume_from=plain.id), BOB))
        with pytest.raises(PermissionDenied):
            await files.DeleteJobFiles(job_files_pb2.DeleteJobFilesRequest(id=plain.id), BOB)
        for job in (keyed, copy):
            assert (await files.ListJobFiles(listing(id=job.id), LEAD)).files
            for attempt in (
                files.ListJobFiles(listing(id=job.id), BOB),
                files.ReadJobFiles(job_files_pb2.ReadJobFilesRequest(id=job.id), BOB),
                site.send(exiting(0, resume_from=job.id), BOB),
            ):
                with pytest.raises(PermissionDenied, match="may hold their secrets"):
                    await attempt


def limited():
    played = Played(cluster(8), [gang("j", 8, "3h", time_limit="2h")], until=0)
    played.go(until=HOUR)
    return played, played["j"]


def test_an_extended_job_runs_past_its_old_limit():
    played, job = limited()
    with pytest.raises(Conflict, match="has run for 1h"):
        played.kernel.extend(job, 1800, "admin", HOUR)
    played.kernel.extend(job, 4 * HOUR, "admin", HOUR)
    for order in played.kernel.take_orders():
        played.trays.obey(order, HOUR)
    played.go()
    assert (job.state, job.attempts, job.end_s) == ("succeeded", 1, 3 * HOUR)


def test_a_job_whose_trays_hear_of_the_extension_too_late_is_requeued_and_does_not_fail():
    played, job = limited()
    played.kernel.extend(job, 4 * HOUR, "admin", HOUR)
    assert [type(order) for order in played.kernel.take_orders()] == [m.SetDeadline]
    played.go()
    assert (job.state, job.attempts) == ("succeeded", 2)
