"""`client.knowledge`."""

from collections.abc import Iterable, Sequence

from myriad.client import knowledge_calls as calls
from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.knowledge_upload import KnowledgeUpload, OnStage
from myriad.client.versions import Source
from myriad.errors import NotFound, suggest
from myriad.files.text import using_encoding
from myriad.knowledge import Document, Indexed, KnowledgeBase, Passages
from myriad.registry import Progress


class Knowledge:
    """Documents, cut into passages that are searched by keywords and by vectors."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def add(
        self,
        base: str,
        paths: Source | Iterable[Source],
        *,
        embedder: str | None = None,
        vectors: bool = True,
        prune: bool = False,
        encoding: str | None = None,
        tenant: str | None = None,
        progress: Progress | None = None,
        on_stage: OnStage | None = None,
    ) -> Indexed:
        """Index files and folders, sending only what changed. Returns when they can be searched.

        `embedder` is a name, a folder or a hub id, and is served if need be. By default it is the
        base's own, or else all-MiniLM-L6-v2, which is fetched from the Hugging Face hub. Files that
        have vanished from the folders, or were renamed, are deleted. So is all else, with `prune`.
        `encoding` is that of any text which is not Unicode, and by default is detected.
        `progress` is told of a model's transfer, and `on_stage` of `(stage, done, total)`, where
        the stage is `fetching` or `starting` (the embedder), `reading` or `embedding`.
        """
        with using_encoding(encoding):
            adding = KnowledgeUpload(self._transport, base, tenant, progress, on_stage)
        return adding.run(paths, embedder, vectors, prune)

    def search(
        self, base: str, query: str, limit: int = 10, *, tenant: str | None = None
    ) -> Passages:
        return self._transport.send(calls.search(base, query, limit, tenant))

    def get(self, base: str, *, tenant: str | None = None) -> KnowledgeBase:
        return self._transport.send(calls.get(base, tenant))

    def list(self, *, tenant: str | None = None) -> Sequence[KnowledgeBase]:
        return self._transport.send(calls.bases(tenant))

    def documents(self, base: str, *, tenant: str | None = None) -> Sequence[Document]:
        return self._transport.collect(lambda token: calls.documents(base, tenant, token))

    def delete(self, base: str, *, tenant: str | None = None) -> KnowledgeBase:
        """Returns the base as it last was. Its `apps` fail until one of that name is added."""
        return self._transport.send(calls.delete(base, tenant))

    def delete_documents(
        self, base: str, sources: str | Iterable[str], *, tenant: str | None = None
    ) -> Sequence[str]:
        """Delete documents, or folders of them, by their sources. Returns what was deleted."""
        stored = [document.source for document in self.documents(base, tenant=tenant)]
        to_delete: set[str] = set()
        for given in [sources] if isinstance(sources, str) else sources:
            folder = given.rstrip("/") + "/"
            if not (named := {each for each in stored if each == given or each.startswith(folder)}):
                raise NotFound(f"{base} has no document {given!r}. {suggest(given, stored[:2000])}")
            to_delete |= named
        return calls.delete_documents(self._transport, base, tenant, sorted(to_delete))


class AsyncKnowledge(AsyncTwin):
    """`Knowledge` for asyncio. `progress` and `on_stage` are called from another thread."""

    _blocking = Knowledge
    add = awaitable(Knowledge.add)
    get = awaitable(Knowledge.get)
    list = awaitable(Knowledge.list)
    documents = awaitable(Knowledge.documents)
    delete = awaitable(Knowledge.delete)
    delete_documents = awaitable(Knowledge.delete_documents)

    async def search(
        self, base: str, query: str, limit: int = 10, *, tenant: str | None = None
    ) -> Passages:
        return await self._transport.send(calls.search(base, query, limit, tenant))
