"""Which jobs go to real pools, and what a job must fit there."""

from collections.abc import Collection, Mapping

from myriad.errors import InvalidInput
from myriad.resources import Cause, Refusal
from myriad.specs.any_job import JobSpec
from myriad.units import counted, format_bytes
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.shared_chips import chip_part
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tasks import Tasks, tasks_of
from myriad_kernel.drivers.node.hardware.stacks import STACKS
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.planning.pools import pool_groups

_STACKS_OF_CORES = {name for name, stack in STACKS.items() if stack.found_by == "cores"}


def eligible_groups(
    spec: JobSpec, pools: Mapping[str, Pool], queueing: Collection[str], has_workload: bool
) -> list[tuple[Pool, ...]]:
    """Unless it names its pools, a job with workers goes to machines, and any other does not."""
    groups, has_workers = pool_groups(spec, pools), bool(tasks_of(spec).workers().count)
    if len({pool.nodes is None for pool in groups[0]}) > 1:
        raise InvalidInput("pools: a job cannot span real and simulated pools.", "MIXED_DRIVERS")
    tasks = tasks_of(spec)
    if (has_workers and not tasks.runs_program) or tasks.shares_chip or groups[0][1:]:
        groups = [group for group in groups if not any(pool.name in queueing for pool in group)]
    if not groups:
        raise InvalidInput(
            "A pool with a queue of its own runs only jobs with a `command`, fine-tunes and "
            "engines other than builtin, on whole chips of that one pool.",
            "NOT_FOR_THIS_DRIVER",
        )
    groups = [group for group in groups if (group[0].nodes is not None) == has_workers] or groups
    if not spec.requires:  # A program that was meant for GPUs would crawl on cores.
        groups = [group for group in groups if _has_accelerators(group[0])] or groups
    if groups[0][0].nodes is not None and has_workload and not has_workers:
        raise InvalidInput(
            f"Pool {groups[0][0].name} is real, and this job is only simulated. Give it something "
            "to run, such as a `command`, or ask `myriad plan` what it would take.",
            "NOT_SIMULATED",
        )
    return groups


def machine_refusal(
    tasks: Tasks, option: Option, pools: Mapping[str, Pool], queueing: Collection[str]
) -> Refusal | None:
    """What a worker would lack. Each chip brings an equal part of its machine."""
    refusals = (
        _refusal(tasks, pools[name], want.chips, name in queueing) for name, want in option.wants
    )
    return next(filter(None, refusals), None)


def nothing_listed(pool: str) -> Refusal:
    return Refusal(
        cause=Cause.CAPACITY,
        message=f"Slurm has listed no node with chips for pool {pool}.",
        suggestion="Check that `sinfo` answers, and the pool's `partition` and `gres`.",
    )


def shareable(state: ClusterState, job: JobRecord, option: Option) -> ChipSet:
    """The chips that other jobs hold, and on which there is room for this one's share."""
    part = chip_part(job, state.inventory.pools[option.pools[0]])
    return state.shared.with_room(job, part) if part < 1 else 0


def _has_accelerators(pool: Pool) -> bool:
    return pool.nodes != () and not (pool.nodes and pool.system.stack in _STACKS_OF_CORES)


def _refusal(tasks: Tasks, pool: Pool, chips: int, has_queue: bool) -> Refusal | None:
    if not pool.nodes or not tasks.workers().count:
        return None
    most, each = pool.system.chips_per_tray, tasks.each
    if chips > most and not tasks.workers_per_tray:
        problem = f"it is one process, and no machine of pool {pool.name} has {chips:,} chips"
        return _refuse(problem, f"Ask for at most {most:,}.")
    # The last machine of a job may give it only a few.
    own = chips % most or most
    if tasks.shares_chip and chips > 1:
        return _refuse("only a job of one chip can share it", "Leave out `chips`.")
    if tasks.shares_chip and tasks.device_memory_bytes > (has := pool.system.chip.memory_bytes):
        needs = format_bytes(tasks.device_memory_bytes)
        problem = f"it needs {needs} of a device, and those of {pool.name} have {format_bytes(has)}"
        return _refuse(problem, "Choose another pool.")
    if each.milligpus >= 1000 and each.milligpus != 1000 * own:
        problem = f"in pool {pool.name} a job's GPUs are its chips, and `gpus` says otherwise"
        return _refuse(problem, "Leave out `gpus`, and give the number of devices as `chips`.")
    # A queue counts memory by itself, and cores too unless they are the chips.
    parts = {"cpus": most if has_queue and _has_accelerators(pool) else own}
    parts["memory"] = most if has_queue else own
    cores = min(node.cpus / node.chips for node in pool.nodes)
    size_bytes = min(node.memory // node.chips for node in pool.nodes)
    for name, needed, given, text in (
        ("cpus", each.millicores / 1000, max(cores, 1), "{:g} cores".format),
        ("memory", each.memory_bytes, size_bytes, lambda size: format_bytes(int(size))),
    ):
        if needed > given * parts[name]:
            enough = int(-(-needed // given))
            more = f"Ask for {counted(enough, 'chip')}, or lower" if enough <= most else "Lower"
            problem = (
                f"a worker needs {text(needed)}, and a chip of {pool.name} brings {text(given)}"
            )
            return _refuse(problem, f"{more} its `{name}`.")
    return None


def _refuse(problem: str, advice: str) -> Refusal:
    return Refusal(cause=Cause.HOST, message=f"{problem}.", suggestion=advice)
