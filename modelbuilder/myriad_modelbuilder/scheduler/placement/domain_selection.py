"""CP-SAT for one gang that spans domains: which domains, under which pods.

Greedy takes the largest pods and domains. This weighs what greedy cannot see: traffic already on
each pod's uplink, and the whole domains and pods that others will want.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from ortools.sat.python import cp_model

from myriad_modelbuilder.scheduler.cpsat import solve
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, FreeChips
from myriad_modelbuilder.scheduler.placement.greedy import ranks_for

# Costs, in parts of a further domain. They only shape the proposal; the estimator judges it.
_DOMAIN = 10
_WHOLE_DOMAIN = 10
_POD = 400
_SATURATED_UPLINK = 2000
_UNIT_LEFT_BEHIND = 1
_BUDGET_S = 0.02
# With more pods than this, the model counts those that are alike, and sees only so many kinds.
_MOST_PODS = 48

# The domains of a pod that have so many units free, and are wholly free or not.
_Domains = dict[tuple[int, bool], list[int]]


@dataclass
class _Pods:
    """Pods that are interchangeable, so that the model only counts them."""

    cost: int
    units: int
    each: list[_Domains]


def solve_spanning(
    room: FreeChips, want: ChipRequest, uplink_load: Mapping[int, float], hint: Sequence[int]
) -> list[int] | None:
    """Chips in rank order. `uplink_load` is each pod's present load, 1 being saturated."""
    unit, system = want.unit(room.pool), room.pool.system
    units = -(-want.chips // unit)
    hinted = {chip // system.chips_per_domain for chip in hint[:: system.chips_per_tray]}
    groups = _pod_groups(room, unit, uplink_load)
    if len(groups) > _MOST_PODS:
        groups = _shortlist(groups, units, hinted)

    model = cp_model.CpModel()
    pods = [model.new_int_var(0, len(group.each), "") for group in groups]
    used = {
        (index, kind): model.new_int_var(0, len(domains) * len(group.each), "")
        for index, group in enumerate(groups)
        for kind, domains in group.each[0].items()
    }
    for (index, kind), count in used.items():
        each = groups[index].each
        model.add(count <= len(each[0][kind]) * pods[index])
        model.add_hint(count, sum(len(hinted.intersection(pod[kind])) for pod in each))
    model.add(sum(have * count for (_, (have, _)), count in used.items()) >= units)
    # Implied by the above, and the bound that lets the solver stop early.
    model.add(sum(group.units * n for group, n in zip(groups, pods, strict=True)) >= units)
    model.minimize(
        sum(group.cost * count for group, count in zip(groups, pods, strict=True))
        + sum((_DOMAIN + _WHOLE_DOMAIN * is_whole) * n for (_, (_, is_whole)), n in used.items())
    )
    if (solver := solve(model, _BUDGET_S)) is None:
        return None

    chosen = []
    for (index, kind), count in used.items():
        domains = (domain for pod in groups[index].each for domain in pod[kind])
        chosen += [(domain, kind[0] * unit) for domain in islice(domains, solver.value(count))]
    counts, needed = {}, want.chips
    for domain, chips in sorted(chosen):
        if needed:
            counts[domain] = min(chips, needed)
            needed -= counts[domain]
    return ranks_for(room, counts)


def _pod_groups(room: FreeChips, unit: int, uplink_load: Mapping[int, float]) -> list[_Pods]:
    have = room.units(unit)
    useful = np.flatnonzero(have)
    is_whole = room.whole_trays[useful] == room.on_tray.shape[1]
    columns = (useful, room.pod_of(useful), have[useful], is_whole)
    by_pod: dict[int, _Domains] = defaultdict(lambda: defaultdict(list))
    for domain, pod, units, whole in zip(*(column.tolist() for column in columns), strict=True):
        by_pod[pod][units, whole].append(domain)
    in_pod, groups = room.by_pod(have).tolist(), dict[Hashable, _Pods]()
    for pod, domains in by_pod.items():
        load = min(uplink_load.get(pod, 0.0), 1.0)
        cost = _POD + round(_SATURATED_UPLINK * load) + _UNIT_LEFT_BEHIND * in_pod[pod]
        key: Hashable = pod
        if len(by_pod) > _MOST_PODS:
            key = cost, frozenset(zip(domains, map(len, domains.values()), strict=True))
        groups.setdefault(key, _Pods(cost, in_pod[pod], [])).each.append(domains)
    return list(groups.values())


def _shortlist(groups: list[_Pods], units: int, hinted: set[int]) -> list[_Pods]:
    """The cheapest for what the gang could take of them, and those of the hint, which suffice."""
    cheapest = sorted(groups, key=lambda group: group.cost / min(group.units, units))
    return cheapest[:_MOST_PODS] + [
        group
        for group in cheapest[_MOST_PODS:]
        if any(hinted.intersection(domains) for pod in group.each for domains in pod.values())
    ]
