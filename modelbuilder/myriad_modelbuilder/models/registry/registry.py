"""The registry as the rest of the server sees it. Use it from the event loop only."""

import asyncio
import shutil
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

from sqlalchemy import Engine

from myriad.errors import Conflict, InvalidInput
from myriad.registry import DatasetVersion, Evaluation, ModelVersion, TuningRecord
from myriad_kernel.store.database import once_reachable
from myriad_kernel.store.serial import serially
from myriad_modelbuilder.models.registry.blobs import Blobs, disk_errors, fingerprint, folder_name
from myriad_modelbuilder.models.registry.catalog import V, VersionCatalog
from myriad_modelbuilder.models.registry.exports import Exports
from myriad_modelbuilder.models.registry.registrar import Registrar
from myriad_modelbuilder.models.registry.remotes import Keys
from myriad_modelbuilder.models.registry.uploads import Quotas, Uploads
from myriad_modelbuilder.models.registry.versions import (
    ModelFiles,
    Remote,
    ResolvedDataset,
    ResolvedModel,
)

# How long a file that no version or job holds is kept, whole or in part.
_UNCLAIMED_S = 86_400.0
_MOST_EVALUATIONS = 20


class Registry:
    def __init__(
        self,
        engine: Engine,
        folder: Path,
        in_use: Callable[[str], Collection[str]],
        quota_bytes: Quotas = lambda _: None,
    ) -> None:
        """`in_use` gives the pinned references and digests of a tenant's unfinished jobs."""
        self._in_use = in_use
        self._blobs = Blobs(folder)
        self._keys = Keys(folder / "secret.key")
        self.models = VersionCatalog(engine, "model", ModelVersion)
        self.datasets = VersionCatalog(engine, "data set", DatasetVersion)
        self._uploads_folder = folder / "uploads"
        self.uploads = Uploads(engine, self._blobs, self._uploads_folder, quota_bytes)
        self.registrar = Registrar(
            self.models, self.datasets, self._blobs, self.uploads, self._keys
        )
        self.exports = Exports(self.registrar)

    def model(self, tenant: str, reference: str) -> ResolvedModel:
        version = self.models.get(tenant, reference)
        whole = self.models.get(tenant, version.base) if version.base else version
        files = remote = None
        if version.remote:
            api_key = self._keys.open(self.models.sealed_key(version), version.reference)
            remote = Remote(version.remote.base_url, version.remote.model, api_key)
        else:
            adapter = self._blobs.folder(version.files) if version.base else None
            files = ModelFiles(self._blobs.folder(whole.files), adapter)
        return ResolvedModel(
            reference=version.reference,
            task=version.task,
            base_reference=whole.reference,
            parameters=whole.parameters,
            context_tokens=version.context_tokens,
            files=files,
            remote=remote,
        )

    def dataset(self, tenant: str, reference: str) -> ResolvedDataset:
        version = self.datasets.get(tenant, reference)
        path = self._blobs.path(version.files[-1].digest)
        has_pairs = version.form == "preference"
        return ResolvedDataset(version.reference, path, version.rows, version.labels, has_pairs)

    def remote_models(self, tenant: str) -> list[str]:
        """The names whose latest version is at a provider."""
        return self.models.names_with_form(tenant, "remote")

    def file(self, tenant: str, digest: str) -> Path:
        """A read-only file that this tenant has uploaded."""
        return self.uploads.path(tenant, digest)

    async def add_tuned(
        self,
        tenant: str,
        name: str,
        folder: Path,
        *,
        base: str,
        dataset: str,
        job_id: str,
        metrics: Mapping[str, float],
    ) -> str:
        """Copy in the adapter or weights that a job made from `base`. A job gets one version."""
        tuning = TuningRecord(job_id=job_id, model=base, dataset=dataset, metrics=dict(metrics))
        add = partial(self.registrar.add_tuned, tenant, name, folder, tuning)
        return (await once_reachable(lambda: serially(add()))).reference

    def add_evaluation(self, tenant: str, evaluation: Evaluation) -> None:
        version = self.models.get(tenant, evaluation.model)
        others = (each for each in version.evaluations if each.method != evaluation.method)
        kept = (*others, evaluation)[-_MOST_EVALUATIONS:]
        self.models.replace_record(version.model_copy(update={"evaluations": kept}))

    async def delete(
        self, catalog: VersionCatalog[V], tenant: str, reference: str, all_versions: bool
    ) -> list[str]:
        """Delete one version, or all of a name's, and the files that nothing else needs."""
        found = catalog.get(tenant, reference)
        # Everywhere else a bare name is one version, so deleting them all has to be asked for.
        if all_versions == ("@" in reference):
            raise InvalidInput(
                f"Give one version, such as {found.reference}, or for them all the bare name "
                "with --all (`all_versions` in a program)."
            )
        to_delete = list(catalog.page(tenant, found.name).values()) if all_versions else [found]
        references = [version.reference for version in to_delete]
        if busy := set(references).intersection(self._in_use(tenant)):
            raise Conflict(
                f"An unfinished job or evaluation uses {min(busy)}. Cancel it, or wait.", "IN_USE"
            )
        if isinstance(found, ModelVersion):
            self._refuse_to_orphan_adapters(tenant, references)
            self.exports.release(tenant, references)
        catalog.delete(to_delete)
        await self.sweep()
        return references

    def drop_unfinished(self, tenant: str) -> None:
        """Its dry runs' previews, and the files that it has uploaded in part."""
        self.models.drop_previews(tenant)
        self.datasets.drop_previews(tenant)
        for part in self._uploads_folder.glob(f"{fingerprint(tenant)}*"):
            part.unlink(missing_ok=True)

    async def sweep(self) -> None:
        """Delete the files that no version or job holds, unless they are on their way to one."""
        stale_unix_s = time.time() - _UNCLAIMED_S
        models = [*self.models.page(None).values(), *self.models.previews()]
        datasets = [*self.datasets.page(None).values(), *self.datasets.previews()]
        held = self.uploads.held()
        needed = {(v.tenant, file.digest) for v in (*models, *datasets) for file in v.files}
        for tenant in {tenant for tenant, _ in held}:
            needed.update((tenant, digest) for digest in self._in_use(tenant))
        expired = {key for key, wanted_unix_s in held.items() if wanted_unix_s < stale_unix_s}
        unneeded = expired - needed
        self.uploads.forget(unneeded)
        with disk_errors():
            self.uploads.drop_abandoned(stale_unix_s)
            trash = self._blobs.discard_others(
                {digest for _, digest in held.keys() - unneeded},
                {folder_name(version.files) for version in models},
            )
        await asyncio.to_thread(shutil.rmtree, trash, ignore_errors=True)

    def _refuse_to_orphan_adapters(self, tenant: str, references: Collection[str]) -> None:
        for version in self.models.page(tenant).values():
            if version.base in references and version.reference not in references:
                raise Conflict(
                    f"The adapter {version.reference} stands on {version.base}. Delete it first.",
                    "IN_USE",
                )
