"""Wires the store, the scheduler, Ray's trays and the two ports into one server."""

import asyncio
import gc
import signal
from contextlib import ExitStack, closing
from dataclasses import dataclass

import structlog
from sqlalchemy import Engine

from myriad.errors import InvalidInput
from myriad.home import Home
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.api.cluster import ClusterService
from myriad_kernel.api.hardware import HardwareService
from myriad_kernel.api.jobs import JobService
from myriad_kernel.api.rpc import RpcServer
from myriad_kernel.clock import Clock
from myriad_kernel.controller import Controller
from myriad_kernel.host import Host, Resources
from myriad_kernel.store.database import open_database
from myriad_kernel.store.records import Store
from myriad_kernel.trays.embedded_ray import embedded_ray
from myriad_kernel.trays.fleet import Fleet
from myriad_kernel.work.folders import JobFolders
from myriad_kernel.work.workforce import Workforce
from myriad_modelbuilder.api import SchedulerService
from myriad_modelbuilder.scheduling.fair_share import recent_chips
from myriad_modelbuilder.scheduling.scheduler import Scheduler
from myriad_modelbuilder.scheduling.solver import ProcessSolver
from myriad_modelbuilder.store import migrate
from myriad_ops.server.http import HttpServer, listen
from myriad_ops.server.logs import configure_logs
from myriad_ops.server.models import RealWork
from myriad_ops.server.ownership import load_callers, owned, write_private

log = structlog.get_logger()


@dataclass(frozen=True)
class Settings:
    home: Home
    # What to set an empty home up with, and whether the user named it.
    cluster: ClusterSpec
    cluster_given: bool
    host: str
    port: int
    http_port: int
    speed: float
    tray_actors: int
    # For real jobs.
    capacity: Resources


def serve(settings: Settings) -> None:
    """Run until SIGINT or SIGTERM."""
    if settings.host.strip("[]") not in ("127.0.0.1", "::1"):
        raise InvalidInput(
            f"--host {settings.host}: the server listens on loopback only, because tokens would "
            "cross the network in the clear. Put a TLS proxy or an SSH tunnel in front of it."
        )
    configure_logs()
    with ExitStack() as stack:
        stack.enter_context(owned(settings.home))
        # A port that is taken should fail before anything slow has started.
        listen(settings.host, settings.port, "--port").close()
        http = HttpServer(
            stack.enter_context(listen(settings.host, settings.http_port, "--http-port"))
        )
        engine = open_database(settings.home.database)
        store = stack.enter_context(closing(Store(engine)))
        migrate(engine)
        _set_up(store, settings)
        searcher, solver = (
            stack.enter_context(closing(ProcessSolver(f"myriad_modelbuilder.{preload}")))
            for preload in ("scheduling.demand", "placement.spanning")
        )
        gpus = settings.capacity.milligpus // 1000
        stack.enter_context(embedded_ray(settings.home.ray_folder, gpus))
        asyncio.run(_serve(settings, engine, store, http, searcher, solver))


def _set_up(store: Store, settings: Settings) -> None:
    if (stored := store.spec()) is None:
        store.create(settings.cluster)
    elif settings.cluster_given and stored != settings.cluster:
        log.warning(
            "cluster_file_ignored",
            detail="The stored cluster differs, and wins. Change it with `myriad cluster apply`.",
        )


async def _serve(
    settings: Settings,
    engine: Engine,
    store: Store,
    http: HttpServer,
    searcher: ProcessSolver,
    solver: ProcessSolver,
) -> None:
    _cancel_on_signals()
    callers = load_callers(settings.home, store)
    rpc = RpcServer(settings.host, settings.port, callers)
    state, stored_s = store.load(Host(settings.capacity, settings.speed))
    recent = recent_chips(store.usage, stored_s, state.spec.policy.fair_share_half_life)
    scheduler = Scheduler(state, stored_s, recent, searcher, solver)
    async with asyncio.TaskGroup() as tasks:
        fleet = Fleet(settings.tray_actors, tasks, store.faults())
        await fleet.start(state.inventory, stored_s)
        await asyncio.gather(*(asyncio.wrap_future(each.ready) for each in (searcher, solver)))
        # Cluster time resumes only now, with everything ready to follow it.
        clock = Clock(stored_s, settings.speed)
        workforce = Workforce(JobFolders(settings.home.jobs_folder))
        controller = Controller(state, scheduler, store, fleet, workforce, clock)
        real_work = RealWork(controller, engine, settings.home)
        http.app.include_router(real_work.router(callers))
        tasks.create_task(controller.run())
        tasks.create_task(real_work.run())
        tasks.create_task(http.answer())
        await controller.briefed()
        await rpc.start(
            [
                JobService(controller),
                ClusterService(controller, callers, rpc.address, http.url),
                HardwareService(controller, fleet),
                SchedulerService(controller, scheduler),
                *real_work.services,
            ]
        )
        try:
            gc.freeze()  # Collections need not walk the libraries again while calls wait.
            write_private(settings.home.address_file, rpc.address)
            log.info("ready", grpc=rpc.address, http=http.url, chips=state.inventory.count)
            await asyncio.Event().wait()
        finally:
            await rpc.stop()
            controller.turn()
            await workforce.close()


def _cancel_on_signals() -> None:
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
