"""Runs benchmarks, and writes their figures into docs/figures.md and README.md."""

import argparse
import sys
from pathlib import Path

from benchmarks import ALONE, NAMES, module_of
from benchmarks.harness.page import Page
from benchmarks.harness.running import Benchmark, run_all


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all of: {', '.join(NAMES)}")
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds the traces and data sets")
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="holds an earlier checkout")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in NAMES]:
        parser.error(f"no benchmark is named {unknown[0]}. Choose from {', '.join(NAMES)}")
    if given.data and not given.data.is_dir():
        parser.error(f"--data: {given.data} is not a folder")
    names = [name for name in NAMES if name in given.names or not given.names]
    benchmarks = [Benchmark(name, module_of(name), alone=name in ALONE) for name in names]
    baseline = given.baseline and given.baseline.resolve()
    outcomes = run_all(benchmarks, given.data, Page(Path(__file__).parents[1]), baseline)
    print("", *outcomes, sep="\n")
    return int(any(outcome.state == "failed" for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
