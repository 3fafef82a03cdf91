"""Throwaway servers, and the ways in which benchmarks load and watch them."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.harness import Inputs
from benchmarks.support.clusters import Fields
from myriad import AsyncClient, Client
from myriad_ops.server.child import ChildServer

MYRIAD = (sys.executable, "-m", "myriad_ops")


@contextmanager
def running(
    inputs: Inputs, cluster: Fields | None = None, *options: str
) -> Iterator[tuple[ChildServer, Client]]:
    """A server on a new home, and an admin's client."""
    with tempfile.TemporaryDirectory(dir=inputs.scratch) as home:
        if cluster:
            Path(home, "cluster.json").write_text(json.dumps(cluster))
            options += (f"--cluster={home}/cluster.json",)
        options += inputs.size((), ("--tray-actors=0",))
        with ChildServer(Path(home), *options) as server, server.client() as client:
            client.cluster()
            yield server, client


@contextmanager
def joined(
    client: Client, home: Path, folder: Path, cpus: int = 1, name: str = "node"
) -> Iterator[None]:
    """This machine, as a node of the pool `lab`."""
    options = "--pool=lab", f"--name={name}", f"--cpus={cpus}", f"--folder={folder}"
    before = client.cluster().chips_free
    node = subprocess.Popen(
        [*MYRIAD, "join", client.cluster().address, *options],
        env=os.environ | {"MYRIAD_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        wait_until(lambda: node.poll() is not None or client.cluster().chips_free >= before + cpus)
        if node.returncode is not None:
            raise RuntimeError(f"myriad join exited with {node.returncode}")
        yield
    finally:
        node.terminate()
        node.wait()


def command_s(home: Path, *arguments: str | Path) -> float:
    """The wall time of a whole `myriad` command."""
    environment = os.environ | {"MYRIAD_HOME": str(home)}
    began_s = time.perf_counter()
    done = subprocess.run([*MYRIAD, *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"myriad {arguments[0]} failed: {done.stderr}")
    return time.perf_counter() - began_s


def wall_s(work: Callable[..., object], *arguments: object) -> float:
    began_s = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began_s


def cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def token_of(server: ChildServer) -> str:
    return server.home.token_file.read_text().strip()


def wait_until(condition: Callable[[], object], most_s: float = 600) -> None:
    deadline_s = time.monotonic() + most_s
    while not condition():
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"Still waiting after {most_s} s")
        time.sleep(0.005)


def start_job(client: Client, spec: Fields) -> tuple[float, str]:
    """The time from the SDK's call until the lease is stored, and the job's id."""
    began_s = time.perf_counter()
    job = client.submit(spec)
    if job.state != "running":
        next(event for event in client.watch(job.id) if event.type == "started")
    return time.perf_counter() - began_s, job.id


def submit_all(server: ChildServer, specs: list[Fields], at_once: int) -> list[float]:
    """Each call's latency, with `at_once` calls in flight."""
    unsent, latencies_s = iter(specs), []

    async def work(client: AsyncClient) -> None:
        for spec in unsent:
            began_s = time.perf_counter()
            await client.submit(spec)
            latencies_s.append(time.perf_counter() - began_s)

    async def main() -> None:
        async with AsyncClient(server.home.address_file.read_text(), token_of(server)) as client:
            await asyncio.gather(*(work(client) for _ in range(at_once)))

    asyncio.run(main())
    return latencies_s
