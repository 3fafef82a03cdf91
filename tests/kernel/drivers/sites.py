"""A real controller, store and scheduler around one driver, with tasks that start no process."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count

from myriad.errors import MyriadError
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.api.submitting import admit
from myriad_kernel.controller import Controller
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.host import Host
from myriad_kernel.core.records import Submission
from myriad_kernel.core.writes import Writes
from myriad_kernel.drivers.dispatcher import Dispatcher
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.drivers.tasks.reconciler import Reconciler
from myriad_kernel.store.records import Store
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from tests.databases import open_database

SPEED = 1000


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
