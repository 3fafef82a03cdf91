"""What a knowledge base holds and finds."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from pydantic import Field

from myriad.resources import Resource

LARGEST_DOCUMENT_BYTES = 100 * 10**6
MOST_DOCUMENTS = 100_000
FORMATS = {
    "markdown": (".md", ".markdown", ".mdx"),
    "text": (".txt", ".text", ".rst"),
    "html": (".html", ".htm", ".xhtml"),
    "pdf": (".pdf",),
    "word": (".docx", ".doc"),
    "csv": (".csv", ".tsv"),
    "jsonl": (".jsonl", ".ndjson"),
}


def format_of(name: str) -> str | None:
    suffix = PurePosixPath(name).suffix.lower()
    return next((each for each, suffixes in FORMATS.items() if suffix in suffixes), None)


class Passage(Resource):
    """`source` names the file, and `place` the heading, page or row in it."""

    source: str
    place: str = ""
    text: str
    score: float


class Passages(list[Passage]):
    """Best first. `notice` says why vectors took no part in the search, or only some did."""

    def __init__(self, passages: Iterable[Passage] = (), notice: str = "") -> None:
        super().__init__(passages)
        self.notice = notice


class KnowledgeBase(Resource):
    name: str
    tenant: str
    documents: int = 0
    passages: int = 0
    embedded_passages: int = 0
    # The name at the gateway that made the vectors, and the registered version behind it.
    embedder: str = ""
    embedder_version: str = ""
    size_bytes: int = 0
    updated_unix_s: float = 0.0
    # Why its file cannot be read.
    problem: str = ""
    # Those whose live versions search it, and so fail once it is deleted.
    apps: tuple[str, ...] = ()


class Document(Resource):
    """One with a `problem` was skipped, and keeps the passages of its last readable version."""

    source: str
    # Where the client found it, as a URI with its host's name.
    origin: str = ""
    digest: str = ""
    size_bytes: int = 0
    passages: int = 0
    problem: str = ""
    # What was left out of one that was read.
    notice: str = ""
    updated_unix_s: float = 0.0
    # The one in which it was read, unless that is Unicode or it is not text.
    encoding: str = ""
    # An earlier release read it, and the next add reads it again.
    outdated: bool = False


def is_current(document: Document, digest: str, encoding: str | None) -> bool:
    """Whether reading content of this digest, given this encoding, would change nothing."""
    # A problem may have come of reading it in the wrong one.
    differs = document.encoding not in ("", encoding) or bool(document.problem)
    return document.digest == digest and not document.outdated and not (encoding and differs)


class DocumentProblem(Resource):
    source: str
    problem: str


class Indexed(Resource):
    """What an `add` did. Documents are given by their sources."""

    base: KnowledgeBase
    added: list[str]
    updated: list[str]
    unchanged: list[str]
    deleted: list[str]
    skipped: list[DocumentProblem]
    # Those that are indexed without some of their pages.
    partly_read: list[DocumentProblem]
    # Files in the folders that are in no known format.
    ignored: list[str]
    # For each text that is not Unicode, the encoding in which it was read.
    encodings: dict[str, str] = Field(default_factory=dict)
    # The passages that were embedded this time.
    embedded: int
    # That other machines' documents of the same names were kept, that the default embedder was
    # fetched, why there are no vectors, or why all were made anew.
    notice: str
