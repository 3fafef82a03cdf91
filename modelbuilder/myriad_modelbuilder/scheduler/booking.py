"""Reservations: promising chips to a tenant for a period."""

from dataclasses import replace

from myriad.errors import Conflict, InvalidInput, suggest
from myriad.specs.cluster import HoldSpec, ReservationSpec
from myriad.units import counted, name_ranges
from myriad_kernel.core.holds import Booking, HoldRecord, booked
from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.booked_chips import Candidates, on_chips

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
    whole_pool = HoldSpec(targets=(pool,), mode="drain", **period)
    is_real = state.inventory.pools[pool].nodes is not None
    hold = booked(0, whole_pool, state.host, is_real, now_s)
    hold = replace(hold, booking=Booking(spec.tenant, pool, spec.chips))
    if (candidates := Candidates(state, hold, now_s)).most < spec.chips:
        raise _too_few(state, hold, pool, candidates)
    hold = on_chips(state, hold, candidates.take(spec.chips))
    return kernel.add_hold(hold.spec, now_s, hold.booking)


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


def _too_few(state: ClusterState, hold: HoldRecord, pool: str, found: Candidates) -> Conflict:
    installed, firm = found.installed & ~state.spares, found.firm
    holds = [it for it in state.holds_during(hold) if state.hold_chips[it.number] & installed]
    down = (installed & state.health.unusable).bit_count()
    causes = (
        f" Some are taken then by {name_ranges(it.id for it in holds)}." * bool(holds),
        f" {down:,} are down." * bool(down),
        f" {name_ranges(it.id for it in firm)} cannot be stopped, and may run on." * bool(firm),
    )
    return Conflict(
        f"Only {found.most:,} of the {counted(installed.bit_count(), 'chip')} of pool "
        f"{pool} can be kept over that period.{''.join(causes)}",
        "TOO_FEW_CHIPS",
    )
