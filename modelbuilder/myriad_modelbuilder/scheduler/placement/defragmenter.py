"""The cheapest moves of running jobs that gather scattered free chips."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from myriad_hwsim.fabric.masks import whole_blocks
from myriad_kernel.core.chipset import ChipSet, span, union
from myriad_modelbuilder.scheduler.placement.eviction import Eviction, Victim, cost_of, scaled_cost
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.placement.placer import Option

_MOST_JOBS_SOLVED = 24
_MOST_DOMAINS_FREED = 8


@dataclass(frozen=True)
class MovePlan:
    # Each job that moves, and where to. All stop at once, so one may take another's place.
    moves: Mapping[Victim, ChipSet]
    # The chips that this clears.
    cleared: ChipSet


@dataclass(frozen=True)
class Defragmenter:
    """An eviction in which every victim must find room again, in the shape that `homes` gives."""

    problem: Eviction
    homes: Mapping[int, Option]

    def make_room(self) -> MovePlan | None:
        # A job as large as the hole would only need another hole like it.
        size = sum(chips for _, chips in self.problem.option.amounts)
        smaller = [victim for victim in self.problem.victims if victim.chips.bit_count() < size]
        evicted = replace(self.problem, victims=smaller).cheapest() or []
        solved = self._solve(self.problem.shortlist(evicted, _MOST_JOBS_SOLVED))
        found = filter(None, (self._rehome(evicted), solved))
        return min(found, key=lambda way: cost_of(way.moves), default=None)

    def free_domains(self) -> MovePlan | None:
        """Empty one domain after another, without breaking into any that is already whole."""
        problem, moves, cleared = self.problem, dict[Victim, ChipSet](), 0
        inventory = problem.placer.inventory
        for name, pool in inventory.pools.items():
            size = pool.system.chips_per_domain
            option = Option(((name, ChipRequest(size, size)),))
            for _ in range(_MOST_DOMAINS_FREED):
                inside = inventory.within(name, problem.free)
                scattered = inside ^ whole_blocks(inside, size, pool.chips) * span(0, size)
                if scattered.bit_count() < size:
                    break
                movable = [v for v in problem.victims if v.chips & inventory.chips_in[name]]
                step = replace(
                    problem, option=option, free=inventory.across(name, scattered), victims=movable
                )
                if (way := Defragmenter(step, self.homes).make_room()) is None:
                    break
                moves.update(way.moves)
                cleared |= way.cleared
                free = (problem.free | union(v.chips for v in way.moves)) ^ union(
                    way.moves.values()
                )
                unmoved = [victim for victim in problem.victims if victim not in moves]
                problem = replace(problem, free=free, victims=unmoved)
        return MovePlan(moves, cleared) if moves else None

    def _rehome(self, evicted: list[Victim]) -> MovePlan | None:
        placer = self.problem.placer
        free = (self.problem.free | union(v.chips for v in evicted)) & ~self.problem.barred
        largest_first = sorted(evicted, key=lambda victim: -victim.chips.bit_count())
        chips = []
        for option in [self.problem.option, *(self.homes[v.number] for v in largest_first)]:
            if not placer.fits(option, free):
                return None
            chips.append(placer.chips_for(option, free))
            free ^= chips[-1]
        return MovePlan(dict(zip(largest_first, chips[1:], strict=True)), chips[0])

    def _solve(self, victims: list[Victim]) -> MovePlan | None:
        problem, inventory = self.problem, self.problem.placer.inventory
        if len(problem.option.wants) > 1 or problem.option.gangs > 1:
            return None
        from myriad_modelbuilder.scheduler.placement.packing import Packing

        ((name, want),) = problem.option.wants
        victims = [victim for victim in victims if self.homes[victim.number].pools == (name,)]
        packing = Packing(
            inventory.pools[name],
            inventory.within(name, problem.free & ~problem.barred),
            [want, *(self.homes[victim.number].wants[0][1] for victim in victims)],
            [inventory.within(name, victim.chips & ~problem.barred) for victim in victims],
        )
        packing.model.add(packing.placed[0] == 1)
        for moved, placed in zip(packing.removed, packing.placed[1:], strict=True):
            packing.model.add(moved == placed)
        costs = map(scaled_cost, victims)
        packing.model.minimize(
            sum(c * moved for c, moved in zip(costs, packing.removed, strict=True))
        )
        if (packed := packing.solve()) is None:
            return None
        cleared, *targets = (inventory.across(name, chips) for chips in packed.chips)
        return MovePlan({victims[index]: targets[index] for index in packed.removed}, cleared)
