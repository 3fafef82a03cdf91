"""Times the registry, and other calls meanwhile: `python -m benchmarks.registry [FOLDER]`."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common import ms, percentile, report
from myriad import Client
from myriad.client.hub import fetch
from myriad_ops.server.child import ChildServer

ROWS = 200_000


def measure(title: str, work: Callable[[], object], bystander: Client) -> None:
    waits_s = []
    with ThreadPoolExecutor(1) as pool:
        started = time.perf_counter()
        running = pool.submit(lambda: (work(), time.perf_counter() - started)[1])
        while not running.done():
            asked = time.perf_counter()
            bystander.holds()
            waits_s.append(time.perf_counter() - asked)
            time.sleep(0.01)
    report(title, f"{running.result():.1f} s")
    report("  another client's calls, median", ms(percentile(waits_s, 0.5)))
    report("  another client's calls, longest", ms(max(waits_s)))


def main(folder: str | None = None) -> None:
    model = Path(folder or fetch("HuggingFaceTB/SmolLM2-135M-Instruct", None, None))
    with tempfile.TemporaryDirectory() as scratch, ChildServer(Path(scratch, "home")) as server:
        data = Path(scratch, "rows.jsonl")
        rows = ({"text": f"Where is payment {n}? " * 4, "label": n % 10} for n in range(ROWS))
        data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        with server.client() as client, server.client() as bystander:
            steps = {
                "add a model": lambda: client.models.add(model, "model"),
                "add it again": lambda: client.models.add(model, "model"),
                "pull it": lambda: client.models.pull("model", Path(scratch, "pulled")),
                f"add {ROWS:,} rows": lambda: client.datasets.add(data),
            }
            for title, work in steps.items():
                measure(title, work, bystander)


if __name__ == "__main__":
    main(*sys.argv[1:])
