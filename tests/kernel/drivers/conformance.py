"""What every driver must do, checked through a real controller, store and scheduler.

Run as a program, it checks the simulated driver on a private Ray, which needs a process of its own.
"""

import asyncio
import json
import sys
import traceback
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

from myriad.errors import MyriadError
from myriad.resources import Role
from myriad.specs.cluster import FaultSpec
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.access import Caller
from myriad_kernel.api.job_changes import extend
from myriad_kernel.api.submitting import admit
from myriad_kernel.controller import Controller
from myriad_kernel.core import requests
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.host import Host, Resources
from myriad_kernel.core.records import Submission
from myriad_kernel.core.tray_messages import RunEnded
from myriad_kernel.core.writes import Writes
from myriad_kernel.drivers.dispatcher import Dispatcher
from myriad_kernel.drivers.in_process import InProcessTrays
from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.hardware.devices import Device, Machine
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.node.ray_cluster.embedded import embedded_ray
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.ray.driver import RayDriver
from myriad_kernel.drivers.simulated.actor_trays import ActorTrays
from myriad_kernel.drivers.simulated.faults import injection
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.drivers.tasks.reconciler import Reconciler
from myriad_kernel.store.database import storage_failure
from myriad_kernel.store.records import Store
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from tests.databases import open_database

SPEED = 1000
GANG = {"kind": "gang", "chips": 8, "duration": 50}


class InProcess:
    """How a driver is set up for the checks, and how its hardware is broken."""

    pool = (("name", "a"), ("system", "dgx-h100"), ("chips", 16))
    # Whether another scheduler decides who runs, and is asked first.
    has_queue = False
    patience_s = 120

    def prepare(self, folder):
        """For a new site."""

    def drivers(self, folder, registry, background):
        simulated = self.simulated(registry, background)
        return {"simulated": simulated, "ray": RayDriver(registry, background)}

    def nodes(self, folder):
        return NodeRegistry.embedded(Resources.of(4, 10**9, 0))

    def simulated(self, registry, background):
        return InProcessTrays([])

    def left_workers(self):
        return []

    def break_tray(self, site, tray):
        fault = FaultSpec(target=f"{tray}/card-0")
        state, now_s = site.controller.state, site.controller.clock.now_s
        site.trays.simulate(injection(state.inventory, fault, now_s))


class InActors(InProcess):
    def simulated(self, registry, background):
        return ActorTrays(2, registry, background, [])


class Machines(InProcess):
    """The `ray` driver, with two machines whose calls are served in this process."""

    pool = (("name", "a"), ("system", "dgx-h100"), ("driver", "ray"))

    def nodes(self, folder):
        return NodeRegistry([machine(name, folder) for name in ("gpu01", "gpu02")])

    def break_tray(self, site, tray):
        registry = site.driver.tasks.registry
        del registry.nodes[tray.partition("/")[2]]
        for observe in registry.observers:
            observe()


def machine(name, folder, chips=8, pool="a"):
    for part in ("cache", "leases"):
        (folder / name / part).mkdir(parents=True, exist_ok=True)
    devices = tuple(Device(f"{name}-{number}") for number in range(chips))
    offers = Machine(pool, devices, tuple(range(chips)), 10**10, ("CUDA_VISIBLE_DEVICES",))
    return Node(name, "127.0.0.1", Resources(), folder=folder / name, machine=offers)


def task(script, **fields):
    return {"kind": "command", "command": [script], "chips": 8, "memory": "1MB", **fields}


class Scripts:
    """Tasks that start no process, so that a check can decide when each ends."""

    def __init__(self):
        self.runs, self.told_to_stop, self.may_stop = Counter(), asyncio.Event(), asyncio.Event()

    def admit(self, tenant, spec, job_id):
        return spec

    async def run(self, assignment):
        self.runs[assignment.job_id] += 1
        await assignment.create_folder({})
        assignment.measured(1, {"loss": 2.0}, 0.5)
        if assignment.spec.command == ("fail",):
            raise MyriadError("It broke.")
        if assignment.spec.command == ("linger",):
            try:
                await asyncio.Event().wait()
            finally:
                self.told_to_stop.set()
                await self.may_stop.wait()
        return "result"


class Crash(BaseException):
    """As `kill -9`: nothing is stored or tidied afterwards."""


class Site:
    """One home, and its servers one after another."""

    def __init__(self, rig, folder, **cluster):
        folder.mkdir()
        rig.prepare(folder)
        self.rig, self.folder = rig, folder
        self.scripts = self.commands = Scripts()
        self.store = Store(open_database(folder / "db"))
        self.store.create(load_cluster({"pools": [dict(rig.pool)]} | cluster))

    @asynccontextmanager
    async def server(self):
        registry = self.rig.nodes(self.folder)
        state, now_s = self.store.load(Host(registry.capacity, SPEED))
        folders, before = JobFolders(self.folder), asyncio.all_tasks()
        try:
            async with asyncio.TaskGroup() as background, asyncio.timeout(self.rig.patience_s):
                drivers = self.rig.drivers(self.folder, registry, background)
                self.trays = drivers[state.spec.pools[0].driver]
                tasks = Reconciler(folders, registry, self.rig.left_workers)
                self.driver = Dispatcher(drivers, tasks)
                self.driver.tasks.kinds["command"] = self.commands
                await self.driver.adopt(state, now_s)
                parts = Scheduler(state, now_s), self.store, self.driver, folders
                self.controller = Controller(state, *parts, Clock(now_s, SPEED))
                self.controller.start()
                background.create_task(self.controller.run())
                await self.driver.ready()
                await self.until(lambda: self.controller.state.inventory.count)
                await self.controller.commit()
                yield self.controller
                raise Crash
        except* Crash:
            self.scripts.may_stop.set()
            for left in asyncio.all_tasks() - before:
                left.cancel()

    async def submit(self, fields, tenant="default"):
        controller = self.controller
        admission = admit(controller, tenant, load_job(fields))
        job = controller.kernel.submit(tenant, admission, Submission(""), controller.clock.now_s)
        await controller.commit()
        return job.number

    async def until(self, condition):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05 if self.rig.has_queue else 0.005)

    async def settled(self, number):
        """The job as it is stored, once it has ended and let go."""
        await self.until(lambda: self.store.job(number).is_settled)
        assert [e.type for e in self.store.events(number, 0, 99)].count("ended") == 1
        return self.store.job(number)

    def at_commit(self, step, mishap):
        """From now on, the commit of that number that changes anything goes to `mishap`."""
        prepare, steps = Store.prepare.__get__(self.store), count()
        self.has_struck = False

        def preparing(state, writes, now_s):
            save = prepare(state, writes, now_s)
            mishaps = [mishap] if writes != Writes() and next(steps) == step else []

            def saving():
                if mishaps:
                    self.has_struck = True
                    mishaps.pop()(save)
                save()

            return saving

        self.store.prepare = preparing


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


def keep_actors():
    """Each server takes over the last one's, as on a Ray cluster. A new one takes long to start."""
    start, kept = Actor.start, {}

    def take_over(kind, duty, number, rank, node):
        if number not in kept:
            kept[number] = start(kind, duty, number, rank, node)
        return kept[number]

    Actor.start = take_over


if __name__ == "__main__":
    keep_actors()
    scratch, failures = Path(sys.argv[1]), {}
    with embedded_ray(scratch / "ray"):
        for each in CHECKS:
            try:
                failures[each.__name__] = run(each, InActors(), scratch)
            except Exception:
                failures[each.__name__] = traceback.format_exc()
    (scratch / "failures.json").write_text(json.dumps(failures))
