"""A tuned small model in front of a tuned larger one, in measured CPU-seconds.

    python -m benchmarks.cascade TRAIN.jsonl TEST.jsonl [--small FOLDER] [--large FOLDER]

Both are tuned on TRAIN as examples/support does, unless a folder holds the adapter already. Each
fifth of TEST is then put to a live route whose threshold was fitted on the other four fifths.
"""

import argparse
import json
import sys
import tempfile
import time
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


def workers_of(server: ChildServer) -> list[psutil.Process]:
    lines = (line for line in server.log.read_text().splitlines() if '"worker_up"' in line)
    pids = filter(psutil.pid_exists, (json.loads(line)["pid"] for line in lines))
    return list(map(psutil.Process, pids))


def fitted(table: Scores, folds: np.ndarray, confidence: float) -> list[TrainedRoute]:
    others = (table.of_rows(np.flatnonzero(folds != fold)) for fold in range(FOLDS))
    return [Trainer(rows, "cascade").route(QUALITY, confidence, len(folds))[0] for rows in others]


def side_by_side(
    server: ChildServer, client: Client, rows: list[Messages], names: dict[str, list[str]]
) -> dict[str, np.ndarray]:
    """For each way of answering and each row: right or not, by the large model, and CPU time.

    The ways take turns, so that a busy host slows all alike. They work on rows far apart, so that
    none finds its prompt in a replica's cache. CPU time is the system's count for the workers.
    """
    workers = workers_of(server)
    outcomes = {way: np.zeros((len(rows), 3)) for way in names}

    def cpu_s() -> float:
        return sum(sum(worker.cpu_times()[:2]) for worker in workers)

    before_s = cpu_s()
    for step in range(len(rows)):
        for turn, way in enumerate(names):
            row = (step + turn * len(rows) // len(names)) % len(rows)
            *prompt, expected = rows[row]
            reply = client.chat(names[way][row], prompt, temperature=0, max_tokens=MAX_TOKENS)
            right = MATCHES["exact"](reply.text, expected["content"])
            outcomes[way][row] = right, reply.model == "large", (after_s := cpu_s()) - before_s
            before_s = after_s
        if step % 50 == 49:
            print(f"Timed {step + 1} of {len(rows)} prompts", file=sys.stderr, flush=True)
    return outcomes


def share_of(values: np.ndarray, large: np.ndarray) -> str:
    """With a paired bootstrap's 95% interval."""
    draws = np.random.default_rng(0).integers(len(values), size=(5000, len(values)))
    low, high = np.quantile(values[draws].sum(axis=1) / large[draws].sum(axis=1), [0.025, 0.975])
    return f"{values.sum() / large.sum():.1%} ({low:.1%} to {high:.1%})"


def measure(server: ChildServer, client: Client, given: argparse.Namespace) -> None:
    rows: list[Messages] = []
    read_dataset(given.test, rows.append)
    scorer = Scorer(client, [*BASES], {}, "exact", MAX_TOKENS, with_confidence=True, parallel=16)
    table = scorer.table(rows, list(scorer.results(rows)))
    if given.scores:
        with given.scores.open("w", newline="") as file:
            write_scores(file, table)
    folds = np.random.default_rng(0).permutation(len(rows)) % FOLDS

    print(f"Asked for {QUALITY:.0%}: escalated, and accuracy as a share of the large model's")
    for confidence in CONFIDENCES:
        choosers = list(map(Chooser, fitted(table, folds, confidence)))
        pairs = zip(folds, table.confidences[:, :1], strict=True)
        up = np.array([choosers[fold].for_confidences(sure) == "large" for fold, sure in pairs])
        small, large = table.scores.T
        kept = share_of(np.where(up, large, small), large)
        report(f"--confidence {confidence}, from the scored table", f"{up.mean():.1%}, {kept}")

    for fold, route in enumerate(fitted(table, folds, given.confidence)):
        client.routes.apply({"name": f"cascade-{fold}", "trained": route})
    rows, folds = rows[: given.timed], folds[: given.timed]
    names = {name: [name] * len(rows) for name in BASES}
    names["cascade"] = [f"cascade-{fold}" for fold in folds]
    outcomes = side_by_side(server, client, rows, names)
    right, by_large, cpu_s = ({w: o[:, n] for w, o in outcomes.items()} for n in range(3))

    print(f"{len(rows)} prompts, one at a time, with --confidence {given.confidence} (measured)")
    for way in names:
        report(f"{way}: accuracy, CPU time", f"{right[way].mean():.2%}, {cpu_s[way].sum():.1f} s")
    small_s, large_s, cascade_s = (cpu_s[way].sum() for way in names)
    to_large = np.clip((cascade_s - small_s) / (large_s - small_s), 0, 1)
    right["random"] = right["small"] + to_large * (right["large"] - right["small"])
    report("the cascade escalates", f"{by_large['cascade'].mean():.1%}")
    print("As shares of the large model alone, with 95% intervals")
    report("the cascade's CPU time", share_of(cpu_s["cascade"], cpu_s["large"]), "70% or less")
    report("its accuracy", share_of(right["cascade"], right["large"]), "99% or more")
    report("the small model's CPU time", share_of(cpu_s["small"], cpu_s["large"]))
    report("its accuracy", share_of(right["small"], right["large"]))
    report("random routing at the cascade's cost", share_of(right["random"], right["large"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    for name, base in BASES.items():
        parser.add_argument(f"--{name}", type=Path, help=f"an adapter of {base}")
    parser.add_argument(
        "--confidence", type=float, default=0.8, help="of the routes that are timed"
    )
    parser.add_argument("--timed", type=int, help="time only the first so many rows: 100 or more")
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
