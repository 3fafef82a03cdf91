"""One app by itself, on the server's engine and behind its gate, with no cluster and no Ray."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from sqlalchemy import Engine

import myriad
from myriad.apps import App, AppSource
from myriad.client.app_deployment import with_served_models
from myriad.client.connection import Connection
from myriad.errors import Conflict, InvalidInput, PermissionDenied
from myriad.home import Home
from myriad.resources import Role
from myriad.urls import host_of
from myriad_kernel.access import Caller, Gate, new_token
from myriad_kernel.api.http import application
from myriad_kernel.drivers.node.sandbox import Sandbox
from myriad_kernel.store.database import open_database
from myriad_kernel.store.disk import require_room
from myriad_modelbuilder import store as modelbuilder_store
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.openai_api.app import OpenAiApi
from myriad_ops.server.garbage import collect_steadily
from myriad_ops.server.http import HEALTH, HttpServer, listen
from myriad_ops.server.logs import configure_logs
from myriad_ops.server.ownership import owned, write_private
from myriad_ops.server.signals import cancel_on_signals
from myriad_toolkit import store as toolkit_store
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.run_storage import RunStorage
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.endpoints import AppModels, app_routes
from myriad_toolkit.store.apps import AppStore
from myriad_toolkit.store.runs import RunStore
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.workflows.spec import BaseAppSpec

log = structlog.get_logger()

_SHORTEST_KEY = 16
# As `myriad up` has them by default.
_MOST_CALLS_PER_S = 200
_KEEP_RUNS_S = 90 * 86400


@dataclass(frozen=True, kw_only=True)
class Standalone:
    source: AppSource
    spec: BaseAppSpec
    # That of the spec's file.
    folder: Path
    state: Home
    host: str
    port: int
    public_url: str | None
    key: str | None = field(repr=False)
    resets_link: bool


def serve(settings: Standalone, announce: Callable[[App], None]) -> None:
    """Run until SIGINT or SIGTERM."""
    configure_logs()
    with ExitStack() as stack:
        stack.enter_context(owned(settings.state, "MYRIAD_APP_STATE"))
        key = _key(settings)
        listener = stack.enter_context(listen(settings.host, settings.port, "--port"))
        with myriad.Client() as client:
            rights = _rights(client, settings.spec)
            source = with_served_models(client, settings.source, settings.folder)
        # Tools look for their secrets in the home. The client has found its server by now.
        os.environ["MYRIAD_HOME"] = str(settings.state.root)
        engine = open_database(settings.state.database)
        stack.callback(engine.dispose)
        modelbuilder_store.migrate(engine)
        toolkit_store.migrate(engine)
        _refuse_other_apps(engine, rights.tenant, settings)
        asyncio.run(_serve(settings, source, rights, key, engine, listener, announce))


async def _serve(
    settings: Standalone,
    source: AppSource,
    rights: Rights,
    key: str,
    engine: Engine,
    listener: socket.socket,
    announce: Callable[[App], None],
) -> None:
    cancel_on_signals()
    url = settings.public_url or _own_url(listener)
    catalog = AppCatalog(engine, settings.state.apps_folder, lambda *_: rights, url)
    storage = RunStorage(RunStore(engine), lambda _, size: require_room(settings.state.root, size))
    runs = Runs(storage, catalog, lambda: _KEEP_RUNS_S)
    owner = Caller("owner", rights.tenant, Role.USER)
    app = await catalog.deploy(owner, source)
    if settings.resets_link:
        app = catalog.reset_link(owner, app.name)

    gate, gateway = Gate(most_calls_per_s=_MOST_CALLS_PER_S), Gateway()
    gate.grant(key, owner)
    gate.find_guests_with(catalog.guest)
    gateway.add_source(AppModels(catalog, runs))
    api = OpenAiApi(gateway, engine, storage.require_room)
    routes = [*app_routes(catalog, runs), *api.routes, HEALTH]
    async with rights.client, asyncio.TaskGroup() as tasks:
        tasks.create_task(runs.run())
        tasks.create_task(api.run())
        tasks.create_task(HttpServer(application(routes, gate)).serve([listener]))
        tasks.create_task(collect_steadily())
        announce(app)
        try:
            await asyncio.Event().wait()
        finally:
            runs.halt()


def _key(settings: Standalone) -> str:
    if key := (settings.key or "").strip():
        if len(key) < _SHORTEST_KEY or not (key.isascii() and key.isprintable()):
            raise InvalidInput(f"MYRIAD_APP_KEY needs at least {_SHORTEST_KEY} ASCII characters.")
        return key
    file = settings.state.root / "key"
    if not (file.exists() and file.read_text().strip()):
        write_private(file, new_token())
    log.info("key_in_file", detail=f"MYRIAD_APP_KEY is not set, so the key is the one in {file}.")
    return file.read_text().strip()


def _rights(client: myriad.Client, spec: BaseAppSpec) -> Rights:
    """Whoever starts the app has chosen its tools, so they need no admin's permission."""
    holder, found = client.whoami(), Connection.find(None, None, Home.from_environment())[0]
    hosts = tuple(host_of(tool.url) for tool in spec.tools.values() if tool.url)
    # The other tools are handed the token, and anyone with the link sets them to work.
    is_too_strong = holder.role in (Role.LEAD, Role.ADMIN) and len(hosts) < len(spec.tools)
    if is_too_strong or holder.role is Role.VIEWER:
        raise PermissionDenied(
            f"This app needs a token with the role user, not {holder.role}. Set MYRIAD_TOKEN to "
            f"one from: myriad token create --tenant {holder.tenant} --role user"
        )
    address = os.environ.get("MYRIAD_ADDRESS") or found.address
    environment = {"MYRIAD_ADDRESS": address, "MYRIAD_TOKEN": found.token}
    if ca_file := os.environ.get("MYRIAD_CA_FILE"):
        environment["MYRIAD_CA_FILE"] = str(Path(ca_file).expanduser().absolute())
    # Whoever runs an exported app runs their own code, as their own user.
    unconfined, own = Sandbox(is_on=False), myriad.AsyncClient()
    return Rights(
        holder.tenant, own, environment, lambda: True, lambda: hosts, lambda _: unconfined
    )


def _refuse_other_apps(engine: Engine, tenant: str, settings: Standalone) -> None:
    for app in AppStore(engine).apps():
        if (app.tenant, app.name) != (tenant, settings.spec.name):
            raise Conflict(
                f"{settings.state.root} holds the runs of {app.name}, of the tenant {app.tenant}. "
                "Set another MYRIAD_APP_STATE.",
                "HOME_IN_USE",
            )


def _own_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
