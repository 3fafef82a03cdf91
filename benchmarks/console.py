"""The console's screenshots, and what an open map costs: `python -m benchmarks.console FOLDER`."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import kunlun, ms, percentile, report
from benchmarks.server import gang, submit_all
from myriad import Client
from myriad_ops.server.child import ChildServer
from tests.browser import chromium, watched_page
from tests.servers import eventually, start

CHIPS = 30_720
TEAMS = ("language", "vision", "speech", "search")
WORK = ("pretrain", "ablation", "distil", "eval", "rlhf", "sweep", "embed", "long-context")
WATCHED_S = 20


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


@contextmanager
def overview(link: str, view: str = "Job") -> Iterator[Any]:
    # A browser for each use, since Playwright's event loop would be in the way of `submit_all`.
    size = {"width": 1440, "height": 900}
    with chromium() as browser, watched_page(browser, viewport=size) as page:
        page.goto(link)
        page.get_by_role("button", name=view, exact=True).click()
        page.locator(".floor[aria-busy=false] canvas").wait_for()
        page.locator(".loading").first.wait_for(state="detached")
        yield page


def shoot(link: str, file: Path) -> None:
    with overview(link) as page:
        height = page.evaluate("document.documentElement.scrollHeight")
        page.set_viewport_size(page.viewport_size | {"height": height})
        page.screenshot(path=file)


def share_of_a_core(cpu_s: Callable[[], float]) -> str:
    before_s = cpu_s()
    time.sleep(WATCHED_S)
    return f"{(cpu_s() - before_s) / WATCHED_S:.1%}"


def latencies(client: Client, job_id: str) -> str:
    times_s, deadline = [], time.perf_counter() + WATCHED_S
    while (started := time.perf_counter()) < deadline:
        client.job(job_id)
        times_s.append(time.perf_counter() - started)
        time.sleep(0.01)
    return f"{ms(statistics.median(times_s))}, {ms(percentile(times_s, 0.99))}"


def measure_page(page: Any) -> None:
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_s() -> float:
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))

    report("the page's main thread: share of a core", share_of_a_core(busy_s))


def measure(server: ChildServer, client: Client, link: str) -> None:
    """Processor time is that of the process which holds the API and the scheduler."""
    process = psutil.Process(server.process.pid)
    job = min(client.jobs(state="running"), key=lambda job: job.spec.chips)

    def measure_server(scene: str) -> None:
        share = share_of_a_core(lambda: sum(process.cpu_times()[:2]))
        report(f"the server, {scene}: share of a core", share)
        report(f"GetJob, {scene}: median, p99", latencies(client, job.id))

    print(f"{CHIPS:,} chips, {client.cluster().jobs_running:,} running jobs")
    measure_server("no console")
    with overview(link, "Temperature") as page:
        measure_server("the map open")
        measure_page(page)
        for call in ("floor", "sensors"):
            with page.expect_response(f"**/api/{call}") as answer:
                pass
            report(f"{call}: bytes", f"{len(answer.value.body()):,}")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        start(Path(scratch), cluster(64), speed=60) as server,
        server.client() as client,
    ):
        link = f"{client.cluster().http_url}/#token={server.home.token_file.read_text().strip()}"
        fill_small(client)
        shoot(link, folder / "64.png")
        clear(client)
        client.apply_cluster(cluster(CHIPS))
        fill_large(client)
        shoot(link, folder / f"{CHIPS}.png")
        measure(server, client, link)
        clear(client)
        submit_all(server, [gang(4, name=f"job-on-tray-{n}") for n in range(CHIPS // 4)], 64)
        eventually(lambda: not client.cluster().chips_free)
        measure(server, client, link)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "screenshots"))
