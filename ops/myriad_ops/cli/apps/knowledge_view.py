"""How `myriad knowledge` prints."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from myriad.units import format_bytes
from myriad_ops.cli.output import console, note, print_fields, print_table

if TYPE_CHECKING:
    from myriad.knowledge import Document, Indexed, KnowledgeBase, Passage

_NOTE_EVERY_S = 5.0
_NAMES_SHOWN = 5
_STAGES = {
    "fetching": "Fetching the default embedder, all-MiniLM-L6-v2 (90 MB), from the Hugging Face "
    "hub. --no-vectors does without it.",
    "reading": "Reading documents: {done:,} of {total:,}",
    "starting": "Waiting for the embedder to load",
    "embedding": "Embedding passages: {done:,} of {total:,}",
}


class StageNotes:
    """Says how far an add has come: at each new stage, and every few seconds within one."""

    def __init__(self) -> None:
        self._stage, self._noted_s = "reading", time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        is_due = (
            stage not in (self._stage, "reading")
            or time.monotonic() > self._noted_s + _NOTE_EVERY_S
        )
        if is_due and done < total:
            note(_STAGES[stage].format(done=done, total=total))
            self._stage, self._noted_s = stage, time.monotonic()


def note_troubles(indexed: "Indexed") -> None:
    for skipped in indexed.skipped:
        note(f"Skipped {skipped.source}. {skipped.problem}")
    for partial in indexed.partly_read:
        note(f"Read only part of {partial.source}. {partial.problem}")
    for encoding in sorted(set(indexed.encodings.values())):
        sources = [source for source, each in indexed.encodings.items() if each == encoding]
        note(f"Not Unicode, and read as {encoding}: {some(sources)}. If wrong, give --encoding.")
    if indexed.ignored:
        note(f"In no known format, and left out: {some(indexed.ignored)}.")
    if indexed.notice:
        note(indexed.notice)


def warn_of_apps(deleted: "KnowledgeBase") -> None:
    if deleted.apps:
        note(
            f"warning: these apps search {deleted.name}, and fail until it is added again: "
            f"{', '.join(deleted.apps)}."
        )


def print_indexed(indexed: "Indexed") -> None:
    outcomes = ("added", "updated", "unchanged", "deleted", "skipped")
    counts = {outcome: len(getattr(indexed, outcome)) for outcome in outcomes}
    done = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    print_fields([*_fields(indexed.base), ("this time", done), ("deleted", some(indexed.deleted))])


def print_passages(passages: Sequence["Passage"]) -> None:
    if not passages:
        console().print("Nothing matches.")
        return
    rows = ([f"{p.score:.3f}", f"{p.source}\n{p.place}".strip(), f"{p.text}\n"] for p in passages)
    print_table([">score", "source", "text"], rows)


def print_bases(bases: Sequence["KnowledgeBase"]) -> None:
    if not bases:
        console().print("No knowledge bases. Start with `myriad knowledge add BASE FOLDER`.")
        return
    rows = (
        [b.name, f"{b.documents:,}", f"{b.passages:,}", format_bytes(b.size_bytes), _vectors(b)]
        for b in bases
    )
    print_table(["name", ">documents", ">passages", ">size", "vectors"], rows)


def print_base(base: "KnowledgeBase", documents: Sequence["Document"]) -> None:
    print_fields(
        [*_fields(base), ("size", format_bytes(base.size_bytes)), ("apps", ", ".join(base.apps))]
    )
    console().print()
    rows = (
        [
            each.source,
            format_bytes(each.size_bytes),
            f"{each.passages:,}",
            _remarks(each),
        ]
        for each in sorted(documents, key=lambda each: each.source)
    )
    print_table(["source", ">size", ">passages", "notes"], rows)


def some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _remarks(document: "Document") -> str:
    if document.problem:
        return document.problem + " Its earlier version is searched." * bool(document.passages)
    remarks = (
        document.notice,
        document.encoding and f"Read as {document.encoding}.",
        document.outdated and "An earlier release read it. The next add reads it again.",
    )
    return " ".join(remark for remark in remarks if remark)


def _fields(base: "KnowledgeBase") -> list[tuple[str, object]]:
    return [
        ("base", base.name),
        ("documents", f"{base.documents:,}"),
        ("passages", f"{base.passages:,}"),
        ("vectors", _vectors(base)),
    ]


def _vectors(base: "KnowledgeBase") -> str:
    if base.problem or not base.embedder:
        return base.problem or "none"
    lacking = base.passages - base.embedded_passages
    return base.embedder_version + (f", with {lacking:,} to go" if lacking else "")
