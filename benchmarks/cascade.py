"""A tuned small model in front of a tuned larger one, in measured CPU-seconds."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Figure, Inputs, Target, at_least, at_most, measured, shown, span
from benchmarks.support.models import LARGE, SMALL, TEST, TRAIN, register_tuned, serve, workers_of
from benchmarks.support.servers import cpu_s, running
from myriad import Client
from myriad.files.conversations import Messages
from myriad.files.datasets import read_dataset
from myriad_modelbuilder.models.routing.chooser import ModelChooser
from myriad_modelbuilder.models.routing.scorer import Scorer
from myriad_modelbuilder.models.routing.trainer import Trainer
from myriad_ops.server.child import ChildServer

BASES = {"small": SMALL, "large": LARGE}
QUALITY, CONFIDENCE = 0.99, 0.8
FOLDS = 5
TIMED_ROWS = 150
MAX_TOKENS = 32


def run(inputs: Inputs) -> Iterator[Figure]:
    rows: list[Messages] = []
    read_dataset(inputs.file(TEST), lambda row: rows.append(row["messages"]))
    inputs.file(TRAIN), inputs.model(SMALL), inputs.model(LARGE)
    with running(inputs, None, "--tray-actors=1", "--cpus=4") as (server, client):
        for name, base in BASES.items():
            register_tuned(inputs, client, base, f"{name}-tuned")
            serve(client, name, f"{name}-tuned")
        scorer = Scorer(
            client, [*BASES], {}, "exact", MAX_TOKENS, with_confidence=True, parallel=16
        )
        table = scorer.table(rows, list(scorer.results(rows)))
        folds = np.random.default_rng(0).permutation(len(rows)) % FOLDS
        choosers = []
        for fold in range(FOLDS):
            others = table.of_rows(np.flatnonzero(folds != fold).tolist())
            trained = Trainer(others, "cascade").route(QUALITY, CONFIDENCE, len(rows))[0]
            client.routes.apply({"name": f"cascade-{fold}", "trained": trained})
            choosers.append(ModelChooser(trained))
        names = {name: [name] * TIMED_ROWS for name in BASES}
        names["cascade"] = [f"cascade-{fold}" for fold in folds]
        times_s = side_by_side(server, client, rows[:TIMED_ROWS], names)
    pairs = zip(folds, table.confidences[:, :1], strict=True)
    escalated = np.array([choosers[fold].for_confidences(sure) == "large" for fold, sure in pairs])
    yield from figures(table.scores, escalated, times_s)


def figures(
    scores: np.ndarray, escalated: np.ndarray, times_s: dict[str, np.ndarray]
) -> Iterator[Figure]:
    small, large = scores.T
    small_s, large_s, cascade_s = times_s.values()
    to_large = (cascade_s - small_s).sum() / (large_s - small_s).sum()
    yield measured(
        "Accuracy of 360M alone", large.mean(), "%", detail=f"135M {shown(small.mean(), '%')}"
    )
    yield measured("Rows that the route sends to 360M", escalated.mean(), "%")
    yield relative("The route's CPU time", cascade_s, large_s, at_most(0.7))
    yield relative(
        "The route's accuracy", small + escalated * (large - small), large, at_least(QUALITY)
    )
    yield relative("135M's CPU time", small_s, large_s)
    yield relative("135M's accuracy", small, large)
    at_random = small + np.clip(to_large, 0, 1) * (large - small)
    yield relative("Random routing's accuracy at the route's cost", at_random, large)


def relative(
    what: str, values: np.ndarray, large: np.ndarray, target: Target | None = None
) -> Figure:
    """With a paired bootstrap's 95% interval."""
    draws = np.random.default_rng(0).integers(len(values), size=(5000, len(values)))
    interval = np.quantile(values[draws].sum(axis=1) / large[draws].sum(axis=1), [0.025, 0.975])
    share = values.sum() / large.sum()
    return measured(f"{what}, of 360M's", share, "%", target, span(interval.tolist(), "%"))


def side_by_side(
    server: ChildServer, client: Client, rows: list[Messages], names: dict[str, list[str]]
) -> dict[str, np.ndarray]:
    """The workers' CPU time for each row, in each way of answering.

    The ways take turns, so that a busy host slows all alike. They work on rows far apart, so that
    none finds its prompt in a replica's cache.
    """
    workers = workers_of(server)
    times_s = {way: np.zeros(len(rows)) for way in names}
    before_s = sum(map(cpu_s, workers))
    for step in range(len(rows)):
        for turn, way in enumerate(names):
            row = (step + turn * len(rows) // len(names)) % len(rows)
            client.chat(names[way][row], rows[row][:-1], temperature=0, max_tokens=MAX_TOKENS)
            times_s[way][row] = (after_s := sum(map(cpu_s, workers))) - before_s
            before_s = after_s
    return times_s
