"""What a seed changes in the workload. Every variant gets the same draws, so they pair up."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from myriad.units import format_duration
from myriad_modelbuilder.whatif.replay.scenario import JobArrival


@dataclass(frozen=True)
class Draws:
    jitter_s: float = 0.0
    block_s: float | None = None

    def arrivals(self, recorded: Sequence[JobArrival], seed: int) -> Sequence[JobArrival]:
        # Seeded with text, so as not to echo the faults that the same seed draws.
        rng = random.Random(f"arrivals {seed}")
        arrivals = _resampled(recorded, self.block_s, rng) if self.block_s else recorded
        if not self.jitter_s:
            return arrivals
        return [
            replace(arrival, at_s=abs(arrival.at_s + rng.uniform(-self.jitter_s, self.jitter_s)))
            for arrival in arrivals
        ]

    def describe(self) -> list[str]:
        """Phrases that complete "Each seed …"."""
        phrases = []
        if self.block_s:
            length = format_duration(self.block_s)
            phrases.append(f"rebuilds the trace from blocks of {length}, drawn with replacement")
        if self.jitter_s:
            phrases.append(f"moves every arrival by up to ±{format_duration(self.jitter_s)}")
        return phrases


def _resampled(
    recorded: Sequence[JobArrival], block_s: float, rng: random.Random
) -> list[JobArrival]:
    """A block bootstrap, which keeps the bursts within a block and loses those longer than one."""
    blocks: defaultdict[int, list[JobArrival]] = defaultdict(list)
    for arrival in recorded:
        blocks[int(arrival.at_s // block_s)].append(arrival)
    count = max(blocks) + 1
    return [
        replace(arrival, at_s=arrival.at_s % block_s + place * block_s)
        for place, drawn in enumerate(rng.choices(range(count), k=count))
        for arrival in blocks[drawn]
    ]
