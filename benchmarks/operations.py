"""What scrapes and backups cost a full server on this host: `python -m benchmarks.operations`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks.common import kunlun, ms, percentile, report
from benchmarks.server import TENANTS, gang, running, submit_all
from myriad import Client
from myriad_ops.server.child import ChildServer

CHIPS, JOB_CHIPS, WAITING = 30_720, 32, 20_000
SCRAPES = 100
CHECKPOINT_MB = 1000


def scrapes(server: ChildServer, client: Client) -> None:
    headers = {"authorization": f"Bearer {server.home.token_file.read_text().strip()}"}
    process, times_s = psutil.Process(server.process.pid), []
    with httpx.Client(base_url=client.cluster().http_url, headers=headers, trust_env=False) as web:
        before_s = sum(process.cpu_times()[:2])
        for _ in range(SCRAPES):
            response = web.get("/metrics").raise_for_status()
            times_s.append(response.elapsed.total_seconds())
        cpu_s = (sum(process.cpu_times()[:2]) - before_s) / SCRAPES
    series = sum(not line.startswith("#") for line in response.text.splitlines())
    report(f"a scrape of {series} series, median", ms(statistics.median(times_s)))
    report("  the server's CPU time for each", ms(cpu_s))


def submit_s(client: Client) -> float:
    start = time.perf_counter()
    client.submit(gang(JOB_CHIPS))
    return time.perf_counter() - start


@contextmanager
def timed(home: Path, command: str, file: Path) -> Iterator[subprocess.Popen[bytes]]:
    start, before = time.perf_counter(), os.times()
    with subprocess.Popen(
        [sys.executable, "-m", "myriad_ops", command, file],
        env=os.environ | {"MYRIAD_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        yield process
    assert process.returncode == 0
    took_s, cpu_s = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    report(f"myriad {command}, of {file.stat().st_size / 1e6:,.0f} MB", f"{took_s:.1f} s")
    report("  its CPU time", f"{cpu_s:.1f} s")


def backup(server: ChildServer, client: Client) -> None:
    work = server.home.jobs_folder / "work/job-0"
    work.mkdir()
    with (work / "checkpoint").open("wb") as file:
        for _ in range(CHECKPOINT_MB):
            file.write(os.urandom(10**6))
        os.fsync(file.fileno())
    alone_s, beside_s = [submit_s(client) for _ in range(500)], []
    file = server.home.root / "backup.zip"
    with timed(server.home.root, "backup", file) as process:
        while process.poll() is None:
            beside_s.append(submit_s(client))
    for when, times_s in (("before", alone_s), ("meanwhile", beside_s)):
        figures = (ms(percentile(times_s, share)) for share in (0.5, 0.99, 1))
        report(f"  a submission {when}: median, p99, slowest", ", ".join(figures))
    with timed(server.home.root / "restored", "restore", file):
        pass


def main() -> None:
    print(f"{CHIPS:,} chips, {CHIPS // JOB_CHIPS:,} running and {WAITING:,} waiting jobs")
    with running(kunlun(CHIPS) | {"tenants": TENANTS}) as (server, client):
        jobs = range(CHIPS // JOB_CHIPS + WAITING)
        submit_all(server, [gang(JOB_CHIPS, tenant=f"team{n % 10}") for n in jobs], at_once=64)
        scrapes(server, client)
        backup(server, client)


if __name__ == "__main__":
    main()
