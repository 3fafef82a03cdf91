"""What letting the scheduler choose sizes is worth, when its predictions are wrong.

A figure is the share by which the mean time from a job's submission to its end is lowered. Jobs
arrive at random. Light and heavy load are 30% and 100% of what the fleet could finish at the sizes
that they ask for.

Fixed sizes get the same scheduler, with its choice of pool and layout and its backfill. The best
fixed sizes multiply the jobs that could give a range by whichever of `SCALES` does best at that
load, in hindsight. Greedy starts each job at the fastest size that is free, and never resizes it.

Some things favour ranges. Short jobs get more chips, which needs each job's steps to be known,
while fixed sizes start in order of arrival. A resize takes the published restart time, and no
hardware fails. Heavy load is a burst, after which the queue drains.
"""

import math
import random
from collections.abc import Iterator, Sequence
from functools import cache, partial
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.harness import Figure, Inputs, Target, at_least, shown, simulated, span
from benchmarks.support.searches import SharedSearches
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.whatif.replay.engine import Replay
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Scenario

SEEDS, JOBS = 5, 100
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
SEARCHES = SharedSearches()


class Run(NamedTuple):
    mean_s: float
    # Of the jobs that give no range.
    fixed_mean_s: float
    resizes: int


def run(inputs: Inputs) -> Iterator[Figure]:
    seeds, play_jobs = range(inputs.size(SEEDS, 1)), partial(play, inputs)
    for name, load in LOADS.items():
        fixed = {scale: [play_jobs(seed, load, scale) for seed in seeds] for scale in SCALES}
        best = min(fixed, key=lambda scale: fmean(each.mean_s for each in fixed[scale]))
        joint, greedy = (
            [play_jobs(seed, load, sizing=sizing) for seed in seeds]
            for sizing in ("joint", "greedy")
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
        beside, alone = (
            [Run(each.fixed_mean_s, 0, 0) for each in runs] for runs in (joint, fixed[1])
        )
        yield saving(
            f"{name.capitalize()} load: the jobs that give no range, beside ranges", beside, alone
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


def play(
    inputs: Inputs, seed: int, load: float, scale: float | None = None, sizing: str = "joint"
) -> Run:
    """With a `scale`, each job that could give a range asks for so many times its usual chips."""
    rng, at_s, arrivals, without_range = random.Random(seed), 0.0, [], set()
    shapes = SHAPES[: inputs.size(None, 1)]
    for number in range(1, inputs.size(JOBS, 3) + 1):
        at_s += rng.expovariate(load * jobs_a_second(shapes))
        shape = rng.choice(shapes)
        usual = shape[1]
        chips: Any = {"min": int(usual * SCALES[0]), "max": usual * SCALES[-1]}
        steps = round(length_s(rng) / min(steps_s(shape))) or 1
        if rng.random() < FIXED_SHARE or (inputs.quick and number == 1):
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
def jobs_a_second(shapes: tuple[tuple[str, int, int], ...]) -> float:
    """That the fleet could finish at their usual sizes, if each pool ran the same mix."""
    rng = random.Random(0)
    mean_s = fmean(length_s(rng) for _ in range(100_000))
    chip_s = [
        [shape[1] * mean_s * s / min(steps_s(shape)) for s in steps_s(shape)] for shape in shapes
    ]
    return sum(POOL_CHIPS / fmean(in_pool) for in_pool in zip(*chip_s, strict=True))
