"""Adding, moving and removing holds. Each change is noted for the next commit."""

from dataclasses import replace

from myriad.specs.cluster import HoldSpec
from myriad_kernel.core.chipset import union
from myriad_kernel.core.holds import Booking, HoldRecord, booked
from myriad_kernel.core.lifecycle import Lifecycle


def add_hold(
    jobs: Lifecycle, spec: HoldSpec, now_s: float, booking: Booking | None = None
) -> HoldRecord:
    inventory = jobs.state.inventory
    chips = union(map(inventory.find, spec.targets))
    spec = spec.model_copy(update={"targets": tuple(map(inventory.full_name, spec.targets))})
    is_real = bool(chips & ~inventory.simulated)
    hold = booked(jobs.state.counters.hold + 1, spec, jobs.state.host, is_real, now_s)
    jobs.state.counters.hold += 1
    put_hold(jobs, hold := replace(hold, booking=booking))
    return hold


def remove_hold(jobs: Lifecycle, hold: HoldRecord) -> None:
    del jobs.state.holds[hold.number], jobs.state.hold_chips[hold.number]
    jobs.writes.holds[hold.number] = None


def put_hold(jobs: Lifecycle, hold: HoldRecord) -> None:
    jobs.state.put_hold(hold)
    jobs.writes.holds[hold.number] = hold
