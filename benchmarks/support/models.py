"""Real models: serving them, and tuning them on Banking10."""

import json
import time
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.harness import Inputs
from benchmarks.support.clusters import Fields
from myriad import Client, Job
from myriad_ops.server.child import ChildServer

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-360M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
TRAIN, TEST = "banking10_train.jsonl", "banking10_test.jsonl"
EXAMPLES = Path(__file__).parents[2] / "examples"


def rows_of(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def serve(client: Client, name: str, model: str, **fields: Any) -> None:
    job = client.submit({"kind": "serve", "name": name, "model": model, **fields})
    while not (job := client.job(job.id)).ready_replicas:
        if job.state.ended:
            log = "".join(client.logs(job.id))[-2000:]
            raise RuntimeError(f"The serving job is {job.state}: {job.reason}\n{log}")
        time.sleep(0.25)


def workers_of(server: ChildServer) -> list[psutil.Process]:
    lines = (line for line in server.log.read_text().splitlines() if '"worker_up"' in line)
    pids = filter(psutil.pid_exists, (json.loads(line)["pid"] for line in lines))
    return list(map(psutil.Process, pids))


def tuning_job(inputs: Inputs, base: str, eval_data: Path) -> Fields:
    """The job of examples/support, on all the training rows."""
    inputs.model(base)
    example: Fields = yaml.safe_load((EXAMPLES / "support/tune.yaml").read_text())
    return example | {"model": base, "data": str(inputs.file(TRAIN)), "eval_data": str(eval_data)}


def output_of(job: Job) -> str:
    if not job.output:
        raise RuntimeError(f"The tuning job is {job.state}: {job.reason}")
    return job.output


def kept_adapter(inputs: Inputs, base: str) -> Path:
    return inputs.kept / base.rpartition("/")[2]


def register_tuned(inputs: Inputs, client: Client, base: str, name: str) -> None:
    """Register `base` as tuned on Banking10, tuning it unless an earlier benchmark has."""
    if (adapter := kept_adapter(inputs, base)).exists():
        client.models.add(adapter, name, base=base)
        return
    # With no rows to evaluate on, the job would hold a tenth of the training rows out.
    one_row = inputs.scratch / "one-row.jsonl"
    one_row.write_text(json.dumps(rows_of(inputs.file(TRAIN))[0]))
    job = client.submit(tuning_job(inputs, base, one_row) | {"name": name, "cpus": 1})
    output_of(client.wait(job.id))
