"""Runs each benchmark in a process of its own, and writes its table as soon as it ends."""

import os
import pickle
import platform
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from benchmarks.harness.figures import Figure
from benchmarks.harness.inputs import Inputs, Missing
from benchmarks.harness.page import Page

# Two for the cores, and one for the soak, which mostly waits.
_AT_ONCE = 3
_LONGEST_S = 3600
_ROOT = Path(__file__).parents[2]
# Idle threads spin, which would count as processor time and slow the other benchmarks.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_writing = threading.Lock()


@dataclass(frozen=True)
class Benchmark:
    name: str
    module: str
    alone: bool


@dataclass(frozen=True)
class Outcome:
    name: str
    state: Literal["written", "skipped", "failed"]
    remark: str

    def __str__(self) -> str:
        return f"{self.name}: {self.state}, {self.remark}"


def run_all(
    benchmarks: Sequence[Benchmark], data: Path | None, page: Page, baseline: Path | None = None
) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as kept, ThreadPoolExecutor(_AT_ONCE) as lanes:

        def run(benchmark: Benchmark) -> Outcome:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                inputs = Inputs(data and data.resolve(), Path(scratch), Path(kept), baseline)
                outcome = _run(benchmark, inputs, page)
            print(outcome, flush=True)
            return outcome

        outcomes = [run(benchmark) for benchmark in benchmarks if benchmark.alone]
        return outcomes + list(lanes.map(run, (each for each in benchmarks if not each.alone)))


def _run(benchmark: Benchmark, inputs: Inputs, page: Page) -> Outcome:
    name, began_s = benchmark.name, time.monotonic()
    with _writing:
        has_table = name in page.tables()
    if not has_table:
        return Outcome(name, "failed", f"{page.path} has no `<!-- table {name} -->`")
    figures = _in_child(benchmark, inputs)
    took = f"{time.monotonic() - began_s:,.0f} s"
    if isinstance(figures, Missing):
        return Outcome(name, "skipped", str(figures))
    if not figures:
        return Outcome(name, "failed", f"after {took}")
    company = "alone" if benchmark.alone else "beside others"
    with _writing:
        page.write(
            name, figures, f"`{name}` ran {company} on {_host()}, on {date.today()}: {took}."
        )
    return Outcome(name, "written", f"{sum(figure.missed for figure in figures)} missed, {took}")


def _in_child(benchmark: Benchmark, inputs: Inputs) -> list[Figure] | Missing:
    """Empty if it failed, in which case it has printed why."""
    order, result = (inputs.kept / f"{benchmark.name}.{kind}" for kind in ("order", "result"))
    order.write_bytes(pickle.dumps((benchmark.name, benchmark.module, inputs)))
    # No benchmark may reach the server of whoever runs it, or the hub.
    environment = {key: text for key, text in os.environ.items() if not key.startswith("MYRIAD_")}
    environment |= {"MYRIAD_HOME": str(inputs.scratch / "home"), "HF_HUB_OFFLINE": "1"}
    environment |= {} if benchmark.alone else _ONE_THREAD
    command = [sys.executable, "-m", "benchmarks.harness.child", str(order), str(result)]
    with subprocess.Popen(command, cwd=_ROOT, env=environment, stdin=subprocess.DEVNULL) as child:
        try:
            child.wait(_LONGEST_S)
        except subprocess.TimeoutExpired:
            child.send_signal(signal.SIGINT)  # So that it stops its servers.
    return pickle.loads(result.read_bytes()) if result.exists() else []


def _host() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
