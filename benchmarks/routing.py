"""What learned routes save, on prompts that training never saw.

Each figure is the mean ± SD over seeded 80/20 splits. Random routing is given hindsight and no
margin. APGR is the share of the gap between the models that is recovered, averaged over all shares
of strong calls; random routing has 0.5. The features were chosen by cross-validation within the
first split's training rows, which overlap the other splits' test rows.

The files have `id`, `prompt`, `score:weak` and `score:strong`, for 13,667 and 1,319 questions.
Repeated prompts and one badly graded subject are left out.
"""

import statistics
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Figure, Inputs, at_least, measured, shown
from benchmarks.support.scores import GSM8K, MMLU, read_table, split
from myriad.specs.routes import TrainedRoute
from myriad_modelbuilder.models.routing.chooser import ModelChooser, ScorePredictor
from myriad_modelbuilder.models.routing.scores import Scores
from myriad_modelbuilder.models.routing.trainer import Trainer

SPLITS = 10
QUALITIES = (0.96, 0.99)
TARGETS = {
    "MMLU at 96%: strong calls saved": at_least(0.3),
    "MMLU at 96%: splits that keep that quality": at_least(9),
    "MMLU: APGR": at_least(0.65),
}


def run(inputs: Inputs) -> Iterator[Figure]:
    for name, path in {"MMLU": inputs.file(MMLU), "GSM8K": inputs.file(GSM8K)}.items():
        yield from measure(name, read_table(path), inputs.size(SPLITS, 2))


def measure(name: str, table: Scores, splits: int) -> Iterator[Figure]:
    weak, strong = table.scores.mean(axis=0)
    taught, tests = zip(*(split(table, seed) for seed in range(splits)), strict=True)
    began_s = time.process_time()
    trainers = list(map(Trainer, taught))
    training_s = (time.process_time() - began_s) / splits
    routes = {quality: [each.route(quality)[0] for each in trainers] for quality in QUALITIES}
    for quality in QUALITIES:
        saved, kept = zip(*map(judge, routes[quality], tests), strict=True)
        at_random = shown(min(1, (1 - quality) * strong / (strong - weak)), "%")
        what = f"{name} at {quality:.0%}: strong calls saved"
        detail = f"± {statistics.stdev(saved):.1%}; at random {at_random}"
        yield measured(what, statistics.fmean(saved), "%", TARGETS.get(what), detail)
        what = f"{name} at {quality:.0%}: splits that keep that quality"
        detail = f"of {splits}; on average {shown(statistics.fmean(kept), '%')}"
        yield measured(
            what, sum(int(each >= quality) for each in kept), "", TARGETS.get(what), detail
        )
    what, apgrs = f"{name}: APGR", list(map(apgr, routes[QUALITIES[0]], tests))
    yield measured(
        what, statistics.fmean(apgrs), "", TARGETS.get(what), f"± {np.std(apgrs, ddof=1):.3f}"
    )
    size = shown(len(routes[QUALITIES[0]][0].model_dump_json()), "kB")
    yield measured(f"{name}: CPU time to train", training_s, "s", detail=f"a route of {size}")


def judge(route: TrainedRoute, test: Scores) -> tuple[float, float]:
    """The share of strong-model calls saved, and the quality kept."""
    chooser = ModelChooser(route)
    to_weak = np.array([chooser.for_prompt(prompt) == "weak" for prompt in test.prompts])
    weak, strong = test.scores.T
    return to_weak.mean(), np.where(to_weak, weak, strong).mean() / strong.mean()


def apgr(route: TrainedRoute, test: Scores) -> float:
    """The mean, over every share of strong-model calls, of the part of the gap recovered."""
    if route.predictor is None:
        return float("nan")
    predictor = ScorePredictor.from_arrays(route.predictor, 1)
    neediest_first = np.argsort([predictor.gains(prompt)[0] for prompt in test.prompts])
    gaps = np.diff(test.scores[neediest_first]).ravel()
    return float(np.trapezoid(np.cumsum([0, *gaps]) / gaps.sum(), dx=1 / len(gaps)))
