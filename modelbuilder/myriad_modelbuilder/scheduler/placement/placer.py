"""Greedy placement across the whole cluster: several pools, and several gangs."""

from dataclasses import dataclass
from functools import cached_property

from myriad_hwsim.topology import Pool
from myriad_kernel.core.accounts import Amounts
from myriad_kernel.core.chipset import ChipSet, blocks_touched, set_of, span, union
from myriad_kernel.core.host import Workers
from myriad_kernel.core.inventory import Inventory
from myriad_kernel.core.leases import Gang, Share
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, fits
from myriad_modelbuilder.scheduler.placement.greedy import Strategy, best_fit, first_fit
from myriad_modelbuilder.scheduler.planning import Candidate


@dataclass(frozen=True)
class Option:
    """One pool, or one set of pools, in which a job could run."""

    # What each gang takes from each pool.
    wants: tuple[tuple[str, ChipRequest], ...]
    gangs: int = 1
    # The layouts worth trying there, for a job that runs a model.
    candidates: tuple[Candidate, ...] = ()
    # The same in as few pods as can hold it, where thin uplinks make that worth a wait.
    compact: "Option | None" = None
    # A real job's workers, which need room on the nodes.
    workers: Workers | None = None

    @cached_property
    def amounts(self) -> Amounts:
        return tuple((pool, want.chips * self.gangs) for pool, want in self.wants)

    @property
    def shares(self) -> Amounts:
        """Of one gang."""
        return tuple((pool, want.chips) for pool, want in self.wants)

    @property
    def ideal_step_s(self) -> float:
        """Of its best layout on ideal chips, or 0 for a job that runs no model."""
        return self.candidates[0].step_s if self.candidates else 0.0

    @cached_property
    def pools(self) -> tuple[str, ...]:
        return tuple(pool for pool, _ in self.wants)


@dataclass(frozen=True)
class Placer:
    inventory: Inventory
    policy: str

    @property
    def strategy(self) -> Strategy:
        return first_fit if self.policy == "first_fit" else best_fit

    def reach(self, option: Option) -> ChipSet:
        """Every chip that the option could use."""
        return union(self.inventory.chips_in[pool] for pool, _ in option.wants)

    def fits(self, option: Option, free: ChipSet) -> bool:
        for name, want in option.wants:
            pool, inside = self.inventory.pools[name], self.inventory.within(name, free)
            if not fits_gangs(pool, inside, want, option.gangs):
                return False
        return True

    def place(self, option: Option, free: ChipSet) -> tuple[Gang, ...]:
        """The gangs of an option that fits."""
        by_pool = []
        for name, want in option.wants:
            pool, inside = self.inventory.pools[name], self.inventory.within(name, free)
            gangs = place_gangs(pool, inside, want, option.gangs, self.strategy)
            assert gangs is not None
            by_pool.append([Share.of(pool, ranks) for ranks in gangs])
        return tuple(zip(*by_pool, strict=True))

    def chips_for(self, option: Option, free: ChipSet) -> ChipSet:
        """Chips to set aside for an option that fits, keeping its best layout's groups whole."""
        if option.candidates and self.policy == "predicted":
            group_sizes = option.candidates[0].group_sizes
            wants = zip(option.wants, group_sizes, strict=True)
            ideal = Option(tuple((p, want.tighter(g)) for (p, want), g in wants), option.gangs)
            option = ideal if self.fits(ideal, free) else option
        return union(self.chips_of(gang) for gang in self.place(option, free))

    def chips_of(self, gang: Gang) -> ChipSet:
        return union(self.inventory.across(share.pool, share.chips) for share in gang)


def fits_gangs(pool: Pool, free: ChipSet, want: ChipRequest, gangs: int) -> bool:
    if gangs == 1:
        return fits(pool, free, want)
    if want.chips % want.unit(pool) == 0 and not pool.system.fabric.slice_sizes:
        return fits(pool, free, ChipRequest(want.chips * gangs, want.segment))
    enough = free.bit_count() >= want.chips * gangs
    return enough and _one_by_one(pool, free, want, gangs, best_fit) is not None


def place_gangs(
    pool: Pool, free: ChipSet, want: ChipRequest, gangs: int, strategy: Strategy
) -> list[list[int]] | None:
    if gangs == 1:
        return [ranks] if (ranks := strategy(pool, free, want)) else None
    # Spreading can waste the room that the last replica needed.
    return _spread(pool, free, want, gangs, strategy) or _one_by_one(
        pool, free, want, gangs, best_fit
    )


def _one_by_one(
    pool: Pool, free: ChipSet, want: ChipRequest, gangs: int, strategy: Strategy
) -> list[list[int]] | None:
    placed: list[list[int]] = []
    while len(placed) < gangs:
        free ^= set_of(placed[-1]) if placed else 0
        if not (ranks := strategy(pool, free, want)):
            return None
        placed.append(ranks)
    return placed


def _spread(
    pool: Pool, free: ChipSet, want: ChipRequest, gangs: int, strategy: Strategy
) -> list[list[int]] | None:
    """Each replica inside one domain where it can be, and in a cabinet that has the fewest."""
    cabinet, tray = pool.system.chips_per_cabinet, pool.system.chips_per_tray
    one_domain = want.tighter(want.chips)
    placed, taken_cabinets, taken_trays = [], 0, 0
    for _ in range(gangs):
        avoiding = (taken_cabinets, taken_trays, 0)
        tries = [(shape, avoid) for shape in (one_domain, want) for avoid in avoiding]
        fitting = ((shape, avoid) for shape, avoid in tries if fits(pool, free & ~avoid, shape))
        shape, avoid = next(fitting, (want, 0))
        if not (ranks := strategy(pool, free & ~avoid, shape)):
            return None
        placed.append(ranks)
        free ^= (chips := set_of(ranks))
        # Once every cabinet has one, a new round begins.
        taken_cabinets = _whole(chips, cabinet) | (avoid if avoid == taken_cabinets else 0)
        taken_trays |= _whole(chips, tray)
    return placed


def _whole(chips: ChipSet, block_chips: int) -> ChipSet:
    touched = blocks_touched(chips, block_chips)
    return union(span(index * block_chips, (index + 1) * block_chips) for index in touched)
