"""Splits sections into passages that fit an embedder's window."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from myriad_toolkit.knowledge.sections import Row, Section

# MiniLM reads 256 tokens, and larger models no fewer. The margin is for the estimate's error.
PASSAGE_TOKENS = 232
_HEADING_TOKENS = 60
_CHARACTERS_PER_TOKEN = 10
# The most that each part of a long row repeats: of its first value, a name, or a header.
_REPEATED_TOKENS = 30

# The gateway has no call that counts tokens, so each match stands for one: a word or a piece of a
# long one, two digits, or any other character. On prose and code that is within about a tenth.
_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])[A-Z]?[a-z]{1,9}(?![0-9])|[a-z]{1,3}|[A-Z]{1,2}|[0-9]{1,2}|\S"
)
# From the best to the worst: paragraphs, sentences, lines, clauses, words.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n[ \t]*\n", r"[.!?]\s|[。！？][”』」）]?", r"\n", r"[,;:]\s|[，；、]", r"\s")
]
# A terminal would act on colours and control characters, and SQLite cannot store surrogates.
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Chunk(NamedTuple):
    """A passage. Its `context` is the headings above it, which are searched with it."""

    place: str
    context: str
    text: str


class _Fragment(NamedTuple):
    """Text that fits a passage, and is not cut again."""

    text: str
    # What separates it from the one before.
    separator: str
    # What goes before it when it begins a passage.
    lead: str = ""


def chunk(section: Section) -> Iterator[Chunk]:
    headings = section.headings
    while estimated_tokens(context := _printable("\n".join(headings))) > _HEADING_TOKENS:
        headings = headings[1:] or (headings[0][:_HEADING_TOKENS],)
    place = _printable(section.place)
    tokens = PASSAGE_TOKENS - estimated_tokens(context)
    parts = list(_parts(section, tokens))
    has_rows = any(isinstance(block, Row) for block in section.body)
    for text in _packed(parts, tokens) if has_rows else (part.text for part in parts):
        if any(map(str.isalnum, text)):
            yield Chunk(place, context, text)


def estimated_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def _parts(section: Section, tokens: int) -> Iterator[_Fragment]:
    for is_text, blocks in groupby(section.body, lambda block: isinstance(block, str)):
        if is_text:
            text = _printable("\n\n".join(map(str, blocks)))
            yield from (_Fragment(piece, "\n\n") for piece in _pieces(text, tokens))
        else:
            for number, row in enumerate(block for block in blocks if isinstance(block, Row)):
                first, *others = _row_parts(row, tokens)
                yield from (first._replace(separator="\n" if number else "\n\n"), *others)


def _row_parts(row: Row, tokens: int) -> Iterator[_Fragment]:
    """The whole row if it fits. If not, each part has its column's name and the first value."""
    header = _printable(f"{row.header}\n") if row.header else ""
    if not _fits(header, tokens // 2):
        header = ""
    if _fits(header + row.text, tokens):
        yield _Fragment(_printable(row.text), "\n", header)
        return
    first = _printable(row._replace(fields=row.fields[:1]).text + row.separator)
    lead = first if _fits(first, _REPEATED_TOKENS) else ""
    for number, (name, value) in enumerate(row.fields):
        label = _printable(f"{name}: ") if name else ""
        if not _fits(label, _REPEATED_TOKENS):
            label, value = "", label + value
        before = lead if number else ""
        pieces = _pieces(_printable(value), tokens - estimated_tokens(before + label))
        yield _Fragment(label + next(pieces), row.separator, before)
        yield from (_Fragment(piece, " ", before + label) for piece in pieces)


def _packed(parts: Sequence[_Fragment], tokens: int) -> Iterator[str]:
    """Neighbours together where they fit. As in `_break`, their words decide where to halve."""
    rest = "".join(part.separator + part.text for part in parts[1:])
    text = parts[0].lead + parts[0].text + rest
    if len(parts) == 1 or _fits(text, tokens):
        yield text.strip()
    else:
        middle = range(max(len(parts) // 4, 1), len(parts) * 3 // 4 + 1)
        at = min(middle, key=lambda at: zlib.crc32(parts[at].text[:64].encode()))
        yield from _packed(parts[:at], tokens)
        yield from _packed(parts[at:], tokens)


def _fits(text: str, tokens: int) -> bool:
    return len(text) <= tokens * _CHARACTERS_PER_TOKEN and estimated_tokens(text) <= tokens


def _pieces(text: str, tokens: int) -> Iterator[str]:
    text = text.strip()
    if _fits(text, tokens):
        yield text
    else:
        at = _break(text)
        yield from _pieces(text[:at], tokens)
        yield from _pieces(text[at:], tokens)


def _break(text: str) -> int:
    """The best break in the middle half.

    Among equals the words that follow decide, and not the position. Filling each passage in turn
    would let one new sentence shift all the later ones, which would then be embedded again.
    """
    for pattern in _BREAKS:
        found = pattern.finditer(text, len(text) // 4, len(text) * 3 // 4)
        ends = (match.end() for match in found)
        if at := min(ends, key=lambda at: zlib.crc32(text[at : at + 32].encode()), default=0):
            return at
    return len(text) // 2


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)
