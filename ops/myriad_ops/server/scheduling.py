"""Wires the kernel, the scheduler and Ray."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Self

from myriad_kernel.api.hardware import HardwareService
from myriad_kernel.api.jobs import JobService
from myriad_kernel.api.nodes import NodeService
from myriad_kernel.controller import Controller
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.host import Host
from myriad_kernel.drivers.dispatcher import Dispatcher
from myriad_kernel.drivers.in_process import InProcessTrays
from myriad_kernel.drivers.node.ray_cluster.addresses import advertised
from myriad_kernel.drivers.node.ray_cluster.embedded import EmbeddedRay, end_head
from myriad_kernel.drivers.node.ray_cluster.external import (
    ExternalRay,
    joined_ray,
    namespace_of,
    note_cluster,
)
from myriad_kernel.drivers.node.registry import NodeLimits, RayNodeRegistry, local_node
from myriad_kernel.drivers.protocol import Driver
from myriad_kernel.drivers.ray.driver import RayDriver
from myriad_kernel.drivers.simulated.actor_trays import ActorTrays
from myriad_kernel.drivers.simulated.trays import SimulatedDriver
from myriad_kernel.drivers.slurm.driver import SlurmDriver
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.drivers.tasks.reconciler import Reconciler
from myriad_kernel.store.records import Store
from myriad_modelbuilder.scheduler.api import SchedulerService
from myriad_modelbuilder.scheduler.booking_api import ReservationService
from myriad_modelbuilder.scheduler.forecast.forecaster import Forecaster
from myriad_modelbuilder.scheduler.queue.fair_share import recent_chips
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_ops.server.part import Part
from myriad_ops.server.settings import Settings
from myriad_ops.server.signals import next_interrupt
from myriad_ops.server.solvers import Solvers


def joined_cluster(settings: Settings) -> AbstractContextManager[ExternalRay | None]:
    """That of `--ray-address`. A standby may join it too, since that changes nothing there."""
    if not settings.ray_address:
        return nullcontext()
    return joined_ray(settings.ray_address, namespace_of(settings.home.ray_folder))


@contextmanager
def opened_nodes(
    settings: Settings, names: Sequence[str], cluster: ExternalRay | None
) -> Iterator[RayNodeRegistry]:
    """`names` are the server's."""
    folder = settings.home.ray_folder
    namespace = namespace_of(folder)
    limits = NodeLimits(settings.cpus, settings.memory_bytes, settings.node_cache_bytes)
    if cluster:
        end_head(folder)
        note_cluster(folder, settings.ray_address)
        yield RayNodeRegistry(cluster, namespace, limits)
        return
    note_cluster(folder, None)
    with EmbeddedRay(folder, namespace, partial(advertised, settings.host, names)) as own:
        yield RayNodeRegistry(own, namespace, limits, local_node(settings.capacity))


def _has_ray_pool(store: Store) -> bool:
    return (spec := store.spec()) is not None and any(pool.driver == "ray" for pool in spec.pools)


def _is_all_slurm(store: Store) -> bool:
    return (spec := store.spec()) is not None and all(pool.has_queue for pool in spec.pools)


class Scheduling(Part):
    def __init__(
        self,
        controller: Controller,
        scheduler: Scheduler,
        hardware: HardwareService,
        adopted_epochs: Sequence[int],
        registry: RayNodeRegistry,
    ) -> None:
        self.controller, self.scheduler = controller, scheduler
        self.task_kinds = controller.driver.tasks.kinds
        self.adopted_epochs = adopted_epochs
        self._forecaster = Forecaster(controller, scheduler)
        self.services = [
            NodeService(registry, controller),
            JobService(controller),
            hardware,
            ReservationService(controller),
            SchedulerService(controller, scheduler, self._forecaster),
        ]

    @classmethod
    async def load(
        cls,
        settings: Settings,
        store: Store,
        solvers: Solvers,
        registry: RayNodeRegistry,
        tasks: asyncio.TaskGroup,
    ) -> Self:
        registry.has_ray_pool = partial(_has_ray_pool, store)
        # A login node is no place for Ray.
        tray_actors = 0 if _is_all_slurm(store) else settings.tray_actors
        if tray_actors:
            await registry.need_ray()
        await registry.start()
        tasks.create_task(registry.watch())
        state, stored_s = store.load(Host(registry.capacity, settings.speed))
        recent = recent_chips(store.usage, stored_s, state.spec.policy.fair_share_half_life)
        scheduler = Scheduler(state, stored_s, recent, solvers.searcher, solvers.placer)
        trays: SimulatedDriver = InProcessTrays(store.faults())
        if tray_actors:
            trays = ActorTrays(tray_actors, registry, tasks, store.faults())
        folders = JobFolders(settings.home.jobs_folder)
        machines = RayDriver(registry, tasks)
        slurm = SlurmDriver(registry.namespace, tasks)
        drivers: dict[str, Driver] = {"simulated": trays, "ray": machines, "slurm": slurm}
        driver = Dispatcher(drivers, Reconciler(folders, registry))
        adopted_epochs = await driver.adopt(state, stored_s)
        for solver in solvers:
            await asyncio.wrap_future(solver.ready)
        # Cluster time resumes only now, with everything ready to follow it.
        clock = Clock(stored_s, settings.speed)
        controller = Controller(state, scheduler, store, driver, folders, clock)
        hardware = HardwareService(controller, trays, machines)
        return cls(controller, scheduler, hardware, adopted_epochs, registry)

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Return once the trays have said how they are."""
        self.controller.start()
        tasks.create_task(self.controller.run())
        await self.controller.driver.ready()

    async def close(self) -> None:
        self.controller.stop_scheduling()
        self._forecaster.close()
        await self.controller.flush()
        await self.controller.driver.tasks.close(self.controller.state, next_interrupt())
        await self.controller.flush()  # For work that was just ending.
