"""Puts the server together from its parts, and runs it."""

import asyncio
from contextlib import ExitStack, closing
from functools import partial

import structlog
from sqlalchemy import Engine

from myriad_kernel.access import token_hash
from myriad_kernel.api.webhooks import Webhooks
from myriad_kernel.drivers.node.registry import RayNodeRegistry
from myriad_kernel.store import rates
from myriad_kernel.store.access import suspend_if_restored
from myriad_kernel.store.database import open_database
from myriad_kernel.store.records import Store
from myriad_modelbuilder import store as modelbuilder_store
from myriad_ops.console.part import Console
from myriad_ops.monitoring.part import Monitoring
from myriad_ops.server.bookkeeping import Bookkeeping
from myriad_ops.server.garbage import collect_steadily
from myriad_ops.server.logs import configure_logs
from myriad_ops.server.models import RealWork
from myriad_ops.server.ownership import admin_token_hash, owned
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Claim, Ports, claimed_ports
from myriad_ops.server.scheduling import Scheduling, opened_nodes
from myriad_ops.server.settings import Settings
from myriad_ops.server.signals import cancel_on_signals
from myriad_ops.server.solvers import Solvers
from myriad_ops.server.tenants import Tenants
from myriad_ops.server.toolkit import Toolkit
from myriad_ops.upkeep.part import Upkeep
from myriad_ops.upkeep.schema import refuse_newer_schema
from myriad_toolkit import store as toolkit_store
from myriad_toolkit.store.apps import AppStore

log = structlog.get_logger()


def serve(settings: Settings, solvers: Solvers) -> None:
    """Run until SIGINT or SIGTERM."""
    configure_logs()
    with ExitStack() as stack:
        stack.enter_context(owned(settings.home))
        claim = stack.enter_context(claimed_ports(settings))
        refuse_newer_schema(settings.home.database)
        engine = open_database(settings.home.database)
        store = stack.enter_context(closing(Store(engine)))
        modelbuilder_store.migrate(engine)
        toolkit_store.migrate(engine)
        _set_up(store, settings)
        _suspend_restored_access(engine, settings)
        nodes = stack.enter_context(opened_nodes(settings, claim.tls.hosts if claim.tls else ()))
        asyncio.run(_serve(settings, engine, store, claim, solvers, nodes))


def _set_up(store: Store, settings: Settings) -> None:
    if (stored := store.spec()) is None:
        store.create(settings.cluster)
    elif settings.cluster_given and stored != settings.cluster.with_nodes_of(stored):
        log.warning(
            "cluster_file_ignored",
            detail="The stored cluster differs, and wins. Change it with `myriad cluster apply`, "
            "or start afresh with another MYRIAD_HOME.",
        )


def _suspend_restored_access(engine: Engine, settings: Settings) -> None:
    link_hashes = set(map(token_hash, _link_keys(engine).values()))
    if suspend_if_restored(engine, admin_token_hash(settings.home), link_hashes):
        log.warning(
            "access_suspended",
            detail="This home was restored, so apps' links and all tokens but its own are "
            "suspended. `myriad token confirm --all --dry-run` lists them.",
        )


def _link_keys(engine: Engine) -> dict[str, str]:
    return {f"{app.tenant}/{app.name}": app.link_key for app in AppStore(engine).apps()}


async def _serve(
    settings: Settings,
    engine: Engine,
    store: Store,
    claim: Claim,
    solvers: Solvers,
    nodes: RayNodeRegistry,
) -> None:
    cancel_on_signals()
    ports = Ports(settings, claim, engine, store)
    ports.links.keys = partial(_link_keys, engine)
    async with asyncio.TaskGroup() as tasks:
        scheduling = await Scheduling.load(settings, store, solvers, nodes, tasks)
        controller = scheduling.controller
        ports.gate.writable = controller.writable
        rates.resume(engine, controller.state, controller.clock, scheduling.adopted_epochs)
        real_work = RealWork(scheduling, engine, settings, ports.secrets)
        toolkit = Toolkit(settings, engine, controller, ports, real_work)
        parts: list[Part] = [ports, scheduling, real_work, toolkit, Upkeep(engine, controller)]
        budgets = (bookkeeping := Bookkeeping(controller)).budgets
        monitoring = Monitoring(engine, ports, scheduling, real_work, budgets)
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
