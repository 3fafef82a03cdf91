"""The smallest changes to a waiting job that would start it now. Each is empty if none would."""

from dataclasses import dataclass, replace

from myriad.units import counted, format_duration
from myriad_kernel.core.chipset import ChipSet
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, largest_fit
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.planning.mixed.shares import GANG_CUTS, share_choices
from myriad_modelbuilder.scheduler.planning.pools import without_spares
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims


@dataclass(frozen=True)
class Advice:
    cache: SchedulerCache
    claims: Claims
    pending: PendingJob
    option: Option
    # Free, and not kept for another job.
    usable: ChipSet

    def fewer_chips(self) -> str:
        if self.option.gangs > 1:
            return ""
        (name, want), *others = self.option.wants
        pool = self.cache.state.inventory.pools[name]
        most = self._fewer_across() if others else largest_fit(pool, want, self._would_start)
        if_it_fits = " if the model fits on so few" if self.option.candidates else ""
        return f"ask for {counted(most, 'chip')}{if_it_fits}" if most else ""

    def _fewer_across(self) -> int:
        """Only round sizes are tried, since each is shared among the pools in its own way."""
        state, spec = self.cache.state, self.pending.job.spec
        for_jobs = without_spares(state.spec, state.inventory.pools)
        pools, segment = [for_jobs[name] for name in self.option.pools], spec.segment or 1
        # Whether a model may lean to a split depends on its speed there, which takes a search.
        cuts = () if self.option.candidates else GANG_CUTS
        step = segment << max((spec.chips // segment).bit_length() - 5, 0)
        for chips in range((spec.chips - 1) // step * step, len(pools) * segment - 1, -step):
            for shares in share_choices(chips, pools, segment, cuts):
                wants = zip(
                    self.option.pools, (ChipRequest(n, segment) for n in shares), strict=True
                )
                if self.starts(replace(self.option, wants=tuple(wants))):
                    return chips
        return 0

    def smaller_segment(self) -> str:
        _, want = self.option.wants[0]
        smaller = (size for size in range(want.segment // 2, 0, -1) if want.chips % size == 0)
        size = next((s for s in smaller if self._would_start(ChipRequest(want.chips, s))), None)
        return f"use a segment of {size}" if size else ""

    def shorter(self, by_s: float) -> str:
        window_s = (by_s - self.claims.now_s) // 60 * 60
        return (
            f"give it a time limit of at most {format_duration(window_s)}" if window_s > 0 else ""
        )

    def _would_start(self, first_want: ChipRequest) -> bool:
        return self.starts(self.asking(first_want))

    def starts(self, option: Option) -> bool:
        profile = self.pending.profile
        account = self.cache.state.account_of(profile)
        return (
            account.allows(option.amounts, profile.preemptible)
            and not self.claims.crowded_out(self.pending, option)
            and self.cache.placer.fits(option, self.usable)
        )

    def asking(self, first_want: ChipRequest) -> Option:
        wants = ((self.option.pools[0], first_want), *self.option.wants[1:])
        return replace(self.option, wants=wants)
