"""What an open map costs the server and the browser, with a job on every tray.

The server has 30,720 chips. The map is open by temperature, which asks for the most. The tray
actors' time is not counted.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import psutil
from playwright.sync_api import CDPSession

from benchmarks.harness import Figure, Inputs, measured, percentile, shown
from benchmarks.support.browser import chromium, overview
from benchmarks.support.clusters import gang, kunlun
from benchmarks.support.servers import cpu_s, running, submit_all, token_of, wait_until, wall_s
from myriad import Client

CHIPS = 30_720
WATCHED_S = 10


def run(inputs: Inputs) -> Iterator[Figure]:
    program = chromium(inputs)
    chips, watched_s = inputs.size((CHIPS, WATCHED_S), (64, 0.5))
    with running(inputs, kunlun(chips), "--speed=60", "--tray-actors=2") as (server, client):
        submit_all(server, [gang(4, name=f"job-on-tray-{n}") for n in range(chips // 4)], 64)
        wait_until(lambda: not client.cluster().chips_free)
        server_s = partial(cpu_s, psutil.Process(server.process.pid))
        [closed], closed_s = shares_of_a_core(watched_s, server_s), latencies_s(client, watched_s)
        with overview(program, client.cluster().http_url, token_of(server), "Temperature") as page:
            devtools = page.context.new_cdp_session(page)
            devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
            opened, of_page = shares_of_a_core(
                watched_s, server_s, partial(main_thread_s, devtools)
            )
            opened_s = latencies_s(client, watched_s)
            detail = f"with no console {shown(closed, '%')}"
            yield measured(
                "The server's share of a core, with the console's map open",
                opened,
                "%",
                detail=detail,
            )
            for name, share in (("median", 0.5), ("p99", 0.99)):
                detail = f"with no console {shown(percentile(closed_s, share), 'ms')}"
                yield measured(
                    f"`GetJob`, {name}", percentile(opened_s, share), "ms", detail=detail
                )
            yield measured("The page's main thread, share of a core", of_page, "%")
            for what, call in (("the map", "floor"), ("the trays' readings", "sensors")):
                with page.expect_response(f"**/api/{call}") as answer:
                    pass
                yield measured(f"One refresh of {what}", len(answer.value.body()), "kB")


def shares_of_a_core(watched_s: float, *clocks: Callable[[], float]) -> list[float]:
    before_s = [clock() for clock in clocks]
    time.sleep(watched_s)
    return [
        (clock() - began_s) / watched_s for clock, began_s in zip(clocks, before_s, strict=True)
    ]


def latencies_s(client: Client, watched_s: float) -> list[float]:
    times_s, deadline_s = [], time.perf_counter() + watched_s
    while time.perf_counter() < deadline_s:
        times_s.append(wall_s(client.job, "job-1"))
        time.sleep(0.01)
    return times_s


def main_thread_s(devtools: CDPSession) -> float:
    metrics = devtools.send("Performance.getMetrics")["metrics"]
    return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))
