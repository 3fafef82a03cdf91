"""Puts the server together from its parts, and runs it."""

import asyncio
from contextlib import ExitStack, closing
from functools import partial

import structlog
from sqlalchemy import URL, Engine

from myriad_kernel.api.webhooks import Webhooks
from myriad_kernel.budgets import check_prices
from myriad_kernel.drivers.node.ray_cluster.external import ExternalRay
from myriad_kernel.drivers.node.registry import RayNodeRegistry
from myriad_kernel.store import rates
from myriad_kernel.store.database import open_database, transaction
from myriad_kernel.store.records import Store
from myriad_kernel.store.serial import changes
from myriad_ops.console.part import Console
from myriad_ops.monitoring.part import Monitoring
from myriad_ops.server.bookkeeping import Bookkeeping
from myriad_ops.server.election import Election
from myriad_ops.server.garbage import collect_steadily
from myriad_ops.server.logs import configure_logs
from myriad_ops.server.models import RealWork
from myriad_ops.server.ownership import owned, shared, without_address
from myriad_ops.server.pairing import require_sqlite
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Claim, Ports, claimed_ports
from myriad_ops.server.scheduling import Scheduling, joined_cluster, opened_nodes
from myriad_ops.server.settings import Settings
from myriad_ops.server.signals import cancel_on_signals
from myriad_ops.server.solvers import Solvers
from myriad_ops.server.storage import link_keys, migrate_all, suspend_restored_access
from myriad_ops.server.tenants import Tenants
from myriad_ops.server.toolkit import Toolkit
from myriad_ops.upkeep.part import Upkeep
from myriad_ops.upkeep.schema import refuse_newer_schema, refuse_newer_tables

log = structlog.get_logger()


def serve(settings: Settings, solvers: Solvers) -> None:
    """Run until SIGINT or SIGTERM."""
    configure_logs()
    with ExitStack() as stack:
        if settings.database:
            engine, claim, cluster = _take_over(settings, settings.database, stack)
        else:
            engine, claim, cluster = _start_alone(settings, stack)
        store = stack.enter_context(closing(Store(engine)))
        _set_up(store, settings)
        names = claim.tls.hosts if claim.tls else ()
        nodes = stack.enter_context(opened_nodes(settings, names, cluster))
        asyncio.run(_serve(settings, engine, store, claim, solvers, nodes))


def _start_alone(settings: Settings, stack: ExitStack) -> tuple[Engine, Claim, ExternalRay | None]:
    home = settings.home
    require_sqlite(home)
    stack.enter_context(owned(home))
    claim = stack.enter_context(claimed_ports(settings))
    refuse_newer_schema(home.database)
    migrate_all(engine := open_database(home.database))
    if suspend_restored_access(engine, home):
        log.warning(
            "access_suspended",
            detail="This home was restored, so apps' links and all tokens but its own are "
            "suspended. `myriad token confirm --all --dry-run` lists them.",
        )
    return engine, claim, stack.enter_context(joined_cluster(settings))


def _take_over(
    settings: Settings, url: URL, stack: ExitStack
) -> tuple[Engine, Claim, ExternalRay | None]:
    """All that is slow, or can fail, comes before the wait."""
    election = stack.enter_context(closing(Election(url, settings.home, settings.takeover_wall_s)))
    election.check()
    stack.enter_context(shared(settings.home))
    claim = stack.enter_context(claimed_ports(settings))
    cluster = stack.enter_context(joined_cluster(settings))
    engine = stack.enter_context(election.leading(claim))
    stack.enter_context(without_address(settings.home))
    with transaction(engine) as connection:
        refuse_newer_tables(connection)
    migrate_all(engine)
    return engine, claim, cluster


def _set_up(store: Store, settings: Settings) -> None:
    if (stored := store.spec()) is None:
        check_prices(settings.cluster)
        store.create(settings.cluster)
    elif settings.cluster_given and stored != settings.cluster.with_nodes_of(stored):
        log.warning(
            "cluster_file_ignored",
            detail="The stored cluster differs, and wins. Change it with `myriad cluster apply`, "
            "or start afresh with another MYRIAD_HOME.",
        )


async def _serve(
    settings: Settings,
    engine: Engine,
    store: Store,
    claim: Claim,
    solvers: Solvers,
    nodes: RayNodeRegistry,
) -> None:
    cancel_on_signals()
    if settings.database:
        changes.begin()
    ports = Ports(settings, claim, engine, store)
    ports.links.keys = partial(link_keys, engine)
    async with asyncio.TaskGroup() as tasks:
        scheduling = await Scheduling.load(settings, store, solvers, nodes, tasks)
        controller = scheduling.controller
        ports.gate.writable = controller.writable
        rates.resume(engine, controller.state, controller.clock, scheduling.adopted_epochs)
        real_work = RealWork(scheduling, engine, settings, ports.secrets)
        toolkit = Toolkit(settings, engine, controller, ports, real_work)
        parts: list[Part] = [ports, scheduling, real_work, toolkit, Upkeep(engine, controller)]
        budgets = (bookkeeping := Bookkeeping(controller)).budgets
        monitoring = Monitoring(settings.home.root, ports, scheduling, real_work, budgets)
        tenants = Tenants(
            engine, settings.home, ports, scheduling, real_work, toolkit, monitoring, budgets
        )
        parts += [bookkeeping, monitoring, tenants]
        webhooks = Webhooks(controller, ports.secrets)
        parts.append(Console(scheduling, [each for part in parts for each in part.services]))
        await budgets.check()  # Or a restart would let in the jobs that a budget holds back.
        await scheduling.start(tasks)
        await tenants.removed.start()
        await ports.open(parts, tasks)
        try:
            for part in parts:
                tasks.create_task(part.run())
            tasks.create_task(webhooks.run())
            tasks.create_task(collect_steadily())
            ports.announce()
            chips = controller.state.inventory.count
            log.info("ready", grpc=ports.address, http=ports.http_url, chips=chips)
            await asyncio.Event().wait()
        finally:
            toolkit.halt()
            await ports.close()
            await scheduling.close()
