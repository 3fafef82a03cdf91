"""Placing the next few jobs as one problem, where one at a time would strand some of them."""

from collections.abc import Sequence
from functools import partial

from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, set_of
from myriad_modelbuilder.scheduler.placement.greedy import best_fit
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer
from myriad_modelbuilder.scheduler.placement.room import Want, fits
from myriad_modelbuilder.scheduler.queue.cache import Board
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.queue.lines import Waiter
from myriad_modelbuilder.scheduler.queue.starting import Offers
from myriad_modelbuilder.scheduler.solver import Solver


def is_awkward(demand: Demand, placer: Placer) -> bool:
    """Best fit packs sizes that divide each other perfectly. Segments and odd sizes defeat it."""
    for option in demand.options:
        for name, want in option.wants:
            tray = placer.inventory.pools[name].system.chips_per_tray
            if tray % want.segment or tray % (want.chips % tray or tray):
                return True
    return False


def place_together(
    board: Board, solver: Solver, batch: Sequence[tuple[Waiter, list[Option]]], free: ChipSet
) -> Offers:
    """The first job's room in a joint placement that starts more of the batch than greedy would.

    Empty when there is none. Each later job is solved for again when its turn comes.
    """
    option, inventory = batch[0][1][0], board.placer.inventory
    if len(option.wants) > 1:
        return []
    name = option.pools[0]
    pool, inside = inventory.pools[name], inventory.within(name, free)
    wants: list[Want] = []
    for _, options in batch:
        here = [o.wants[0][1] for o in options if o.pools == (name,) and o.gangs == 1]
        room_left = inside.bit_count() - sum(want.chips for want in wants)
        if not here or here[0].chips > room_left or not fits(pool, inside, here[0]):
            break
        wants.append(here[0])
    by_greedy = _placed_one_by_one(pool, inside, wants)
    if by_greedy == len(wants):
        return []
    key = (name, inside, *wants)
    if key not in board.packings:
        board.packings[key] = solver.answer(key, lambda: partial(_pack, pool, inside, wants))
    packed = board.packings[key]
    return [(option, inventory.across(name, packed[0]))] if len(packed) > by_greedy else []


def _placed_one_by_one(pool: Pool, free: ChipSet, wants: list[Want]) -> int:
    for placed, want in enumerate(wants):
        if not (ranks := best_fit(pool, free, want)):
            return placed
        free ^= set_of(ranks)
    return len(wants)


def _pack(pool: Pool, free: ChipSet, wants: list[Want]) -> list[ChipSet]:
    from myriad_modelbuilder.scheduler.placement.packing import pack_in_order

    return pack_in_order(pool, free, wants)
