"""Takes the README's picture: `python -m benchmarks.support.screenshot docs/images/console.png`."""

import random
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Inputs
from benchmarks.support.browser import chromium, overview
from benchmarks.support.clusters import gang, kunlun
from benchmarks.support.servers import running, token_of, wait_until
from myriad import Client

CHIPS = 30_720
TENANTS = ("language", "vision", "speech", "search")
WORK = ("pretrain", "ablation", "distil", "eval", "rlhf", "sweep", "embed", "long-context")


def fill(client: Client) -> None:
    """Jobs of all sizes, some of which have left holes, with a leak and a few smaller faults."""
    draw = random.Random(7)
    sizes = [4096, 3072, 2048, 2048, *[1024] * 6, *[512] * 10, *[256] * 12, *[64] * 30, *[16] * 40]
    draw.shuffle(sizes)
    jobs = [
        client.submit(
            gang(chips, name=f"{draw.choice(WORK)}-{number}", tenant=draw.choice(TENANTS))
        )
        for number, chips in enumerate(sizes, 1)
    ]
    for job in draw.sample([job for job in jobs if job.spec.chips <= 256], 14):
        client.cancel(job.id)
    faults = [("cabinet-133", "leak"), ("cabinet-310", "pump"), ("cabinet-52", "supply")]
    faults += [(f"tray-{draw.randrange(CHIPS // 4)}", "card") for _ in range(5)]
    for target, kind in faults:
        client.hardware.inject_fault({"target": f"kunlun/{target}", "kind": kind})
    wait_until(lambda: client.cluster().pools[0].chips_out_of_service >= 64)
    for number, chips in enumerate((8192, 6144, 4096), len(sizes) + 1):
        client.submit(gang(chips, name=f"pretrain-{number}", tenant=TENANTS[number % 4]))


def take(inputs: Inputs, file: Path) -> None:
    tenants = [{"name": name, "quota": CHIPS // len(TENANTS)} for name in TENANTS]
    cluster = kunlun(CHIPS, price_per_chip_hour=1.2) | {"tenants": tenants}
    with running(inputs, cluster, "--speed=60", "--tray-actors=2") as (server, client):
        fill(client)
        with overview(chromium(inputs), client.cluster().http_url, token_of(server), "Job") as page:
            page.set_viewport_size({"width": 1440, "height": 810})  # Down to the end of the map.
            page.screenshot(path=file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        take(Inputs(None, Path(scratch), Path(scratch)), Path(sys.argv[1]))
