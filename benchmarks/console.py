"""The console's screenshots, and what its map costs: `python -m benchmarks.console FOLDER`."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.common import kunlun, ms, report
from benchmarks.server import gang, submit_all
from myriad import Client
from myriad_ops.server.child import ChildServer
from tests.browser import chromium, watched_page
from tests.servers import eventually, start

CHIPS = 30_720
TEAMS = ("language", "vision", "speech", "search")
WORK = ("pretrain", "ablation", "distil", "eval", "rlhf", "sweep", "embed", "long-context")
CALLS = 30


def cluster(chips: int) -> dict[str, Any]:
    tenants = [{"name": team, "quota": chips // len(TEAMS)} for team in TEAMS]
    return kunlun(chips, price_per_chip_hour=1.2) | {"tenants": tenants}


def fill_small(client: Client) -> None:
    train = {"kind": "train", "global_batch": 256, "seq_len": 4096, "tokens": "2B"}
    first = client.submit(
        train | {"name": "llama-8b", "model": "llama3-8b", "chips": 16, "tenant": "language"}
    )
    eventually(lambda: client.job(first.id).state == "running")
    sizes = {"detector": 12, "asr-tune": 8, "ranker": 8, "eval": 4, "notebook": 2, "debug": 1}
    for index, (name, chips) in enumerate(sizes.items()):
        client.submit(gang(chips, name=name, tenant=TEAMS[(index + 1) % 4], duration="9h"))
    client.inject_fault({"target": "kunlun/tray-15/card-2"})
    client.submit(gang(32, name="long-context", tenant="language"))
    client.submit(gang(16, name="sweep", tenant="vision", preemptible=False))


def fill_large(client: Client) -> None:
    """Jobs of all sizes, some of which have left holes, with a leak and a few smaller faults."""
    draw = random.Random(7)
    sizes = [4096, 3072, 2048, 2048, *[1024] * 6, *[512] * 10, *[256] * 12, *[64] * 30, *[16] * 40]
    draw.shuffle(sizes)
    jobs = [
        client.submit(gang(chips, name=f"{draw.choice(WORK)}-{number}", tenant=draw.choice(TEAMS)))
        for number, chips in enumerate(sizes, 1)
    ]
    for job in draw.sample([job for job in jobs if job.spec.chips <= 256], 14):
        client.cancel(job.id)
    faults = [("cabinet-133", "leak"), ("cabinet-310", "pump"), ("cabinet-52", "supply")]
    faults += [(f"tray-{draw.randrange(CHIPS // 4)}", "card") for _ in range(5)]
    for target, kind in faults:
        client.inject_fault({"target": f"kunlun/{target}", "kind": kind})
    eventually(lambda: client.cluster().pools[0].chips_out_of_service >= 64)
    for number, chips in enumerate((8192, 6144, 4096), len(sizes) + 1):
        client.submit(gang(chips, name=f"pretrain-{number}", tenant=TEAMS[number % 4]))


def clear(client: Client) -> None:
    for state in ("pending", "recovering", "running"):
        for job in client.jobs(state=state):
            client.cancel(job.id)
    client.repair("kunlun")
    eventually(lambda: (now := client.cluster()).chips_free == now.chips)


def shoot(browser: Any, link: str, file: Path, place: str = "", scheme: str = "light") -> None:
    size = {"width": 1440, "height": 900}
    with watched_page(browser, viewport=size, color_scheme=scheme) as page:
        page.goto(link)
        page.locator("canvas").wait_for()
        page.goto(f"{link.partition('#')[0]}#/{place}")
        page.locator(".floor[aria-busy=false] canvas").wait_for()
        page.locator(".loading").first.wait_for(state="detached")
        page.screenshot(path=file)


def measure(server: ChildServer, post: Callable[[str], httpx.Response], scene: str) -> None:
    """The server's processor time includes its heartbeats meanwhile, so it is an upper bound."""
    process, times_s = psutil.Process(server.process.pid), []
    before_s = sum(process.cpu_times()[:2])
    for _ in range(CALLS):
        started = time.perf_counter()
        answer = post("floor")
        times_s.append(time.perf_counter() - started)
    cpu_s = (sum(process.cpu_times()[:2]) - before_s) / CALLS
    print(scene)
    report("the map: bytes", f"{len(answer.content):,}")
    report("the map: median time of a call", ms(statistics.median(times_s)))
    report("the map: the server's processor time for a call", ms(cpu_s))
    report("power and temperature: bytes", f"{len(post('sensors').content):,}")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        start(Path(scratch), cluster(64), speed=60) as server,
        server.client() as client,
        chromium() as browser,
    ):
        root, token = client.cluster().http_url, server.home.token_file.read_text().strip()
        link = f"{root}/#token={token}"
        http = httpx.Client(
            headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=60
        )

        def post(name: str) -> httpx.Response:
            return http.post(f"{root}/console/api/{name}").raise_for_status()

        shoot(browser, link, folder / "64-empty.png")
        fill_small(client)
        shoot(browser, link, folder / "64-busy.png")
        clear(client)
        client.apply_cluster(cluster(CHIPS))
        shoot(browser, link, folder / "30720-empty.png")
        fill_large(client)
        shoot(browser, link, folder / "30720-busy.png")
        shoot(browser, link, folder / "30720-temperature-dark.png", "?by=temperature", "dark")
        measure(server, post, f"{CHIPS:,} chips, {client.cluster().jobs_running} jobs")
        clear(client)
        submit_all(server, [gang(4, name=f"job-on-tray-{n}") for n in range(CHIPS // 4)], 64)
        eventually(lambda: not client.cluster().chips_free)
        measure(server, post, f"{CHIPS:,} chips, a job on every tray")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "screenshots"))
