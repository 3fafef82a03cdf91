"""myriad.v1.KnowledgeService."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.knowledge import KnowledgeBase
from myriad.resources import Role
from myriad.v1 import knowledge_pb2 as pb
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.rpc import needs
from myriad_toolkit.knowledge import base_file
from myriad_toolkit.knowledge.block_cache import BlockCache
from myriad_toolkit.knowledge.indexer import Indexer, ReadingLimits
from myriad_toolkit.knowledge.ingestion import Ingester, NewDocument, RequireStorage, embed_some
from myriad_toolkit.knowledge.ranking import MOST_RESULTS
from myriad_toolkit.knowledge.search import Searcher
from myriad_toolkit.knowledge.store import Base, BaseStore
from myriad_toolkit.knowledge.uploads import Uploads
from myriad_toolkit.knowledge.vectors import Vectors
from myriad_toolkit.tenancy import Tenancy

_DOCUMENTS_PER_CALL = 200
_DEFAULT_RESULTS = 10
_SWEEP_EVERY_S = 600.0


class KnowledgeService:
    descriptor = pb.DESCRIPTOR.services_by_name["KnowledgeService"]

    def __init__(
        self,
        folder: Path,
        tenancy: Tenancy,
        require_storage: RequireStorage,
        limits: ReadingLimits | None = None,
        apps_using: Callable[[str, str], Sequence[str]] = lambda tenant, base: (),
    ) -> None:
        self._tenancy, self._apps_using = tenancy, apps_using
        self._require_storage = require_storage
        self._store, self._uploads = BaseStore(folder), Uploads(folder / "uploads")
        self._indexer = Indexer(limits or ReadingLimits())
        self._ingester = Ingester(self._indexer, self._uploads, require_storage)
        self._vectors, self._cache = Vectors(tenancy), BlockCache()
        self._searcher = Searcher(self._vectors, self._cache)

    def stored_bytes(self, tenant: str) -> int:
        return self._store.size_bytes(tenant)

    async def run(self) -> None:
        """Work in the background, until the server stops."""
        try:
            while True:
                await asyncio.to_thread(self._uploads.sweep)
                await asyncio.sleep(_SWEEP_EVERY_S)
        finally:
            self._searcher.close()
            await self._indexer.close()

    @needs(Role.VIEWER)
    async def ListKnowledgeBases(
        self, request: pb.ListKnowledgeBasesRequest, caller: Caller
    ) -> pb.ListKnowledgeBasesResponse:
        bases = self._store.all(self._tenant(request, caller))
        described = [self._with_apps(await base.described_or_broken()) for base in bases]
        return to_message(pb.ListKnowledgeBasesResponse, {"bases": described})

    @needs(Role.VIEWER)
    async def GetKnowledgeBase(
        self, request: pb.GetKnowledgeBaseRequest, caller: Caller
    ) -> pb.KnowledgeBase:
        described = await self._base(request, caller).described()
        return to_message(pb.KnowledgeBase, self._with_apps(described))

    @needs(Role.USER)
    async def DeleteKnowledgeBase(
        self, request: pb.DeleteKnowledgeBaseRequest, caller: Caller
    ) -> pb.KnowledgeBase:
        base = self._base(request, caller)
        async with base.writing:
            last = await base.described_or_broken()
            await asyncio.to_thread(base_file.delete, base.path)
        self._cache.forget(base.path)
        return to_message(pb.KnowledgeBase, self._with_apps(last))

    @needs(Role.VIEWER)
    async def ListDocuments(
        self, request: pb.ListDocumentsRequest, caller: Caller
    ) -> pb.ListDocumentsResponse:
        base, size = self._base(request, caller), paging.page_size(request.page_size)
        after = paging.position(request.page_token, base.tenant, base.name)
        found = await base.read(lambda file: file.documents(after, size + 1))
        page: dict[str, Any] = {"documents": found[:size]}
        if len(found) > size:
            last = found[size - 1]["id"]
            page["next_page_token"] = paging.token_after(last, base.tenant, base.name)
        return to_message(pb.ListDocumentsResponse, page)

    @needs(Role.USER)
    async def AddDocuments(
        self, request: pb.AddDocumentsRequest, caller: Caller
    ) -> pb.AddDocumentsResponse:
        tenant = self._tenant(request, caller)
        _check_count("documents", len(request.documents))
        documents = [from_message(NewDocument, each) for each in request.documents]
        base = await self._store.get_or_create(tenant, request.base)
        added = [await self._ingester.add(base, document) for document in documents]
        return to_message(pb.AddDocumentsResponse, {"documents": added})

    @needs(Role.USER, audited=False)
    async def UploadDocumentPart(
        self, request: pb.UploadDocumentPartRequest, caller: Caller
    ) -> pb.UploadDocumentPartResponse:
        part = self._tenant(request, caller), request.digest, request.offset, request.data
        await asyncio.to_thread(self._uploads.write, *part)
        return pb.UploadDocumentPartResponse()

    @needs(Role.USER)
    async def DeleteDocuments(
        self, request: pb.DeleteDocumentsRequest, caller: Caller
    ) -> pb.DeleteDocumentsResponse:
        base, sources = self._base(request, caller), list(request.sources)
        _check_count("sources", len(sources))
        deleted = await base.write(lambda file: file.delete_documents(sources))
        return pb.DeleteDocumentsResponse(sources=deleted)

    @needs(Role.USER)
    async def EmbedPassages(
        self, request: pb.EmbedPassagesRequest, caller: Caller
    ) -> pb.EmbedPassagesResponse:
        base = self._base(request, caller)
        count = await embed_some(base, self._vectors, request.embedder, self._require_storage)
        reply = {"knowledge_base": self._with_apps(await base.described()), "embedded": count}
        return to_message(pb.EmbedPassagesResponse, reply)

    @needs(Role.VIEWER)
    async def SearchPassages(
        self, request: pb.SearchPassagesRequest, caller: Caller
    ) -> pb.SearchPassagesResponse:
        base, limit = self._base(request, caller), request.limit or _DEFAULT_RESULTS
        if not 1 <= limit <= MOST_RESULTS:
            raise InvalidInput(f"limit: should be from 1 to {MOST_RESULTS}, not {limit}.")
        found = await self._searcher.search(base, request.query, limit)
        return to_message(pb.SearchPassagesResponse, {"passages": found, "notice": found.notice})

    def _with_apps(self, base: KnowledgeBase) -> KnowledgeBase:
        return base.model_copy(update={"apps": tuple(self._apps_using(base.tenant, base.name))})

    def _tenant(self, request: Any, caller: Caller) -> str:
        """One that exists, and so has a name that is safe in a path."""
        return self._tenancy.rights(caller.acting_for(request.tenant)).tenant

    def _base(self, request: Any, caller: Caller) -> Base:
        return self._store.get(self._tenant(request, caller), request.base)


def _check_count(field: str, count: int) -> None:
    if count > _DOCUMENTS_PER_CALL:
        raise InvalidInput(f"{field}: give at most {_DOCUMENTS_PER_CALL} in a call.")
