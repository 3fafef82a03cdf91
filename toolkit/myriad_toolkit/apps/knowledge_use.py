"""Which apps search a knowledge base."""

from collections.abc import Iterator

from myriad.resources import Role
from myriad.validation import field_name
from myriad_kernel.access import Caller
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.store.apps import VersionRecord


def apps_using(catalog: AppCatalog, tenant: str, base: str) -> list[str]:
    """The tenant's apps whose live versions name the base, in a block or in an agent."""
    names = (app.name for app in catalog.list(Caller("knowledge", tenant, Role.VIEWER)))
    return [name for name in names if base in _bases(catalog.live(catalog.record(tenant, name)))]


def _bases(version: VersionRecord) -> Iterator[str]:
    """Read from the record, since validating a spec needs its plug-ins to be installed."""
    yield from (block.uses for block in version.blocks if block.type == "retrieve")
    spec = {field_name(key): value for key, value in version.spec.items()}
    for agent in (spec.get("agents") or {}).values():
        named = {field_name(key): value for key, value in agent.items()}.get("knowledge") or ()
        yield from map(str, named if isinstance(named, list | tuple) else [named])
