"""Kills a busy server again and again: `python -m benchmarks.crashes [ROUNDS]`."""

import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from benchmarks.common import kunlun, report
from myriad import Client, Unavailable
from myriad_ops.server.child import ChildServer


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


def main(rounds: int) -> None:
    rng, submitted, cancelled = random.Random(0), set[str](), set[str]()
    lost, overfull = set[str](), 0
    with tempfile.TemporaryDirectory() as folder:
        cluster = Path(folder, "cluster.json")
        cluster.write_text(json.dumps(kunlun(256)))
        options = f"--cluster={cluster}", "--tray-actors=2", "--speed=3000"
        for round_ in range(rounds + 1):
            with ChildServer(Path(folder), *options) as server, server.client(retry_s=0) as client:
                # With nothing starting, the pages of one listing agree with each other.
                hold = client.create_hold({"targets": ["kunlun"]})
                jobs = {job.id: job for job in client.jobs()}
                client.delete_hold(hold.id)
                lost |= submitted - jobs.keys()
                lost |= {each for each in cancelled - lost if jobs[each].state != "cancelled"}
                on_tray: Counter[str] = Counter()
                for job in (job for job in jobs.values() if job.state == "running"):
                    on_tray.update({share.tray: share.chips for share in job.placement})
                overfull += sum(chips > 4 for chips in on_tray.values())
                if round_ == rounds:
                    break
                users = [
                    threading.Thread(
                        target=load, args=(client, 4 * round_ + n, submitted, cancelled)
                    )
                    for n in range(4)
                ]
                for user in users:
                    user.start()
                time.sleep(rng.uniform(0.1, 0.6))
                server.process.kill()
                for user in users:
                    user.join()
    print(f"{rounds} rounds of kill -9 under load (measured on this host)")
    report("acknowledged submits and cancels", f"{len(submitted) + len(cancelled):,}")
    report("of those, lost", str(len(lost)), "0")
    report("trays leased beyond their chips", str(overfull), "0")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
