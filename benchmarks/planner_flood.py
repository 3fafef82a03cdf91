"""One tenant's small jobs while another floods the planner.

One tenant makes forty dry runs at once, each of Llama 3 405B on 4,096 chips of two pools at a
different batch. Another submits Llama 3 8B on 64 chips, at five batches.
"""

import asyncio
import time
from collections.abc import Iterator
from statistics import median

import psutil

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.servers import cpu_s, running, token_of
from myriad import AsyncClient

DRY_RUNS = 40
CLUSTER = {
    "pools": [
        {"name": "a", "system": "kunlun-64", "chips": 4096},
        {"name": "b", "system": "dgx-h100", "chips": 4096},
    ],
    "tenants": [{"name": "flood"}, {"name": "other"}],
}
TRAIN = {"kind": "train", "seq_len": 8192, "steps": 1000}
LARGE = TRAIN | {"tenant": "flood", "model": "llama3-405b", "chips": 4096, "pools": ["a", "b"]}
SMALL = TRAIN | {"tenant": "other", "model": "llama3-8b", "chips": 64}
SMALL_BATCHES = (64, 96, 128, 192, 256)


def run(inputs: Inputs) -> Iterator[Figure]:
    with running(inputs, CLUSTER) as (server, _):
        times_s = asyncio.run(flood(server.home.address_file.read_text(), token_of(server)))
        what = f"Submit a small unseen job, beside another tenant's {DRY_RUNS} dry runs"
        detail = f"the slowest of {len(times_s)}; median {shown(median(times_s), 's')}"
        yield measured(what, max(times_s), "s", at_most(2), detail)
        time.sleep(1)
        root = psutil.Process(server.process.pid)
        solvers = [it for it in root.children(recursive=True) if it.cmdline() == root.cmdline()]
        before_s = sum(map(cpu_s, solvers))
        time.sleep(3)
        what = "Solvers' processor time, from 1 to 4 s after those callers hang up"
        yield measured(what, sum(map(cpu_s, solvers)) - before_s, "s")


async def flood(address: str, token: str) -> list[float]:
    async with AsyncClient(address, token) as flooder, AsyncClient(address, token) as other:
        specs = (LARGE | {"global_batch": 1024 + 32 * n} for n in range(DRY_RUNS))
        calls = [asyncio.create_task(flooder.submit(spec, validate_only=True)) for spec in specs]
        times_s = []
        for batch in SMALL_BATCHES:
            await asyncio.sleep(1)
            began_s = time.perf_counter()
            job = await other.submit(SMALL | {"global_batch": batch})
            times_s.append(time.perf_counter() - began_s)
            assert not job.state.ended, job.reason
        assert sum(call.cancel() for call in calls), "the flood ended first"
        await asyncio.gather(*calls, return_exceptions=True)
    return times_s
