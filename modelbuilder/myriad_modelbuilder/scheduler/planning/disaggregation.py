"""Divides a replica's chips between workers that prefill and workers that decode."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad.specs.jobs import Layout as Pins
from myriad.specs.jobs import Prefill
from myriad_hwsim.catalog import System
from myriad_hwsim.inference import (
    ServingEstimate,
    ServingLayout,
    Stage,
    estimate_disaggregated,
    serving_memory,
)
from myriad_hwsim.inference.disaggregation import Workers, most_decoding, per_token, prompts_per_s
from myriad_hwsim.inference.estimate import decode_workers, prefill_workers
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.candidate import PrefillDesign, ServingDesign
from myriad_modelbuilder.scheduler.planning.serving_layouts import serving_layouts
from myriad_modelbuilder.scheduler.planning.workload import ServingTask

# Assumed: prefill is planned to be this busy, since its queue grows steeply above that.
_PREFILL_BUSY = 0.8
_FINALISTS = 24


class _Worker(NamedTuple):
    layout: ServingLayout
    workers: Workers
    requests_per_s: float


class _Division(NamedTuple):
    prefill: _Worker
    prefill_count: int
    decode: _Worker
    decode_count: int

    @property
    def requests_per_s(self) -> float:
        prefilled = self.prefill_count * self.prefill.requests_per_s
        return min(prefilled, self.decode_count * self.decode.requests_per_s)


class Sides(NamedTuple):
    """Where a replica's `chips` are: all in one pool, or each role's in a pool of its own."""

    chips: int
    prefill: Pool
    decode: Pool
    link_bytes_per_s: float = math.inf


def split_designs(
    task: ServingTask, pins: Pins, sides: Sides, usual_tpot_s: float, slow_factor: float
) -> dict[ServingDesign, ServingEstimate]:
    """The likeliest divisions. The job's layout and `attention_dp` are those of decoding."""
    prefills, decodes = (list(_fitting(task, pins, sides, role)) for role in ("prefill", "decode"))
    if not (prefills and decodes):
        return {}
    limit_s = max(usual_tpot_s, slow_factor * min(per_token(it, 1).total_s for it in decodes))
    readers = [_Worker(it.timer.layout, it, _PREFILL_BUSY * prompts_per_s(it)) for it in prefills]
    # One layout of each size is best whatever decodes. A pipeline would delay every first token.
    readers.sort(key=lambda it: (-it.layout.pp, it.requests_per_s))
    by_size = {it.layout.chips: it for it in readers}
    writers = [_Worker(it.timer.layout, it, _replies_per_s(it, limit_s)) for it in decodes]
    divisions = [
        division
        for decode in writers
        for prefill in by_size.values()
        for division in _near_balance(task, prefill, decode, sides)
    ]
    divisions.sort(key=lambda it: -it.requests_per_s)
    # Under a light load the largest capacity need not be the fastest, so all are timed.
    finalists = divisions if task.concurrency else divisions[:_FINALISTS]
    return dict(_timed(task, it, sides.link_bytes_per_s) for it in finalists)


def split_memory_needs(
    task: ServingTask, pins: Pins, chips: int, system: System
) -> Iterator[float]:
    """Bytes on the fullest chip, for each pair of worker sizes at their leanest."""

    def leanest(role: str) -> dict[int, float]:
        needs: dict[int, float] = {}
        load = task.of_prefill() if role == "prefill" else task
        for layout in _worker_layouts(task, pins, chips, system, role):
            needed = serving_memory(load, layout, system).needed_bytes
            needs[layout.chips] = min(needed, needs.get(layout.chips, math.inf))
        return needs

    decodes = leanest("decode")
    for prefill_size, prefill_bytes in leanest("prefill").items():
        for decode_size, decode_bytes in decodes.items():
            if _decode_counts(task, prefill_size, decode_size, chips):
                yield max(prefill_bytes, decode_bytes)


def split_stages(design: ServingDesign, sides: Sequence[Ranks]) -> tuple[Stage, Stage]:
    """In one pool, larger workers take the first ranks."""
    assert design.prefill
    if (side := design.prefill.side) is not None:
        reading, writing = sides[side], sides[1 - side]
        return (
            _stage(design.prefill.layout, reading, reading.chips),
            _stage(design.layout, writing, writing.chips),
        )
    (ranks,) = sides
    prefill, count = design.prefill.layout, design.prefill.workers
    chips = count * prefill.chips
    cut = chips if prefill.chips > design.layout.chips else len(ranks.chips) - chips
    parts = ranks.chips[:cut], ranks.chips[cut:]
    prefill_chips, decode_chips = parts if prefill.chips > design.layout.chips else parts[::-1]
    return _stage(prefill, ranks, prefill_chips), _stage(design.layout, ranks, decode_chips)


def _stage(layout: ServingLayout, ranks: Ranks, held: NDArray[np.int64]) -> Stage:
    """It is timed on its most scattered worker."""
    rows = held.reshape(-1, layout.chips)
    crossings = np.count_nonzero(np.diff(ranks.pool.domain_of(rows)), axis=1)
    return Stage(len(rows), layout, Ranks(ranks.pool, rows[crossings.argmax()], ranks.conditions))


def _worker_layouts(
    task: ServingTask, pins: Pins, chips: int, system: System, role: str
) -> Iterator[ServingLayout]:
    """Of powers of two, and of a whole domain or the size that the job pins."""
    given = task.prefill or Prefill()
    if role == "prefill":
        task, pins = replace(task, attention_dp=given.attention_dp), given.layout
    sizes = {1 << power for power in range(chips.bit_length())}
    sizes |= {system.chips_per_domain, (pins.tp or 1) * (pins.pp or 1)}
    if role == "prefill" and given.chips:
        sizes = {given.chips}
    for size in sorted(size for size in sizes if size < chips):
        yield from serving_layouts(task, size, pins)


def _fitting(task: ServingTask, pins: Pins, sides: Sides, role: str) -> Iterator[Workers]:
    pool, ranks = sides.prefill if role == "prefill" else sides.decode, dict[int, Ranks]()
    build = prefill_workers if role == "prefill" else decode_workers
    for layout in _worker_layouts(task, pins, sides.chips, pool.system, role):
        if layout.chips > pool.chips:
            continue
        if layout.chips not in ranks:
            ranks[layout.chips] = Ranks(pool, range(layout.chips))
        if (workers := build(task, Stage(1, layout, ranks[layout.chips]))).memory.fits:
            yield workers


def _replies_per_s(decode: Workers, limit_s: float) -> float:
    counts = range(1, most_decoding(decode) + 1)
    most = bisect_left(counts, True, key=lambda count: per_token(decode, count).total_s > limit_s)
    return _reply_rate(decode, most) if most else 0.0


def _reply_rate(decode: Workers, requests: int) -> float:
    return requests / (decode.timer.load.output_tokens * per_token(decode, requests).total_s)


def _decode_counts(task: ServingTask, prefill_size: int, decode_size: int, chips: int) -> range:
    """Those that leave whole prefill workers: at least one, or as many as the job pins."""
    if task.prefill and task.prefill.workers:
        count, rest = divmod(chips - task.prefill.workers * prefill_size, decode_size)
        return range(count, count + (count > 0 and not rest))
    stride = prefill_size // math.gcd(prefill_size, decode_size)
    stop = (chips - prefill_size) // decode_size + 1
    whole = (n for n in range(1, stride + 1) if (chips - n * decode_size) % prefill_size == 0)
    return range(next(whole, stop), stop, stride)


def _near_balance(
    task: ServingTask, prefill: _Worker, decode: _Worker, sides: Sides
) -> Iterator[_Division]:
    prefill_size, decode_size, chips = prefill.layout.chips, decode.layout.chips, sides.chips
    counts = _decode_counts(task, prefill_size, decode_size, chips)
    fewest, most = (chips - sides.prefill.chips) / decode_size, sides.decode.chips / decode_size
    counts = counts[bisect_left(counts, fewest) : bisect_right(counts, most)]
    needed_chips = decode_size + prefill_size * decode.requests_per_s / prefill.requests_per_s
    above = bisect_left(counts, chips / needed_chips)
    for count in counts[max(0, above - 1) : above + 1]:
        yield _Division(prefill, (chips - count * decode_size) // prefill_size, decode, count)


def _timed(
    task: ServingTask, division: _Division, link_bytes_per_s: float
) -> tuple[ServingDesign, ServingEstimate]:
    prefill, prefill_count, decode, decode_count = division
    clients = task.concurrency or _clients(division)
    stages = (
        Stage(prefill_count, prefill.layout, prefill.workers.timer.ranks),
        Stage(decode_count, decode.layout, decode.workers.timer.ranks),
    )
    design = ServingDesign(decode.layout, clients, PrefillDesign(prefill.layout, prefill_count))
    return design, estimate_disaggregated(
        replace(task, concurrency=clients), *stages, None, link_bytes_per_s
    )


def _clients(division: _Division) -> int:
    """As many as decode at the division's rate, and one for each lane that prefills."""
    decode, each = division.decode.workers, division.requests_per_s / division.decode_count
    counts = range(1, most_decoding(decode) + 1)
    decoding = bisect_left(counts, True, key=lambda count: _reply_rate(decode, count) > each)
    lanes = division.prefill_count * division.prefill.workers.lanes
    return decoding * division.decode_count + max(1, min(lanes, decoding * division.decode_count))
