"""Runs each benchmark in a process of its own, and writes its figures as soon as it ends."""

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

_CORES = len(os.sched_getaffinity(0))
# Each of those that run side by side may take 3 GB.
_AT_ONCE = min(_CORES, 4)
# The soak takes an hour.
_LONGEST_S = 5400
_ROOT = Path(__file__).parents[2]
# Idle threads spin, which would count as processor time and slow the other benchmarks.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_writing = threading.Lock()


@dataclass(frozen=True)
class Benchmark:
    name: str
    module: str
    alone: bool = False
    in_background: bool = False


@dataclass(frozen=True)
class Outcome:
    name: str
    state: Literal["ran", "skipped", "failed"]
    remark: str
    missed: tuple[Figure, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}: {self.state}, {self.remark}"


def run_all(
    benchmarks: Sequence[Benchmark], data: Path | None, page: Page, quick: bool = False
) -> list[Outcome]:
    with (
        tempfile.TemporaryDirectory() as kept,
        ThreadPoolExecutor(_AT_ONCE) as lanes,
        ThreadPoolExecutor() as background,
    ):

        def run(benchmark: Benchmark) -> Outcome:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                inputs = Inputs(data and data.resolve(), Path(scratch), Path(kept), quick)
                outcome = _run(benchmark, inputs, page)
            print(outcome, flush=True)
            return outcome

        outcomes = [run(each) for each in benchmarks if each.alone]
        others = [each for each in benchmarks if not each.alone]
        begun = [(background if it.in_background else lanes).submit(run, it) for it in others]
        try:
            return outcomes + [each.result() for each in begun]
        finally:
            lanes.shutdown(cancel_futures=True)  # After Ctrl-C, no other is to start.


def summary(outcomes: Sequence[Outcome]) -> str:
    missed = [f"  {each.name}: {figure}" for each in outcomes for figure in each.missed]
    lines = ["Missed targets:", *missed, ""] if missed else []
    left = [f"  {each}" for each in outcomes if each.state != "ran"]
    lines.append(f"{len(outcomes) - len(left)} of {len(outcomes)} benchmarks ran.")
    if left:
        lines += ["These did NOT, and the page keeps their earlier figures:", *left]
    return "\n".join(lines)


def _run(benchmark: Benchmark, inputs: Inputs, page: Page) -> Outcome:
    if benchmark.alone and not inputs.quick:
        os.sync()  # Commits would otherwise wait behind what was written before.
    name, began_s = benchmark.name, time.monotonic()
    figures = _in_child(benchmark, inputs)
    took = f"{time.monotonic() - began_s:,.0f} s"
    if isinstance(figures, Missing):
        return Outcome(name, "skipped", str(figures))
    if not figures:
        return Outcome(name, "failed", f"after {took}")
    with _writing:
        if lacking := page.lacking(name, figures):
            return Outcome(name, "failed", f"it gave no figure for: {'; '.join(lacking)}")
        if inputs.quick:
            return Outcome(name, "ran", took)
        page.write(name, figures, str(date.today()), _host())
    return Outcome(name, "ran", took, tuple(figure for figure in figures if figure.missed))


def _in_child(benchmark: Benchmark, inputs: Inputs) -> list[Figure] | Missing:
    """Empty if it failed, in which case it has printed why."""
    order, result = (inputs.kept / f"{benchmark.name}.{kind}" for kind in ("order", "result"))
    order.write_bytes(pickle.dumps((benchmark.name, benchmark.module, inputs)))
    # No benchmark may reach the server of whoever runs it.
    environment = {key: text for key, text in os.environ.items() if not key.startswith("MYRIAD_")}
    environment |= inputs.environment() | ({} if benchmark.alone else _ONE_THREAD)
    command = [sys.executable, "-m", "benchmarks.harness.child", str(order), str(result)]
    with subprocess.Popen(command, cwd=_ROOT, env=environment, stdin=subprocess.DEVNULL) as child:
        try:
            child.wait(_LONGEST_S)
        except subprocess.TimeoutExpired:
            child.send_signal(signal.SIGINT)  # So that it stops its servers.
    return pickle.loads(result.read_bytes()) if result.exists() else []


def _host() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{_CORES} cores of {model[1] if model else platform.machine()}"
