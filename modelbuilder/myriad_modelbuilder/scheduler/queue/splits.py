"""Says how a job across pools divides its chips among them, and why."""

from collections.abc import Sequence

from myriad.units import counted
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.inventory import Inventory
from myriad_kernel.core.leases import Gang
from myriad_modelbuilder.scheduler.placement.placer import Option


def split_reason(
    options: Sequence[Option],
    offers: Sequence[tuple[Option, ChipSet]],
    gang: Gang,
    inventory: Inventory,
) -> str:
    """For a job that starts on `gang`. Its `options` are in order of preference."""
    if len(gang) == 1:
        return ""
    shares = tuple((share.pool, share.count) for share in gang)
    chosen, free = next(offer for offer in offers if offer[0].shares == shares)
    best, taken = options[0], _described(chosen)
    if len(options) == 1:
        return f"{taken}: the only split that suits it."
    if chosen.shares == best.shares:
        if not best.candidates:
            return f"{taken}: in proportion to the pools' sizes."
        lead = _lead(best, options[1])
        return (
            f"{taken}: the fastest of {len(options)} splits, {lead} than {_described(options[1])}."
        )
    merit = f"be {_lead(best, chosen)}" if best.candidates else "follow the pools' sizes"
    counts = ((pool, n, inventory.within(pool, free).bit_count()) for pool, n in best.shares)
    if short := next(((pool, has) for pool, needs, has in counts if has < needs), None):
        obstacle = f"pool {short[0]} had only {counted(short[1], 'chip')} free for it"
    elif any(option.shares == best.shares for option, _ in offers):
        obstacle = "not on the chips that were free"
    else:
        obstacle = "those chips were scattered, or beyond its tenant's quota or limit"
    return f"{taken}. {_described(best)} would {merit}, but {obstacle}."


def other_splits(options: Sequence[Option], nearest: Option) -> str:
    """For a waiting job, after what keeps it from the `nearest`."""
    others = [it for it in options if it.pools == nearest.pools and it.shares != nearest.shares]
    if len(nearest.pools) == 1 or not others:
        return ""
    listed = ", ".join(" + ".join(f"{chips:,}" for _, chips in it.shares) for it in others)
    return f" That is for {_described(nearest)}. It would also take {listed}."


def _described(option: Option) -> str:
    return " + ".join(f"{chips:,} of {pool}" for pool, chips in option.shares)


def _lead(faster: Option, slower: Option) -> str:
    return f"{slower.candidates[0].step_s / faster.candidates[0].step_s - 1:.1%} faster"
