"""Kills a busy server again and again, and looks for what was lost.

It gets `kill -9` 50 times, while four clients submit and cancel.
"""

import json
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from benchmarks.harness import Figure, Inputs, at_most, measured
from benchmarks.support.clusters import kunlun
from myriad import Client, Job, Unavailable
from myriad_ops.server.child import ChildServer

ROUNDS, CLIENTS, TRAY_CHIPS = 50, 4, 4


def run(inputs: Inputs) -> Iterator[Figure]:
    rng, submitted, cancelled = random.Random(0), set[str](), set[str]()
    lost, overfull = set[str](), 0
    (cluster := inputs.scratch / "cluster.json").write_text(json.dumps(kunlun(256)))
    options = f"--cluster={cluster}", "--tray-actors=2", "--speed=3000"
    rounds = inputs.size(ROUNDS, 2)
    for kills in range(rounds + 1):
        with ChildServer(inputs.scratch, *options) as server, server.client(retry_s=0) as client:
            jobs = all_jobs(client)
            lost |= submitted - jobs.keys()
            lost |= {each for each in cancelled - lost if jobs[each].state != "cancelled"}
            overfull += overfull_trays(jobs.values())
            if kills == rounds:
                break
            with ThreadPoolExecutor(CLIENTS) as threads:
                for seed in range(CLIENTS * kills, CLIENTS * (kills + 1)):
                    threads.submit(load, client, seed, submitted, cancelled)
                time.sleep(rng.uniform(0.1, 0.6))
                server.process.kill()
    assert submitted, "the server was never under load"
    detail = f"of {len(submitted) + len(cancelled):,}"
    yield measured(
        "Acknowledged submits and cancels lost in crashes", len(lost), "", at_most(0), detail
    )
    yield measured("Trays leased beyond their chips", overfull, "", at_most(0))


def all_jobs(client: Client) -> dict[str, Job]:
    # With nothing starting, the pages of one listing agree with each other.
    hold = client.holds.create({"targets": ["kunlun"]})
    jobs = {job.id: job for job in client.jobs()}
    client.holds.delete(hold.id)
    return jobs


def overfull_trays(jobs: Iterable[Job]) -> int:
    on_tray: Counter[str] = Counter()
    for job in (job for job in jobs if job.state == "running"):
        on_tray.update({share.tray: share.chips for share in job.placement})
    return sum(chips > TRAY_CHIPS for chips in on_tray.values())


def load(client: Client, seed: int, submitted: set[str], cancelled: set[str]) -> None:
    rng = random.Random(seed)
    with suppress(Unavailable):
        for _ in range(5000):
            chips, priority = rng.choice([1, 3, 4, 16, 64]), rng.randrange(2)
            spec = {"kind": "gang", "chips": chips, "priority": priority}
            job = client.submit(spec | {"duration": rng.randint(1, 600)})
            submitted.add(job.id)
            if rng.random() < 0.1 and client.cancel(job.id).state == "cancelled":
                cancelled.add(job.id)
