"""Cuts sections into passages that fit an embedder's window."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from myriad_toolkit.knowledge.sections import Section

# MiniLM reads 256 tokens, and larger models no fewer. The margin is for the estimate's error.
PASSAGE_TOKENS = 232
_HEADING_TOKENS = 60
_CHARACTERS_PER_TOKEN = 10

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


class Cut(NamedTuple):
    """A passage. Its `context` is the headings above it, which are searched with it."""

    place: str
    context: str
    text: str


def cut(section: Section) -> Iterator[Cut]:
    headings = section.headings
    while estimated_tokens(context := _printable("\n".join(headings))) > _HEADING_TOKENS:
        headings = headings[1:] or (headings[0][:_HEADING_TOKENS],)
    place = _printable(section.place)
    for text in _pieces(_printable(section.text), PASSAGE_TOKENS - estimated_tokens(context)):
        if any(map(str.isalnum, text)):
            yield Cut(place, context, text)


def estimated_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def _pieces(text: str, tokens: int) -> Iterator[str]:
    text = text.strip()
    if len(text) <= tokens * _CHARACTERS_PER_TOKEN and estimated_tokens(text) <= tokens:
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
