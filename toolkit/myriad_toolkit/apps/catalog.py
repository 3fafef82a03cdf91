"""Deployed apps: their versions, and who may see them."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import Engine

from myriad.apps import App, AppSource, AppTool, AppVersion
from myriad.errors import Conflict, NotFound, suggest
from myriad.resources import Role
from myriad.validation import field_name
from myriad_kernel.access import Caller, token_hash
from myriad_toolkit.apps.loaded_apps import LoadedApps
from myriad_toolkit.apps.spec import chat_input
from myriad_toolkit.apps.validation import digest, refuse_recursion, validate_app
from myriad_toolkit.store.apps import AppRecord, AppStore, VersionRecord
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.values.json_schemas import with_references
from myriad_toolkit.values.types import Schema, schema_of

_MOST_APPS = 100


class AppCatalog:
    def __init__(
        self, engine: Engine, folder: Path, rights: Callable[[str, str], Rights], base_url: str
    ) -> None:
        self._store = AppStore(engine)
        self._folder, self._rights, self._base_url = folder, rights, base_url
        self.loaded_apps = LoadedApps(self._store, folder, rights)
        self._apps: dict[str, dict[str, AppRecord]] = {}
        self._live: dict[AppRecord, VersionRecord] = {}
        self._by_link: dict[str, AppRecord] = {}
        # Called with the tenant and the name of each app that is deleted.
        self.on_delete: Callable[[str, str], None] = lambda tenant, name: None
        for app in self._store.apps():
            self._remember(app, self._version(app, app.live_version))

    async def deploy(
        self,
        caller: Caller,
        source: AppSource,
        tenant: str | None = None,
        validate_only: bool = False,
    ) -> App:
        tenant = caller.acting_for(tenant)
        checked = await validate_app(source, self._rights(tenant, caller.user), self._folder)
        name, others = checked.spec.name, self._apps.get(tenant, {})
        if (former := others.get(name)) is None and len(others) >= _MOST_APPS:
            raise Conflict(f"A tenant may have {_MOST_APPS} apps. Delete one.", "TOO_MANY_APPS")
        new = VersionRecord(
            version=self._store.history(former)[0]["version"] + 1 if former else 1,
            replaces=former.live_version if former else None,
            deployed_by=caller.name,
            user=caller.user,
            deployed_unix_s=time.time(),
            digest=digest(source),
            spec=source.spec,
            description=checked.spec.description,
            inputs=checked.spec.input_schema,
            output=checked.output,
            blocks=list(checked.blocks.values()),
            tools=list((checked.tools or {}).values()),
            models=list(checked.models),
        )
        if former and _is_same(self._live[former], new):
            return self.get(caller, name, tenant)
        app = AppRecord(tenant, name, new.version, former.link_key if former else _new_key())
        self._refuse_recursion(app, new)
        if validate_only:
            return self._view(caller, app, new).model_copy(update={"url": ""})
        self._store.save(app, new, source.files)
        return self._replace(caller, app, new)

    def roll_back(
        self, caller: Caller, name: str, tenant: str | None = None, version: int = 0
    ) -> App:
        app = self.find(caller, name, tenant)
        if not (number := version or self._live[app].replaces):
            raise Conflict(f"{name} has no earlier version to return to.", "NO_ROLLBACK")
        target = self._version(app, number)
        self._refuse_recursion(app, target)
        self._store.save(app := replace(app, live_version=number))
        return self._replace(caller, app, target)

    def reset_link(self, caller: Caller, name: str, tenant: str | None = None) -> App:
        former = self.find(caller, name, tenant)
        self._store.save(app := replace(former, link_key=_new_key()))
        return self._replace(caller, app, self._live[former])

    def delete(self, caller: Caller, name: str, tenant: str | None = None) -> App:
        app, last = self.find(caller, name, tenant), self.get(caller, name, tenant)
        self._store.delete(app)
        self._forget(app)
        self.on_delete(app.tenant, app.name)
        return last

    def follow_move(self, old: str, new: str) -> None:
        """The stored apps of the tenant `old` have been given to `new`."""
        for app in [*self._apps.get(old, {}).values()]:
            self._forget(app)
        for app in self._store.apps():
            if app.tenant == new and app.name not in self._apps.get(new, {}):
                self._remember(app, self._version(app, app.live_version))

    def get(self, caller: Caller, name: str, tenant: str | None = None, version: int = 0) -> App:
        app = self.find(caller, name, tenant)
        if caller.guest_of:
            hidden: dict[str, object] = {"blocks": [], "tools": [], "user": ""}
            return self._view(caller, app, self._live[app]).model_copy(update=hidden)
        versions = [
            AppVersion(**each, live=each["version"] == app.live_version)
            for each in self._store.history(app)
        ]
        shown = self._version(app, version) if version else self._live[app]
        return self._view(caller, app, shown).model_copy(update={"versions": versions})

    def list(self, caller: Caller, tenant: str | None = None) -> Sequence[App]:
        apps = self._visible(caller, tenant)
        return [self._view(caller, apps[name], self._live[apps[name]]) for name in sorted(apps)]

    def source(
        self, caller: Caller, name: str, tenant: str | None = None, version: int = 0
    ) -> AppSource:
        app = self.find(caller, name, tenant)
        record = self._version(app, version or app.live_version)
        return AppSource(spec=record.spec, files=self._store.files(app, record.version))

    def find(self, caller: Caller, name: str, tenant: str | None = None) -> AppRecord:
        apps = self._visible(caller, tenant)
        if name not in apps:
            hint = suggest(name, apps) if apps else "Deploy one with `myriad app deploy`."
            raise NotFound(f"There is no app {name[:63]!r}. {hint}", "APP_NOT_FOUND")
        return apps[name]

    def record(self, tenant: str, name: str) -> AppRecord:
        return self._apps[tenant][name]

    def live(self, app: AppRecord) -> VersionRecord:
        return self._live[app]

    def guest(self, key: str) -> Caller | None:
        """The holder of an app's link."""
        if (app := self._by_link.get(token_hash(key))) is None:
            return None
        return Caller(f"link:{app.name}", app.tenant, Role.USER, guest_of=app.name)

    def _visible(self, caller: Caller, tenant: str | None) -> dict[str, AppRecord]:
        apps = self._apps.get(caller.acting_for(tenant), {})
        return {name: app for name, app in apps.items() if caller.guest_of in (None, name)}

    def _version(self, app: AppRecord, version: int) -> VersionRecord:
        if (record := self._store.version(app, version)) is None:
            raise NotFound(f"{app.name} has no version {version}.", "VERSION_NOT_FOUND")
        return record

    def _refuse_recursion(self, app: AppRecord, version: VersionRecord) -> None:
        others = self._apps.get(app.tenant, {})
        refuse_recursion(
            app.name,
            version.models,
            lambda name: self._live[others[name]].models if name in others else (),
        )

    def _replace(self, caller: Caller, app: AppRecord, live: VersionRecord) -> App:
        if former := self._apps.get(app.tenant, {}).get(app.name):
            self._forget(former)
        self._remember(app, live)
        return self.get(caller, app.name, app.tenant)

    def _remember(self, app: AppRecord, live: VersionRecord) -> None:
        self._apps.setdefault(app.tenant, {})[app.name] = app
        self._live[app] = live.model_copy(update={"inputs": _input_schema(live)})
        self._by_link[token_hash(app.link_key)] = app

    def _forget(self, app: AppRecord) -> None:
        del self._apps[app.tenant][app.name], self._live[app]
        del self._by_link[token_hash(app.link_key)]
        self.loaded_apps.retire(app)

    def _view(self, caller: Caller, app: AppRecord, version: VersionRecord) -> App:
        page = f"{self._base_url}/apps/{quote(app.tenant)}/{quote(app.name)}"
        return App(
            name=app.name,
            tenant=app.tenant,
            version=version.version,
            user=version.user,
            description=version.description,
            # In the fragment, the key reaches no log and no Referer.
            url=page if caller.role is Role.VIEWER else f"{page}#key={app.link_key}",
            inputs=version.inputs,
            output=version.output,
            chat_input=chat_input(version.inputs),
            blocks=version.blocks,
            tools=[AppTool(**t.model_dump(include={*AppTool.model_fields})) for t in version.tools],
        )


def _input_schema(version: VersionRecord) -> Schema:
    """Without parsing the whole spec, which may need a plug-in that has been removed."""
    for written in (each for key, each in version.spec.items() if field_name(key) == "inputs"):
        with suppress(ValueError):
            return with_references(version.inputs, schema_of(written))
    return version.inputs


def _is_same(one: VersionRecord, other: VersionRecord) -> bool:
    """A remote MCP server may offer other tools under one spec, and a colleague may take over."""
    return (one.digest, one.tools, one.user) == (other.digest, other.tools, other.user)


def _new_key() -> str:
    return f"link_{secrets.token_urlsafe(24)}"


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
