"""Uneven batch shares: each pool trains whole replicas, and faster pools take more sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from myriad_hwsim.training import Layout, layout_problem
from myriad_hwsim.training.mixed import BatchSplit, Replicas
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.mixed.job import MixedJob
from myriad_modelbuilder.scheduler.planning.mixed.shares import in_proportion
from myriad_modelbuilder.scheduler.planning.mixed.solver import Portion, divide
from myriad_modelbuilder.scheduler.planning.space import split_of

# Layouts take their batch in steps of dp × micro_batch, so a slower one may waste less.
_LAYOUTS_OFFERED = 8
_MICRO_BATCHES_EITHER_SIDE = 3
# So that a pool which does not set the pace still takes its fastest layout.
_TIE_BREAK = 0.001


class _Offer(NamedTuple):
    """A layout at one count of micro-batches."""

    layout: Layout
    portion: Portion


def batch_splits(job: MixedJob, speeds: Sequence[float], count: int) -> list[BatchSplit]:
    """The `count` fastest that really differ, then the fastest on lone trays.

    `speeds` is a first guess at the pools' relative throughputs.
    """
    batch = job.run.global_batch
    guesses = in_proportion(batch, speeds)
    menus = [_menu(job, side, guess) for side, guess in zip(job.sides, guesses, strict=True)]
    if not all(menus):
        return []
    targets = in_proportion(batch, [max(menu.values()) for menu in menus])
    offers = [
        [offer for layout in menu for offer in _offers(job, side, layout, (guess, target))]
        for side, menu, guess, target in zip(job.sides, menus, guesses, targets, strict=True)
    ]
    found: list[list[_Offer]] = []
    rest = list(offers)
    while len(found) < count and (chosen := _fastest(batch, rest)):
        found.append(chosen)
        # A rival changes the pool that sets the pace; a change elsewhere would not show.
        side = max(range(len(chosen)), key=lambda side: chosen[side].portion.pace_s)
        used = split_of(chosen[side].layout)
        rest[side] = [offer for offer in rest[side] if split_of(offer.layout) != used]
    on_trays = [
        [offer for offer in own if side.suits_lone_trays(job.run.shape, offer.layout)]
        for side, own in zip(job.sides, offers, strict=True)
    ]
    if (chosen := _fastest(batch, on_trays)) and chosen not in found:
        found.append(chosen)
    return [_share_out(batch, chosen) for chosen in found]


def _menu(job: MixedJob, side: IdealChips, batch: int) -> dict[Layout, float]:
    """Good layouts for about this batch, with the sequences a second that each can train."""
    pins = job.pins
    if pins.dp is not None:
        dp, rest = divmod(pins.dp * side.count, job.bridge.chips)
        if rest:
            return {}
        pins = pins.model_copy(update={"dp": dp})
    timed = job.search(side, batch, pins, per_sequence=True).varied(_LAYOUTS_OFFERED)
    return {layout: batch / step_s for layout, step_s in timed}


def _offers(
    job: MixedJob, side: IdealChips, layout: Layout, near: Sequence[int]
) -> Iterator[_Offer]:
    replicas = Replicas(job.run, layout, side.training_ranks(job.run.shape, layout), job.bridge)
    at_once, exchange_s = layout.dp * layout.micro_batch, replicas.exchange_s()
    reach = range(-_MICRO_BATCHES_EITHER_SIDE, _MICRO_BATCHES_EITHER_SIDE + 1)
    for count in sorted({max(1, batch // at_once + step) for batch in near for step in reach}):
        most = count * at_once
        if layout_problem(replace(job.run, global_batch=most), layout):
            continue
        if replicas.memory(most).fits:
            least = max(at_once, most - at_once + 1)
            step_s = replicas.time(most).step_s
            yield _Offer(layout, Portion(least, most, step_s, exchange_s, _TIE_BREAK * step_s))


def _fastest(batch: int, offers: Sequence[Sequence[_Offer]]) -> list[_Offer]:
    indices = divide(batch, [[offer.portion for offer in own] for own in offers])
    return [own[index] for own, index in zip(offers, indices, strict=True)] if indices else []


def _share_out(batch: int, chosen: Sequence[_Offer]) -> BatchSplit:
    """Together the offers may have room for a few sequences more than there are."""
    spare, batches = sum(offer.portion.most for offer in chosen) - batch, []
    for _, portion in chosen:
        batches.append(max(portion.least, portion.most - spare))
        spare -= portion.most - batches[-1]
    return BatchSplit(tuple(offer.layout for offer in chosen), tuple(batches))
