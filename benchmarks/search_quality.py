"""How well a knowledge base ranks Cranfield's abstracts, with a live server's defaults.

There are 225 queries and 1,400 abstracts, and each figure has its standard error. A served search
adds feedback from the best three passages. The rate of embedding includes loading MiniLM. The
documents have `id`, `title` and `text`, and the queries `text` and `relevant`.
"""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from benchmarks.harness import Figure, Inputs, Target, at_least, measured
from benchmarks.support.bases import DOCUMENTS, QUERIES, file_of
from benchmarks.support.models import EMBEDDER, rows_of, workers_of
from benchmarks.support.servers import cpu_s, running
from myriad_toolkit.knowledge.base_file import transaction
from myriad_toolkit.knowledge.block_cache import BlockCache
from myriad_toolkit.knowledge.ranking import MOST_RESULTS, Query, rank
from myriad_toolkit.knowledge.terms import query_weights

CUTOFF = 10


def run(inputs: Inputs) -> Iterator[Figure]:
    documents, queries = inputs.file(DOCUMENTS), rows_of(inputs.file(QUERIES))
    inputs.model(EMBEDDER)
    texts = [query["text"] for query in queries]

    def quality(how: str, rankings: Iterable[list[str]], target: Target | None = None) -> Figure:
        scores = list(map(ndcg, rankings, (query["relevant"] for query in queries)))
        error = f"± {statistics.stdev(scores) / math.sqrt(len(scores)):.3f}"
        return measured(f"nDCG@{CUTOFF}, {how}", statistics.mean(scores), "", target, error)

    with running(inputs, None, "--tray-actors=1") as (server, client):

        def search(text: str) -> list[str]:
            return [each.place for each in client.knowledge.search("q", text, MOST_RESULTS)]

        client.knowledge.add("q", documents, vectors=False)
        yield quality("keywords alone", map(search, texts))
        base = client.knowledge.add("q", documents, embedder=EMBEDDER).base
        per_s = base.passages / sum(map(cpu_s, workers_of(server)))

        # No option turns the keywords or the feedback off, so these two call the ranking directly.
        vectors = np.array(client.embed(base.embedder, texts).vectors, "f4")
        with transaction(path := file_of(server, "q")) as file:
            blocks = list(BlockCache().blocks(path, file))
            for how, has_keywords in (("vectors alone", False), ("both, fused by rank", True)):
                words = (query_weights(text) if has_keywords else {} for text in texts)
                best = (rank(blocks, query).best for query in map(Query, words, vectors))
                yield quality(how, ([file.passage(n)["place"] for n, _ in pairs] for pairs in best))
        yield quality("as a search is served", map(search, texts), at_least(0.42))
        yield measured(
            "Passages embedded in a CPU-second", per_s, detail=f"{base.passages:,} in all"
        )


def ndcg(places: Iterable[str], relevant: Sequence[str]) -> float:
    """With binary gains. A document, whose id ends each place, ranks where its best passage is."""
    ranked = list(dict.fromkeys(place.rpartition("id ")[2] for place in places))
    gains = [1 / math.log2(position + 2) for position in range(CUTOFF)]
    found = sum(gain for gain, each in zip(gains, ranked, strict=False) if each in relevant)
    return found / sum(gains[: len(relevant)])
