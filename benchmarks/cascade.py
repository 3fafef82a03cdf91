"""A small model, tuned on a larger one's replies, in front of it. In measured CPU-seconds.

The task is arithmetic, at which SmolLM2-360M really is better than 135M. Questions such as "What is
47 + 8?" are drawn by a seed, and the last number of a reply must be right. 360M labels some of
them, and 135M is tuned on those model-labelled rows.

Each fifth of the other questions gets a route that was fitted on the rest. The first of them are
timed one at a time, by the workers' CPU time, which counts both calls of a cascade. The route for
99% is served, and the other two are added up from each model's times.
"""

import json
import operator
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure, Inputs, Target, at_least, at_most, measured, shown, span
from benchmarks.support.models import LARGE, SMALL, output_of, serve, workers_of
from benchmarks.support.servers import cpu_s, running
from myriad import Client
from myriad.files.conversations import Messages
from myriad.specs.routes import TrainedRoute
from myriad_modelbuilder.models.routing.chooser import ModelChooser
from myriad_modelbuilder.models.routing.scorer import Scorer
from myriad_modelbuilder.models.routing.scores import Scores
from myriad_modelbuilder.models.routing.trainer import Trainer
from myriad_ops.server.child import ChildServer

MODELS = ("small", "large")
# The first is also served and timed. Each is wanted with this confidence.
QUALITIES, CONFIDENCE = (0.99, 0.95, 0.9), 0.8
FOLDS = 5
TAUGHT_ROWS, TEST_ROWS, UNTUNED_ROWS, TIMED_ROWS = 200, 400, 100, 50
MAX_TOKENS = 24
# Each with the most digits of its operands.
OPERATIONS = {"+": (operator.add, 3), "-": (operator.sub, 3), "*": (operator.mul, 2)}


def run(inputs: Inputs) -> Iterator[Figure]:
    inputs.model(SMALL), inputs.model(LARGE)
    taught_rows, test_rows, timed_rows = inputs.size(
        (TAUGHT_ROWS, TEST_ROWS, TIMED_ROWS), (16, 40, 6)
    )
    sums = arithmetic(taught_rows + test_rows)
    taught, rows = sums[:taught_rows], sums[taught_rows:]
    folds = np.random.default_rng(0).permutation(len(rows)) % FOLDS
    with running(inputs, None, "--tray-actors=0", "--cpus=4") as (server, client):
        first = written(inputs.scratch / "first.jsonl", rows[:UNTUNED_ROWS])
        (untuned,) = client.models.evaluate(SMALL, first, metric="number", max_tokens=MAX_TOKENS)
        serve(client, "large", LARGE)
        serve(client, "small", distilled(inputs, client, taught))
        scorer = Scorer(client, MODELS, {}, "number", MAX_TOKENS, with_confidence=True, parallel=16)
        table = scorer.table(rows, list(scorer.results(rows)))
        if inputs.quick:  # Random models get nothing right, and no route can be fitted to that.
            table.scores[:] = 1
        routes = {quality: fitted(table, folds, quality) for quality in QUALITIES}
        for fold, route in enumerate(routes[QUALITIES[0]]):
            client.routes.apply({"name": f"cascade-{fold}", "trained": route})
        names = {name: [name] * timed_rows for name in MODELS}
        names["cascade"] = [f"cascade-{fold}" for fold in folds]
        small_s, large_s, route_s = side_by_side(server, client, rows[:timed_rows], names).values()
    small, large = table.scores.T
    yield measured("Accuracy of 360M alone", large.mean(), "%")
    yield measured(
        "Accuracy of 135M, tuned on its replies",
        small.mean(),
        "%",
        detail=f"untuned {shown(untuned.accuracy or 0, '%')}",
    )
    yield relative("135M's CPU time", small_s, large_s)
    for quality, trained in routes.items():
        escalated, asks_small = decisions(table, folds, trained)
        accuracy, name = small + escalated * (large - small), f"For {quality:.0%} quality"
        yield measured(f"{name}: rows that 360M answers", escalated.mean(), "%")
        if quality == QUALITIES[0]:
            yield relative(f"{name}: CPU time", route_s, large_s, at_most(0.7))
        else:
            times_s = asks_small[:timed_rows] * small_s + escalated[:timed_rows] * large_s
            yield relative(f"{name}: CPU time", times_s, large_s)
        yield relative(f"{name}: accuracy", accuracy, large, at_least(quality))


def arithmetic(count: int) -> list[Messages]:
    """No question comes twice."""
    chance, answers = random.Random(0), dict[str, int]()
    while len(answers) < count:
        sign = chance.choice(list(OPERATIONS))
        apply, most_digits = OPERATIONS[sign]
        numbers = [chance.randrange(10 ** chance.randint(1, most_digits)) for _ in range(2)]
        a, b = sorted(numbers, reverse=True) if sign == "-" else numbers
        answers[f"What is {a} {sign} {b}?"] = apply(a, b)
    pairs = list(answers.items())
    chance.shuffle(pairs)  # The short ones are used up first.
    return [
        [{"role": "user", "content": question}, {"role": "assistant", "content": str(answer)}]
        for question, answer in pairs
    ]


def written(path: Path, rows: list[Messages]) -> Path:
    path.write_text("".join(json.dumps({"messages": row}) + "\n" for row in rows))
    return path


def distilled(inputs: Inputs, client: Client, rows: list[Messages]) -> str:
    """The small model sees only the large one's replies, and never the true answers."""
    prompts = written(inputs.scratch / "prompts.jsonl", [row[:-1] for row in rows])
    labelled = client.datasets.label(
        prompts, "large", inputs.scratch / "taught.jsonl", max_tokens=MAX_TOKENS
    )
    if inputs.quick:  # A random model finishes no reply, so it labels nothing.
        written(labelled.path, rows)
    job = {"kind": "finetune", "name": "taught", "model": SMALL, "data": str(labelled.path)}
    return output_of(client.wait(client.submit(job | {"cpus": 1}).id))


def fitted(table: Scores, folds: np.ndarray, quality: float) -> list[TrainedRoute]:
    """For each fold, on the others."""
    others = (table.of_rows(np.flatnonzero(folds != fold).tolist()) for fold in range(FOLDS))
    return [Trainer(rows, "cascade").route(quality, CONFIDENCE, len(folds))[0] for rows in others]


def decisions(
    table: Scores, folds: np.ndarray, routes: list[TrainedRoute]
) -> tuple[np.ndarray, np.ndarray]:
    """For each row: whether the large model answers it, and whether the small one is asked."""
    choosers = list(map(ModelChooser, routes))
    pairs = zip(folds, table.confidences[:, :1], strict=True)
    escalated = np.array([choosers[fold].for_confidences(sure) == "large" for fold, sure in pairs])
    return escalated, ~escalated | np.array([routes[fold].threshold is not None for fold in folds])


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
