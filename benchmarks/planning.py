"""The planner's speed, and the plans that it finds for Llama 3 405B.

A search is for a model not seen before, in processor time on one core. The plans are at sequence
8,192 in BF16, on a non-blocking network and without faults.

Speed-up is from 1,024 to 10,240 `kunlun-64` chips. At the growing batch, 1,024 chips run FSDP with
no pipeline, while the best layout on 10,240 needs a pipeline and `cp` 2, whose compute takes
longer. At the fixed batch, 10,240 has a factor of five that 2,048 sequences and 126 layers lack, so
80 replicas run 26 micro-batches for 25.6 of work, in a deeper pipeline. Only layouts that Megatron
can start are searched, which rules out FSDP within a pipeline.

Two vendors are half `kunlun-64` and half `dgx-h100`, with an assumed 5 GB/s a chip between them.
The loss is against the sum of each pool alone, all at one sequence for every four chips. The
harsher measure gives each pool alone the whole batch, which shrinks its bubble.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.harness import Figure, Inputs, at_least, at_most, measured, shown, simulated
from myriad.resources import Plan
from myriad.specs.jobs import Layout as Pins
from myriad.specs.jobs import ModelSource, TrainSpec
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import TrainingRun
from myriad_hwsim.training.mixed import BatchSplit
from myriad_modelbuilder.scheduler.planning import Workload, shortlist
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.mixed.job import MixedJob
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans
from myriad_modelbuilder.scheduler.planning.search import LayoutSearch
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace

CATALOG = load_catalog()
SEARCHES = (
    ("gpt3-175b", "dgx-a100-80g", 4096, 4096, 2048, at_most(2)),
    ("llama3-70b", "dgx-h100", 256, 1024, 8192, None),
    ("llama3-405b", "kunlun-64", 10_240, 2048, 8192, None),
    ("deepseek-v3", "kunlun-64", 2048, 4096, 4096, None),
    ("deepseek-v3", "kunlun-64", 8192, 16_384, 4096, at_most(2)),
    ("llama3-405b", "kunlun-64", 16_384, 2048, 8192, at_most(1)),
)
VENDORS = ("kunlun-64", "dgx-h100")
CHIPS_PER_SEQUENCE = 4


def run(inputs: Inputs) -> Iterator[Figure]:
    yield from search_speed(inputs)
    yield from scaling(inputs)
    yield from mixed_vendors(inputs, 1024, most_lost=0.05)
    yield from mixed_vendors(inputs, 10_240, most_lost=0.03)
    yield from leaning(inputs, 1024)


def job(
    inputs: Inputs, chips: int, batch: int, model: str = "llama3-405b", seq_len: int = 8192
) -> TrainSpec:
    source, chips, batch = inputs.size((model, chips, batch), ("llama3-8b", 16, 16))
    return TrainSpec(
        model=ModelSource(name=source), chips=chips, global_batch=batch, seq_len=seq_len, steps=1
    )


def pool(system: str, chips: int) -> Pool:
    return Pool(system, CATALOG[system], chips)


def best_plan(system: str, spec: TrainSpec) -> Plan:
    return rank_plans(spec, {system: pool(system, spec.chips)}, each=1).plans[0]


def training_run(spec: TrainSpec) -> TrainingRun:
    task = Workload.of(spec).task
    assert isinstance(task, TrainingRun)
    return task


def search_speed(inputs: Inputs) -> Iterator[Figure]:
    for model, system, chips, batch, seq_len, target in SEARCHES:
        spec, hardware = job(inputs, chips, batch, model, seq_len), pool(system, chips)
        workload, began_s = Workload.of(spec), time.process_time()
        found = shortlist(workload, (hardware,), 0)
        search_s = time.process_time() - began_s
        assert isinstance(found, tuple), found
        space = LayoutSpace(training_run(spec), hardware.system, spec.chips, Pins())
        size = sum(1 for _ in space.layouts())
        what = f"Search for `{model}` on {chips:,} `{system}`"
        yield measured(what, search_s, "s", target, f"{size:,} layouts")


def scaling(inputs: Inputs) -> Iterator[Figure]:
    for what, small_batch, large_batch in (
        ("Share of linear speed-up, with the batch growing from 256 to 2,560", 256, 2560),
        ("Share of linear speed-up, at a fixed batch of 2,048", 2048, 2048),
    ):
        small = best_plan("kunlun-64", job(inputs, 1024, small_batch))
        large = best_plan("kunlun-64", job(inputs, 10_240, large_batch))
        yield simulated(what, large.tokens_per_s / (10 * small.tokens_per_s), "%", at_least(0.95))


def mixed_vendors(inputs: Inputs, chips: int, most_lost: float) -> Iterator[Figure]:
    whole = job(inputs, chips, chips // CHIPS_PER_SEQUENCE)
    spec, half = (
        whole.model_copy(update=it) for it in ({"pools": VENDORS}, {"chips": whole.chips // 2})
    )
    pools = {system: pool(system, half.chips) for system in VENDORS}
    plan, slow = (rank_plans(spec, pools, bytes_per_s).plans[0] for bytes_per_s in (5e9, 1e9))
    apart = sum(share.alone_tokens_per_s or 0 for share in plan.shares)
    whole_batch = sum(best_plan(system, half).tokens_per_s for system in VENDORS)
    even = even_split_tokens_per_s(spec, list(pools.values()))
    detail = (
        f"{shown(1 - slow.tokens_per_s / apart, '%')} at 1 GB/s; "
        f"{shown(1 - even / apart, '%')} with an even split"
    )
    what, lost = (
        f"Throughput lost across two vendors, on {chips:,} chips",
        1 - plan.tokens_per_s / apart,
    )
    yield simulated(what, lost, "%", at_most(most_lost), detail)
    harsher = 1 - plan.tokens_per_s / whole_batch
    yield simulated(f"{what}, by the harsher measure", harsher, "%")


def leaning(inputs: Inputs, chips: int) -> Iterator[Figure]:
    """Either pool could hold the whole job."""
    spec = job(inputs, chips, chips // CHIPS_PER_SEQUENCE).model_copy(update={"pools": VENDORS})
    began_s = time.process_time()
    plans = rank_plans(spec, {system: pool(system, chips) for system in VENDORS}).plans
    yield measured(
        f"Search across two vendors, on {chips:,} chips", time.process_time() - began_s, "s"
    )
    halves = next(plan for plan in plans if plan.shares[0].chips == spec.chips // 2)
    shares = " + ".join(f"{share.chips:,} `{share.system}`" for share in plans[0].shares)
    what = f"Gained by leaning toward the faster vendor, on {chips:,} chips"
    yield simulated(what, plans[0].tokens_per_s / halves.tokens_per_s - 1, "%", detail=shares)


def even_split_tokens_per_s(spec: TrainSpec, pools: list[Pool]) -> float:
    """Each pool takes half of the batch, in its own best layout for that half."""
    task, sides = training_run(spec), tuple(IdealChips(pool, pool.chips) for pool in pools)
    half = replace(task, global_batch=task.global_batch // 2)
    searches = (
        LayoutSearch(LayoutSpace(half, side.pool.system, side.count, Pins()), side)
        for side in sides
    )
    layouts = tuple(search.fastest(1)[0].layout for search in searches)
    split = BatchSplit(layouts, (half.global_batch, half.global_batch))
    return task.tokens_per_step / MixedJob(task, sides, Pins(), 5e9).step_s(split)
