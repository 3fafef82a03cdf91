"""Why a workload cannot span the pools that it names."""

from collections.abc import Sequence

from myriad.resources import Cause, Refusal
from myriad.units import counted
from myriad_hwsim.inference import ServingLoad
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.pools import size_refusal
from myriad_modelbuilder.scheduler.planning.refusals import fit_refusal, fits
from myriad_modelbuilder.scheduler.planning.workload import Workload


def span_refusal(workload: Workload, pools: Sequence[Pool]) -> Refusal | None:
    """What is wrong before the chips are even shared out."""
    if isinstance(workload.task, ServingLoad):
        return Refusal(
            cause=Cause.LAYOUT,
            message="a serving replica cannot span pools.",
            suggestion="Name one pool, or none.",
        )
    return size_refusal(pools, workload.chips, workload.segment)


def split_refusal(workload: Workload, sides: Sequence[IdealChips]) -> Refusal:
    """For a workload whose batch and layers both defy division among these shares."""
    shares = " and ".join(f"{counted(side.count, 'chip')} of {side.pool.name}" for side in sides)
    message = f"no split of the batch or of the layers suits {shares}."
    tightest = min((side.pool for side in sides), key=lambda pool: pool.system.chip.memory_bytes)
    if not fits(workload, tightest.system):
        refusal = fit_refusal(workload, tightest)
        suggestion = f"Going by {tightest.system.name} alone: {refusal.suggestion}"
        update = {"message": f"{message[:-1]}: {refusal.message}", "suggestion": suggestion}
        return refusal.model_copy(update=update)
    pinned = workload.pins.model_dump(exclude_none=True)
    change = f"Leave {', '.join(pinned)} out of the layout" if pinned else "Raise global_batch"
    return Refusal(cause=Cause.LAYOUT, message=message, suggestion=f"{change}, or name one pool.")
