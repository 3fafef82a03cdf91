"""The live server's speed and memory.

It has `kunlun-64` chips and 16 tray actors. A job's time is from the SDK's call until its lease is
stored. The actors share the server's cores, and on two cores cost it about a third of its submits a
second.
"""

import random
import statistics
from collections.abc import Iterator

import psutil

from benchmarks.harness import Figure, Inputs, at_least, at_most, measured, percentile, shown
from benchmarks.support.clusters import TENANTS, Fields, gang, kunlun
from benchmarks.support.servers import running, start_job, submit_all, wait_until, wall_s
from myriad import Client
from myriad_ops.server.child import ChildServer

CHIPS, MORE_CHIPS, MOST_CHIPS = 10_240, 30_720, 102_400
MODELS = [("llama3-70b", 512), ("llama3-405b", 1024), ("qwen3-235b-a22b", 512), ("llama3-8b", 64)]
MODEL_JOBS = 200
QUEUED_JOBS = 21_000


def run(inputs: Inputs) -> Iterator[Figure]:
    with running(inputs, kunlun(CHIPS, oversubscription=4)) as (server, client):
        yield burst(inputs, server, client)
        yield model_jobs(inputs, client, CHIPS, most_s=0.25)
        yield preemption(inputs, server, client)
    with running(inputs, kunlun(CHIPS) | {"tenants": TENANTS}) as (server, client):
        yield from deep_queue(inputs, server, client)
        yield memory("Memory with that queue", server)
    with running(inputs, kunlun(MORE_CHIPS, oversubscription=4)) as (server, client):
        yield model_jobs(inputs, client, MORE_CHIPS, most_s=1)
        yield memory("Memory with 30,720 chips", server)
    with running(inputs, kunlun(MOST_CHIPS, oversubscription=4)) as (server, client):
        yield model_jobs(inputs, client, MOST_CHIPS, most_s=0.25)


def memory(what: str, server: ChildServer) -> Figure:
    """The server and its solver processes, without Ray's."""
    root = psutil.Process(server.process.pid)
    solvers = [child for child in root.children(True) if child.cmdline() == root.cmdline()]
    total_bytes = sum(process.memory_info().rss for process in [root, *solvers])
    return measured(what, total_bytes, "MB", at_most(1e9), f"{1 + len(solvers)} processes")


def cancel_running(client: Client) -> None:
    for job in client.jobs(state="running"):
        client.cancel(job.id)


def burst(inputs: Inputs, server: ChildServer, client: Client) -> Figure:
    count = inputs.size(500, 5)
    submit_all(server, [gang(1)] * count, at_once=8)
    took_s = wall_s(wait_until, lambda: client.cluster().jobs_running >= count)
    cancel_running(client)
    return measured("500 one-chip jobs all run, after the last submit", took_s, "ms", at_most(2))


def model_jobs(inputs: Inputs, client: Client, chips: int, most_s: float) -> Figure:
    """Each is placed on a cluster that earlier ones have left about four fifths full."""
    rng = random.Random(0)
    base: Fields = {"kind": "train", "seq_len": 8192, "steps": 10**6}
    specs: list[Fields] = [
        base | {"model": m, "chips": n, "global_batch": 2 * n} for m, n in MODELS
    ]
    specs.append(base | {"model": "llama3-405b", "chips": chips // 5, "global_batch": 2048})
    specs = inputs.size(specs, specs[3:4])
    for spec in specs:
        client.submit(spec, validate_only=True)
    held: dict[str, int] = {}
    times_s = []
    for _ in range(inputs.size(MODEL_JOBS, 2)):
        spec = rng.choice(specs)
        while sum(held.values()) + spec["chips"] > 0.9 * chips:
            held.pop(client.cancel(rng.choice(list(held))).id)
        time_s, job_id = start_job(client, spec)
        held[job_id] = spec["chips"]
        times_s.append(time_s)
    cancel_running(client)
    what = f"Plan and place a model seen before on {chips:,} chips, p99"
    detail = f"median {shown(statistics.median(times_s), 'ms')}"
    return measured(what, percentile(times_s, 0.99), "ms", at_most(most_s), detail)


def preemption(inputs: Inputs, server: ChildServer, client: Client) -> Figure:
    rng, victims = random.Random(0), list[Fields]()
    sizes = inputs.size([1, 2, 4, 8, 8, 16, 32], [1024])
    while (left := CHIPS - sum(victim["chips"] for victim in victims)) > 0:
        chips = min(rng.choice(sizes), left & -left if left < 64 else left)
        victims.append(gang(chips, checkpoint_interval=rng.randint(5, 60)))
    submit_all(server, sorted(victims, key=lambda victim: -victim["chips"]), at_once=8)
    time_s, _ = start_job(client, gang(4096, segment=64, priority=1))
    detail = f"among {len(victims):,} jobs"
    return measured("Preempt, and start 4,096 chips", time_s, "ms", at_most(1), detail)


def deep_queue(inputs: Inputs, server: ChildServer, client: Client) -> Iterator[Figure]:
    rng = random.Random(0)

    def jobs(count: int) -> list[Fields]:
        sizes = [1, 1, 2, 4, 8, 8, 16, 32, 64, 256, 1024]
        return [
            gang(
                rng.choice(sizes),
                tenant=rng.choice(TENANTS)["name"],
                duration=rng.randint(600, 86400),
            )
            for _ in range(count)
        ]

    queued, submits, others = inputs.size((QUEUED_JOBS, 2000, 500), (20, 4, 4))
    per_s = queued / wall_s(submit_all, server, jobs(queued), 16)
    yield measured("Submits a second, 16 in flight, up to 21,000 jobs", per_s, "", at_least(500))
    detail = f"{client.cluster().jobs_waiting:,} queued"
    latencies_s = {"Submit": submit_all(server, jobs(submits), at_once=4)}
    for name, call in (("Get", client.job), ("Cancel", client.cancel)):
        numbers = rng.sample(range(1, queued), others)
        latencies_s[name] = [wall_s(call, f"job-{number}") for number in numbers]
    for name, times_s in latencies_s.items():
        what = f"{name} with a deep queue, p99"
        yield measured(what, percentile(times_s, 0.99), "ms", at_most(0.05), detail)
