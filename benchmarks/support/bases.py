"""Knowledge bases' files, which the benchmarks of search reach past the server."""

from pathlib import Path

from myriad_ops.server.child import ChildServer

DOCUMENTS, QUERIES = "cranfield_docs.jsonl", "cranfield_queries.jsonl"


def file_of(server: ChildServer, base: str) -> Path:
    return server.home.knowledge_folder / f"default@{base}.db"
