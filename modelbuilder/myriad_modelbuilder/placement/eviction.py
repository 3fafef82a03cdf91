"""Whom to evict so that a job can start: the set that loses least, or nobody."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from myriad_kernel.chipset import ChipSet, blocks_touched, span, union
from myriad_modelbuilder.placement.placer import Option, Placer

# CP-SAT looks at this many of the most promising victims. Past it, the greedy set stands.
_MOST_VICTIMS_SOLVED = 150
_COST_SCALE = 1000


@dataclass(frozen=True, slots=True)
class Victim:
    number: int
    tenant: str
    chips: ChipSet
    cost: float


@dataclass(frozen=True)
class Eviction:
    """One eviction problem. It holds no records, so that it can be solved in another process."""

    placer: Placer
    option: Option
    free: ChipSet
    victims: Sequence[Victim]
    # Chips that the job may not take even if they come free.
    barred: ChipSet = 0
    # For other tenants, the chips that they hold beyond quota. A job is evicted only while its
    # tenant still has some, so the last to go may take the tenant below its quota.
    excess: Mapping[str, int] = field(default_factory=dict)
    # Chips that the job's own tenant, the one not in `excess`, must give up to keep its limit.
    own_deficit: int = 0

    def cheapest(self) -> list[Victim] | None:
        if self.works([]):
            return []
        greedy = self.greedy()
        if greedy is not None and len(greedy) > _MOST_VICTIMS_SOLVED:
            return greedy
        solved = self._solve(self.shortlist(greedy or [], _MOST_VICTIMS_SOLVED))
        found = [victims for victims in (greedy, solved) if victims and self.works(victims)]
        return min(found, key=cost_of, default=None)

    def works(self, victims: Sequence[Victim]) -> bool:
        chips = union(victim.chips for victim in victims)
        return self._within_excess(victims) and self._enough(chips, self._own_chips(victims))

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
        on_block: dict[int, list[tuple[float, Victim]]] = defaultdict(list)
        for victim in self.victims:
            chips = inventory.within(pool, victim.chips & ~self.barred)
            for index in blocks_touched(chips, block):
                on_block[index].append((victim.cost / min(chips.bit_count(), needed), victim))
        for index, priced in on_block.items():
            inside = inventory.across(pool, span(index * block, (index + 1) * block)) & ~self.barred
            have = (self.free & inside).bit_count()
            goal, price, group = (have // useful + 1) * useful, 0.0, []
            for per_chip, victim in sorted(priced, key=lambda each: (each[0], -each[1].number)):
                gained = (victim.chips & inside).bit_count()
                have, price = have + gained, price + per_chip * gained
                group.append(victim)
                if have >= goal:
                    yield price, group
                    goal, price, group = (have // useful + 1) * useful, 0.0, []

    def greedy(self) -> list[Victim] | None:
        """Take the best groups until the job fits, then spare whoever turns out not to matter."""
        chosen: dict[Victim, None] = {}
        taken: dict[str, list[int]] = defaultdict(list)
        chips = own = 0
        # Counting chips misses shapes, so whoever is in no group is tried after those who are.
        for group in [*self._promising, *([victim] for victim in self.victims)]:
            fresh = [victim for victim in group if victim not in chosen]
            if not fresh or not self._within_excess(fresh, taken):
                continue
            for victim in fresh:
                chosen[victim] = None
                taken[victim.tenant].append(victim.chips.bit_count())
                chips |= victim.chips
            own += self._own_chips(fresh)
            if self._enough(chips, own):
                return self._pruned(list(chosen), chips, own)
        return None

    def _pruned(self, chosen: list[Victim], chips: ChipSet, own: int) -> list[Victim]:
        kept = []
        for victim in sorted(chosen, key=lambda victim: -victim.cost):
            without = chips ^ victim.chips, own - self._own_chips([victim])
            if self._enough(*without):
                chips, own = without
            else:
                kept.append(victim)
        return kept

    def _solve(self, victims: list[Victim]) -> list[Victim] | None:
        if len(self.option.wants) > 1 or self.option.gangs > 16:
            return None
        from myriad_modelbuilder.placement.packing import Packing

        ((name, want),), inventory = self.option.wants, self.placer.inventory
        free, *occupants = (
            inventory.within(name, chips & ~self.barred)
            for chips in (self.free, *(victim.chips for victim in victims))
        )
        packing = Packing(inventory.pools[name], free, [want] * self.option.gangs, occupants)
        model, evicted = packing.model, dict(zip(victims, packing.removed, strict=True))
        model.add_bool_and(packing.placed)
        own = [v.chips.bit_count() * gone for v, gone in evicted.items() if self._own_chips([v])]
        model.add(sum(own) >= self.own_deficit)
        for tenant, excess in self.excess.items():
            sizes = {v: v.chips.bit_count() for v in victims if v.tenant == tenant}
            last = {victim: model.new_bool_var("") for victim in sizes}
            model.add_at_most_one(last.values())
            for victim, is_last in last.items():
                model.add_implication(is_last, evicted[victim])
            model.add(sum(size * (evicted[v] - last[v]) for v, size in sizes.items()) < excess)
        model.minimize(sum(scaled_cost(victim) * gone for victim, gone in evicted.items()))
        packed = packing.solve()
        return [victims[index] for index in packed.removed] if packed else None

    def _enough(self, chips: ChipSet, own_chips: int) -> bool:
        usable = (self.free | chips) & ~self.barred
        return own_chips >= self.own_deficit and self.placer.fits(self.option, usable)

    def _own_chips(self, victims: Iterable[Victim]) -> int:
        return sum(v.chips.bit_count() for v in victims if v.tenant not in self.excess)

    def _within_excess(
        self, victims: Sequence[Victim], already: Mapping[str, list[int]] | None = None
    ) -> bool:
        for tenant in {victim.tenant for victim in victims} & self.excess.keys():
            sizes = [victim.chips.bit_count() for victim in victims if victim.tenant == tenant]
            sizes += (already or {}).get(tenant, [])
            if sum(sizes) - max(sizes) >= self.excess[tenant]:
                return False
        return True


def cost_of(victims: Iterable[Victim]) -> float:
    return sum(victim.cost for victim in victims)


def scaled_cost(victim: Victim) -> int:
    return round(victim.cost * _COST_SCALE)


def cheapest_eviction(problems: Sequence[Eviction]) -> tuple[int, list[Victim]] | None:
    """Which of several problems is cheapest to solve, and its victims."""
    solved = [(index, problem.cheapest()) for index, problem in enumerate(problems)]
    found = [(index, victims) for index, victims in solved if victims is not None]
    return min(found, key=lambda each: cost_of(each[1]), default=None)
