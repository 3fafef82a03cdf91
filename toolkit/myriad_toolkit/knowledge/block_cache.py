"""Passages in memory, by blocks: an inverted index and a matrix of vectors for each.

FTS5 would keep the index on disk, but it ranks row by row, and takes several times as long as a
search may when a query's words are in most of 100,000 passages.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from myriad_toolkit.knowledge.base_file import BaseFile

Array = NDArray[Any]

CACHE_BYTES = 10**9
# As `terms.POSTING` packs them.
_POSTING = np.dtype([("key", "<u8"), ("count", "<u2")])


class PassageBlock:
    def __init__(self, rows: Sequence[tuple[int, bytes, bytes | None]]) -> None:
        ids, postings, vectors = zip(*rows, strict=True)
        self.ids = np.array(ids)

        packed = np.frombuffer(b"".join(postings), _POSTING)
        sizes = np.array(list(map(len, postings))) // _POSTING.itemsize
        owners = np.repeat(np.arange(len(rows), dtype=np.uint16), sizes)
        self.lengths = np.bincount(owners, packed["count"], len(rows)).astype(np.float32)
        order = np.argsort(packed["key"])
        self._rows, self._counts = owners[order], packed["count"][order]
        self._keys, starts = np.unique(packed["key"][order], return_index=True)
        self._bounds = np.append(starts, len(order)).astype(np.uint32)

        self._embedded = np.flatnonzero(list(map(bool, vectors)))
        self._vectors = np.frombuffer(b"".join(filter(None, vectors)), "<f4")
        self.size_bytes = sum(array.nbytes for array in vars(self).values())

    def postings(self, keys: Array) -> Iterator[tuple[int, Array, Array]]:
        """For each key that occurs: its position in `keys`, its rows, and how often each has it."""
        starts = self._bounds[np.searchsorted(self._keys, keys, "left")]
        ends = self._bounds[np.searchsorted(self._keys, keys, "right")]
        for term in np.flatnonzero(ends > starts).tolist():
            found = slice(starts[term], ends[term])
            yield term, self._rows[found], self._counts[found]

    def similarities(self, vector: Array) -> Array:
        """Minus infinity for a passage that has no vector."""
        found = np.full(len(self.ids), -np.inf, np.float32)
        # A matrix product would wake BLAS's threads, which then spin on the server's cores.
        found[self._embedded] = np.vecdot(self._vectors.reshape(-1, len(vector)), vector)
        return found


class BlockCache:
    """Shared by all bases. The blocks that were searched longest ago make room."""

    def __init__(self, most_bytes: int = CACHE_BYTES) -> None:
        self._lock = threading.Lock()
        # By file and number, each with its stamp.
        self._held = LRUCache[tuple[Path, int], tuple[int, PassageBlock | None]](
            most_bytes, lambda held: held[1].size_bytes if held[1] else 0
        )

    def blocks(self, path: Path, base: BaseFile) -> Iterator[PassageBlock]:
        """As the base's transaction sees them."""
        for number, stamp in base.stamps():
            with self._lock:
                held_stamp, block = self._held.get((path, number), (None, None))
            if held_stamp != stamp:
                block = PassageBlock(rows) if (rows := base.block(number)) else None
                with self._lock, suppress(ValueError):  # It alone is larger than the cache.
                    self._held[path, number] = stamp, block
            if block:
                yield block

    def forget(self, path: Path) -> None:
        with self._lock:
            for key in [key for key in self._held if key[0] == path]:
                del self._held[key]
