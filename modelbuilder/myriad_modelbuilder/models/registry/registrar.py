"""New versions: from uploaded files, from a job's folder, or at a remote provider."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from myriad.errors import Conflict, InvalidInput
from myriad.files import model_folders
from myriad.files.datasets import LARGEST_DATASET_BYTES
from myriad.files.model_folders import ModelFacts, check_model
from myriad.registry import (
    MOST_FILES,
    DatasetVersion,
    MergeRecord,
    ModelVersion,
    RemoteModel,
    StoredFile,
    Task,
    TuningRecord,
)
from myriad.specs.real_jobs import is_preview
from myriad.units import format_bytes
from myriad_modelbuilder.models.registry.blobs import Blobs, disk_errors, fingerprint, folder_name
from myriad_modelbuilder.models.registry.catalog import V, VersionCatalog
from myriad_modelbuilder.models.registry.converter import convert
from myriad_modelbuilder.models.registry.remotes import Keys, checked_url
from myriad_modelbuilder.models.registry.uploads import Uploads


@dataclass(frozen=True)
class Entry:
    """Where a new version goes, and who asks for it."""

    tenant: str
    name: str
    created_by: str
    reuse_earlier: bool = False
    validate_only: bool = False


@dataclass(frozen=True)
class Registrar:
    models: VersionCatalog[ModelVersion]
    datasets: VersionCatalog[DatasetVersion]
    blobs: Blobs
    uploads: Uploads
    keys: Keys

    async def add_model(
        self,
        entry: Entry,
        listed: Sequence[StoredFile],
        task: Task | None = None,
        base: str | None = None,
        **lineage: Any,
    ) -> ModelVersion:
        if len(listed) > MOST_FILES or len({file.path for file in listed}) < len(listed):
            raise InvalidInput(f"files: give at most {MOST_FILES:,}, and each path once.")
        files = self.uploads.described(entry.tenant, listed)
        facts = await self._check(files)
        fields = {"form": "weights", "task": task or facts.task, "parameters": facts.parameters}
        fields |= {"architecture": facts.architecture, "context_tokens": facts.context_tokens}
        if facts.is_adapter:
            under = self._base_of(entry, base, facts)
            check_fit(facts, await self._check(under.files))
            self.models.get(entry.tenant, under.reference)  # It may have gone in the meantime.
            fields |= under.model_dump(include={"task", "architecture", "context_tokens"})
            fields |= {"form": "lora", "base": under.reference}
        elif base:
            raise InvalidInput("base: only a LoRA adapter has one, and these are whole weights.")
        if not fields["task"]:
            raise InvalidInput(
                f"cannot tell what a {facts.architecture or 'model of no architecture'} is for. "
                "Give its task: chat, embedding or vision.",
                "UNKNOWN_TASK",
            )
        if merged := lineage.get("merged"):
            content = merge_fingerprint(merged)
        elif tuning := lineage.get("tuning"):
            content = _job_fingerprint(tuning.job_id)
        else:
            content = fingerprint(folder_name(files), fields["task"], fields.get("base"))
        self.require_same_kind(entry.tenant, entry.name, is_remote=False)
        return self._store(self.models, entry, files, fields | lineage, content)

    async def add_tuned(
        self, tenant: str, name: str, folder: Path, tuning: TuningRecord
    ) -> ModelVersion:
        job_id = tuning.job_id
        if earlier := self.models.with_fingerprint(tenant, name, _job_fingerprint(job_id), True):
            return earlier
        parent = self.models.get(tenant, tuning.model)
        names = model_folders.choose_files(await asyncio.to_thread(model_folders.names_in, folder))
        files = []
        for file_name in names:
            with self._draft() as draft:
                file = await asyncio.to_thread(
                    self.blobs.copy, folder / file_name, draft, file_name
                )
                self.uploads.keep(tenant, draft, file.digest)
            files.append(file)
        is_adapter = model_folders.ADAPTER_CONFIG in names
        if not is_adapter and not model_folders.has_vocabulary(names):
            files += _beside_weights(
                self.models.get(tenant, parent.base or parent.reference), names
            )
        # JSON has no place for the loss of a run that diverged.
        finite = {key: value for key, value in tuning.metrics.items() if math.isfinite(value)}
        return await self.add_model(
            Entry(tenant, name, job_id, reuse_earlier=True),
            files,
            parent.task,
            parent.reference if is_adapter else None,
            tuning=tuning.model_copy(update={"model": parent.reference, "metrics": finite}),
        )

    def add_remote(
        self, entry: Entry, base_url: str, model: str, api_key: str, task: Task
    ) -> ModelVersion:
        self.require_same_kind(entry.tenant, entry.name, is_remote=True)
        api_key = api_key.strip()
        remote = RemoteModel(base_url=checked_url(base_url, bool(api_key)), model=model)
        content, sealed = fingerprint(remote.base_url, model, task), self.keys.seal(api_key)
        if same := self.models.with_fingerprint(entry.tenant, entry.name, content, False):
            self.models.replace_key(same, sealed)
            return same
        fields = {"form": "remote", "task": task, "remote": remote}
        return self.models.add(_entry_fields(entry) | fields, content, sealed)

    def require_same_kind(self, tenant: str, name: str, is_remote: bool) -> None:
        """Otherwise any user could take an admin's remote model off the gateway."""
        for version in self.models.page(tenant, name, most=1).values():
            if bool(version.remote) != is_remote:
                kind = "a remote model" if version.remote else "a model with weights"
                raise Conflict(f"{name} is {kind}. Choose another name.", "NAME_TAKEN")

    async def add_dataset(self, entry: Entry, listed: Sequence[StoredFile]) -> DatasetVersion:
        if len(listed) != 1 or not _is_file_name(listed[0].path):
            raise InvalidInput("files: a data set is one file, named without a folder.")
        (file,) = self.uploads.described(entry.tenant, listed)
        if file.size_bytes > LARGEST_DATASET_BYTES:
            limit = format_bytes(LARGEST_DATASET_BYTES)
            raise InvalidInput(f"{file.path}: larger than the limit of {limit}.", "FILE_TOO_LARGE")
        with self._draft() as draft:
            self.blobs.require_room(2 * file.size_bytes)
            facts, digest = await convert(self.blobs.path(file.digest), draft, file.path)
            self.uploads.keep(entry.tenant, draft, digest)
        converted = StoredFile(path="messages.jsonl", digest=digest, size_bytes=0)
        content = fingerprint(file.digest)
        # A release that read this file differently made another data set of it.
        same = self._same(self.datasets, entry, content)
        if not same or same.files[-1].digest != digest:
            content = fingerprint(file.digest, digest)
        return self._store(self.datasets, entry, (file, converted), facts, content)

    def _store(
        self,
        catalog: VersionCatalog[V],
        entry: Entry,
        files: Sequence[StoredFile],
        fields: Mapping[str, Any],
        content: str,
    ) -> V:
        """Runs without yielding to the loop, so nothing that it has found can be deleted."""
        whole = {**_entry_fields(entry), **fields}
        whole["files"] = self.uploads.described(entry.tenant, files)
        version = self._same(catalog, entry, content)
        if not version and entry.validate_only:
            return catalog.preview(whole, content)
        version = version or catalog.add(whole, content)
        self.uploads.settle(entry.tenant, version.files)
        return version

    def _same(self, catalog: VersionCatalog[V], entry: Entry, content: str) -> V | None:
        return catalog.with_fingerprint(entry.tenant, entry.name, content, entry.reuse_earlier)

    async def _check(self, files: Sequence[StoredFile]) -> ModelFacts:
        paths = {file.path: self.blobs.path(file.digest) for file in files}
        with disk_errors():
            return await asyncio.to_thread(check_model, paths)

    def _base_of(self, entry: Entry, base: str | None, facts: ModelFacts) -> ModelVersion:
        """The whole weights that `base` has or stands on; by default, those of the same hub id."""
        if base is None:
            known = reversed(self.models.page(entry.tenant).values())
            same = (v.reference for v in known if v.hub_id and v.hub_id == facts.base_name)
            if (base := next(same, None)) is None:
                raise InvalidInput(
                    "this is a LoRA adapter, so register it with its base: `myriad model add "
                    f"--base`. Its config names {facts.base_name or 'none'}.",
                    "BASE_NEEDED",
                )
        version = self.models.get(entry.tenant, base)
        if version.remote or (is_preview(version.reference) and not entry.validate_only):
            raise InvalidInput(f"base: {version.reference} has no weights in the registry.")
        return self.models.get(entry.tenant, version.base) if version.base else version

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        draft = self.blobs.new_draft()
        try:
            with disk_errors():
                yield draft
        finally:
            draft.unlink(missing_ok=True)


def _entry_fields(entry: Entry) -> dict[str, Any]:
    return {"tenant": entry.tenant, "name": entry.name, "created_by": entry.created_by}


def merge_fingerprint(record: MergeRecord) -> str:
    return fingerprint("merge", record.adapter)


def _job_fingerprint(job_id: str) -> str:
    return fingerprint("job", job_id)


def _beside_weights(version: ModelVersion, have: Sequence[str]) -> list[StoredFile]:
    return [f for f in version.files if "safetensors" not in f.path and f.path not in have]


def _is_file_name(name: str) -> bool:
    plain = name.isprintable() and "/" not in name and "\\" not in name
    return plain and 0 < len(name.encode()) <= 255 and name not in (".", "..")


def check_fit(adapter: ModelFacts, base: ModelFacts) -> None:
    """Refuse an adapter whose matrices are of other sizes than the base's layers."""
    for key, down in adapter.shapes.items():
        layer = key.removeprefix("base_model.model.").removesuffix(".lora_A.weight")
        up = adapter.shapes.get(key.replace(".lora_A.", ".lora_B."), ())
        # Checkpoints name some layers otherwise than the loaded model does; those go unchecked.
        weight = base.shapes.get(f"{layer}.weight", ())
        if len(weight) == len(down) == len(up) == 2 and sorted(weight) != sorted((up[0], down[1])):
            raise InvalidInput(
                f"the adapter was made for another base: its {layer} is {up[0]} × {down[1]}, "
                f"and the base's is {weight[0]} × {weight[1]}.",
                "WRONG_BASE",
            )
