"""One search: the query's vector if it can be had, the ranking, and then the passages' text."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from myriad.errors import MyriadError, NotFound
from myriad.knowledge import Passage, Passages
from myriad_toolkit.knowledge.base_file import BaseFile, EmbedderRecord
from myriad_toolkit.knowledge.block_cache import Array, BlockCache
from myriad_toolkit.knowledge.ranking import Query, rank
from myriad_toolkit.knowledge.store import Base
from myriad_toolkit.knowledge.terms import has_chinese, query_weights
from myriad_toolkit.knowledge.vectors import Vectors

QUERY_CHARACTERS = 4000

_KEYWORDS_ONLY = "Searched by keywords only."
# Small enough that vectors only order the passages that keywords did not find.
_GUESSWORK_WEIGHT = 0.01


class Searcher:
    def __init__(self, vectors: Vectors, cache: BlockCache) -> None:
        self._vectors, self._cache = vectors, cache
        # Threads of their own, so that a flood of searches leaves the server's others free.
        self._threads = ThreadPoolExecutor(2, "knowledge")

    async def search(self, base: Base, text: str, limit: int) -> Passages:
        text = text.replace("\0", " ").strip()[:QUERY_CHARACTERS]
        embedder = await base.read(BaseFile.embedder)
        if not any(map(str.isalnum, text)):
            return Passages()
        vector = None
        notice = (
            f"{_KEYWORDS_ONLY} {base.name} has no vectors. An add without --no-vectors makes them."
        )
        if embedder:
            try:
                vector, notice = await self._vectors.of_query(base.tenant, embedder, text), ""
            except NotFound:
                notice = f"{_KEYWORDS_ONLY} {embedder.name} is not served. A later add serves it."
            except MyriadError as error:
                notice = f"{_KEYWORDS_ONLY} {error}"
        find = partial(self._find, base, text, limit, embedder, vector, notice)
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, base.in_transaction, find
        )

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _find(
        self,
        base: Base,
        text: str,
        limit: int,
        embedder: EmbedderRecord | None,
        vector: Array | None,
        notice: str,
        file: BaseFile,
    ) -> Passages:
        if vector is not None and (
            file.embedder() != embedder or file.vector_bytes() not in (None, vector.nbytes)
        ):
            vector, notice = None, f"{_KEYWORDS_ONLY} The base's vectors are from another model."
        is_guesswork = embedder and has_chinese(text) and not embedder.knows_chinese
        query = Query(query_weights(text), vector, _GUESSWORK_WEIGHT if is_guesswork else 1.0)
        ranking = rank(self._cache.blocks(base.path, file), query, file.vectors)
        if ranking.without_vectors:
            notice = (
                f"{ranking.without_vectors:,} of {ranking.passages:,} passages have no vector yet, "
                "and were searched by keywords only."
            )
        best = ranking.best[:limit]
        found = (Passage(**file.passage(each), score=score) for each, score in best)
        return Passages(found, notice)
