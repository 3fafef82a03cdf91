"""`client.knowledge`, whose `add` sends what changed, drops what vanished, and embeds the rest."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from myriad.client import knowledge_calls as calls
from myriad.client.local_documents import LocalDocuments, origin_of, read, renamed
from myriad.client.model_launcher import ModelLauncher
from myriad.client.parts import Sender, Via, several_calls
from myriad.client.versions import Source
from myriad.errors import InvalidInput, MyriadError, NotFound, Overloaded
from myriad.files.text import given_encoding, using_encoding
from myriad.knowledge import (
    FORMATS,
    Document,
    DocumentProblem,
    Indexed,
    KnowledgeBase,
    is_current,
)
from myriad.registry import CHUNK_BYTES, Progress
from myriad.units import counted

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
OnStage = Callable[[str, int, int], None]

_DOCUMENTS_PER_CALL = 50
# The server bounds the time for each document, but other clients' documents may be ahead.
_CALL_S = 3600.0
_HUB_ANSWERS_WITHIN_S = 10.0
_PAUSES_S = (0.2, 1, 4, 15, 45)
_OFFLINE = (
    f"Using keywords only: the default embedder, {DEFAULT_EMBEDDER}, could not be fetched from the "
    "Hugging Face hub. To search by meaning too, add again when online, or with --embedder FOLDER."
)


class Knowledge(calls.Bases[Via]):
    """Documents, cut into passages that are searched by keywords and by vectors."""

    @several_calls
    def add(
        self: "Knowledge[Sender]",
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
            adding = _Upload(self._transport, base, tenant, progress, on_stage)
        return adding.run(paths, embedder, vectors, prune)


class _Upload:
    def __init__(
        self,
        sender: Sender,
        base: str,
        tenant: str | None,
        progress: Progress | None,
        on_stage: OnStage | None,
    ) -> None:
        self._sender, self._base, self._tenant = sender, base, tenant
        self._bases = calls.Bases(sender)
        self._served = ModelLauncher(sender, tenant, progress)
        self._stage = on_stage or (lambda *_: None)
        self._outcomes: dict[str, list[str]] = {"added": [], "updated": [], "unchanged": []}
        self._skipped: list[DocumentProblem] = []
        self._partly_read: list[DocumentProblem] = []
        self._encoding = given_encoding()
        self._encodings: dict[str, str] = {}
        self._digests: set[str] = set()
        self._embedded, self._notice = 0, ""

    def run(
        self, paths: Source | Iterable[Source], embedder: str | None, vectors: bool, prune: bool
    ) -> Indexed:
        if embedder and not vectors:
            raise InvalidInput("Either name an embedder or do without vectors, not both.")
        local = LocalDocuments.under([paths] if isinstance(paths, str | os.PathLike) else paths)
        before, stored = self._stored()
        files = local.by_source(stored, prune)
        gone = [each.source for each in stored] if prune else local.vanished(stored)
        if not files and (prune or not gone):
            suffixes = ", ".join(suffixes[0] for suffixes in FORMATS.values())
            raise InvalidInput(f"Found no documents. Give files, or folders that have {suffixes}.")
        # The embedder loads while the documents are read.
        name = self._start_embedder(embedder, before) if vectors else None
        self._send(files, {each.source: each for each in stored})
        # Only now, so that a file which was renamed has found its vectors.
        gone = sorted({*gone, *renamed(stored, self._digests)} - files.keys())
        deleted = calls.delete_documents(self._sender, self._base, self._tenant, gone)
        base = self._bases.get(self._base, tenant=self._tenant)
        if name and base.passages:
            base = self._embed(base, name, is_required=bool(embedder))
        return Indexed(
            base=base,
            deleted=deleted,
            skipped=sorted([*self._skipped, *local.unreadable], key=lambda each: each.source),
            partly_read=self._partly_read,
            ignored=local.ignored,
            encodings=self._encodings,
            embedded=self._embedded,
            notice=f"{_about_namesakes(local.namesakes)} {self._notice}".strip(),
            **{outcome: sorted(sources) for outcome, sources in self._outcomes.items()},
        )

    def _stored(self) -> tuple[KnowledgeBase | None, list[Document]]:
        try:
            base = self._bases.get(self._base, tenant=self._tenant)
        except NotFound as error:
            if error.reason != "KNOWLEDGE_BASE_NOT_FOUND":
                raise
            return None, []
        return base, self._bases.documents(self._base, tenant=self._tenant)

    def _send(self, files: Mapping[str, Path], stored: Mapping[str, Document]) -> None:
        for batch in _batches(self._changes(files, stored)):
            reply = self._sender.send(calls.add(self._base, self._tenant, batch).within(_CALL_S))
            for document in reply:
                self._count(document, stored.get(document.source))

    def _changes(
        self, files: Mapping[str, Path], stored: Mapping[str, Document]
    ) -> Iterator[dict[str, Any]]:
        for done, (source, path) in enumerate(files.items()):
            self._stage("reading", done, len(files))
            try:
                content, digest = read(path)
            except InvalidInput as error:
                self._skipped.append(DocumentProblem(source=source, problem=str(error)))
                continue
            former = stored.get(source)
            new = {"source": source, "origin": origin_of(path), "encoding": self._encoding}
            if former and is_current(former, digest, self._encoding):
                if former.origin == new["origin"]:
                    self._count(former, former)
                else:
                    yield new | {"digest": digest}
            elif len(content) <= CHUNK_BYTES:
                yield new | {"content": content}
            else:
                for offset in range(0, len(content), CHUNK_BYTES):
                    part = content[offset : offset + CHUNK_BYTES]
                    self._sender.send(calls.upload(self._tenant, digest, offset, part))
                yield new | {"digest": digest, "is_large": True}

    def _count(self, document: Document, former: Document | None) -> None:
        if document.problem:
            kept = " Its earlier version stays." if document.passages else ""
            self._skipped.append(
                DocumentProblem(source=document.source, problem=document.problem + kept)
            )
            return
        if document.notice:
            self._partly_read.append(
                DocumentProblem(source=document.source, problem=document.notice)
            )
        if document.encoding:
            self._encodings[document.source] = document.encoding
        self._digests.add(document.digest)
        if not former or not former.passages:
            self._outcomes["added"].append(document.source)
        else:
            is_same = (former.digest, former.encoding) == (document.digest, document.encoding)
            is_same &= former.outdated == document.outdated
            self._outcomes["unchanged" if is_same else "updated"].append(document.source)

    def _start_embedder(self, embedder: str | None, base: KnowledgeBase | None) -> str | None:
        """Trouble with one that the user did not name leaves a base that has keywords."""
        if embedder:
            return self._served.start(embedder, embeds=True)
        try:
            answering = self._served.endpoints()
            if base and base.embedder:
                own = base.embedder if base.embedder in answering else base.embedder_version
                return self._served.start(own, embeds=True)
            if (short := DEFAULT_EMBEDDER.partition("/")[2]) in answering:
                return self._served.start(short, embeds=True)
            if self._served.is_at_hand(DEFAULT_EMBEDDER):
                return self._served.start(DEFAULT_EMBEDDER, embeds=True)
            self._stage("fetching", 0, 1)
            if not _hub_answers():
                self._notice = _OFFLINE
                return None
            name = self._served.start(DEFAULT_EMBEDDER, embeds=True)
        except MyriadError as error:
            self._notice = _without_vectors(error)
            return None
        self._notice = f"Fetched the default embedder, {DEFAULT_EMBEDDER}, for search by meaning."
        return name

    def _embed(self, base: KnowledgeBase, name: str, is_required: bool) -> KnowledgeBase:
        former = base.embedder_version
        try:
            self._stage("starting", 0, 1)
            self._served.wait(name)
            while name or base.embedded_passages < base.passages:
                self._stage("embedding", base.embedded_passages, base.passages)
                base, count = self._embed_some(name)
                # Named once, so that two clients cannot take turns to replace each other's vectors.
                name, self._embedded = "", self._embedded + count
        except MyriadError as error:
            if is_required:
                raise type(error)(_without_vectors(error), error.reason) from None
            self._notice = _without_vectors(error)
            return base
        if former and former != base.embedder_version:
            self._notice = f"Made every vector anew: {base.embedder_version} replaced {former}."
        return base

    def _embed_some(self, name: str) -> tuple[KnowledgeBase, int]:
        """A provider's limit on requests, or a full queue, is waited out."""
        call = calls.embed(self._base, self._tenant, name).within(_CALL_S)
        for pause_s in _PAUSES_S:
            try:
                return self._sender.send(call)
            except Overloaded as error:
                if error.reason == "STORAGE_QUOTA":
                    raise
            time.sleep(pause_s)
        return self._sender.send(call)


def _hub_answers() -> bool:
    """Asked once, since a download would retry for half a minute at every add made offline."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        url = hf_hub_url(DEFAULT_EMBEDDER, "config.json")
        get_hf_file_metadata(url, timeout=_HUB_ANSWERS_WITHIN_S)
    except Exception:  # Which errors the hub's HTTP library raises varies by release.
        return False
    return True


def _batches(changes: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """At least one, which creates the base. An uploaded document is not kept waiting."""
    batch, size_bytes = [], 0
    for new in changes:
        batch.append(new)
        size_bytes += CHUNK_BYTES if new.get("is_large") else len(new.get("content", b""))
        if size_bytes >= CHUNK_BYTES or len(batch) == _DOCUMENTS_PER_CALL:
            yield batch
            batch, size_bytes = [], 0
    yield batch


def _about_namesakes(sources: list[str]) -> str:
    if not sources:
        return ""
    return (
        f"Kept {counted(len(sources), 'document')} from another machine, such as {sources[0]}, "
        "and added yours under longer names. Delete theirs if yours replace them."
    )


def _without_vectors(error: MyriadError) -> str:
    return f"The documents are indexed for keywords, and a later add fills in vectors. {error}"
