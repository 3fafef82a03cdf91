"""The processor time and memory that importing a million jobs takes.

It is a whole `myriad import jobs` command, on a made-up `sacct` dump.
"""

import resource
from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.samples import sacct_dump
from benchmarks.support.servers import command_s

ROWS = 1_000_000


def run(inputs: Inputs) -> Iterator[Figure]:
    dump, trace = inputs.scratch / "sacct.txt", inputs.scratch / "trace.csv"
    with dump.open("w") as file:
        file.writelines(sacct_dump(inputs.size(ROWS, 100)))
    command_s(inputs.scratch / "home", "import", "jobs", dump, "--out", trace)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    took_s, peak_bytes = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024
    with trace.open() as file:
        detail = f"{sum(1 for _ in file) - 1:,} jobs from {shown(dump.stat().st_size, 'MB')}"
    yield measured("Import a million rows, with `--out`", took_s, "s", at_most(60), detail)
    yield measured("Its peak memory", peak_bytes, "MB", at_most(1e9))
