"""How well and how fast knowledge bases search: `python -m benchmarks.knowledge DOCS QUERIES`.

DOCS has a line of `{id, title, text}` for each document, and QUERIES one of `{text, relevant}`.
A live server indexes and searches with its defaults, and all-MiniLM-L6-v2 embeds every query.
"""

import argparse
import json
import math
import random
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.common import ms, percentile, report
from benchmarks.registry import measure
from myriad import Client
from myriad.client.adding_knowledge import DEFAULT_EMBEDDER
from myriad.units import format_bytes
from myriad_ops.server.child import ChildServer
from myriad_toolkit.knowledge.base_file import transaction
from myriad_toolkit.knowledge.blocks import BlockCache
from myriad_toolkit.knowledge.cutting import PASSAGE_TOKENS, estimated_tokens
from myriad_toolkit.knowledge.ranking import MOST_RESULTS, Query, rank
from myriad_toolkit.knowledge.terms import query_weights

Row = dict[str, Any]

CUTOFF = 10
PASSAGES_PER_FILE = 1000
DIMENSIONS = 384
QUERIES_OF_A_KIND = 200


def ndcg(places: Iterable[str], relevant: Sequence[str]) -> float:
    """With binary gains. A document, whose id ends each place, ranks where its best passage is."""
    ranked = list(dict.fromkeys(place.rpartition("id ")[2] for place in places))
    gains = [1 / math.log2(position + 2) for position in range(CUTOFF)]
    found = sum(gain for gain, each in zip(gains, ranked, strict=False) if each in relevant)
    return found / sum(gains[: len(relevant)])


def report_quality(
    title: str, rankings: Iterable[Iterable[str]], queries: Sequence[Row], target: str = ""
) -> None:
    scores = [ndcg(places, q["relevant"]) for places, q in zip(rankings, queries, strict=True)]
    error = statistics.stdev(scores) / math.sqrt(len(scores))
    report(title, f"{statistics.mean(scores):.3f} ± {error:.3f}", target)


def quality(server: ChildServer, client: Client, documents: Path, queries: Sequence[Row]) -> None:
    def searched() -> Iterator[list[str]]:
        for query in queries:
            yield [each.place for each in client.knowledge.search("q", query["text"], MOST_RESULTS)]

    print(f"nDCG@{CUTOFF} over {len(queries)} queries, with its standard error (measured)")
    client.knowledge.add("q", documents, vectors=False)
    report_quality("keywords alone", searched(), queries)
    began_s, began_cpu_s = time.perf_counter(), cpu_s(server)
    base = client.knowledge.add("q", documents, embedder=DEFAULT_EMBEDDER).base
    took = f"{time.perf_counter() - began_s:.0f} s ({cpu_s(server) - began_cpu_s:.0f} of CPU)"

    # No option turns the keywords or the feedback off, so these two call the ranking directly.
    vectors = np.array(client.embed(base.embedder, [q["text"] for q in queries]).vectors, "f4")
    with transaction(path := file_of(server, "q")) as file:
        blocks = list(BlockCache().blocks(path, file))
        for title, has_keywords in (("vectors alone", False), ("fused, without feedback", True)):
            words = (query_weights(q["text"]) if has_keywords else {} for q in queries)
            best = (rank(blocks, Query(*each)).best for each in zip(words, vectors, strict=True))
            places = ([file.passage(each)["place"] for each, _ in pairs] for pairs in best)
            report_quality(title, places, queries)
    report_quality("a search as it is served", searched(), queries, "0.42")
    report(f"load the embedder and embed {base.passages:,} passages", took)


def speed(
    server: ChildServer, client: Client, folder: Path, texts: list[str], questions: list[str]
) -> None:
    with server.client() as bystander:
        add = client.knowledge.add
        measure("index for keywords", lambda: add("s", folder, vectors=False), bystander)
        measure("add again, unchanged", lambda: add("s", folder, vectors=False), bystander)
    give_random_vectors(file_of(server, "s"))
    # The next add finds nothing to embed, and makes MiniLM the base's embedder.
    base = client.knowledge.add("s", folder, embedder=DEFAULT_EMBEDDER).base
    report(f"file of {base.embedded_passages:,} passages", format_bytes(base.size_bytes))
    memory_bytes = (process := psutil.Process(server.process.pid)).memory_info().rss
    report("first search, which loads them", ms(search_s(client, questions[0])))
    report("the server's memory grew by", format_bytes(process.memory_info().rss - memory_bytes))

    rng, counts = random.Random(0), Counter(word for text in texts for word in set(text.split()))
    common = [word for word, _ in counts.most_common(60) if word.isalpha()]
    times = range(QUERIES_OF_A_KIND)
    kinds = {
        "one question": questions,
        "three questions joined": [" ".join(rng.sample(questions, 3)) for _ in times],
        "20 of the 60 commonest words": [" ".join(rng.sample(common, 20)) for _ in times],
    }
    for kind, asked in kinds.items():
        began_cpu_s = cpu_s(server)
        took_s = [search_s(client, query) for query in asked]
        words = statistics.mean(len(query.split()) for query in asked)
        report(f"{kind} ({words:.0f} words): median", ms(percentile(took_s, 0.5)), "100 ms")
        report("  95th percentile", ms(percentile(took_s, 0.95)), "100 ms")
        report(
            "  CPU of the server, the embedder and Ray",
            ms((cpu_s(server) - began_cpu_s) / len(asked)),
        )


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


def give_random_vectors(path: Path) -> None:
    """Embedding them all would take an hour. A search reads every vector, whatever it holds."""
    rng = np.random.default_rng(0)
    with transaction(path, writes=True) as file:
        while digests := file.texts_to_embed(10_000):
            vectors = rng.standard_normal((len(digests), DIMENSIONS), np.float32)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            file.set_vectors(dict(zip(digests, map(np.ndarray.tobytes, vectors), strict=True)))


def search_s(client: Client, query: str) -> float:
    began_s = time.perf_counter()
    found = client.knowledge.search("s", query, CUTOFF)
    assert len(found) == CUTOFF and not found.notice, found.notice
    return time.perf_counter() - began_s


def file_of(server: ChildServer, base: str) -> Path:
    return server.home.knowledge_folder / f"default@{base}.db"


def cpu_s(server: ChildServer) -> float:
    parent, total_s = psutil.Process(server.process.pid), 0.0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.Error):
            total_s += sum(process.cpu_times()[:4])
    return total_s


def rows_of(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--only", choices=("quality", "speed"))
    options = parser.parse_args()
    queries = rows_of(options.queries)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ChildServer(Path(scratch, "home"), "--tray-actors=1") as server,
        server.client() as client,
    ):
        if options.only != "speed":
            quality(server, client, options.documents, queries)
        if options.only != "quality":
            print(f"{options.passages:,} synthetic passages with random vectors (measured)")
            texts = [row["text"] for row in rows_of(options.documents)]
            write_passages(folder := Path(scratch, "passages"), texts, options.passages)
            speed(server, client, folder, texts, [query["text"] for query in queries])


if __name__ == "__main__":
    main()
