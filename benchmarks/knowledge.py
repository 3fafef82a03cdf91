"""How fast a knowledge base of 100,000 passages is indexed and searched.

A search is the median of a whole call from the SDK, with MiniLM embedding the query. The passages
are made of Cranfield's sentences, and their vectors are random.
"""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import Figure, Inputs, at_most, measured, percentile, shown
from benchmarks.support.bases import DOCUMENTS, QUERIES, file_of
from benchmarks.support.models import EMBEDDER, rows_of
from benchmarks.support.servers import running, wall_s
from myriad import Client
from myriad_toolkit.knowledge.base_file import transaction
from myriad_toolkit.knowledge.chunking import PASSAGE_TOKENS, estimated_tokens

PASSAGES, PASSAGES_PER_FILE = 100_000, 1000
QUERIES_OF_A_KIND = 200
RESULTS = 10


def run(inputs: Inputs) -> Iterator[Figure]:
    texts, questions = (
        [row["text"] for row in rows_of(inputs.file(n))] for n in (DOCUMENTS, QUERIES)
    )
    dimensions = json.loads((inputs.model(EMBEDDER) / "config.json").read_text())["hidden_size"]
    write_passages(folder := inputs.scratch / "passages", texts, inputs.size(PASSAGES, 30))
    with running(inputs, None, "--tray-actors=1") as (server, client):
        for what in ("Index 100,000 passages for keywords", "Add them again, unchanged"):
            took_s = wall_s(lambda: client.knowledge.add("s", folder, vectors=False))
            yield measured(what, took_s, "s")
        give_random_vectors(file_of(server, "s"), dimensions)
        # This finds nothing to embed, and makes MiniLM the base's embedder.
        base = client.knowledge.add("s", folder, embedder=EMBEDDER).base
        before_bytes = (process := psutil.Process(server.process.pid)).memory_info().rss
        first_s = search_s(client, questions[0])
        grown = shown(process.memory_info().rss - before_bytes, "MB")
        detail = f"{grown} in memory, from a file of {shown(base.size_bytes, 'MB')}"
        yield measured("The first search, which loads them", first_s, "s", detail=detail)
        for kind, asked in kinds_of_query(texts, questions).items():
            times_s = [search_s(client, query) for query in asked[: inputs.size(None, 2)]]
            detail = f"95th percentile {shown(percentile(times_s, 0.95), 'ms')}"
            yield measured(
                f"Search for {kind}", percentile(times_s, 0.5), "ms", at_most(0.1), detail
            )


def kinds_of_query(texts: list[str], questions: list[str]) -> dict[str, list[str]]:
    rng, counts = random.Random(0), Counter(word for text in texts for word in set(text.split()))
    common = [word for word, _ in counts.most_common(60) if word.isalpha()]
    times = range(QUERIES_OF_A_KIND)
    return {
        "one question": questions,
        "three questions joined": [" ".join(rng.sample(questions, 3)) for _ in times],
        "20 of the 60 commonest words": [" ".join(rng.sample(common, 20)) for _ in times],
    }


def write_passages(folder: Path, texts: Sequence[str], count: int) -> None:
    """Each row is sentences drawn at random, up to 200 tokens, and so is exactly one passage."""
    rng, most_tokens = random.Random(0), PASSAGE_TOKENS - 32
    sentences = [f"{each} ." for text in texts for each in text.split(" . ")]
    sized = [(each, n) for each in sentences if 2 < (n := estimated_tokens(each)) <= most_tokens]

    def row() -> str:
        chosen, room = [], most_tokens
        while (drawn := rng.choice(sized))[1] <= room:
            chosen.append(drawn[0])
            room -= drawn[1]
        return json.dumps(" ".join(chosen)) + "\n"

    folder.mkdir()
    for start in range(0, count, PASSAGES_PER_FILE):
        rows = (row() for _ in range(min(PASSAGES_PER_FILE, count - start)))
        (folder / f"{start}.jsonl").write_text("".join(rows))


def give_random_vectors(path: Path, dimensions: int) -> None:
    """Embedding them all would take an hour. A search reads every vector, whatever it holds."""
    rng = np.random.default_rng(0)
    with transaction(path, writes=True) as file:
        while digests := file.texts_to_embed(10_000):
            vectors = rng.standard_normal((len(digests), dimensions), np.float32)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            file.set_vectors(dict(zip(digests, map(np.ndarray.tobytes, vectors), strict=True)))


def search_s(client: Client, query: str) -> float:
    began_s = time.perf_counter()
    found = client.knowledge.search("s", query, RESULTS)
    assert len(found) == RESULTS and not found.notice, found.notice
    return time.perf_counter() - began_s
