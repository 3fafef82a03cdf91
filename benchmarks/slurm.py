"""Placing a gang, beside Slurm's `salloc` on the same topology.

Slurm 22.05 has 2,560 emulated nodes in the same tree, and no node daemons. Its figure is a whole
`salloc --no-shell` command, which includes starting that program. Myriad's includes the SDK, gRPC
and a commit that is flushed to the disk. Each side places the same gangs.
"""

import random
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Figure, Inputs, Missing, at_most, measured
from benchmarks.support import slurm_lab
from benchmarks.support.clusters import gang, kunlun
from benchmarks.support.salloc import salloc_times_s
from benchmarks.support.servers import running, start_job

CHIPS, TRAY_CHIPS = 10_240, 4
GANGS = 60


def run(inputs: Inputs) -> Iterator[Figure]:
    if problem := slurm_lab.problem():
        raise Missing(problem)
    rng = random.Random(0)
    trays = [rng.randint(1, 64) for _ in range(inputs.size(GANGS, 2))]
    with running(inputs, kunlun(CHIPS, oversubscription=4)) as (_, client):
        ours_s = median([start_job(client, gang(TRAY_CHIPS * count))[0] for count in trays])
    theirs_s = median(salloc_times_s(trays))
    yield measured("Place a gang of 1–64 trays, median", ours_s, "ms")
    yield measured("Slurm's `salloc`, at the same sizes", theirs_s, "ms")
    yield measured("Myriad's time against Slurm's", ours_s / theirs_s, "×", at_most(0.5))
