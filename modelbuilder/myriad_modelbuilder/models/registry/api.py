"""myriad.v1.RegistryService."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from myriad.errors import InvalidInput
from myriad.registry import CHUNK_BYTES, StoredFile, Task
from myriad.resources import Role
from myriad.v1 import registry_pb2 as pb
from myriad.validation import AnyCase, Label, Name, validate
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.rpc import needs
from myriad_kernel.store.serial import serially, storing
from myriad_modelbuilder.models.registry.blobs import disk_errors
from myriad_modelbuilder.models.registry.catalog import VersionCatalog
from myriad_modelbuilder.models.registry.registrar import Entry
from myriad_modelbuilder.models.registry.registry import Registry

_SWEEP_EVERY_S = 3600.0
_UNLISTED = {"files": (), "evaluations": ()}


class _Creation(BaseModel):
    """The fields of the requests to create a version. No error here can repeat a key."""

    name: Name
    files: tuple[StoredFile, ...] = ()
    reuse_earlier: bool = False
    validate_only: bool = False
    task: Annotated[Task, AnyCase] | None = None
    base: Label | None = None
    hub_id: Label | None = None
    hub_commit: Label | None = None
    model: Annotated[Label, Field(min_length=1)] = ""


class RegistryService:
    descriptor = pb.DESCRIPTOR.services_by_name["RegistryService"]

    def __init__(self, registry: Registry, require_free: Callable[[str, str], None]) -> None:
        """A remote model answers under its name, so `require_free` must allow that in a tenant."""
        self._registry = registry
        self._require_free = require_free
        self._swept_s = -math.inf

    @needs(Role.USER, audited=False)
    async def CheckUploads(
        self, request: pb.CheckUploadsRequest, caller: Caller
    ) -> pb.CheckUploadsResponse:
        tenant = _tenant(request, caller)
        # Only uploads leave anything behind, so they are also what prompts clearing up.
        if time.monotonic() > self._swept_s + _SWEEP_EVERY_S:
            self._swept_s = time.monotonic()
            await serially(self._registry.sweep())
        states = await storing(self._registry.uploads.check, tenant, list(request.digests))
        return pb.CheckUploadsResponse(uploads=map(asdict, states))

    @needs(Role.USER, audited=False)
    async def UploadChunk(self, request: pb.UploadChunkRequest, caller: Caller) -> pb.Upload:
        chunk = request.digest, request.size_bytes, request.offset, request.data
        state = await self._registry.uploads.write(_tenant(request, caller), *chunk)
        return pb.Upload(**asdict(state))

    @needs(Role.USER, audited=False)
    async def DownloadChunk(
        self, request: pb.DownloadChunkRequest, caller: Caller
    ) -> pb.DownloadChunkResponse:
        path = self._registry.file(_tenant(request, caller), request.digest)
        return pb.DownloadChunkResponse(data=await asyncio.to_thread(_read, path, request.offset))

    @needs(Role.USER)
    async def CreateModel(self, request: pb.CreateModelRequest, caller: Caller) -> pb.ModelVersion:
        entry, given = _creation(request, caller)
        origin = {"hub_id": given.hub_id, "hub_commit": given.hub_commit}
        registrar = self._registry.registrar
        version = await registrar.add_model(entry, given.files, given.task, given.base, **origin)
        return to_message(pb.ModelVersion, version)

    @needs(Role.ADMIN)  # It makes the server call an address.
    async def CreateRemoteModel(
        self, request: pb.CreateRemoteModelRequest, caller: Caller
    ) -> pb.ModelVersion:
        entry, given = _creation(request, caller)
        self._require_free(entry.tenant, entry.name)
        version = self._registry.registrar.add_remote(
            entry, request.base_url, given.model, request.api_key, given.task or "chat"
        )
        return to_message(pb.ModelVersion, version)

    @needs(Role.USER)
    async def MergeModel(self, request: pb.MergeModelRequest, caller: Caller) -> pb.ModelVersion:
        entry, _ = _creation(request, caller)
        version = await self._registry.exports.merge(entry, request.reference)
        return to_message(pb.ModelVersion, version)

    @needs(Role.USER)
    async def ExportGguf(self, request: pb.ExportGgufRequest, caller: Caller) -> pb.StoredFile:
        tenant, quantize = _tenant(request, caller), request.quantize.lower() or None
        file = await self._registry.exports.gguf(tenant, request.reference, quantize)
        return to_message(pb.StoredFile, file)

    @needs(Role.VIEWER)
    async def GetModel(self, request: pb.VersionRequest, caller: Caller) -> pb.ModelVersion:
        version = self._registry.models.get(_tenant(request, caller), request.reference)
        return to_message(pb.ModelVersion, version)

    @needs(Role.VIEWER)
    async def ListModels(
        self, request: pb.ListVersionsRequest, caller: Caller
    ) -> pb.ListModelsResponse:
        return to_message(pb.ListModelsResponse, _page(self._registry.models, request, caller))

    @needs(Role.USER)
    async def SetModelAlias(self, request: pb.SetAliasRequest, caller: Caller) -> pb.ModelVersion:
        return to_message(pb.ModelVersion, _set_alias(self._registry.models, request, caller))

    @needs(Role.USER)
    async def DeleteModel(
        self, request: pb.DeleteVersionsRequest, caller: Caller
    ) -> pb.DeleteVersionsResponse:
        return await self._delete(self._registry.models, request, caller)

    @needs(Role.USER)
    async def CreateDataset(
        self, request: pb.CreateDatasetRequest, caller: Caller
    ) -> pb.DatasetVersion:
        entry, given = _creation(request, caller)
        version = await self._registry.registrar.add_dataset(entry, given.files)
        return to_message(pb.DatasetVersion, version)

    @needs(Role.VIEWER)
    async def GetDataset(self, request: pb.VersionRequest, caller: Caller) -> pb.DatasetVersion:
        version = self._registry.datasets.get(_tenant(request, caller), request.reference)
        return to_message(pb.DatasetVersion, version)

    @needs(Role.VIEWER)
    async def ListDatasets(
        self, request: pb.ListVersionsRequest, caller: Caller
    ) -> pb.ListDatasetsResponse:
        return to_message(pb.ListDatasetsResponse, _page(self._registry.datasets, request, caller))

    @needs(Role.USER)
    async def SetDatasetAlias(
        self, request: pb.SetAliasRequest, caller: Caller
    ) -> pb.DatasetVersion:
        return to_message(pb.DatasetVersion, _set_alias(self._registry.datasets, request, caller))

    @needs(Role.USER)
    async def DeleteDataset(
        self, request: pb.DeleteVersionsRequest, caller: Caller
    ) -> pb.DeleteVersionsResponse:
        return await self._delete(self._registry.datasets, request, caller)

    async def _delete(
        self, catalog: VersionCatalog[Any], request: pb.DeleteVersionsRequest, caller: Caller
    ) -> pb.DeleteVersionsResponse:
        deleted = await self._registry.delete(
            catalog, _tenant(request, caller), request.reference, request.all_versions
        )
        return pb.DeleteVersionsResponse(references=deleted)


def _tenant(request: Any, caller: Caller) -> str:
    return validate(Name, caller.acting_for(request.tenant), lambda _: "tenant")


def _creation(request: Any, caller: Caller) -> tuple[Entry, _Creation]:
    tenant, given = _tenant(request, caller), from_message(_Creation, request)
    return Entry(tenant, given.name, caller.name, given.reuse_earlier, given.validate_only), given


def _set_alias(catalog: VersionCatalog[Any], request: pb.SetAliasRequest, caller: Caller) -> Any:
    tenant = _tenant(request, caller)
    return catalog.set_alias(tenant, request.reference, request.alias, request.remove)


def _page(
    catalog: VersionCatalog[Any], request: pb.ListVersionsRequest, caller: Caller
) -> dict[str, Any]:
    everyone = caller.role is Role.ADMIN and not request.tenant
    filters = None if everyone else _tenant(request, caller), request.name or None
    after, size = paging.requested(request, *filters)
    found = list(catalog.page(*filters, after, size + 1).items())
    more = len(found) > size
    return {
        "versions": [version.model_copy(update=_UNLISTED) for _, version in found[:size]],
        "next_page_token": paging.token_after(found[size - 1][0], *filters) if more else "",
    }


def _read(path: Path, offset: int) -> bytes:
    with disk_errors(), path.open("rb") as file:
        if not 0 <= offset <= path.stat().st_size:
            raise InvalidInput("offset: it lies outside the file.")
        file.seek(offset)
        return file.read(CHUNK_BYTES)
