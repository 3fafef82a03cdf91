"""The live server's speed, measured on this host: `python -m benchmarks.server`."""

import asyncio
import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import kunlun, ms, percentile, report
from benchmarks.slurm import salloc_times_s
from myriad import AsyncClient, Client
from myriad_ops.server.child import ChildServer

TRAY_CHIPS = 4
TENANTS = [{"name": f"team{n}", "quota": 1024} for n in range(10)]
MODELS = [("llama3-70b", 512), ("llama3-405b", 1024), ("qwen3-235b-a22b", 512), ("llama3-8b", 64)]


@contextmanager
def running(cluster: dict[str, Any]) -> Iterator[tuple[ChildServer, Client]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cluster.json")
        file.write_text(json.dumps(cluster))
        with ChildServer(Path(folder), f"--cluster={file}") as server, server.client() as client:
            client.cluster()
            yield server, client


def gang(chips: int, **fields: Any) -> dict[str, Any]:
    return {"kind": "gang", "chips": chips, "duration": "30d", **fields}


def time_to_start_s(client: Client, spec: dict[str, Any]) -> tuple[float, str]:
    """From the SDK call until the lease is stored."""
    start = time.perf_counter()
    job = client.submit(spec)
    if job.state != "running":
        next(event for event in client.watch(job.id) if event.type == "started")
    return time.perf_counter() - start, job.id


def submit_all(server: ChildServer, specs: list[dict[str, Any]], at_once: int) -> list[float]:
    """Each call's latency, with `at_once` calls in flight."""

    async def main() -> list[float]:
        address, token = server.home.address_file.read_text(), server.home.token_file.read_text()
        todo, latencies_s = iter(specs), []
        async with AsyncClient(address, token) as client:

            async def work() -> None:
                for spec in todo:
                    start = time.perf_counter()
                    await client.submit(spec)
                    latencies_s.append(time.perf_counter() - start)

            await asyncio.gather(*(work() for _ in range(at_once)))
        return latencies_s

    return asyncio.run(main())


def memory_mb(server: ChildServer) -> float:
    """The server and its two solver processes, without Ray's."""
    root = psutil.Process(server.process.pid)
    solvers = [child for child in root.children() if "spawn_main" in " ".join(child.cmdline())]
    return sum(process.memory_info().rss for process in [root, *solvers]) / 1e6


def cancel_running(client: Client) -> None:
    for job in client.jobs(state="running"):
        client.cancel(job.id)


def against_slurm(client: Client) -> None:
    rng = random.Random(0)
    trays = [rng.randint(1, 64) for _ in range(60)]
    ours_s = [time_to_start_s(client, gang(TRAY_CHIPS * count))[0] for count in trays]
    cancel_running(client)
    theirs_s = salloc_times_s(trays)
    report("place a gang of 1–64 trays, median", ms(statistics.median(ours_s)), "below Slurm")
    theirs = ms(statistics.median(theirs_s)) if theirs_s else "not installed"
    report("  Slurm's whole `salloc --no-shell` command, same sizes", theirs)


def model_jobs(client: Client, chips: int, target: str) -> None:
    """Each is placed on a cluster that earlier ones have left about four fifths full."""
    rng = random.Random(0)
    base = {"kind": "train", "seq_len": 8192, "steps": 10**6}
    specs = [base | {"model": m, "chips": n, "global_batch": 2 * n} for m, n in MODELS]
    specs.append(base | {"model": "llama3-405b", "chips": chips // 5, "global_batch": 2048})
    for spec in specs:
        client.submit(spec, validate_only=True)
    held, times_s = {}, []
    for _ in range(200):
        spec = rng.choice(specs)
        while sum(held.values()) + spec["chips"] > 0.9 * chips:
            held.pop(client.cancel(rng.choice(list(held))).id)
        time_s, job_id = time_to_start_s(client, spec)
        held[job_id] = spec["chips"]
        times_s.append(time_s)
    cancel_running(client)
    report("plan and place a model seen before, median", ms(statistics.median(times_s)))
    report("  p99", ms(percentile(times_s, 0.99)), target)


def burst(server: ChildServer, client: Client) -> None:
    submit_all(server, [gang(1)] * 500, at_once=8)
    last_submit = time.perf_counter()
    while client.cluster().jobs_running < 500:
        time.sleep(0.005)
    report(
        "500 one-chip jobs all run, after the last submit",
        ms(time.perf_counter() - last_submit),
        "2 s",
    )
    cancel_running(client)


def preemption(server: ChildServer, client: Client) -> None:
    rng, victims = random.Random(0), []
    while (left := 10_240 - sum(victim["chips"] for victim in victims)) > 0:
        chips = min(rng.choice([1, 2, 4, 8, 8, 16, 32]), left & -left if left < 64 else left)
        victims.append(gang(chips, checkpoint_interval=rng.randint(5, 60)))
    submit_all(server, sorted(victims, key=lambda victim: -victim["chips"]), at_once=8)
    time_s, _ = time_to_start_s(client, gang(4096, segment=64, priority=1))
    report(f"preempt among {len(victims):,} jobs and start 4,096 chips", ms(time_s), "1 s")


def deep_queue(server: ChildServer, client: Client) -> None:
    rng = random.Random(0)

    def jobs(count: int) -> list[dict[str, Any]]:
        sizes = [1, 1, 2, 4, 8, 8, 16, 32, 64, 256, 1024]
        return [
            gang(
                rng.choice(sizes),
                tenant=rng.choice(TENANTS)["name"],
                duration=rng.randint(600, 86400),
            )
            for _ in range(count)
        ]

    start = time.perf_counter()
    submit_all(server, jobs(21_000), at_once=16)
    report(
        "submits a second, 16 in flight", f"{21_000 / (time.perf_counter() - start):,.0f}", "500"
    )
    queued = client.cluster().jobs_waiting
    submits_s = submit_all(server, jobs(2000), at_once=4)
    report(f"submit with {queued:,} queued, p99", ms(percentile(submits_s, 0.99)), "50 ms")
    for name, call in (("get", client.job), ("cancel", client.cancel)):
        times_s = []
        for number in rng.sample(range(1, 21_000), 500):
            start = time.perf_counter()
            call(f"job-{number}")
            times_s.append(time.perf_counter() - start)
        report(f"  {name}, p99", ms(percentile(times_s, 0.99)), "50 ms")
    report("memory, Ray aside", f"{memory_mb(server):,.0f} MB", "1 GB")


def main() -> None:
    print("10,240 kunlun-64 chips, 16 tray actors (measured on this host)")
    with running(kunlun(10_240, oversubscription=4)) as (server, client):
        against_slurm(client)
        burst(server, client)
        model_jobs(client, 10_240, "250 ms")
        preemption(server, client)
    with running(kunlun(10_240) | {"tenants": TENANTS}) as (server, client):
        deep_queue(server, client)
    print("30,720 chips")
    with running(kunlun(30_720, oversubscription=4)) as (server, client):
        model_jobs(client, 30_720, "1 s")
        report("memory, Ray aside", f"{memory_mb(server):,.0f} MB", "1 GB")


if __name__ == "__main__":
    main()
