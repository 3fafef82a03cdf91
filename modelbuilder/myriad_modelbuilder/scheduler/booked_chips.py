"""The chips of a reservation: choosing them, replacing lost ones, and freeing them in time."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from operator import or_

from myriad.resources import JobState
from myriad_kernel.core.chipset import ChipSet, blocks_touched, set_of, to_runs, union
from myriad_kernel.core.decisions import Rebook
from myriad_kernel.core.holds import Booking, HoldRecord
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer
from myriad_modelbuilder.scheduler.queue.cache import expected_end_s

# Each search goes through all jobs and holds, so a cycle makes one only for the soonest.
_MOST_SEARCHES = 16


class Candidates:
    """The chips that a reservation could have over its period, beside those that it keeps."""

    def __init__(
        self, state: ClusterState, hold: HoldRecord, now_s: float, kept: ChipSet = 0
    ) -> None:
        assert hold.booking
        self._pool, self._placer = hold.booking.pool, Placer(state.inventory, "best_fit")
        self.installed = state.inventory.chips_in[self._pool] & state.inventory.all
        taken = union(state.hold_chips[it.number] for it in state.holds_during(hold))
        usable = self.installed & ~(state.health.unusable | taken | kept)
        # Others' jobs that are in the way, and cannot be stopped.
        self.firm: list[JobRecord] = []
        moved_to, yielding = 0, []
        for job in state.holders(usable):
            chips, is_own = state.chips_of[job.number], state.is_booked_for(hold, job.tenant)
            stays = _stays(state, job, hold, now_s)
            if stays and not (is_own or job.can_give_way):
                self.firm.append(job)
            elif stays and is_own and chips & kept:  # A recovery has replaced them already.
                moved_to |= chips & usable
            else:
                # The tenant gains nothing from chips that its own jobs keep, so those come last.
                chips &= usable & ~state.spares
                yielding.append(((stays, is_own, chips.bit_count()), chips))
        idle = usable & ~(state.leased | state.spares)
        # Each has the chips of one more job than the one before.
        self._choices = list(accumulate([moved_to, idle, *(c for _, c in sorted(yielding))], or_))
        self.most = self._choices[-1].bit_count()

    def fit_one_job(self, chips: ChipSet) -> bool:
        return self._placer.fits(self._option(chips.bit_count()), chips)

    def take(self, count: int) -> ChipSet:
        """In a shape that one job can take, stopping as little as it can. At most `most`."""
        option, choices = self._option(count), self._choices
        first = bisect_left(choices, True, key=partial(self._placer.fits, option))
        if first < len(choices):
            return self._placer.chips_for(option, choices[first])
        enough = next(chips for chips in choices if chips.bit_count() >= count)
        return _first(count, enough)

    def _option(self, count: int) -> Option:
        return Option(((self._pool, ChipRequest(count)),))


def on_chips(state: ClusterState, hold: HoldRecord, chips: ChipSet) -> HoldRecord:
    assert hold.booking
    inventory, pool = state.inventory, hold.booking.pool
    is_real = inventory.pools[pool].nodes is not None
    runs = () if is_real else to_runs(blocks_touched(inventory.within(pool, chips), 1))
    spec = hold.spec.model_copy(update={"targets": tuple(_targets(state, pool, chips))})
    return replace(hold, spec=spec, booking=replace(hold.booking, runs=runs))


def replace_lost_chips(state: ClusterState, now_s: float) -> Iterator[Rebook]:
    plain = [it for it in state.holds.values() if not it.booking]
    bookings = sorted((it for it in state.holds.values() if it.booking), key=lambda h: h.start_s)
    ever_held, searches = union(state.hold_chips[it.number] for it in plain), 0
    for hold in bookings:
        assert hold.booking
        kept = state.hold_chips[hold.number]
        kept &= ~_lost(state, hold, plain if kept & ever_held else [], now_s)
        if kept.bit_count() < hold.booking.chips and searches < _MOST_SEARCHES:
            searches += 1
            if chips := _replaced(state, hold, hold.booking, kept, now_s):
                yield Rebook(on_chips(state, hold, chips))


def is_due(state: ClusterState, job: JobRecord, hold: HoldRecord, now_s: float) -> bool:
    """Whether a job must be stopped now, to be gone when the hold begins."""
    return hold.start_s - state.grace_s(job) <= now_s


def is_near(state: ClusterState, hold: HoldRecord, now_s: float) -> bool:
    """Whether jobs may be due: it has begun, or begins empty within the longest grace period."""
    return hold.start_s - (state.max_grace_s if hold.begins_empty else 0.0) <= now_s


def next_stop_s(state: ClusterState, now_s: float) -> float:
    """When to look again for jobs that are due."""
    times_s: list[float] = []
    for hold in (it for it in state.holds.values() if it.begins_empty and it.start_s > now_s):
        if is_near(state, hold, now_s):
            holders = state.holders(state.hold_chips[hold.number])
            times_s += (hold.start_s - state.grace_s(job) for job in holders)
        else:
            times_s.append(hold.start_s - state.max_grace_s)
    return min((at_s for at_s in times_s if at_s > now_s), default=math.inf)


def _stays(state: ClusterState, job: JobRecord, hold: HoldRecord, now_s: float) -> bool:
    gone_s = max(expected_end_s(job), now_s) + state.grace_s(job)
    return not job.is_leaving and (gone_s > hold.start_s or hold.start_s <= now_s)


def _lost(state: ClusterState, hold: HoldRecord, plain: list[HoldRecord], now_s: float) -> ChipSet:
    """Those that the tenant could not start a job on. Any that it is working on are not lost."""
    held = union(state.hold_chips[it.number] for it in plain if it.overlaps(hold))
    chips = state.hold_chips[hold.number]
    lost = chips & (state.health.unusable | held | state.spares)
    if not (lost or is_near(state, hold, now_s)):
        return 0
    # A halted job takes a spare if it can, and then nobody need be stopped for it.
    has_spares = bool(state.spares & state.free(now_s))
    for job in state.holders(chips):
        if state.is_booked_for(hold, job.tenant):
            if job.state is JobState.RUNNING or (job.is_halted and has_spares):
                lost &= ~state.chips_of[job.number]
        elif not job.can_give_way and _stays(state, job, hold, now_s):
            lost |= chips & state.chips_of[job.number]
    return lost


def _replaced(
    state: ClusterState, hold: HoldRecord, booking: Booking, kept: ChipSet, now_s: float
) -> ChipSet:
    """All of its chips from now on, or none if nothing can be gained."""
    others = Candidates(state, hold, now_s, kept)
    if not (count := min(booking.chips - kept.bit_count(), others.most)):
        return 0
    chips = kept | others.take(count)
    is_in_use = any(state.is_booked_for(hold, job.tenant) for job in state.holders(kept))
    if chips.bit_count() == booking.chips and not (is_in_use or others.fit_one_job(chips)):
        anew = Candidates(state, hold, now_s)
        if anew.most >= booking.chips and anew.fit_one_job(whole := anew.take(booking.chips)):
            return whole
    # What cannot be replaced stays in it, since it may be repaired.
    return chips | _first(booking.chips - chips.bit_count(), state.hold_chips[hold.number] & ~chips)


def _first(count: int, chips: ChipSet) -> ChipSet:
    return set_of(islice(blocks_touched(chips, 1), count))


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
