"""Runs the job of examples/support on other rows, then serves the result and asks it each test row.

    python -m benchmarks.tuning TRAIN.jsonl TEST.jsonl [--model ID] [--cpus N] [--pull FOLDER]

Rows have `text` and `label`. The targets are for Banking10 and the example's own model.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.common import report
from myriad import Client, Job
from myriad.units import format_bytes
from myriad_ops.server.child import ChildServer

EXAMPLE = Path(__file__).parents[1] / "examples/support/tune.yaml"
CLIENTS = 16


def tune(server: ChildServer, client: Client, spec: dict[str, Any]) -> Job:
    job = client.submit(spec)
    began_s, cpu_s, peak_bytes = time.monotonic(), 0.0, 0
    while (job := client.job(job.id)).state in ("pending", "running"):
        with suppress(StopIteration, psutil.NoSuchProcess):
            worker = worker_of(server)
            cpu_s = sum(worker.cpu_times()[:2])
            peak_bytes = max(peak_bytes, worker.memory_info().rss)
        time.sleep(0.25)
    if job.state != "succeeded":
        raise SystemExit(f"The job is {job.state}: {job.reason}")
    took_s = time.monotonic() - began_s
    report("from submitted to registered, with both evaluations", f"{took_s:.0f} s", "under 300 s")
    report("the worker's CPU time", f"{cpu_s:.0f} s")
    report("its peak memory, sampled", format_bytes(peak_bytes))
    report("the memory reserved for it", format_bytes(job.spec.memory))
    return job


def worker_of(server: ChildServer) -> psutil.Process:
    lines = server.log.read_text().splitlines()
    return psutil.Process(json.loads(next(line for line in lines if '"worker_up"' in line))["pid"])


def served_accuracy(client: Client, model: str, rows: list[dict[str, str]], cpus: float) -> float:
    job = client.submit({"kind": "serve", "name": "support", "model": model, "cpus": cpus})
    while not (job := client.job(job.id)).ready_replicas:
        if job.state not in ("pending", "running"):
            raise SystemExit(f"The serving job is {job.state}: {job.reason}")
        time.sleep(0.25)

    def is_right(row: dict[str, str]) -> bool:
        reply = client.chat("support", row["text"], temperature=0, max_tokens=32)
        return reply.text == row["label"]

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(is_right, rows)) / len(rows)


def main() -> None:
    spec = yaml.safe_load(EXAMPLE.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", default=spec["model"])
    parser.add_argument("--cpus", type=float, default=spec["cpus"])
    parser.add_argument("--pull", type=Path, help="keep the adapter in this folder")
    given = parser.parse_args()
    spec |= {"model": given.model, "cpus": given.cpus}
    spec |= {"data": str(given.train.resolve()), "eval_data": str(given.test.resolve())}
    rows = [json.loads(line) for line in given.test.read_text().splitlines()]

    print(f"Tuning {given.model} with cpus: {given.cpus:g} (measured on this host)", flush=True)
    with (
        tempfile.TemporaryDirectory() as home,
        ChildServer(Path(home), "--tray-actors=1") as server,
        server.client() as client,
    ):
        job = tune(server, client, spec)
        metrics = client.models.get(job.output).tuning.metrics
        report("rows and steps", f"{metrics['rows']:.0f}, {metrics['steps']:.0f}")
        report(
            f"the job's accuracy on {metrics['eval_rows']:.0f} test rows, before and after",
            f"{metrics['accuracy_before']:.2%}, {metrics['accuracy']:.2%}",
        )
        if given.pull:
            client.models.pull(job.output, given.pull)
        accuracy = served_accuracy(client, job.output, rows, given.cpus)
        report(f"accuracy on {len(rows)} test rows, as served", f"{accuracy:.2%}", "80% or more")


if __name__ == "__main__":
    main()
