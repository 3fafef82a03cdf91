"""DPO on pairs made from Banking10: a question's own label against one of the other nine.

It starts from the untuned SmolLM2-135M, with the default settings. The held-out pairs come from the
test rows. One is ranked rightly if its chosen answer is the likelier.
"""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Inputs, at_least, measured, shown
from benchmarks.support.models import SMALL, TEST, TRAIN, output_of, rows_of
from benchmarks.support.servers import running

STEPS, HELD_OUT_PAIRS = 24, 100


def run(inputs: Inputs) -> Iterator[Figure]:
    inputs.model(SMALL)
    spec = {
        "kind": "finetune",
        "model": SMALL,
        "objective": "dpo",
        "steps": inputs.size(STEPS, 2),
        "cpus": 1,
    }
    spec["data"] = str(pairs(inputs.file(TRAIN), inputs.scratch / "pairs.jsonl"))
    spec["eval_data"] = str(pairs(inputs.file(TEST), inputs.scratch / "test.jsonl", HELD_OUT_PAIRS))
    with running(inputs, None, "--tray-actors=0") as (_, client):
        tuning = client.models.get(output_of(client.wait(client.submit(spec).id))).tuning
    assert tuning
    before, after = tuning.metrics["preferred_before"], tuning.metrics["preferred"]
    yield measured("Held-out pairs ranked rightly, before DPO", before, "%")
    detail = f"{tuning.metrics['eval_rows']:.0f} pairs, {STEPS} steps"
    yield measured("The same after DPO", after, "%", detail=detail)
    detail = f"the margin grew in {shown(tuning.metrics['improved'], '%')} of them"
    yield measured("The gain", after - before, "%", at_least(0.01), detail)


def pairs(source: Path, target: Path, most: int | None = None) -> Path:
    rows, draw = rows_of(source), random.Random(0)
    labels = sorted({row["label"] for row in rows})
    with target.open("w") as file:
        for row in draw.sample(rows, len(rows))[:most]:
            other = draw.choice([label for label in labels if label != row["label"]])
            pair = {"prompt": row["text"], "chosen": row["label"], "rejected": other}
            file.write(json.dumps(pair) + "\n")
    return target
