"""Why a workload cannot span the pools that it names."""

from collections.abc import Sequence

from myriad.resources import Cause, Refusal
from myriad.units import counted
from myriad_hwsim.inference import ServingLoad
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.planning.ideal import IdealChips
from myriad_modelbuilder.planning.refusals import fit_refusal, fits
from myriad_modelbuilder.planning.workload import Workload


def span_refusal(workload: Workload, pools: Sequence[Pool]) -> Refusal | None:
    """What is wrong before the chips are even shared out."""
    chips, installed = workload.chips, sum(pool.chips for pool in pools)
    if isinstance(workload.task, ServingLoad):
        return Refusal(
            cause=Cause.LAYOUT,
            message="A serving replica cannot span pools.",
            suggestion="Name one pool, or none.",
        )
    if chips > installed:
        return Refusal(
            cause=Cause.CAPACITY,
            message=f"The job needs {chips:,} chips, and its pools have {installed:,} together.",
            needed=chips,
            available=installed,
            suggestion=f"Ask for at most {installed:,} chips.",
        )
    if chips < (least := len(pools) * (workload.segment or 1)):
        return Refusal(
            cause=Cause.LAYOUT,
            message=f"Spanning {len(pools)} pools takes {least:,} chips, not {chips:,}.",
            needed=least,
            available=chips,
            suggestion=f"Ask for {least:,} chips, or name fewer pools.",
        )
    return None


def split_refusal(workload: Workload, sides: Sequence[IdealChips]) -> Refusal:
    """For a workload whose batch and layers both defy division among these shares."""
    shares = " and ".join(f"{counted(side.count, 'chip')} of {side.pool.name!r}" for side in sides)
    message = f"No split of the batch or of the layers suits {shares}."
    tightest = min((side.pool for side in sides), key=lambda pool: pool.system.chip.memory_bytes)
    if not fits(workload, tightest.system):
        refusal = fit_refusal(workload, tightest)
        suggestion = f"Going by {tightest.system.name} alone: {refusal.suggestion}"
        mend = {"message": f"{message} {refusal.message}", "suggestion": suggestion}
        return refusal.model_copy(update=mend)
    pinned = workload.pins.model_dump(exclude_none=True)
    change = f"Leave {', '.join(pinned)} out of the layout" if pinned else "Raise global_batch"
    return Refusal(cause=Cause.LAYOUT, message=message, suggestion=f"{change}, or name one pool.")
