"""The job of examples/support on Banking10, and its result's accuracy as served.

It tunes SmolLM2-135M, and the gateway is then asked each test row. The defaults were chosen on 70
of the training rows, never on the test rows. Both files have rows of `text` and `label`, for the
ten intents of `examples/triage/app.yaml`.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import fmean

import psutil

from benchmarks.harness import Figure, Inputs, at_least, at_most, measured, shown
from benchmarks.support.models import (
    SMALL,
    TEST,
    kept_adapter,
    output_of,
    rows_of,
    serve,
    tuning_job,
    workers_of,
)
from benchmarks.support.servers import cpu_s, running
from myriad import Client, FinetuneSpec

CLIENTS = 16


def run(inputs: Inputs) -> Iterator[Figure]:
    spec = tuning_job(inputs, SMALL, inputs.file(TEST))
    with running(inputs, None, "--tray-actors=1") as (server, client):
        job = client.submit(spec)
        began_s, worker_s, peak_bytes = time.monotonic(), 0.0, 0
        while not (job := client.job(job.id)).state.ended:
            with suppress(psutil.NoSuchProcess):
                for worker in (each for up in workers_of(server) for each in up.children()):
                    worker_s = max(worker_s, cpu_s(worker))
                    peak_bytes = max(peak_bytes, worker.memory_info().rss)
            time.sleep(0.25)
        took_s, model = time.monotonic() - began_s, output_of(job)
        client.models.pull(model, kept_adapter(inputs, SMALL))
        tuning = client.models.get(model).tuning
        assert tuning and isinstance(job.spec, FinetuneSpec) and job.spec.memory
        serve(client, "support", model, cpus=spec["cpus"])
        accuracy = served_accuracy(client, rows_of(inputs.file(TEST)))
    before, after = (shown(tuning.metrics[key], "%") for key in ("accuracy_before", "accuracy"))
    detail = f"by the job's own count, from {before} to {after}"
    yield measured("Accuracy on the test rows, as served", accuracy, "%", at_least(0.8), detail)
    yield measured("From submitted to registered, with both evaluations", took_s, "s", at_most(300))
    yield measured("The worker's CPU time", worker_s, "s")
    yield measured(
        "Its peak memory", peak_bytes, "MB", detail=f"of {shown(job.spec.memory, 'MB')} reserved"
    )


def served_accuracy(client: Client, rows: list[dict[str, str]]) -> float:
    def is_right(row: dict[str, str]) -> bool:
        reply = client.chat("support", row["text"], temperature=0, max_tokens=32)
        return reply.text == row["label"]

    with ThreadPoolExecutor(CLIENTS) as threads:
        return fmean(threads.map(is_right, rows))
