"""Adds documents to a base, and then embeds their passages."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from myriad.errors import Conflict
from myriad.files.text import codec_name
from myriad.knowledge import Document, is_current
from myriad.validation import Spec
from myriad_toolkit.knowledge.base_file import BaseFile, DocumentVersion, EmbedderRecord
from myriad_toolkit.knowledge.indexer import Indexer, Interrupted
from myriad_toolkit.knowledge.sections import Unreadable
from myriad_toolkit.knowledge.store import Base
from myriad_toolkit.knowledge.uploads import Uploads, digest_of
from myriad_toolkit.knowledge.vectors import BATCH_TEXTS, Vectors, changed

# Raises unless the tenant's `storage` has this many bytes to spare.
RequireStorage = Callable[[str, int], None]
_Line = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]

_STEP_S = 2.0
# Enough for a replica to find texts of like length, and for a provider's delays to overlap.
_BATCHES_AT_ONCE = 4


class NewDocument(Spec):
    source: Annotated[_Line, Field(min_length=1)]
    origin: _Line = ""
    content: bytes = b""
    digest: str = ""
    encoding: Annotated[str, Field(max_length=40)] = ""


class Ingester:
    def __init__(self, indexer: Indexer, uploads: Uploads, require_storage: RequireStorage) -> None:
        self._indexer, self._uploads, self._require_storage = indexer, uploads, require_storage

    async def add(self, base: Base, new: NewDocument) -> dict[str, Any] | None:
        """The document as the base then has it."""
        is_elsewhere = new.digest and not new.content
        digest = new.digest if is_elsewhere else await asyncio.to_thread(digest_of, new.content)
        encoding = new.encoding and codec_name(new.encoding)
        async with base.writing:
            stored = await base.read(lambda file: file.document(new.source))
            if stored and await self._stays(base, stored, new, digest, encoding):
                size_bytes, outdated = stored["size_bytes"], stored["outdated"]
                version = DocumentVersion(
                    new.source, new.origin, digest, size_bytes, outdated=outdated
                )
                await self._record_version(base, version, stored["problem"])
            else:
                take = partial(self._uploads.take, base.tenant, digest)
                content = await asyncio.to_thread(take) if is_elsewhere else new.content
                if (growth_bytes := len(content) - (stored["size_bytes"] if stored else 0)) > 0:
                    self._require_storage(base.tenant, growth_bytes)
                version = DocumentVersion(new.source, new.origin, digest, len(content), encoding)
                await self._index(base, version, content)
            return await base.read(lambda file: file.document(new.source))

    async def _stays(
        self, base: Base, stored: dict[str, Any], new: NewDocument, digest: str, encoding: str
    ) -> bool:
        """Whether its passages stay: they are current, or there is no content to read again."""
        if stored["digest"] != digest:
            return False
        fields = {name: stored[name] for name in Document.model_fields}
        if is_current(Document(**fields), digest, encoding):
            return True
        return not new.content and not await asyncio.to_thread(
            self._uploads.has, base.tenant, digest
        )

    async def _index(self, base: Base, version: DocumentVersion, content: bytes) -> None:
        try:
            await self._indexer.index(base.path, version, content)
        except Interrupted as error:
            await self._record_version(base, replace(version, digest=""), str(error))
        except Unreadable as error:
            await self._record_version(base, version, str(error))

    async def _record_version(self, base: Base, version: DocumentVersion, problem: str) -> None:
        await asyncio.to_thread(
            base.in_transaction, lambda file: file.record_version(version, problem), True
        )


async def embed_some(
    base: Base, vectors: Vectors, name: str, require_storage: RequireStorage
) -> int:
    """Returns how many passages it gave a vector."""
    embedder = await base.read(BaseFile.embedder)
    if name and (named := await vectors.identify(base.tenant, name, embedder)) != embedder:
        await base.write(lambda file: file.set_embedder(named))
        embedder = named
    if embedder is None:
        raise Conflict(f"{base.name} has no embedder yet. Name one.", "NO_EMBEDDER")
    count, until_s = 0, time.monotonic() + _STEP_S
    while time.monotonic() < until_s:
        texts = await base.read(lambda file: file.texts_to_embed(BATCH_TEXTS * _BATCHES_AT_ONCE))
        if not texts:
            break
        made = await _embedded(base, vectors, embedder, texts)
        require_storage(base.tenant, sum(map(len, made.values())))
        count += await base.write(partial(_store, embedder, made))
    return count


async def _embedded(
    base: Base, vectors: Vectors, embedder: EmbedderRecord, texts: dict[bytes, str]
) -> dict[bytes, bytes]:
    ordered = list(texts.values())
    batches = (ordered[at : at + BATCH_TEXTS] for at in range(0, len(ordered), BATCH_TEXTS))
    replies = await asyncio.gather(*(vectors.of_texts(base.tenant, embedder, b) for b in batches))
    return dict(zip(texts, (row.tobytes() for reply in replies for row in reply), strict=True))


def _store(embedder: EmbedderRecord, made: dict[bytes, bytes], file: BaseFile) -> int:
    if (now := file.embedder()) is None or now.version != embedder.version:
        raise Conflict("Another add has changed the base's embedder.", "EMBEDDER_CHANGED")
    if len({file.vector_bytes(), *map(len, made.values())} - {None}) > 1:
        raise changed(embedder, "a model with vectors of another length")
    return file.set_vectors(made)
