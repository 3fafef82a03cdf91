"""Wires the store, the scheduler, Ray's trays and the two ports into one server."""

import asyncio
import gc
import signal
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass

import structlog

from myriad.errors import InvalidInput
from myriad.home import Home
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.api.cluster import ClusterService
from myriad_kernel.api.jobs import JobService
from myriad_kernel.api.rpc import RpcServer
from myriad_kernel.clock import Clock
from myriad_kernel.controller import Controller
from myriad_kernel.store.database import open_database
from myriad_kernel.store.records import Store
from myriad_kernel.trays.embedded_ray import embedded_ray
from myriad_kernel.trays.fleet import Fleet
from myriad_modelbuilder.api import SchedulerService
from myriad_modelbuilder.scheduling.fair_share import recent_chips
from myriad_modelbuilder.scheduling.scheduler import Scheduler
from myriad_modelbuilder.scheduling.solver import ProcessSolver
from myriad_ops.server.http import HttpServer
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


def serve(settings: Settings) -> None:
    """Run until SIGINT or SIGTERM."""
    if settings.host.strip("[]") not in ("127.0.0.1", "::1"):
        raise InvalidInput(
            f"--host {settings.host}: the server listens on loopback only, because tokens would "
            "cross the network in the clear. Put a TLS proxy or an SSH tunnel in front of it."
        )
    _configure_logs()
    with owned(settings.home), closing(Store(open_database(settings.home.database))) as store:
        _set_up(store, settings)
        asyncio.run(_serve(settings, store))


def _set_up(store: Store, settings: Settings) -> None:
    if (stored := store.spec()) is None:
        store.create(settings.cluster)
    elif settings.cluster_given and stored != settings.cluster:
        log.warning(
            "cluster_file_ignored",
            detail="The stored cluster differs, and wins. Change it with `myriad cluster apply`.",
        )


async def _serve(settings: Settings, store: Store) -> None:
    # Ports first: one that is taken should fail before anything slow has started.
    callers = load_callers(settings.home, store)
    rpc = RpcServer(settings.host, settings.port, callers)
    http = HttpServer(settings.host, settings.http_port)
    state, stored_s = store.load()
    with ExitStack() as stack:
        searcher, solver = (
            stack.enter_context(closing(ProcessSolver(f"myriad_modelbuilder.{preload}")))
            for preload in ("scheduling.demand", "placement.spanning")
        )
        stack.enter_context(embedded_ray(settings.home.ray_folder))
        _cancel_on_signals()
        recent = recent_chips(store.usage, stored_s, state.spec.policy.fair_share_half_life)
        scheduler = Scheduler(state, stored_s, recent, searcher, solver)
        async with asyncio.TaskGroup() as tasks:
            fleet = Fleet(settings.tray_actors, tasks)
            await fleet.start(state.inventory)
            await asyncio.gather(*(asyncio.wrap_future(s.ready) for s in (searcher, solver)))
            # Cluster time resumes only now, with everything ready to follow it.
            controller = Controller(state, scheduler, store, fleet, Clock(stored_s, settings.speed))
            services = (
                JobService(controller),
                ClusterService(controller, callers, rpc.address, http.url),
                SchedulerService(controller, scheduler),
            )
            tasks.create_task(controller.run())
            tasks.create_task(http.answer())
            await rpc.start(services)
            try:
                gc.freeze()  # Collections need not walk the libraries again while calls wait.
                write_private(settings.home.address_file, rpc.address)
                log.info("ready", grpc=rpc.address, http=http.url, chips=state.inventory.count)
                await asyncio.Event().wait()
            finally:
                await rpc.stop()
                controller.turn()


def _cancel_on_signals() -> None:
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())


def _configure_logs() -> None:
    """Lines for a person at a terminal, and JSON for anything else."""
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            renderer,
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
