"""Wires the kernel, the scheduler and Ray."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Self

from myriad_kernel.api.hardware import HardwareService
from myriad_kernel.api.jobs import JobService
from myriad_kernel.clock import Clock
from myriad_kernel.controller import Controller
from myriad_kernel.host import Host
from myriad_kernel.nodes.joining import joined_ray, namespace_of, note_cluster
from myriad_kernel.nodes.roster import ClusterRoster, NodeLimits, Roster
from myriad_kernel.store.records import Store
from myriad_kernel.trays.embedded_ray import embedded_ray
from myriad_kernel.trays.fleet import Fleet
from myriad_kernel.work.folders import JobFolders
from myriad_kernel.work.workforce import Workforce
from myriad_modelbuilder.api import SchedulerService
from myriad_modelbuilder.forecasting.forecaster import Forecaster
from myriad_modelbuilder.scheduling.fair_share import recent_chips
from myriad_modelbuilder.scheduling.scheduler import Scheduler
from myriad_modelbuilder.scheduling.solver import ProcessSolver
from myriad_ops.server.part import Part
from myriad_ops.server.settings import Settings
from myriad_ops.server.signals import next_interrupt


@dataclass(frozen=True)
class Processes:
    searcher: ProcessSolver
    solver: ProcessSolver
    roster: Roster


@contextmanager
def started_processes(settings: Settings) -> Iterator[Processes]:
    """The solvers and Ray. They fork, so they come before the event loop and gRPC."""
    with ExitStack() as stack:
        searcher, solver = (
            stack.enter_context(closing(ProcessSolver(f"myriad_modelbuilder.{preload}")))
            for preload in ("scheduling.demand", "placement.spanning")
        )
        yield Processes(searcher, solver, stack.enter_context(_nodes(settings)))


@contextmanager
def _nodes(settings: Settings) -> Iterator[Roster]:
    folder = settings.home.ray_folder
    if settings.ray_address is None:
        note_cluster(folder, None)
        with embedded_ray(folder, settings.capacity.milligpus // 1000):
            yield Roster.embedded(settings.capacity)
        return
    limits = NodeLimits(settings.cpus, settings.memory_bytes, settings.node_cache_bytes)
    roster = ClusterRoster(namespace_of(folder), limits)
    with joined_ray(settings.ray_address, roster.namespace):
        asyncio.run(roster.start())
        note_cluster(folder, settings.ray_address)
        yield roster


class Scheduling(Part):
    def __init__(self, controller: Controller, scheduler: Scheduler, fleet: Fleet) -> None:
        self.controller, self.scheduler, self.fleet = controller, scheduler, fleet
        self._forecaster = Forecaster(controller, scheduler)
        self.services = [
            JobService(controller),
            HardwareService(controller, fleet),
            SchedulerService(controller, scheduler, self._forecaster),
        ]

    @classmethod
    async def load(
        cls,
        settings: Settings,
        store: Store,
        processes: Processes,
        tasks: asyncio.TaskGroup,
    ) -> Self:
        roster = processes.roster
        tasks.create_task(roster.watch())
        state, stored_s = store.load(Host(roster.capacity, settings.speed))
        recent = recent_chips(store.usage, stored_s, state.spec.policy.fair_share_half_life)
        scheduler = Scheduler(state, stored_s, recent, processes.searcher, processes.solver)
        fleet = Fleet(settings.tray_actors, roster, tasks, store.faults())
        workforce = Workforce(JobFolders(settings.home.jobs_folder), roster)
        await asyncio.gather(fleet.start(state.inventory, stored_s), workforce.adopt(state))
        for solver in (processes.searcher, processes.solver):
            await asyncio.wrap_future(solver.ready)
        # Cluster time resumes only now, with everything ready to follow it.
        clock = Clock(stored_s, settings.speed)
        controller = Controller(state, scheduler, store, fleet, workforce, clock)
        return cls(controller, scheduler, fleet)

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Return once the trays have said how they are."""
        tasks.create_task(self.controller.run())
        await self.controller.briefed()

    async def close(self) -> None:
        self.controller.stop_scheduling()
        self._forecaster.close()
        self.controller.turn()
        await self.controller.workforce.close(self.controller.state, next_interrupt())
        self.controller.turn()  # For work that was just ending.
