"""SmolLM2-135M on Banking10 in a real pool of two cores: alone, and under DDP and FSDP.

The first two are predicted from the `cpu` system's datasheet, which is generic. They then correct
the pool's estimate for the third.
"""

import json
from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.models import SMALL, TRAIN, output_of, rows_of
from benchmarks.support.servers import joined, running

CLUSTER = {"pools": [{"name": "lab", "driver": "ray", "system": "cpu"}]}
STEPS = 6
BASES = {"datasheet": "datasheet", "observed": "two runs before"}


def run(inputs: Inputs) -> Iterator[Figure]:
    inputs.model(SMALL)
    one_row = inputs.scratch / "one-row.jsonl"
    one_row.write_text(json.dumps(rows_of(inputs.file(TRAIN))[0]))
    spec = {"kind": "finetune", "model": SMALL, "steps": STEPS, "global_batch": 16, "seq_len": 256}
    spec |= {"data": str(inputs.file(TRAIN)), "eval_data": str(one_row)}
    ways = {
        "one process": {},
        "two under DDP": {"chips": 2, "layout": {"sharding": "none"}},
        "two under FSDP": {"chips": 2, "layout": {"sharding": "fsdp"}},
    }
    losses = []
    with (
        running(inputs, CLUSTER, "--tray-actors=0") as (server, client),
        joined(client, server.home.root, inputs.scratch / "node", cpus=2),
    ):
        for way, fields in ways.items():
            output_of(job := client.wait(client.submit(spec | fields).id))
            assert job.plan and job.measured_step_s
            losses.append([each.values["loss"] for each in client.metrics(job.id)[1:]])
            detail = f"{shown(job.plan.step_s, 's')} predicted from the {BASES[job.plan.basis]}"
            yield measured(f"A step of {way}", job.measured_step_s, "s", detail=detail)
    apart = max(max(step) / min(step) - 1 for step in zip(*losses, strict=True))
    yield measured("The most that their losses differ at any step", apart, "%", at_most(0.001))
