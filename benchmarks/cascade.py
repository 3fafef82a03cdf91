"""A tuned small model in front of a tuned larger one, in measured CPU-seconds.

    python -m benchmarks.cascade TRAIN.jsonl TEST.jsonl [--small FOLDER] [--large FOLDER]

Both are tuned on TRAIN as examples/support does, unless a folder holds the adapter already. Each
fifth of TEST is then put to a live route whose threshold was fitted on the other four fifths.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import yaml

from benchmarks.common import report
from benchmarks.tuning import EXAMPLE
from myriad import Client
from myriad.files.datasets import Messages, read_dataset
from myriad.specs.routes import TrainedRoute
from myriad_modelbuilder.routing.choosing import Chooser
from myriad_modelbuilder.routing.scores import Scores, write_scores
from myriad_modelbuilder.routing.scoring import MATCHES, Scorer
from myriad_modelbuilder.routing.training import Trainer
from myriad_ops.server.child import ChildServer

BASES = {
    "small": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "large": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
QUALITY = 0.99
CONFIDENCES = (0.975, 0.8, 0.5)
FOLDS = 5
MAX_TOKENS = 32


def serve(client: Client, name: str, adapter: Path | None, train: Path) -> None:
    if adapter:
        model = client.models.add(adapter, f"{name}-tuned", base=BASES[name]).reference
    else:
        spec = yaml.safe_load(EXAMPLE.read_text()) | {"name": f"{name}-tuned", "eval_data": None}
        job = client.submit(spec | {"model": BASES[name], "data": str(train.resolve()), "cpus": 1})
        if not (model := client.wait(job.id).output):
            raise SystemExit(f"Tuning failed: {client.job(job.id).reason}")
    job = client.submit({"kind": "serve", "name": name, "model": model})
    while not (job := client.job(job.id)).ready_replicas:
        if job.state.ended:
            raise SystemExit(f"The serving job is {job.state}: {job.reason}")
        time.sleep(0.25)
    client.chat(name, "Hello", max_tokens=4)


def workers_cpu_s(server: ChildServer, client: Client) -> float:
    """By the system's count, so that it includes work done after a reply was given up."""
    while any(endpoint.running_requests for endpoint in client.endpoints()):
        time.sleep(0.1)
    lines = (line for line in server.log.read_text().splitlines() if '"worker_up"' in line)
    pids = filter(psutil.pid_exists, (json.loads(line)["pid"] for line in lines))
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def alone(
    server: ChildServer, client: Client, rows: list[Messages], clients: int
) -> tuple[Scores, dict[str, float]]:
    """Each model on every row: the scored table, and the workers' CPU-seconds for each."""
    scorer = Scorer(client, [*BASES], {}, "exact", MAX_TOKENS, True, clients)
    cpu_s, results = {}, []
    for name in BASES:
        before_s = workers_cpu_s(server, client)
        results.append([result for (result,) in replace(scorer, models=[name]).results(rows)])
        cpu_s[name] = workers_cpu_s(server, client) - before_s
    return scorer.table(rows, list(map(list, zip(*results, strict=True)))), cpu_s


def fitted(table: Scores, folds: Sequence[np.ndarray], confidence: float) -> list[TrainedRoute]:
    every = np.arange(len(table.ids))
    trainers = (Trainer(table.of_rows(np.setdiff1d(every, fold)), "cascade") for fold in folds)
    return [trainer.route(QUALITY, confidence, len(every))[0] for trainer in trainers]


def ask(client: Client, route: TrainedRoute, rows: list[Messages], clients: int) -> np.ndarray:
    """For each row, whether the reply was right and whether the large model gave it."""

    def outcome(row: Messages) -> tuple[bool, bool]:
        reply = client.chat("cascade", row[:-1], temperature=0, max_tokens=MAX_TOKENS)
        return MATCHES["exact"](reply.text, row[-1]["content"]), reply.model == "large"

    client.routes.apply({"name": "cascade", "trained": route, "models": [*BASES]})
    with ThreadPoolExecutor(clients) as pool:
        return np.array(list(pool.map(outcome, rows)))


def share_of(right: np.ndarray, large: np.ndarray) -> str:
    """With a paired bootstrap's 95% interval."""
    draws = np.random.default_rng(0).integers(len(right), size=(5000, len(right)))
    low, high = np.quantile(right[draws].sum(axis=1) / large[draws].sum(axis=1), [0.025, 0.975])
    return f"{right.sum() / large.sum():.1%} ({low:.1%} to {high:.1%})"


def measure(server: ChildServer, client: Client, given: argparse.Namespace) -> None:
    rows: list[Messages] = []
    read_dataset(given.test, rows.append)
    table, cpu_s = alone(server, client, rows, given.clients)
    if given.scores:
        with given.scores.open("w", newline="") as file:
            write_scores(file, table)
    small, large = table.scores.T
    print(f"{len(rows)} prompts, {given.clients} at a time (measured on this host)")
    for name, right in zip(BASES, (small, large), strict=True):
        report(f"{name} alone: accuracy, CPU time", f"{right.mean():.2%}, {cpu_s[name]:.1f} s")
    report("small alone, as a share of the large one's accuracy", share_of(small, large))

    folds = np.array_split(np.random.default_rng(0).permutation(len(rows)), FOLDS)
    for confidence in CONFIDENCES:
        print(f"The cascade, asked for {QUALITY:.0%} with --confidence {confidence}", flush=True)
        routes = fitted(table, folds, confidence)
        if all(Chooser(route).for_confidences([1.0]) == "large" for route in routes):
            report("training finds no threshold that it can promise", "saves nothing")
            continue
        outcomes, before_s = np.zeros((len(rows), 2)), workers_cpu_s(server, client)
        for fold, route in zip(folds, routes, strict=True):
            outcomes[fold] = ask(client, route, [rows[row] for row in fold], given.clients)
        spent_s = workers_cpu_s(server, client) - before_s
        right, by_large = outcomes.T
        to_large = np.clip((spent_s - cpu_s["small"]) / (cpu_s["large"] - cpu_s["small"]), 0, 1)
        at_random = small + to_large * (large - small)
        report("accuracy, CPU time", f"{right.mean():.2%}, {spent_s:.1f} s")
        report("answered by the large model", f"{by_large.mean():.1%}")
        report("CPU time saved", f"{1 - spent_s / cpu_s['large']:.1%}", "30% or more")
        report("share of the large model's accuracy", share_of(right, large), "99% or more")
        report("random routing at the same cost, expected", share_of(at_random, large))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    for name, base in BASES.items():
        parser.add_argument(f"--{name}", type=Path, help=f"an adapter of {base}")
    parser.add_argument("--clients", type=int, default=1)
    parser.add_argument("--scores", type=Path, help="keep the scored table in this file")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        ChildServer(Path(home), "--tray-actors=1", "--cpus=4") as server,
        server.client() as client,
    ):
        for name in BASES:
            serve(client, name, getattr(given, name), given.train)
        measure(server, client, given)


if __name__ == "__main__":
    main()
