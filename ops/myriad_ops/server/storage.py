"""Bringing a database's tables to where a server can start on them."""

from sqlalchemy import Engine

from myriad.home import Home
from myriad_kernel.access import token_hash
from myriad_kernel.store.access import suspend_if_restored
from myriad_kernel.store.database import migrate_kernel
from myriad_modelbuilder import store as modelbuilder_store
from myriad_ops.server.ownership import admin_token_hash
from myriad_toolkit import store as toolkit_store
from myriad_toolkit.store.apps import AppStore


def migrate_all(engine: Engine) -> None:
    migrate_kernel(engine)
    modelbuilder_store.migrate(engine)
    toolkit_store.migrate(engine)


def suspend_restored_access(engine: Engine, home: Home) -> bool:
    """For SQLite, which every restore goes through. Whether there was any to suspend."""
    link_hashes = set(map(token_hash, link_keys(engine).values()))
    return suspend_if_restored(engine, admin_token_hash(home), link_hashes)


def link_keys(engine: Engine) -> dict[str, str]:
    return {f"{app.tenant}/{app.name}": app.link_key for app in AppStore(engine).apps()}
