"""Reads a checked data set, and chooses the rows to evaluate on."""

import hashlib
import heapq
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from myriad_modelbuilder.models.registry.versions import ResolvedDataset

FEWEST_ROWS_TO_SPLIT = 10
_HELD_OUT_SHARE = 0.1
_MOST_EVAL_ROWS = 500


@dataclass(frozen=True, slots=True)
class DataRow:
    # For messages, such as `tickets@2, row 7`.
    place: str
    messages: list[dict[str, Any]]

    @property
    def lot(self) -> bytes:
        """A random draw that rows with the same question share, in every run and version."""
        question = json.dumps(self.messages[:-1], sort_keys=True)
        return hashlib.blake2b(question.encode(), digest_size=8).digest()


def split(
    data: ResolvedDataset, eval_data: ResolvedDataset | None
) -> tuple[Iterator[DataRow], list[DataRow]]:
    """The rows to train on, and those to evaluate on in an order that is fair to cut short."""
    if eval_data:
        return _read(data), heapq.nsmallest(_MOST_EVAL_ROWS, _read(eval_data), lambda r: r.lot)
    lots = {row.lot for row in _read(data)}
    count = min(round(_HELD_OUT_SHARE * len(lots)), _MOST_EVAL_ROWS)
    drawn = set(heapq.nsmallest(count if len(lots) >= FEWEST_ROWS_TO_SPLIT else 0, lots))
    held = {row.lot: row for row in _read(data) if row.lot in drawn}
    return (row for row in _read(data) if row.lot not in held), [held[n] for n in sorted(held)]


def _read(data: ResolvedDataset) -> Iterator[DataRow]:
    with data.path.open("rb") as file:
        for number, line in enumerate(file, 1):
            yield DataRow(f"{data.reference}, row {number:,}", json.loads(line)["messages"])
