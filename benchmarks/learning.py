"""How well a few real training runs on a pool predict its other shapes.

One core joins a real `cpu` pool, and trains `examples/gpt` in four shapes. A dry run then estimates
three other shapes, before any of them has run. The figure is the worst of the three.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Figure, Inputs, at_most, measured, span
from benchmarks.support.servers import joined, running
from myriad import Client, JobSpec, ModelSource
from myriad.specs.loading import load_job

EXAMPLE = Path(__file__).parents[1] / "examples/gpt"
CLUSTER = {
    "pools": [{"name": "lab", "driver": "ray", "system": "cpu"}],
    "allow_commands": ["default"],
}
STEPS = 40


class Shape(NamedTuple):
    width: int
    layers: int
    seq_len: int
    batch: int


SEEN = Shape(96, 2, 64, 16), Shape(128, 4, 64, 16), Shape(256, 2, 64, 8), Shape(320, 3, 32, 16)
UNSEEN = Shape(160, 3, 128, 8), Shape(224, 6, 64, 12), Shape(448, 2, 96, 6)


def run(inputs: Inputs) -> Iterator[Figure]:
    with (
        running(inputs, CLUSTER, "--tray-actors=0") as (server, client),
        joined(client, server.home.root, inputs.scratch / "node"),
    ):
        specs = [_spec(shape, inputs) for shape in UNSEEN[: inputs.size(None, 1)]]
        before_s = [_estimate_s(client, spec, "datasheet") for spec in specs]
        for shape in SEEN[: inputs.size(None, 2)]:
            _measured_s(client, _spec(shape, inputs))
        after_s = [_estimate_s(client, spec, "observed") for spec in specs]
        true_s = [_measured_s(client, spec) for spec in specs]
    for when, estimates_s, target in (
        ("from the datasheet", before_s, None),
        ("after four runs", after_s, at_most(0.25)),
    ):
        errors = [abs(s / true - 1) for s, true in zip(estimates_s, true_s, strict=True)]
        yield measured(f"Error on a new shape, {when}", max(errors), "%", target, span(errors, "%"))


def _spec(shape: Shape, inputs: Inputs) -> JobSpec:
    config = json.loads((EXAMPLE / "config.json").read_text())
    config |= {"hidden_size": shape.width, "intermediate_size": 4 * shape.width}
    config |= {"num_hidden_layers": shape.layers}
    (file := inputs.scratch / f"{shape.width}.json").write_text(json.dumps(config))
    changes = {
        "model": ModelSource(name="gpt", config=config),
        "files": {"train.py": str(EXAMPLE / "train.py"), "config.json": str(file)},
        "chips": 1,
        "seq_len": shape.seq_len,
        "global_batch": shape.batch,
        "steps": inputs.size(STEPS, 10),
    }
    return load_job(EXAMPLE / "job.yaml").model_copy(update=changes)


def _estimate_s(client: Client, spec: JobSpec, basis: str) -> float:
    plan = client.submit(spec, validate_only=True).plan
    if plan is None or plan.basis != basis:
        raise RuntimeError(f"The plan's basis should be {basis}: {plan}")
    return plan.step_s


def _measured_s(client: Client, spec: JobSpec) -> float:
    job = client.wait(client.submit(spec).id)
    if job.state != "succeeded" or job.measured_step_s is None:
        raise RuntimeError(f"{job.id} is {job.state}: {''.join(client.logs(job.id))[-2000:]}")
    return job.measured_step_s
