"""The planner's speed, and the plans that it finds at scale: `python -m benchmarks.planning`."""

import functools
import statistics
import time
import timeit
from dataclasses import replace

from myriad.resources import Plan
from myriad.specs.jobs import Layout as Pins
from myriad.specs.jobs import ModelSource, TrainSpec
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import TrainingRun
from myriad_hwsim.training.mixed import BatchSplit
from myriad_modelbuilder.planning import Workload, evaluate, shortlist
from myriad_modelbuilder.planning.ideal import IdealChips
from myriad_modelbuilder.planning.mixed.job import MixedJob
from myriad_modelbuilder.planning.ranking import rank_plans
from myriad_modelbuilder.planning.search import LayoutSearch
from myriad_modelbuilder.planning.space import LayoutSpace
from myriad_ops.cli.planning.plan_view import describe_layout

CATALOG = load_catalog()
SEARCHES = (
    ("gpt3-175b", "dgx-a100-80g", 4096, 4096, 2048, "target: at most 2 s"),
    ("llama3-70b", "dgx-h100", 256, 1024, 8192, ""),
    ("llama3-405b", "kunlun-64", 10_240, 2048, 8192, ""),
    ("deepseek-v3", "kunlun-64", 2048, 4096, 4096, ""),
)
VENDORS = ("kunlun-64", "dgx-h100")
CHIPS_PER_SEQUENCE = 4


def job(chips: int, batch: int, model: str = "llama3-405b", seq_len: int = 8192) -> TrainSpec:
    source = ModelSource(name=model)
    return TrainSpec(model=source, chips=chips, global_batch=batch, seq_len=seq_len, steps=1)


def pool(system: str, chips: int) -> Pool:
    return Pool(system, CATALOG[system], chips)


def best_plan(system: str, chips: int, batch: int) -> Plan:
    return rank_plans(job(chips, batch), {system: pool(system, chips)}, each=1).plans[0]


def training_run(spec: TrainSpec) -> TrainingRun:
    run = Workload.of(spec).task
    assert isinstance(run, TrainingRun)
    return run


def search_speed() -> None:
    print("Shortlisting a model not seen before, and timing one placement (measured on this host)")
    for model, system, chips, batch, seq_len, target in SEARCHES:
        spec, hardware = job(chips, batch, model, seq_len), pool(system, chips)
        workload, started = Workload.of(spec), time.perf_counter()
        found = shortlist(workload, (hardware,), 0)
        search_s = time.perf_counter() - started
        assert isinstance(found, tuple)
        placement = [(hardware, IdealChips(hardware, chips).chips(found[0].grain))]
        once = functools.partial(evaluate, workload, found[0], placement)
        evaluate_ms = statistics.median(timeit.repeat(once, number=1, repeat=9)) * 1e3
        size = sum(1 for _ in LayoutSpace(training_run(spec), chips, Pins()).layouts())
        print(
            f"  {model:12} {chips:6,} × {system:13} {size:8,} layouts  {search_s:.2f} s  "
            f"{evaluate_ms:.1f} ms   {target}"
        )


def scaling() -> None:
    print("\nLlama 3 405B, sequence 8,192, from 1,024 to 10,240 kunlun-64 chips (simulated)")
    for label, small_batch, large_batch, target in (
        ("batch growing in step", 256, 2560, "target"),
        ("fixed batch", 2048, 2048, "aim"),
    ):
        small = best_plan("kunlun-64", 1024, small_batch)
        large = best_plan("kunlun-64", 10_240, large_batch)
        linear = large.tokens_per_s / (10 * small.tokens_per_s)
        print(f"  {label}: {linear:.1%} of linear   {target}: at least 95%")
        for plan, batch in ((small, small_batch), (large, large_batch)):
            print(
                f"    {plan.shares[0].chips:6,} chips, batch {batch:5,}: {plan.step_s:6.2f} s, "
                f"MFU {plan.mfu:.1%}, {describe_layout(plan.layout)}"
            )


def mixed_vendors() -> None:
    print("\nLlama 3 405B, half kunlun-64 and half dgx-h100, four chips a sequence (simulated)")
    for chips, target in ((1024, "5%"), (10_240, "3%")):
        half, batch = chips // 2, chips // CHIPS_PER_SEQUENCE
        pools = {system: pool(system, half) for system in VENDORS}
        spec = job(chips, batch).model_copy(update={"pools": VENDORS})
        started = time.perf_counter()
        plan = rank_plans(spec, pools, 5e9).plans[0]
        planning_s = time.perf_counter() - started
        slow = rank_plans(spec, pools, 1e9).plans[0]
        apart = sum(share.alone_tokens_per_s or 0 for share in plan.shares)
        whole_batch = sum(best_plan(system, half, batch).tokens_per_s for system in VENDORS)
        even = even_split_tokens_per_s(spec, list(pools.values()))
        print(f"  {chips:,} chips, batch {batch:,}; planned in {planning_s:.1f} s (measured)")
        print(f"    lost, against each pool alone at a batch of {batch // 2:,}:")
        print(
            f"      5 GB/s a chip  {1 - plan.tokens_per_s / apart:5.1%}   target: at most {target}"
        )
        print(f"      1 GB/s a chip  {1 - slow.tokens_per_s / apart:5.1%}")
        print(f"      an even split  {1 - even / apart:5.1%}")
        print(
            f"    lost at 5 GB/s, against each pool alone at the whole batch of {batch:,}: ", end=""
        )
        print(f"{1 - plan.tokens_per_s / whole_batch:.1%}")
        for rate, shown in ((5, plan), (1, slow)):
            for share in shown.shares:
                work = f"{share.batch:,} sequences" if share.batch else f"{share.layers} layers"
                print(f"    {rate} GB/s: {share.pool:9} {work}, {describe_layout(share.layout)}")


def even_split_tokens_per_s(spec: TrainSpec, pools: list[Pool]) -> float:
    """Each pool takes half of the batch, in its own best layout for that half."""
    run, sides = training_run(spec), tuple(IdealChips(pool, pool.chips) for pool in pools)
    half = replace(run, global_batch=run.global_batch // 2)
    searches = (LayoutSearch(LayoutSpace(half, side.count, Pins()), side) for side in sides)
    layouts = tuple(search.fastest(1)[0].layout for search in searches)
    split = BatchSplit(layouts, (half.global_batch, half.global_batch))
    return run.tokens_per_step / MixedJob(run, sides, Pins(), 5e9).step_s(split)


def main() -> None:
    search_speed()
    scaling()
    mixed_vendors()


if __name__ == "__main__":
    main()
