"""Runs benchmarks, and writes their figures into docs/figures.md and README.md."""

import argparse
import sys
from pathlib import Path

from benchmarks import ALONE, BACKGROUND, NAMES, module_of
from benchmarks.harness.page import Page
from benchmarks.harness.running import Benchmark, run_all, summary


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all of: {', '.join(NAMES)}")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", type=Path, metavar="DIR", help="holds the traces and data sets")
    source.add_argument(
        "--quick",
        action="store_true",
        help="only check that they run: at a tiny size, on made-up inputs, writing nothing",
    )
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in NAMES]:
        parser.error(f"no benchmark is named {unknown[0]}. Choose from {', '.join(NAMES)}")
    if given.data and not given.data.is_dir():
        parser.error(f"--data: {given.data} is not a folder")
    benchmarks = [
        Benchmark(name, module_of(name), name in ALONE, name in BACKGROUND)
        for name in NAMES
        if name in given.names or not given.names
    ]
    outcomes = run_all(benchmarks, given.data, Page(Path(__file__).parents[1]), given.quick)
    print(f"\n{summary(outcomes)}")
    return int(any(outcome.state == "failed" for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
