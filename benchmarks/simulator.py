"""How fast the hardware simulator itself runs.

A collective's time includes studying its placement, and is the slowest median of eight systems,
which cover every fabric. A serving estimate's is the slowest of three replicas.
"""

import functools
import random
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.harness import Figure, Inputs, at_most, measured, span
from myriad_hwsim import (
    Communicator,
    Op,
    Pool,
    Ranks,
    ServingLayout,
    ServingLoad,
    builtin_shape,
    estimate_serving,
    load_catalog,
)

CATALOG = load_catalog()
CLUSTER_CHIPS, JOB_CHIPS = 30_720, 10_240
ONE_OF_EACH_FABRIC = (
    *("kunlun-64", "dgx-h100", "cloudmatrix-384", "mi300x", "atlas-950"),
    *("tpu-v7", "helios-ring", "cerebras-cs3"),
)
REPLICAS = (
    ("llama3-70b", "dgx-h100", ServingLayout(tp=4)),
    ("llama3-405b", "mi300x", ServingLayout(tp=8, pp=2)),
    ("deepseek-v3", "gb200-nvl72", ServingLayout(tp=32, ep=32)),
)
# In a new process, so that the imports and the interpreter's memory are counted.
BUILD = f"""
import re, time
began_s = time.perf_counter()
from myriad_hwsim import Communicator, Op, Pool, load_catalog
pool = Pool("all", load_catalog()["kunlun-64"], {CLUSTER_CHIPS})
Communicator(pool, range({CLUSTER_CHIPS})).time(Op.ALL_REDUCE, 2**30)
took_s = time.perf_counter() - began_s
print(took_s, re.search(r"VmHWM:(.+)kB", open("/proc/self/status").read())[1])
"""


def run(inputs: Inputs) -> Iterator[Figure]:
    build_s, peak_kib = map(float, subprocess.check_output([sys.executable, "-c", BUILD]).split())
    yield measured("Import, build 30,720 chips and time a collective", build_s, "s", at_most(1))
    yield measured("Its peak memory", peak_kib * 1024, "MB", at_most(200e6))

    pools = [Pool(name, CATALOG[name], CLUSTER_CHIPS) for name in ONE_OF_EACH_FABRIC]
    pools = pools[: inputs.size(None, 1)]
    ranks = np.arange(JOB_CHIPS)
    layouts = (ranks, ranks.reshape(-1, 8), ranks.reshape(-1, 8).T)
    for what, times_s in (
        ("consecutive", [all_reduce_s(pool, groups) for pool in pools for groups in layouts]),
        ("scattered", [all_reduce_s(pool, scattered(pool)) for pool in pools]),
    ):
        what = f"Time a collective on 10,240 {what} chips"
        yield measured(what, max(times_s), "ms", at_most(0.002), span(times_s, "ms"))
    times_s = [pick_s(pool) for pool in pools]
    yield measured("Pick up to 32 chips in a domain", max(times_s), "µs", None, span(times_s, "µs"))
    times_s = [serving_estimate_s(*replica) for replica in REPLICAS]
    yield measured("A serving estimate", max(times_s), "ms", at_most(0.001), span(times_s, "ms"))


def median_s(work: Callable[[], object], calls: int = 1) -> float:
    return statistics.median(timeit.repeat(work, "gc.enable()", number=calls, repeat=31)) / calls


def scattered(pool: Pool) -> np.ndarray:
    size = pool.system.chips_per_tray
    trays = np.sort(np.random.default_rng(0).choice(pool.trays, JOB_CHIPS // size, replace=False))
    return (trays[:, None] * size + np.arange(size)).reshape(-1, 8).T


def all_reduce_s(pool: Pool, groups: np.ndarray) -> float:
    return median_s(lambda: Communicator(pool, groups).time(Op.ALL_REDUCE, 2**30))


def pick_s(pool: Pool) -> float:
    rng, fabric = random.Random(0), pool.system.fabric
    block = 64 if fabric.slice_sizes else pool.system.chips_per_tray
    free = sum((2**block - 1) << at for at in range(0, fabric.chips, block) if rng.random() < 0.7)
    return max(median_s(functools.partial(fabric.pick, free, n), calls=20) for n in (1, 4, 8, 32))


def serving_estimate_s(model: str, system: str, layout: ServingLayout) -> float:
    load = ServingLoad(builtin_shape(model), 1024, 256, precision="fp8")
    pool = Pool(system, CATALOG[system], 64)
    return median_s(lambda: estimate_serving(load, layout, Ranks(pool, range(layout.chips))))
