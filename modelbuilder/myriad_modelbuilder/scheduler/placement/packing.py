"""CP-SAT for several gangs at once, among running jobs that may be taken away.

One model serves three questions: can these waiting jobs all start, whom is it cheapest to evict,
and which moves would make room. Whole trays are counted by domain. Only trays that are shared
get variables of their own.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ortools.sat.python import cp_model

from myriad_hwsim.fabric.masks import bits, whole_blocks
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, blocks_touched, set_of, span, union
from myriad_modelbuilder.scheduler.cpsat import solve
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest

_MOST_VARIABLES = 8_000
_BUDGET_S = 0.3


@dataclass(frozen=True)
class Packed:
    removed: list[int]
    # For each want, its chips, or 0 if it was left out.
    chips: list[ChipSet]


@dataclass(frozen=True)
class _Gang:
    want: ChipRequest
    # By domain: whole trays, and whether its remainder takes a fresh tray there.
    trays: dict[int, Any]
    fresh: dict[int, Any]
    # By shared tray: whether its remainder goes there.
    shares: dict[int, Any]


class Packing:
    """Callers add constraints and an objective on `removed` and `placed`, then call `solve`."""

    def __init__(
        self,
        pool: Pool,
        free: ChipSet,
        wants: Sequence[ChipRequest],
        occupants: Sequence[ChipSet] = (),
        by_domain: bool = True,
    ) -> None:
        """Without `by_domain` the pool counts as one domain, which makes a far smaller model."""
        self.model = cp_model.CpModel()
        self.removed = [self.model.new_bool_var("") for _ in occupants]
        self.placed = [self.model.new_bool_var("") for _ in wants]
        self._pool, self._free, self._wants, self._occupants = pool, free, wants, occupants
        self._tray = pool.system.chips_per_tray
        domains = 1 if by_domain else pool.domains
        self._trays_per_domain = domains * pool.system.chips_per_domain // self._tray

    def solve(self) -> Packed | None:
        """None when there is no solution, or the problem is too large to try."""
        if self._pool.system.fabric.slice_sizes:  # Counts say nothing of a slice's shape.
            return None
        whole, shared = self._supply()
        if len(self._wants) * (len(whole) + len(shared)) > _MOST_VARIABLES:
            return None
        gangs = [
            self._add_gang(want, placed, list(whole), list(shared))
            for want, placed in zip(self._wants, self.placed, strict=True)
        ]
        for tray, supply in shared.items():
            as_whole = self.model.new_bool_var("")
            whole[tray // self._trays_per_domain] += as_whole
            rests = (g.want.chips % self._tray * g.shares.get(tray, 0) for g in gangs)
            self.model.add(self._tray * as_whole + sum(rests) <= supply)
        for domain, supply in whole.items():
            self.model.add(sum(g.trays[domain] + g.fresh.get(domain, 0) for g in gangs) <= supply)
        solver = solve(self.model, _BUDGET_S)
        return self._read(solver, gangs) if solver else None

    def _supply(self) -> tuple[dict[int, Any], dict[int, Any]]:
        """Whole trays by domain and chips by shared tray, as expressions in `removed`."""
        whole: dict[int, Any] = defaultdict(int)
        shared: dict[int, Any] = defaultdict(int)
        # A few free trays count as shared, so that small gangs can open one together.
        to_open = sum(want.chips % self._tray > 0 for want in self._wants) // 2
        domain_chips = self._pool.system.chips_per_domain
        sources: list[tuple[ChipSet, Any]] = [(self._free, 1)]
        for chips, present in [*sources, *zip(self._occupants, self.removed, strict=True)]:
            for domain in blocks_touched(chips, domain_chips):
                # A set is as long as the cluster, so it is shifted once for a domain's trays.
                inside, whole_trays = chips >> domain * domain_chips & span(0, domain_chips), 0
                first_tray = domain * domain_chips // self._tray
                for place in blocks_touched(inside, self._tray):
                    count = (inside >> place * self._tray & span(0, self._tray)).bit_count()
                    opened = count == self._tray and chips is self._free and to_open > 0
                    to_open -= opened
                    if opened or count < self._tray:
                        shared[first_tray + place] += count * present
                    else:
                        whole_trays += 1
                whole[first_tray // self._trays_per_domain] += whole_trays and whole_trays * present
        return whole, shared

    def _add_gang(
        self, want: ChipRequest, placed: Any, domains: list[int], shared: list[int]
    ) -> _Gang:
        model = self.model
        whole, rest = divmod(want.chips, self._tray)
        most = min(whole, self._trays_per_domain)
        gang = _Gang(
            want,
            trays={domain: model.new_int_var(0, most, "") if most else 0 for domain in domains},
            fresh={domain: model.new_bool_var("") for domain in domains if rest},
            shares={tray: model.new_bool_var("") for tray in shared if rest},
        )
        if whole:
            model.add(sum(gang.trays.values()) == whole * placed)
        if rest:
            model.add(sum(gang.fresh.values()) + sum(gang.shares.values()) == placed)
        if whole and self._tray % want.segment:
            held = {d: self._tray * gang.trays[d] + rest * gang.fresh.get(d, 0) for d in domains}
            for tray, there in gang.shares.items():
                held[tray // self._trays_per_domain] += rest * there
            for chips in held.values():
                model.add(
                    chips == want.segment * model.new_int_var(0, want.chips // want.segment, "")
                )
        return gang

    def _read(self, solver: cp_model.CpSolver, gangs: list[_Gang]) -> Packed:
        removed = [index for index, gone in enumerate(self.removed) if solver.value(gone)]
        free = self._free | union(self._occupants[index] for index in removed)
        chips = [0] * len(gangs)

        def give(index: int, within: ChipSet, count: int) -> None:
            nonlocal free
            taken = set_of(islice(bits(free & within), count))
            chips[index], free = chips[index] | taken, free ^ taken

        def whole_trays_in(domain: int) -> ChipSet:
            size = self._trays_per_domain * self._tray
            whole = whole_blocks(free, self._tray, self._pool.chips) * span(0, self._tray)
            return whole & span(domain * size, (domain + 1) * size)

        # Shared trays first, so that none of them is then mistaken for a whole one.
        for index, gang in enumerate(gangs):
            for tray, there in gang.shares.items():
                if solver.value(there):
                    tray_chips = span(tray * self._tray, (tray + 1) * self._tray)
                    give(index, tray_chips, gang.want.chips % self._tray)
        for index, gang in enumerate(gangs):
            for domain, trays in gang.trays.items():
                held = self._tray * trays + gang.want.chips % self._tray * gang.fresh.get(domain, 0)
                if count := solver.value(held):
                    give(index, whole_trays_in(domain), count)
        return Packed(removed, chips)


def pack_in_order(pool: Pool, free: ChipSet, wants: Sequence[ChipRequest]) -> list[ChipSet]:
    """Chips for as many of the first wants as can be placed together."""
    packing = Packing(pool, free, wants)
    for earlier, later in zip(packing.placed, packing.placed[1:], strict=False):
        packing.model.add_implication(later, earlier)
    packing.model.maximize(sum(packing.placed))
    packed = packing.solve()
    return [chips for chips in packed.chips if chips] if packed else []
