"""The terms by which keywords match: stems of words, and Chinese characters alone and in pairs.

Stored bases depend on every rule here, and on Snowball's. A change needs a migration in
`base_file.py` that computes the postings again.
"""

import hashlib
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import PurePosixPath

import snowballstemmer

QUERY_TERMS = 200
# A term's key, and how often a passage has it.
POSTING = struct.Struct("<QH")

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
# With Thai, kana and Hangul, whose words also have no spaces or no fixed ends.
_UNSPACED = f"{_HAN}\u0e00-\u0e7f\u3041-\u30fa\u30fc\uac00-\ud7a3"
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_WRAPPED = re.compile(rf"(?<=[{_UNSPACED}])[ \t]*\n[ \t]*(?=[{_UNSPACED}])")
_HYPHENATED = re.compile(r"\b([^\W_]{1,40})-[ \t]?\n([^\W_]+)")
_INVISIBLE = re.compile("[\u0300-\u036f\xad\u200b-\u200d\ufeff]")
_CHINESE = re.compile(f"[{_HAN}]")
# A character alone says much less than the word that it is in.
_CHARACTER_WEIGHT = 0.3
# BM25 discounts words that documents often have, but "how" and "my" are common only in questions.
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an the this that these those some any such i me my we our you your he his she her it
        its they them their there am is are was were be been being do does did have has had can
        could may might must shall should will would what which who whom whose when where why how
        and or but if so than then as of to in on at by for from with about into s t
        的 了 吗 呢 是 我 什么 怎么 怎样 如何 哪些 请问""",
    )
)


def postings(source: str, context: str, text: str) -> bytes:
    # The file's name counts as keywords, but not in vectors, which then survive a new name.
    text = f"{PurePosixPath(source).stem}.\n{context}.\n{text}"
    # Nothing tells "self-service" from "hand-book" at a line's end, so both readings count.
    text += "".join(f" {start}{end}" for start, end in _HYPHENATED.findall(text))
    counts = Counter(_key(term) for term, _ in _terms(text))
    return b"".join(POSTING.pack(key, min(count, 0xFFFF)) for key, count in counts.items())


def query_weights(query: str) -> dict[int, float]:
    """By key. Function words count only in a query that has no others, or as in "IT desk"."""
    terms: dict[str, float] = {}
    for term, weight in sorted(_terms(query), key=lambda each: -each[1]):
        terms.setdefault(term, weight)
    capitals = [] if query.isupper() else re.findall(r"[A-Z]{2,}", query)
    idle = _FUNCTION_WORDS - set(map(str.lower, capitals))
    if any(weight == 1 and term not in idle for term, weight in terms.items()):
        terms = {term: weight for term, weight in terms.items() if term not in idle}
    return {_key(term): weight for term, weight in islice(terms.items(), QUERY_TERMS)}


def has_chinese(text: str) -> bool:
    return bool(_CHINESE.search(text))


def _terms(text: str) -> Iterator[tuple[str, float]]:
    if not text.isascii():
        bare = _INVISIBLE.sub("", unicodedata.normalize("NFKD", text))
        text = _WRAPPED.sub("", unicodedata.normalize("NFC", bare))
    for unspaced, word in _RUN.findall(text.casefold()):
        if len(unspaced) < 2:
            yield word or unspaced, 1.0
        else:
            yield from ((character, _CHARACTER_WEIGHT) for character in unspaced)
            yield from ((unspaced[at : at + 2], 1.0) for at in range(len(unspaced) - 1))


@lru_cache(maxsize=100_000)
def _key(term: str) -> int:
    """With 64 bits, no base needs a table of its terms."""
    # Stemmed, "its" would match "IT".
    if 2 < len(term) < 40 and term.isascii() and term.isalpha() and term not in _FUNCTION_WORDS:
        # A stemmer has state, so threads cannot share one.
        term = snowballstemmer.stemmer("english").stemWord(term)
    return int.from_bytes(hashlib.blake2b(term.encode(), digest_size=8).digest())
