"""Philly's replay beside that of an earlier checkout, since the host's speed varies by the hour."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import Figure, Inputs, Missing, at_least, at_most, measured, shown
from benchmarks.support import philly

CHIPS = 1024
PACKAGES = ("sdk", "hwsim", "kernel", "modelbuilder")


def run(inputs: Inputs) -> Iterator[Figure]:
    trace = inputs.file("philly.csv")
    if inputs.baseline is None:
        raise Missing("it needs an earlier checkout. Give its folder with --baseline")
    with ThreadPoolExecutor(2) as both:
        ours, theirs = both.map(
            partial(replay, trace), (Path(__file__).parents[1], inputs.baseline)
        )
    detail = f"{shown(ours.cpu_s, 's')} against {shown(theirs.cpu_s, 's')}"
    what = "On 1,024 chips, against the baseline"
    yield measured(what, ours.cpu_s / theirs.cpu_s, "×", at_most(0.5), detail)
    is_same = float(ours.digest == theirs.digest)
    yield measured(
        "Every job has the same start, end and chips (1 is yes)", is_same, "", at_least(1)
    )


def replay(trace: Path, checkout: Path) -> philly.Timing:
    path = os.pathsep.join(str(checkout / package) for package in PACKAGES)
    command = [sys.executable, "-P", philly.__file__, str(trace), str(CHIPS)]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path})
    timing = philly.Timing(*json.loads(output))
    if not Path(timing.source).is_relative_to(checkout):
        raise Missing(f"{checkout} is not a checkout of Myriad")
    return timing
