"""What letting the scheduler choose sizes is worth, when its predictions are wrong."""

import math
import random
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from benchmarks.harness import Figure, Inputs, Target, at_least, shown, simulated, span
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.scheduler.solver import Solver
from myriad_modelbuilder.whatif.replay.engine import Replay
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Scenario

T = TypeVar("T")

SEEDS, JOBS = range(5), 100
LOADS = {"light": 0.3, "heavy": 1.0}
TARGETS = {"light": at_least(0.3), "heavy": at_least(0)}
POOL_CHIPS = 512
FLEET = {
    "pools": [
        {"name": name, "system": system, "chips": POOL_CHIPS}
        for name, system in (
            ("hopper", "dgx-h100"),
            ("ampere", "dgx-a100-80g"),
            ("kunlun", "kunlun-64"),
        )
    ]
}
# A model, the chips that its owner would ask for, and its batch.
SHAPES = (
    ("llama3-8b", 32, 256),
    ("llama3-8b", 64, 512),
    ("qwen3-30b-a3b", 64, 512),
    ("qwen3-32b", 64, 512),
    ("llama3-70b", 128, 1024),
)
# Log-normal, on those chips of the fastest pool.
MEDIAN_S, SIGMA, LONGEST_S = 2 * 3600, 1.2, 48 * 3600
# A range goes from half of those chips to four times as many. One job in five gives none.
SCALES = (0.5, 1, 2, 4)
FIXED_SHARE = 0.2


class Run(NamedTuple):
    mean_s: float
    # Of the jobs that give no range.
    fixed_mean_s: float
    resizes: int


def run(inputs: Inputs) -> Iterator[Figure]:
    for name, load in LOADS.items():
        fixed = {scale: [play(seed, load, scale) for seed in SEEDS] for scale in SCALES}
        best = min(fixed, key=lambda scale: fmean(each.mean_s for each in fixed[scale]))
        joint, greedy = (
            [play(seed, load, sizing=sizing) for seed in SEEDS] for sizing in ("joint", "greedy")
        )
        what = f"{name.capitalize()} load: ranges against"
        yield saving(f"{what} the sizes asked for", joint, fixed[1], TARGETS[name])
        against_best = f"{what} the best fixed sizes"
        yield saving(
            against_best, joint, fixed[best], TARGETS[name], f"; {best:g} times those asked"
        )
        yield saving(
            f"{name.capitalize()} load: greedy ranges against the sizes asked for", greedy, fixed[1]
        )
        yield saving(f"{what} greedy ranges", joint, greedy)
        without = [[Run(each.fixed_mean_s, 0, 0) for each in runs] for runs in (joint, fixed[1])]
        yield saving(
            f"{name.capitalize()} load: the jobs that give no range, beside ranges", *without
        )
        resizes = fmean(each.resizes for each in joint) / JOBS
        yield simulated(f"{name.capitalize()} load: resizes a job", resizes)


def saving(
    what: str,
    ours: Sequence[Run],
    theirs: Sequence[Run],
    target: Target | None = None,
    note: str = "",
) -> Figure:
    savings = [1 - a.mean_s / b.mean_s for a, b in zip(ours, theirs, strict=True)]
    ours_h, theirs_h = (shown(fmean(it.mean_s for it in runs) / 3600) for runs in (ours, theirs))
    detail = f"{span(savings, '%')}; {ours_h} h against {theirs_h} h{note}"
    return simulated(what, fmean(savings), "%", target, detail)


def play(seed: int, load: float, scale: float | None = None, sizing: str = "joint") -> Run:
    """With a `scale`, each job that could give a range asks for so many times its usual chips."""
    rng, at_s, arrivals, without_range = random.Random(seed), 0.0, [], set()
    for number in range(1, JOBS + 1):
        at_s += rng.expovariate(load * jobs_a_second())
        shape = rng.choice(SHAPES)
        usual = shape[1]
        chips: Any = {"min": int(usual * SCALES[0]), "max": usual * SCALES[-1]}
        steps = round(length_s(rng) / min(steps_s(shape))) or 1
        if rng.random() < FIXED_SHARE:
            chips = usual
            without_range.add(number)
        elif scale:
            chips = int(usual * scale)
        arrivals.append(
            JobArrival(at_s, load_job(fields(shape) | {"chips": chips, "steps": steps}))
        )
    cluster = load_cluster(FLEET | {"policy": {"sizing": sizing}})
    replay = Replay(Scenario(cluster, arrivals, prediction_errors=True), seed, SEARCHES)
    replay.run()
    jobs = [job for job, _ in replay.jobs]
    assert all(job.state == "succeeded" for job in jobs)
    took_s = {job.number: (job.end_s or math.inf) - job.submit_s for job in jobs}
    fixed_mean_s = fmean(took_s[number] for number in without_range)
    return Run(fmean(took_s.values()), fixed_mean_s, sum(job.resizes for job in jobs))


def fields(shape: tuple[str, int, int]) -> dict[str, Any]:
    model, chips, batch = shape
    return {"kind": "train", "model": model, "chips": chips, "global_batch": batch, "seq_len": 4096}


def length_s(rng: random.Random) -> float:
    return min(rng.lognormvariate(math.log(MEDIAN_S), SIGMA), LONGEST_S)


@cache
def steps_s(shape: tuple[str, int, int]) -> list[float]:
    """As predicted for its usual chips, in each pool."""
    state = ClusterState(load_cluster(FLEET))
    scheduler = Scheduler(state, searcher=SEARCHES)
    spec = scheduler.admit(state, "default", load_job(fields(shape) | {"steps": 1})).spec
    return [option.ideal_step_s for option in scheduler.cache.demands.of(spec).options]


@cache
def jobs_a_second() -> float:
    """That the fleet could finish at their usual sizes, if each pool ran the same mix."""
    rng = random.Random(0)
    mean_s = fmean(length_s(rng) for _ in range(100_000))
    chip_s = [
        [shape[1] * mean_s * s / min(steps_s(shape)) for s in steps_s(shape)] for shape in SHAPES
    ]
    return sum(POOL_CHIPS / fmean(in_pool) for in_pool in zip(*chip_s, strict=True))


class _SharedSearches(Solver):
    """Every run asks for the same layouts."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def answer(self, key: Hashable, build: Callable[[], Callable[[], T]]) -> T:
        if key not in self._answers:
            self._answers[key] = build()()
        answer: T = self._answers[key]
        return answer


SEARCHES = _SharedSearches()
