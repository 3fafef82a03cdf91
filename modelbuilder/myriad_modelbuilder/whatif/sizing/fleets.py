"""The cheapest fleets for a request rate and a latency target, whole or split in two.

A split fleet reads prompts on some replicas and writes replies on others. Each side is sized by
itself, against its own part of the target, so that pools can be paired without trying every pair
of layouts.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from myriad.resources import Cause, Refusal
from myriad.specs.jobs import SimulatedServeSpec
from myriad.specs.scaling import MOST_REPLICAS, LatencyTarget
from myriad.units import format_duration
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.pools import pool_groups
from myriad_modelbuilder.scheduler.planning.refusals import fit_refusal, pool_refusal
from myriad_modelbuilder.scheduler.planning.workload import Workload
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign, transfer_s
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage
from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan, fleet_plan, running_cost
from myriad_modelbuilder.whatif.sizing.replica_counts import can_meet, cheapest_stages
from myriad_modelbuilder.whatif.sizing.replica_designs import (
    designs_on,
    lone_prefill_s,
    lone_tpot_s,
)

# Of the time to the first token, what a split fleet sets aside for waiting for room to decode.
_DECODE_WAIT_SHARE = 0.1
# A transfer may have to wait for another.
_TRANSFERS_WAITED = 2
# The cheapest pools for decoding, each of which is paired with every pool for prefill.
_DECODE_POOLS = 4
_WHOLE_FLEETS = 2  # listed for each pool

_CANNOT_SPLIT = Refusal(
    cause=Cause.LAYOUT,
    message="serving spans two pools at most: one for prefill, and one to decode the tokens after "
    "the first. Such a fleet does not autoscale.",
    suggestion="Leave out `pools`.",
)
_NO_PAIR = Refusal(
    cause=Cause.CAPACITY,
    message="with prefill on either pool and decode on the other, no fleet holds the target.",
    suggestion="Leave out `pools` to see what each pool lacks.",
)


class PlannedFleet(NamedTuple):
    plan: FleetPlan
    fleet: Fleet


class FleetRanking(NamedTuple):
    choices: list[PlannedFleet]  # cheapest first, and then those without a price by their power
    refusals: dict[str, Refusal]  # by pool, or by pair


def rank_fleets(
    spec: SimulatedServeSpec,
    pools: Mapping[str, Pool],
    between_pools_bytes_per_s: float,
    *,
    any_size: bool,
) -> FleetRanking:
    """On every pool that the job allows, and on every pair of them.

    With `any_size`, a replica need not have the job's `chips`.
    """
    groups = pool_groups(spec, pools)
    allowed, spans = [pool for group in groups for pool in group], len(groups[0])
    may_split = spans <= 2 and spec.output_tokens > 1 and not spec.autoscale
    may_split = may_split and spec.disaggregated is not False
    if spans > 1 and not may_split:
        return FleetRanking([], {"+".join(spec.pools): _CANNOT_SPLIT})
    search, fleets, refusals = _Search(spec, allowed, any_size), [], {}
    for pool in allowed if spans == 1 else []:
        whole = [] if spec.disaggregated else search.whole_fleets(pool)
        split = search.split_within(pool) if may_split else []
        fleets += whole + split
        if not (split if spec.disaggregated else whole):
            refusals[pool.name] = search.refusal(pool)
    if may_split and len(allowed) > 1:
        fleets += search.split_across(between_pools_bytes_per_s)
    if spans > 1 and not fleets:
        refusals["+".join(spec.pools)] = _NO_PAIR
    fleets.sort(key=lambda fleet: running_cost(fleet.stages))
    return FleetRanking([PlannedFleet(fleet_plan(it, spec), it) for it in fleets], refusals)


class _Search:
    def __init__(self, spec: SimulatedServeSpec, pools: Sequence[Pool], any_size: bool) -> None:
        assert spec.request_rate
        self._spec, self._rate, self._target = spec, spec.request_rate, spec.target
        # Here `chips` is one worker's, whichever its role.
        self._workload = Workload.of(spec.model_copy(update={"disaggregated": None}))
        self._any_size = any_size
        self._designs = {pool.name: designs_on(pool, self._workload, any_size) for pool in pools}

    def whole_fleets(self, pool: Pool) -> list[Fleet]:
        designs = self._designs[pool.name]
        stages = cheapest_stages(designs, "both", self._rate, lambda _: self._target, _WHOLE_FLEETS)
        return [Fleet((stage,)) for stage in stages]

    def split_within(self, pool: Pool) -> list[Fleet]:
        designs = self._designs[pool.name]
        decoders = self._decoders(designs, math.inf)
        fleets = (it for stage in decoders for it in self._with_prefill(stage, designs, math.inf))
        return [fleet for fleet in fleets if fleet.chips <= pool.chips]

    def split_across(self, link_bytes_per_s: float) -> Iterator[Fleet]:
        every = self._designs.values()
        decoders = [it for designs in every for it in self._decoders(designs, link_bytes_per_s)]
        for decode in sorted(decoders, key=lambda it: running_cost([it]))[:_DECODE_POOLS]:
            for name, designs in self._designs.items():
                if name != decode.design.pool.name:
                    yield from self._with_prefill(decode, designs, link_bytes_per_s)

    def refusal(self, pool: Pool) -> Refusal:
        designs, target = self._designs[pool.name], self._target
        if not designs:
            chips = self._workload.chips
            if self._any_size:  # The largest power of two is the likeliest to have a layout.
                chips = 1 << min(pool.chips, 1024).bit_length() - 1
            workload = replace(self._workload, chips=chips)
            return pool_refusal(workload, pool, chips) or fit_refusal(workload, pool)
        if not any(can_meet(design, "both", target) for design in designs):
            first, later = (
                format_duration(min(map(lone_s, designs)))
                for lone_s in (lone_prefill_s, lone_tpot_s)
            )
            return Refusal(
                cause=Cause.LAYOUT,
                message=f"no layout on {pool.system.name} meets the target even for a lone "
                f"request: the quickest first token takes {first}, and a later one {later}.",
                suggestion="Loosen the target, or lower the precision.",
            )
        return Refusal(
            cause=Cause.CAPACITY,
            message=f"no fleet within the {pool.chips:,} chips of pool {pool.name} and "
            f"{MOST_REPLICAS:,} replicas holds the target at {self._rate:g} requests a second.",
            available=pool.chips,
            suggestion="Add chips, loosen the target, or lower request_rate.",
        )

    def _decoders(
        self, designs: Sequence[ReplicaDesign], link_bytes_per_s: float
    ) -> list[FleetStage]:
        target = self._part(_DECODE_WAIT_SHARE * self._target.ttft)
        return cheapest_stages(designs, "decode", self._rate, lambda _: target, 1, link_bytes_per_s)

    def _with_prefill(
        self, decode: FleetStage, designs: Sequence[ReplicaDesign], link_bytes_per_s: float
    ) -> list[Fleet]:
        def target_for(design: ReplicaDesign) -> LatencyTarget:
            sent_s = transfer_s(design, decode.design, self._spec.input_tokens, link_bytes_per_s)
            left_s = (1 - _DECODE_WAIT_SHARE) * self._target.ttft - _TRANSFERS_WAITED * sent_s
            return self._part(left_s)

        stages = cheapest_stages(designs, "prefill", self._rate, target_for, 1, link_bytes_per_s)
        return [Fleet((prefill, decode), link_bytes_per_s) for prefill in stages]

    def _part(self, ttft_s: float) -> LatencyTarget:
        """One side's target. Each may miss half of the requests that the whole may."""
        share = (1 + self._target.share) / 2
        return self._target.model_copy(update={"ttft": ttft_s, "share": share})
