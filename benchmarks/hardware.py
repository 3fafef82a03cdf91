"""How fast the hardware simulator itself runs: `python -m benchmarks.hardware`."""

import json
import random
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

CLUSTER_CHIPS = 30_720
JOB_CHIPS = 10_240
ONE_OF_EACH_FABRIC = (
    *("kunlun-64", "dgx-h100", "cloudmatrix-384", "mi300x", "atlas-950"),
    *("tpu-v7", "helios-ring", "cerebras-cs3"),
)


def build_cluster() -> None:
    """Runs in a new process, so that the imports and the interpreter are counted."""
    start = time.perf_counter()
    from myriad_hwsim import Communicator, Op, Pool, load_catalog

    pool = Pool("all", load_catalog()["kunlun-64"], CLUSTER_CHIPS)
    Communicator(pool, range(CLUSTER_CHIPS)).time(Op.ALL_REDUCE, 2**30)
    figures = [(time.perf_counter() - start, _peak_mb())]
    pool.graph()
    print(json.dumps([*figures, (time.perf_counter() - start, _peak_mb())]))


def report_build() -> None:
    code = "from benchmarks.hardware import build_cluster; build_cluster()"
    built, graphed = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    print(f"{CLUSTER_CHIPS:,} kunlun-64 chips in a new process (measured on this host)")
    print(f"  import, build, first collective  {built[0]:.2f} s {built[1]:4.0f} MB", end="")
    print("   target: under 1 s and 200 MB")
    print(f"  and a graph of every link        {graphed[0]:.2f} s {graphed[1]:4.0f} MB\n")


def report_system(name: str) -> None:
    import numpy as np

    from myriad_hwsim import Communicator, Op, Pool, load_catalog

    pool = Pool(name, load_catalog()[name], CLUSTER_CHIPS)
    tray, fabric = pool.system.chips_per_tray, pool.system.fabric
    ranks = np.arange(JOB_CHIPS)
    trays = np.sort(np.random.default_rng(0).choice(pool.trays, JOB_CHIPS // tray, replace=False))
    scattered = (trays[:, None] * tray + np.arange(tray)).ravel()
    placements = (ranks, ranks.reshape(-1, 8), ranks.reshape(-1, 8).T, scattered.reshape(-1, 8).T)
    first_s = [
        _median_s(lambda groups=groups: Communicator(pool, groups).time(Op.ALL_REDUCE, 2**30))
        for groups in placements
    ]
    communicator = Communicator(pool, ranks)
    again_s = _median_s(lambda: communicator.time_s(Op.ALL_REDUCE, 2**30), calls=200)

    rng = random.Random(0)
    block = 64 if fabric.slice_sizes else tray
    free = sum((2**block - 1) << at for at in range(0, fabric.chips, block) if rng.random() < 0.7)
    pick_s = max(_median_s(lambda n=n: fabric.pick(free, n), calls=20) for n in (1, 4, 8, 32))
    firsts = "".join(f"{seconds * 1e3:10.2f} ms" for seconds in first_s)
    print(f"{name:16}{firsts}{again_s * 1e6:6.1f} µs{pick_s * 1e6:5.0f} µs")


def main() -> None:
    report_build()
    print(f"Studying {JOB_CHIPS:,} chips and timing an all-reduce; target: under 2 ms")
    headings = ("one group", "1,280 groups", "8 groups", "scattered")
    print(f"{'':16}{''.join(f'{heading:>13}' for heading in headings)}{'again':>9}{'pick':>8}")
    for name in ONE_OF_EACH_FABRIC:
        report_system(name)


def _median_s(work: Callable[[], object], calls: int = 1) -> float:
    samples = []
    for _ in range(31):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        samples.append((time.perf_counter() - start) / calls)
    return statistics.median(samples)


def _peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


if __name__ == "__main__":
    main()
