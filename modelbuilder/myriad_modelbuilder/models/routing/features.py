"""What a predictor sees of a prompt: hashed words, runs of characters, and its size.

Runs of characters need no spaces, so they serve for Chinese or code as words do for English.
Saved routes depend on every constant here: change one, and raise the format's version.
"""

import math
import re
import unicodedata
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint32]
Floats = NDArray[np.float64]

# A prompt's ends hold its instructions and its question, and reading only them bounds the time.
_END_CHARACTERS = 1500
_LONGEST_RUN = 4
_TOKEN = re.compile(r"\w+|[^\w\s]")
_NUMBER = re.compile(r"\d+")
_MULTIPLIER = np.uint32(0x9E3779B1)
# A key's top bit tells words from runs, so that each kind gets an equal say.
_KIND_SHIFT = 31
_DOUBLINGS = np.arange(16)
_SIZE_WEIGHT = 0.3
_SIZE_FEATURES = 2 * len(_DOUBLINGS)


@dataclass(frozen=True, slots=True)
class Terms:
    """A prompt's distinct terms in order of key, how often each occurs, and its size features."""

    keys: Keys
    counts: NDArray[np.uint16]
    size: Floats


def terms_of(prompt: str) -> Terms:
    ends = prompt
    if len(prompt) > 2 * _END_CHARACTERS:
        ends = f"{prompt[:_END_CHARACTERS]}\n{prompt[-_END_CHARACTERS:]}"
    # Normalising can lengthen text eighteen-fold.
    text = " ".join(unicodedata.normalize("NFKC", ends).lower().split())[: 3 * _END_CHARACTERS]
    tokens = [zlib.crc32(token.encode(errors="replace")) for token in _TOKEN.findall(text)]
    words = _runs(np.array(tokens, np.uint32), longest=2)
    runs = _runs(np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32), _LONGEST_RUN)
    marked = np.concatenate([words >> 1, runs >> 1 | 1 << _KIND_SHIFT], dtype=np.uint32)
    keys, counts = np.unique(marked, return_counts=True)
    size = [_doublings(len(prompt.strip())), _doublings(len(_NUMBER.findall(text)))]
    return Terms(keys, counts.astype(np.uint16), np.concatenate(size))


@dataclass(frozen=True, slots=True)
class KnownTerms:
    """The terms that a predictor knows, in order of key, and how rare each is (its IDF)."""

    keys: Keys
    rarity: Floats

    @property
    def width(self) -> int:
        return len(self.keys) + _SIZE_FEATURES

    def vector(self, terms: Terms) -> tuple[NDArray[np.intp], Floats]:
        """The columns and values of a sparse TF-IDF vector, followed by the size features."""
        places = np.searchsorted(self.keys, terms.keys)
        known = places < len(self.keys)
        known[known] = self.keys[places[known]] == terms.keys[known]
        places, kinds = places[known], terms.keys[known] >> _KIND_SHIFT
        values = (1 + np.log(terms.counts[known], dtype=float)) * self.rarity[places]
        values /= np.sqrt(2 * np.bincount(kinds, values**2))[kinds]
        return (
            np.concatenate([places, np.arange(len(self.keys), self.width)]),
            np.concatenate([values, terms.size]),
        )


def familiarity(terms: Terms, columns: int) -> float:
    """The share of a prompt's terms that are known, given how many columns its vector has."""
    return (columns - _SIZE_FEATURES) / max(1, len(terms.keys))


def _runs(symbols: Keys, longest: int) -> Keys:
    """A hash of every run of up to `longest` symbols."""
    hashes = [symbols * _MULTIPLIER]
    for length in range(1, longest):
        shorter = hashes[-1][:-1]
        hashes.append(((shorter ^ shorter >> 15) + symbols[length:]) * _MULTIPLIER)
    return np.concatenate(hashes)


def _doublings(count: int) -> Floats:
    """Ramps that fill one after another as the count doubles, so that like sizes share weights."""
    filled: Floats = np.clip(math.log2(1 + count) - _DOUBLINGS, 0, 1)
    return _SIZE_WEIGHT * filled
