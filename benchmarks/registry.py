"""The registry's speed, and how long another client waits meanwhile.

The model is SmolLM2-135M (272 MB), sent over loopback.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.harness import Figure, Inputs, measured, shown
from benchmarks.support.models import SMALL
from benchmarks.support.samples import labelled_rows
from benchmarks.support.servers import running, wall_s
from myriad import Client

ROWS = 200_000


def run(inputs: Inputs) -> Iterator[Figure]:
    model, pulled = inputs.model(SMALL), inputs.scratch / "pulled"
    (data := inputs.scratch / "rows.jsonl").write_text(
        "".join(labelled_rows(inputs.size(ROWS, 20)))
    )
    with running(inputs) as (server, client), server.client() as other:
        yield timed("Add the model", lambda: client.models.add(model, "model"), other)
        yield timed("Add it again", lambda: client.models.add(model, "model"), other)
        yield timed("Pull it", lambda: client.models.pull("model", pulled), other)
        yield timed("Add 200,000 rows", lambda: client.datasets.add(data), other)


def timed(what: str, work: Callable[[], object], other: Client) -> Figure:
    waits_s: list[float] = []
    with ThreadPoolExecutor(1) as thread:
        took_s = thread.submit(wall_s, work)
        while not (waits_s and took_s.done()):
            waits_s.append(wall_s(other.holds.list))
            time.sleep(0.01)
    detail = (
        f"other calls: median {shown(median(waits_s), 'ms')}, longest {shown(max(waits_s), 'ms')}"
    )
    return measured(what, took_s.result(), "s", detail=detail)
