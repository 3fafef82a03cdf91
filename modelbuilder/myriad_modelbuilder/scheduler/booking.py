"""Reservations: choosing the chips that can be promised to a tenant for a period."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice
from operator import or_

from myriad.errors import Conflict, InvalidInput, suggest
from myriad.specs.cluster import HoldSpec, ReservationSpec
from myriad.units import counted, name_ranges
from myriad_kernel.core.chipset import ChipSet, blocks_touched, set_of, to_runs, union
from myriad_kernel.core.holds import booked
from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.records import Booking, HoldRecord
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer
from myriad_modelbuilder.scheduler.queue.cache import expected_end_s

# Every scheduling cycle goes through them all.
_MOST_RESERVATIONS = 1_000


def reserve(kernel: Kernel, spec: ReservationSpec, now_s: float) -> HoldRecord:
    state, pool = kernel.state, _pool_of(kernel.state, spec)
    if sum(hold.booking is not None for hold in state.holds.values()) >= _MOST_RESERVATIONS:
        raise Conflict(
            f"There may be {_MOST_RESERVATIONS:,} reservations at most.", "TOO_MANY_HOLDS"
        )
    account = state.account(spec.tenant).idle()
    for over in account.overruns(((pool, spec.chips),), within_quota=False):
        if over.user is None:
            raise Conflict(
                f"Tenant {over.account.spec.name} is limited to {over.bound_text}, so its jobs "
                f"could not use {spec.chips:,}. Raise the limit first.",
                "OVER_LIMIT",
            )
    period = spec.model_dump(include={"starts_in", "duration", "at", "until", "note"})
    hold = HoldSpec(targets=(pool,), mode="drain", **period)
    is_real = state.inventory.pools[pool].nodes is not None
    chips = _choose(state, spec, pool, booked(0, hold, state.host, is_real, now_s))
    runs = () if is_real else to_runs(blocks_touched(state.inventory.within(pool, chips), 1))
    hold = hold.model_copy(update={"targets": tuple(_targets(state, pool, chips))})
    return kernel.add_hold(hold, now_s, Booking(spec.tenant, pool, spec.chips, runs))


def overlapping(state: ClusterState, period: HoldRecord) -> list[HoldRecord]:
    """The other holds and reservations that are in force at some time during this one."""
    others = (hold for hold in state.holds.values() if hold.number != period.number)
    return [it for it in others if it.start_s < period.end_s and period.start_s < it.end_s]


def _pool_of(state: ClusterState, spec: ReservationSpec) -> str:
    pools = list(state.inventory.pools)
    if spec.pool is None and pools[1:]:
        raise InvalidInput(f"pool: missing. Choose from: {', '.join(pools)}.")
    if (pool := spec.pool or pools[0]) not in pools:
        raise InvalidInput(f"pool: unknown pool {pool!r}. {suggest(pool, pools)}", "UNKNOWN_POOL")
    if pool in state.queueing_pools:
        raise InvalidInput(
            f"pool: Slurm gives out the chips of {pool}, also to jobs that are not Myriad's, so "
            "Myriad cannot keep any. Ask Slurm's admin for `scontrol create reservation`, with "
            "Flags=MAGNETIC and the tenant's account.",
            "SLURM_POOL",
        )
    return pool


def _choose(state: ClusterState, spec: ReservationSpec, pool: str, period: HoldRecord) -> ChipSet:
    """In a shape that one job can take, stopping as little as it can."""
    inventory = state.inventory
    installed = inventory.chips_in[pool] & inventory.all & ~state.spares
    holds = [it for it in overlapping(state, period) if state.hold_chips[it.number] & installed]
    usable = (
        installed & ~state.health.unusable & ~union(state.hold_chips[it.number] for it in holds)
    )
    own = state.accounts[spec.tenant].whole
    firm, yielding = [], []
    for job in state.holders(usable):
        is_own, stays = state.accounts[job.tenant].is_in(own), expected_end_s(job) > period.start_s
        if stays and not (is_own or job.can_give_way):
            firm.append(job)
        else:
            # The tenant would gain nothing from chips that its own jobs keep, so those come last.
            chips = state.chips_of[job.number] & usable
            yielding.append(((stays, is_own, chips.bit_count()), chips))
    # Each has the chips of one more job than the one before.
    choices = list(
        accumulate((chips for _, chips in sorted(yielding)), or_, initial=usable & ~state.leased)
    )
    placer, option = Placer(inventory, "best_fit"), Option(((pool, ChipRequest(spec.chips)),))
    if (first := bisect_left(choices, True, key=partial(placer.fits, option))) < len(choices):
        return placer.chips_for(option, choices[first])
    for chips in (chips for chips in choices if chips.bit_count() >= spec.chips):
        return set_of(islice(blocks_touched(chips, 1), spec.chips))
    down = (installed & state.health.unusable).bit_count()
    causes = (
        f" Some are taken then by {name_ranges(it.id for it in holds)}." * bool(holds),
        f" {down:,} are down." * bool(down),
        f" {name_ranges(it.id for it in firm)} cannot be stopped, and may run on." * bool(firm),
    )
    raise Conflict(
        f"Only {choices[-1].bit_count():,} of the {counted(installed.bit_count(), 'chip')} of pool "
        f"{pool} can be kept over that period.{''.join(causes)}",
        "TOO_FEW_CHIPS",
    )


def _targets(state: ClusterState, pool: str, chips: ChipSet) -> Iterator[str]:
    """A machine's chips go by name, since their numbers shift as machines come and go."""
    inventory = state.inventory
    if inventory.pools[pool].nodes is None:
        tray_chips = inventory.pools[pool].system.chips_per_tray
        for first, stop in to_runs(blocks_touched(inventory.within(pool, chips), tray_chips)):
            yield f"{pool}/tray-{first}" + f"..{stop - 1}" * (stop > first + 1)
    for (_, name), its in inventory.nodes.items():
        if its & chips == its:
            yield f"{pool}/{name}"
        elif its & chips:
            cards = enumerate(blocks_touched(its, 1))
            yield from (f"{pool}/{name}/card-{card}" for card, chip in cards if chips >> chip & 1)
