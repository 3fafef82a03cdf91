"""A real fine-tune: a process for each chip, under DDP where that fits and otherwise FSDP.

Its memory is what the job's own estimate says, which knows the program that will run.
"""

from dataclasses import replace

from myriad.resources import Cause, Refusal
from myriad.units import counted, format_bytes
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout, Ranks, estimate_step
from myriad_kernel.drivers.node.hardware.stacks import STACKS
from myriad_modelbuilder.scheduler.planning.candidate import Candidate, Evaluation
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.plan_fields import THIN_MARGIN
from myriad_modelbuilder.scheduler.planning.training import evaluate_training
from myriad_modelbuilder.scheduler.planning.workload import TuningTask


def shortlist_tuning(
    task: TuningTask, pinned: str | None, chips: IdealChips
) -> tuple[Candidate, ...] | Refusal:
    """A sharding that the job pins is taken even where it is not expected to fit."""
    pool, count = chips.pool, chips.count
    needs, capacity_bytes = task.needs(_on_gpu(pool)), _capacity_bytes(pool)
    fitting = (
        s for s in ("none", "fsdp") if needs.bytes_each(count, s == "fsdp") <= capacity_bytes
    )
    if not (sharding := pinned or next(fitting, None)):
        return _refusal(task, pool, count)
    # Passes have no padding, so a short last one is planned as equal ones.
    own_rows = -(-task.global_batch // count)
    passes = -(-own_rows // max(needs.pass_tokens // task.seq_len, 1))
    rows = -(-own_rows // passes)
    layout = Layout(
        dp=count,
        micro_batch=rows,
        sharding=sharding if count > 1 else "none",
        recompute="full" if rows * task.seq_len > task.on_cpu.pass_tokens else "none",
    )
    step_s = estimate_step(task, layout, chips.training_ranks(task.shape, layout)).step_s
    return (Candidate(((pool.name, count),), (1,), step_s, layout),)


def evaluate_tuning(task: TuningTask, layout: Layout, ranks: Ranks) -> Evaluation:
    evaluation, capacity_bytes = evaluate_training(task, layout, ranks), _capacity_bytes(ranks.pool)
    size_bytes = task.needs(_on_gpu(ranks.pool)).bytes_each(layout.dp, layout.sharding == "fsdp")
    warnings = [f"If rows fill seq_len, a chip needs {format_bytes(size_bytes)}, and may run out."]
    fields = {"memory_bytes": size_bytes, "memory_capacity_bytes": capacity_bytes}
    is_thin = size_bytes > (1 - THIN_MARGIN) * capacity_bytes
    plan = evaluation.plan.model_copy(update={**fields, "warnings": tuple(warnings * is_thin)})
    return replace(evaluation, plan=plan)


def _on_gpu(pool: Pool) -> bool:
    """On any other chips, tuning runs on the cores that come with them."""
    return (stack := STACKS.get(pool.system.stack)) is not None and bool(stack.gpus)


def _capacity_bytes(pool: Pool) -> int:
    if _on_gpu(pool) or not pool.nodes:
        return int(pool.system.chip.memory_bytes)
    return min(node.memory // node.chips for node in pool.nodes)


def _refusal(task: TuningTask, pool: Pool, count: int) -> Refusal:
    needs, capacity_bytes = task.needs(_on_gpu(pool)), _capacity_bytes(pool)
    size_bytes = min(needs.bytes_each(count, is_sharded) for is_sharded in (False, True))
    room_bytes = capacity_bytes - needs.fsdp_bytes
    enough = max(-(-needs.sharded_bytes // room_bytes), 2) if room_bytes > 0 else 0
    changes = [f"ask for {enough:,} chips"] * (0 < enough <= pool.chips)
    changes += ["use `method: lora`"] * (task.method == "full") + ["lower seq_len"]
    return Refusal(
        cause=Cause.MEMORY,
        message=f"on {counted(count, 'chip')} of pool {pool.name}, it needs "
        f"{format_bytes(size_bytes)} a chip, and a chip has {format_bytes(capacity_bytes)}.",
        needed=size_bytes,
        available=capacity_bytes,
        suggestion=f"{', or '.join(changes).capitalize()}. With `layout.sharding` it runs anyway.",
    )
