"""The calls to knowledge bases, for both clients."""

from collections.abc import Mapping, Sequence
from typing import Any

from myriad.client.bridge import Sender
from myriad.client.rpc import PAGE_SIZE, Call, Methods, Page, many, one, page
from myriad.knowledge import Document, KnowledgeBase, Passage, Passages
from myriad.v1 import knowledge_pb2 as pb

_call = Methods(pb).call
# Far more than the server reads, and far less than a message holds.
_QUERY_CHARACTERS = 100_000


def search(base: str, query: str, limit: int, tenant: str | None) -> Call[Passages]:
    def read(reply: pb.SearchPassagesResponse) -> Passages:
        return Passages(many(Passage, "passages")(reply), reply.notice)

    # A command line in another encoding leaves surrogates, which a proto cannot carry.
    text = query[:_QUERY_CHARACTERS].encode(errors="replace").decode()
    return _call("SearchPassages", read, base=base, tenant=tenant, query=text, limit=limit)


def get(base: str, tenant: str | None) -> Call[KnowledgeBase]:
    return _call("GetKnowledgeBase", one(KnowledgeBase), base=base, tenant=tenant)


def bases(tenant: str | None) -> Call[list[KnowledgeBase]]:
    return _call("ListKnowledgeBases", many(KnowledgeBase, "bases"), tenant=tenant)


def delete(base: str, tenant: str | None) -> Call[KnowledgeBase]:
    return _call("DeleteKnowledgeBase", one(KnowledgeBase), False, base=base, tenant=tenant)


def documents(base: str, tenant: str | None, token: str) -> Call[Page[Document]]:
    fields = {"base": base, "tenant": tenant, "page_size": PAGE_SIZE, "page_token": token}
    return _call("ListDocuments", page(Document, "documents"), **fields)


def add(base: str, tenant: str | None, new: Sequence[Mapping[str, Any]]) -> Call[list[Document]]:
    read = many(Document, "documents")
    return _call("AddDocuments", read, base=base, tenant=tenant, documents=new)


def upload(tenant: str | None, digest: str, offset: int, data: bytes) -> Call[None]:
    part = {"digest": digest, "offset": offset, "data": data}
    return _call("UploadDocumentPart", lambda _: None, tenant=tenant, **part)


def embed(base: str, tenant: str | None, embedder: str) -> Call[tuple[KnowledgeBase, int]]:
    def read(reply: pb.EmbedPassagesResponse) -> tuple[KnowledgeBase, int]:
        return one(KnowledgeBase)(reply.knowledge_base), reply.embedded

    return _call("EmbedPassages", read, base=base, tenant=tenant, embedder=embedder)


def delete_documents(
    sender: Sender, base: str, tenant: str | None, sources: Sequence[str]
) -> list[str]:
    deleted = []
    for start in range(0, len(sources), PAGE_SIZE):
        fields = {"base": base, "tenant": tenant, "sources": sources[start : start + PAGE_SIZE]}
        deleted += sender.send(_call("DeleteDocuments", lambda reply: [*reply.sources], **fields))
    return deleted
