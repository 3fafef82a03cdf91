"""The versions that are loaded, with their files on disk and their tools' processes."""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from tempfile import mkdtemp

from myriad.validation import validate
from myriad_toolkit.apps.spec import AppSpec
from myriad_toolkit.apps.validation import unpack
from myriad_toolkit.store.apps import AppRecord, AppStore
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.workflows.loaded_app import LoadedApp


class LoadedApps:
    def __init__(self, store: AppStore, folder: Path, rights: Callable[[str, str], Rights]) -> None:
        self._store, self._folder, self._rights = store, folder, rights
        self._loaded: dict[tuple[str, str, int], LoadedApp] = {}
        self._retired: list[LoadedApp] = []
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def get(self, app: AppRecord, version: int) -> LoadedApp:
        key = (app.tenant, app.name, version)
        if key in self._loaded and self._loaded[key].rights.is_revoked():
            self.retire(app)
        if key not in self._loaded:
            record = self._store.version(app, version)
            assert record is not None, "a version is kept while it is live or has unfinished runs"
            spec, rights = validate(AppSpec, record.spec), self._rights(app.tenant, record.user)
            loaded = LoadedApp(spec, record, Path(mkdtemp(dir=self._folder)), rights)
            unpack(self._store.files(app, version), loaded.folder)
            self._loaded[key] = loaded
        return self._loaded[key]

    def retire(self, app: AppRecord) -> None:
        """Runs that are using one of its versions go on, and the next load it afresh."""
        for key in [key for key in self._loaded if key[:2] == (app.tenant, app.name)]:
            self._retired.append(self._loaded.pop(key))

    async def close_retired(self, in_use: Collection[LoadedApp]) -> None:
        for key in [key for key, loaded in self._loaded.items() if loaded.rights.is_revoked()]:
            self._retired.append(self._loaded.pop(key))
        idle = [loaded for loaded in self._retired if loaded not in in_use]
        self._retired = [loaded for loaded in self._retired if loaded in in_use]
        for loaded in idle:
            await loaded.toolbox.close()
            shutil.rmtree(loaded.folder, ignore_errors=True)

    async def close(self) -> None:
        self._retired += self._loaded.values()
        self._loaded.clear()
        await self.close_retired(())
