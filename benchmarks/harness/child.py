"""The process of one benchmark. It leaves its figures, or why it was skipped, in a file."""

import importlib
import pickle
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.harness.figures import Figure
from benchmarks.harness.inputs import Inputs, Missing


def main(order: Path, result: Path) -> None:
    name, module, inputs = pickle.loads(order.read_bytes())
    try:
        result.write_bytes(pickle.dumps(_figures(name, module, inputs)))
    except Missing as missing:
        result.write_bytes(pickle.dumps(missing))


def _figures(name: str, module: str, inputs: Inputs) -> list[Figure]:
    figures = []
    for figure in importlib.import_module(module).run(inputs):
        print(f"{name}: {replace(figure, target=None) if inputs.quick else figure}", flush=True)
        figures.append(figure)
    return figures


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
