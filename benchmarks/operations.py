"""What scrapes and backups cost a full server.

It has 30,720 chips, ten tenants, 960 running and 20,000 pending jobs, and a checkpoint of 1 GB.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from benchmarks.harness import Figure, Inputs, measured, percentile, shown
from benchmarks.support.clusters import TENANTS, gang, kunlun
from benchmarks.support.servers import command_s, cpu_s, running, submit_all, token_of, wall_s
from myriad import Client
from myriad_ops.server.child import ChildServer

CHIPS, JOB_CHIPS, QUEUED_JOBS = 30_720, 32, 20_000
SCRAPES = 100
CHECKPOINT_MB = 1000


def run(inputs: Inputs) -> Iterator[Figure]:
    with running(inputs, kunlun(CHIPS) | {"tenants": TENANTS}) as (server, client):
        jobs = range(inputs.size(CHIPS // JOB_CHIPS + QUEUED_JOBS, 10))
        submit_all(server, [gang(JOB_CHIPS, tenant=f"team{n % 10}") for n in jobs], at_once=64)
        yield scrape(server, client, inputs.size(SCRAPES, 2))
        yield from backup(inputs, server, client)


def scrape(server: ChildServer, client: Client, scrapes: int) -> Figure:
    headers = {"authorization": f"Bearer {token_of(server)}"}
    process = psutil.Process(server.process.pid)
    with httpx.Client(base_url=client.cluster().http_url, headers=headers, trust_env=False) as web:
        before_s = cpu_s(process)
        texts = [web.get("/metrics").raise_for_status().text for _ in range(scrapes)]
        each_s = (cpu_s(process) - before_s) / scrapes
    series = sum(not line.startswith("#") for line in texts[-1].splitlines())
    return measured("The server's CPU time for a scrape", each_s, "ms", detail=f"{series} series")


def backup(inputs: Inputs, server: ChildServer, client: Client) -> Iterator[Figure]:
    (work := server.home.jobs_folder / "work/job-0").mkdir(parents=True)
    with (work / "checkpoint").open("wb") as checkpoint:
        for _ in range(inputs.size(CHECKPOINT_MB, 1)):
            checkpoint.write(os.urandom(10**6))
        os.fsync(checkpoint.fileno())
    before_s = [wall_s(client.submit, gang(JOB_CHIPS)) for _ in range(inputs.size(500, 2))]
    meanwhile_s: list[float] = []
    file = inputs.scratch / "backup.zip"
    with ThreadPoolExecutor(1) as thread:
        saving = thread.submit(command_s, server.home.root, "backup", file)
        while not (meanwhile_s and saving.done()):
            meanwhile_s.append(wall_s(client.submit, gang(JOB_CHIPS)))
    yield measured("`myriad backup`", saving.result(), "s", detail=shown(file.stat().st_size, "MB"))
    yield measured("`myriad restore`", command_s(inputs.scratch / "restored", "restore", file), "s")
    for when, times_s in (("before", before_s), ("during", meanwhile_s)):
        detail = f"p99 {shown(percentile(times_s, 0.99), 'ms')}"
        yield measured(
            f"A submit {when} the backup, median", percentile(times_s, 0.5), "ms", detail=detail
        )
