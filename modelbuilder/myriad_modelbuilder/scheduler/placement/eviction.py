"""Whom to evict so that a job can start: the set that loses least, or nobody."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from myriad_kernel.core.chipset import ChipSet, union
from myriad_modelbuilder.scheduler.placement.feasibility import counts_by_block
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer

# CP-SAT looks at this many of the most promising victims. Past it, the greedy set stands.
_MOST_VICTIMS_SOLVED = 150
_COST_SCALE = 1000


@dataclass(frozen=True, slots=True)
class Victim:
    number: int
    chips: ChipSet
    cost: float
    # The borrowing accounts that it counts in, and those of them whose quotas cover it.
    accounts: tuple[str, ...] = ()
    covered_by: frozenset[str] = frozenset()

    def __hash__(self) -> int:
        return self.number  # Hashing its chips takes time in proportion to the cluster.


@dataclass(frozen=True)
class Eviction:
    """One eviction problem. It holds no records, so that it can be solved in another process."""

    placer: Placer
    option: Option
    free: ChipSet
    victims: Sequence[Victim]
    # Chips that the job may not take even if they come free.
    barred: ChipSet = 0
    # For others' accounts, the chips that they hold beyond quota. Each loses no more than that,
    # or else only jobs that its quota does not cover. Either way no victim can reclaim in turn.
    excess: Mapping[str, int] = field(default_factory=dict)
    # So many of these chips must be among those evicted, to keep the job's tenant within bounds.
    deficits: Sequence[tuple[ChipSet, int]] = ()

    def cheapest(self) -> list[Victim] | None:
        if self.works([]):
            return []
        greedy = self.greedy()
        uncovered = [victim for victim in self.victims if not victim.covered_by]
        if greedy is None and len(uncovered) < len(self.victims):
            # A cheap covered job, taken early, can bar the larger borrower that was needed.
            greedy = replace(self, victims=uncovered).greedy()
        if greedy is not None and len(greedy) > _MOST_VICTIMS_SOLVED:
            return greedy
        solved = self._solve(self.shortlist(greedy or [], _MOST_VICTIMS_SOLVED))
        found = [victims for victims in (greedy, solved) if victims and self.works(victims)]
        return min(found, key=cost_of, default=None)

    def works(self, victims: Sequence[Victim]) -> bool:
        chips = union(victim.chips for victim in victims)
        return _Losses().adding(victims).are_within(self.excess) and self._enough(chips)

    def shortlist(self, first: list[Victim], count: int) -> list[Victim]:
        promising = (victim for group in self._promising for victim in group)
        return list(dict.fromkeys([*first, *promising, *self.victims]))[:count]

    @cached_property
    def _promising(self) -> list[list[Victim]]:
        """Victims in groups that each clear a useful piece of hardware, the best value first."""
        inventory = self.placer.inventory
        groups: list[tuple[float, list[Victim]]] = []
        for name, want in self.option.wants:
            system = inventory.pools[name].system
            block = system.chips_per_tray
            if system.fabric.slice_sizes:
                block = max(block, min(want.chips, system.chips_per_cabinet))
            elif block % want.segment:
                block = system.chips_per_domain
            useful = min(want.chips, block if block % want.segment == 0 else want.segment)
            groups += self._groups(name, block, useful, want.chips * self.option.gangs)
        return [group for _, group in sorted(groups, key=lambda priced: priced[0])]

    def _groups(
        self, pool: str, block: int, useful: int, needed: int
    ) -> Iterator[tuple[float, list[Victim]]]:
        """For each block that can yield `useful` chips, its cheapest victims and their price."""
        inventory = self.placer.inventory
        on_block: dict[int, list[tuple[float, int, Victim]]] = defaultdict(list)
        for victim in self.victims:
            chips = inventory.within(pool, victim.chips & ~self.barred)
            per_chip = victim.cost / (min(chips.bit_count(), needed) or 1)
            for index, count in counts_by_block(chips, block).items():
                on_block[index].append((per_chip, count, victim))
        free = counts_by_block(inventory.within(pool, self.free & ~self.barred), block)
        for index, priced in on_block.items():
            have = free.get(index, 0)
            goal, price, group = (have // useful + 1) * useful, 0.0, []
            for per_chip, gained, victim in sorted(priced, key=lambda it: (it[0], -it[2].number)):
                have, price = have + gained, price + per_chip * gained
                group.append(victim)
                if have >= goal:
                    yield price, group
                    goal, price, group = (have // useful + 1) * useful, 0.0, []

    def greedy(self) -> list[Victim] | None:
        """Take the best groups until the job fits, then spare whoever turns out not to matter."""
        chosen: dict[Victim, None] = {}
        taken = _Losses()
        chips = 0
        # Counting chips misses shapes, so whoever is in no group is tried after those who are.
        for group in [*self._promising, *([victim] for victim in self.victims)]:
            fresh = [victim for victim in group if victim not in chosen]
            if fresh and (more := taken.adding(fresh)).are_within(self.excess):
                taken = more
                chosen.update(dict.fromkeys(fresh))
                chips |= union(victim.chips for victim in fresh)
                if self._enough(chips):
                    return self._pruned(list(chosen), chips)
        return None

    def _pruned(self, chosen: list[Victim], chips: ChipSet) -> list[Victim]:
        kept = []
        for victim in sorted(chosen, key=lambda victim: -victim.cost):
            if self._enough(chips ^ victim.chips):
                chips ^= victim.chips
            else:
                kept.append(victim)
        return kept

    def _solve(self, victims: list[Victim]) -> list[Victim] | None:
        if len(self.option.wants) > 1 or self.option.gangs > 16:
            return None
        from myriad_modelbuilder.scheduler.placement.packing import Packing

        ((name, want),), inventory = self.option.wants, self.placer.inventory
        free, *occupants = (
            inventory.within(name, chips & ~self.barred)
            for chips in (self.free, *(victim.chips for victim in victims))
        )
        pool = inventory.pools[name]
        by_domain = pool.system.chips_per_tray % want.segment > 0
        packing = Packing(pool, free, [want] * self.option.gangs, occupants, by_domain)
        model, evicted = packing.model, dict(zip(victims, packing.removed, strict=True))
        model.add_bool_and(packing.placed)
        for scope, count in self.deficits:
            model.add(
                sum((v.chips & scope).bit_count() * gone for v, gone in evicted.items()) >= count
            )
        for account, excess in self.excess.items():
            theirs = {v: gone for v, gone in evicted.items() if account in v.accounts}
            lost = sum(victim.chips.bit_count() * gone for victim, gone in theirs.items())
            touches_covered = model.new_bool_var("")
            for victim, gone in theirs.items():
                if account in victim.covered_by:
                    model.add_implication(gone, touches_covered)
            model.add(lost <= excess).only_enforce_if(touches_covered)
        model.minimize(sum(scaled_cost(victim) * gone for victim, gone in evicted.items()))
        packed = packing.solve()
        return [victims[index] for index in packed.removed] if packed else None

    def _enough(self, chips: ChipSet) -> bool:
        if any((chips & scope).bit_count() < count for scope, count in self.deficits):
            return False
        return self.placer.fits(self.option, (self.free | chips) & ~self.barred)


@dataclass(frozen=True)
class _Losses:
    """The chips that each account loses, and the accounts that lose a covered job."""

    chips: Counter[str] = field(default_factory=Counter)
    covered: frozenset[str] = frozenset()

    def adding(self, victims: Sequence[Victim]) -> "_Losses":
        chips = self.chips.copy()
        for victim in victims:
            for account in victim.accounts:
                chips[account] += victim.chips.bit_count()
        return _Losses(chips, self.covered.union(*(victim.covered_by for victim in victims)))

    def are_within(self, excess: Mapping[str, int]) -> bool:
        return all(
            self.chips[account] <= excess[account] for account in self.covered & excess.keys()
        )


def cost_of(victims: Iterable[Victim]) -> float:
    return sum(victim.cost for victim in victims)


def scaled_cost(victim: Victim) -> int:
    return round(victim.cost * _COST_SCALE)


def cheapest_eviction(problems: Sequence[Eviction]) -> list[Victim] | None:
    solved = (problem.cheapest() for problem in problems)
    return min((victims for victims in solved if victims is not None), key=cost_of, default=None)
