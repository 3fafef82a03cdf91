"""What every driver must do, checked through a real controller, store and scheduler."""

import asyncio
from itertools import count

from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.api.job_changes import extend
from myriad_kernel.core import requests
from myriad_kernel.core.tray_messages import RunEnded
from myriad_kernel.store.database import storage_failure
from tests.kernel.drivers.sites import Crash, Site, task

GANG = {"kind": "gang", "chips": 8, "duration": 50}


async def a_job_runs_to_its_end_and_frees_its_chips(new_site):
    site = new_site()
    async with site.server() as controller:
        numbers = [await site.submit(each) for each in (GANG, task("succeed"), task("fail"))]
        jobs = [await site.settled(number) for number in numbers]
        assert [job.state for job in jobs] == ["succeeded", "succeeded", "failed"]
        assert (jobs[1].output, jobs[2].reason, controller.state.leased) == (
            "result",
            "It broke.",
            0,
        )


async def chips_stay_leased_until_a_stopped_task_has_gone(new_site):
    site = new_site()
    async with site.server() as controller:
        slow = await site.submit(task("linger", chips=16))
        await site.until(lambda: site.scripts.runs)
        await site.until(lambda: site.store.job(slow).metrics)
        urgent = await site.submit(GANG | {"priority": 1})
        if site.rig.has_queue:
            await controller.cancel([controller.find(slow)], "test")
        await site.scripts.told_to_stop.wait()
        await site.driver.ready()
        await controller.commit()
        assert site.store.job(urgent).state == "pending"
        site.scripts.may_stop.set()
        assert (await site.settled(urgent)).state == "succeeded"


async def a_time_limit_holds_though_the_trays_say_nothing(new_site):
    site = new_site()
    site.scripts.may_stop.set()
    async with site.server():
        tell = site.trays.on_report  # Without a queue's answers, nothing would start.
        site.trays.on_report = lambda report: isinstance(report, requests.Report) and tell(report)
        job = await site.settled(await site.submit(task("linger", time_limit=0.2)))
        assert (job.state, job.restarts, "time limit" in job.reason) == ("failed", 0, True)


async def a_running_job_keeps_to_the_time_limit_that_it_was_given_last(new_site):
    site = new_site()
    site.scripts.may_stop.set()
    async with site.server() as controller:
        # The lab's Slurm allows a day, which a gang's fast clock would soon use up.
        specs = [task("linger", time_limit="10h"), GANG | {"duration": "999d", "time_limit": "99d"}]
        for number in [await site.submit(spec) for spec in specs[: 2 - site.rig.has_queue]]:
            await site.until(lambda n=number: n in controller.state.chips_of)
            job, clock = controller.state.jobs[number], controller.clock
            limit_s, admin = job.running.time_limit_s, Caller("admin", "default", Role.ADMIN)
            await extend(controller, job, 2 * job.spec.time_limit, admin)
            assert job.running.time_limit_s == 2 * limit_s
            # Slurm counts whole minutes, so this one is left to our own timers.
            now_s = clock.now_s
            limit = (now_s - job.running.start_s) / controller.state.speed_for(job) + 0.05
            controller.kernel.extend(job, limit, "admin", now_s)
            await controller.commit()
            job = await site.settled(number)
            assert (job.state, job.attempts, "time limit" in job.reason) == ("failed", 1, True)


async def a_run_that_timed_out_leaves_trays_that_started_afresh_meanwhile(new_site):
    site, reports = new_site(), []
    async with site.server() as controller:
        number = await site.submit(task("linger", time_limit=1))
        await site.scripts.told_to_stop.wait()
        controller.kernel.reconfigure(controller.state.spec)
        await controller.commit()
        await site.driver.ready()
        site.trays.on_report = reports.append
        site.scripts.may_stop.set()
        await site.settled(number)
        await site.until(lambda: any(isinstance(each, RunEnded) for each in reports))


async def a_fault_is_reported_and_its_job_goes_on_elsewhere(new_site):
    site = new_site()
    async with site.server() as controller:
        number = await site.submit(GANG | {"duration": "100d"})
        await site.until(lambda: number in controller.state.chips_of)
        held = controller.state.chips_of[number]
        site.rig.break_tray(site, controller.state.inventory.tray_names(held)[0])
        await site.until(lambda: controller.state.chips_of.get(number, held) != held)
        assert controller.state.health.unusable & held


async def a_repeated_event_is_applied_once(new_site):
    site = new_site()
    async with site.server() as controller:
        handle, seen = controller.handle, []

        def with_all_earlier_ones(event):
            seen.append(event)
            for each in (event, *seen):
                handle(each)

        controller.handle = with_all_earlier_ones
        for fields in (GANG, task("succeed"), task("fail")):
            job = await site.settled(await site.submit(fields))
            assert (job.attempts, job.restarts, job.events) == (1, 0, 3 + site.rig.has_queue)
        assert len(seen) > 6 and set(site.scripts.runs.values()) == {1}


async def a_failed_commit_at_any_step_loses_no_outcome_and_repeats_no_task(new_site):
    def fail(save):
        raise storage_failure("the disk is full")

    site = new_site()
    async with site.server():
        for fields in (GANG, task("succeed")):
            for step in count(1):
                site.at_commit(step, fail)
                job = await site.settled(await site.submit(fields))
                assert (job.state, job.attempts, job.restarts) == ("succeeded", 1, 0)
                assert fields is GANG or (site.scripts.runs[job.id], job.metrics) == (
                    1,
                    {"loss": 2},
                )
                if not site.has_struck:
                    assert step > 1
                    break


async def a_restart_at_any_step_repeats_no_task_that_may_run_only_once(new_site):
    def before_storing(save):
        raise Crash

    def before_the_driver_hears(save):
        """The acknowledgement is lost."""
        save()
        raise Crash

    outcomes = set()
    for mishap in (before_storing, before_the_driver_hears):
        for step in count(1):
            site = new_site()
            async with site.server():
                gang = await site.submit(GANG | {"duration": "100d"})
                await site.until(lambda site=site, gang=gang: site.store.job(gang).attempts)
                site.at_commit(step, mishap)
                await site.settled(await site.submit(task("succeed", requeue=False)))
            has_struck = site.has_struck
            site.at_commit(-1, None)
            was_stored = site.store.job(gang + 1).has_exited
            async with site.server() as controller:
                job = await site.settled(gang + 1)
                runs = site.scripts.runs[job.id]
                # With a queue, the commit that opens its lease is among the steps too.
                assert runs == 1 or (site.rig.has_queue and (runs, job.state) == (0, "failed"))
                assert job.state == "succeeded" or ("restarted" in job.reason and not was_stored)
                assert (controller.find(gang).restarts, controller.state.leased.bit_count()) == (
                    0,
                    8,
                )
                outcomes.add(job.state)
            if not has_struck:
                break
    assert outcomes == {"succeeded", "failed"}


CHECKS = [
    a_job_runs_to_its_end_and_frees_its_chips,
    chips_stay_leased_until_a_stopped_task_has_gone,
    a_time_limit_holds_though_the_trays_say_nothing,
    a_running_job_keeps_to_the_time_limit_that_it_was_given_last,
    a_run_that_timed_out_leaves_trays_that_started_afresh_meanwhile,
    a_fault_is_reported_and_its_job_goes_on_elsewhere,
    a_repeated_event_is_applied_once,
    a_failed_commit_at_any_step_loses_no_outcome_and_repeats_no_task,
    a_restart_at_any_step_repeats_no_task_that_may_run_only_once,
]


def run(check, rig, folder):
    sites = []

    def new_site(**cluster):
        sites.append(Site(rig, folder / f"{check.__name__}-{len(sites)}", **cluster))
        return sites[-1]

    try:
        asyncio.run(check(new_site))
    finally:
        for site in sites:
            site.store.close()
