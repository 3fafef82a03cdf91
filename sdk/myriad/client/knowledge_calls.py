"""The calls to knowledge bases."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from myriad.client.parts import Part, Sender, Via, one_call, several_calls
from myriad.client.rpc import PAGE_SIZE, Call, Methods, many, one
from myriad.errors import NotFound, suggest
from myriad.knowledge import Document, KnowledgeBase, Passage, Passages
from myriad.v1 import knowledge_pb2 as pb

_methods = Methods(pb)
_call = _methods.call
# Far more than the server reads, and far less than a message holds.
_QUERY_CHARACTERS = 100_000


class Bases(Part[Via]):
    @one_call
    def search(
        self, base: str, query: str, limit: int = 10, *, tenant: str | None = None
    ) -> Call[Passages]:
        def read(reply: pb.SearchPassagesResponse) -> Passages:
            return Passages(many(Passage, "passages")(reply), reply.notice)

        # A command line in another encoding leaves surrogates, which a proto cannot carry.
        text = query[:_QUERY_CHARACTERS].encode(errors="replace").decode()
        return _call("SearchPassages", read, base=base, tenant=tenant, query=text, limit=limit)

    @one_call
    def get(self, base: str, *, tenant: str | None = None) -> Call[KnowledgeBase]:
        return _call("GetKnowledgeBase", one(KnowledgeBase), base=base, tenant=tenant)

    @one_call
    def documents(self, base: str, *, tenant: str | None = None) -> Call[list[Document]]:
        return _methods.pages("ListDocuments", Document, "documents", base=base, tenant=tenant)

    @one_call
    def list(self, *, tenant: str | None = None) -> Call[list[KnowledgeBase]]:
        return _call("ListKnowledgeBases", many(KnowledgeBase, "bases"), tenant=tenant)

    @one_call
    def delete(self, base: str, *, tenant: str | None = None) -> Call[KnowledgeBase]:
        """Returns the base as it last was. Its `apps` fail until one of that name is added."""
        return _call("DeleteKnowledgeBase", one(KnowledgeBase), False, base=base, tenant=tenant)

    @several_calls
    def delete_documents(
        self: "Bases[Sender]", base: str, sources: str | Iterable[str], *, tenant: str | None = None
    ) -> Sequence[str]:
        """Delete documents, or folders of them, by their sources. Returns what was deleted."""
        stored = [document.source for document in self.documents(base, tenant=tenant)]
        to_delete: set[str] = set()
        for given in [sources] if isinstance(sources, str) else sources:
            folder = given.rstrip("/") + "/"
            if not (named := {each for each in stored if each == given or each.startswith(folder)}):
                raise NotFound(f"{base} has no document {given!r}. {suggest(given, stored[:2000])}")
            to_delete |= named
        return delete_documents(self._transport, base, tenant, sorted(to_delete))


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
