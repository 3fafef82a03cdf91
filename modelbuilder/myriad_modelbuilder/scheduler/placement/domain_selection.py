"""CP-SAT for one gang that spans domains: which domains, under which pods.

Greedy takes the largest pods and domains. This weighs what greedy cannot see: traffic already on
each pod's uplink, and the whole domains and pods that others will want.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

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


def solve_spanning(
    room: FreeChips, want: ChipRequest, uplink_load: Mapping[int, float], hint: Sequence[int]
) -> list[int] | None:
    """Chips in rank order. `uplink_load` is each pod's present load, 1 being saturated."""
    unit = want.unit(room.pool)
    units = -(-want.chips // unit)
    # Domains of one pod with equal room are interchangeable, so the model only counts them.
    alike: dict[tuple[int, int, bool], list[int]] = defaultdict(list)
    whole = room.whole_trays == room.on_tray.shape[1]
    pod_of = room.pod_of(np.arange(room.pool.domains)).tolist()
    for domain, have in enumerate(room.units(unit).tolist()):
        if have:
            alike[pod_of[domain], have, bool(whole[domain])].append(domain)

    model = cp_model.CpModel()
    hinted = Counter(chip // room.pool.system.chips_per_domain for chip in hint)
    pods = {pod: model.new_bool_var("") for pod, _, _ in alike}
    used = {kind: model.new_int_var(0, len(domains), "") for kind, domains in alike.items()}
    for kind, domains in alike.items():
        model.add(used[kind] <= len(domains) * pods[kind[0]])
        model.add_hint(used[kind], sum(domain in hinted for domain in domains))
    model.add(sum(have * count for (_, have, _), count in used.items()) >= units)
    # Implied by the above, and the bound that lets the solver stop early.
    in_pod = room.by_pod(room.units(unit)).tolist()
    model.add(sum(in_pod[pod] * chosen for pod, chosen in pods.items()) >= units)
    model.minimize(
        sum(
            (_POD + round(_SATURATED_UPLINK * min(uplink_load.get(pod, 0.0), 1.0))) * chosen
            + _UNIT_LEFT_BEHIND * in_pod[pod] * chosen
            for pod, chosen in pods.items()
        )
        + sum((_DOMAIN + _WHOLE_DOMAIN * is_whole) * n for (_, _, is_whole), n in used.items())
    )
    if (solver := solve(model, _BUDGET_S)) is None:
        return None

    chosen = [
        (domain, kind[1] * unit)
        for kind, domains in alike.items()
        for domain in domains[: solver.value(used[kind])]
    ]
    counts, needed = {}, want.chips
    for domain, chips in sorted(chosen):
        if needed:
            counts[domain] = min(chips, needed)
            needed -= counts[domain]
    return ranks_for(room, counts)
