"""How jobs that share a pod's uplink slow each other."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

Job = TypeVar("Job", bound=Hashable)


def uplink_shares(
    loads: Mapping[Job, Mapping[int, float]], uplink_bytes_per_s: Sequence[float]
) -> dict[Job, float]:
    """Each job's `Conditions.uplink_share`, from every job's mean bytes a second through each pod.

    While a job communicates it takes all that it can get. Under max-min fairness that is what the
    others' mean loads leave, but never less than an equal share. Its tightest pod counts.
    """
    by_pod: defaultdict[int, list[tuple[float, Job]]] = defaultdict(list)
    for job, pods in loads.items():
        for pod, bytes_per_s in pods.items():
            if bytes_per_s > 0:
                by_pod[pod].append((bytes_per_s / uplink_bytes_per_s[pod], job))

    shares = dict.fromkeys(loads, 1.0)
    for users in by_pod.values():
        users.sort(key=lambda user: user[0])
        demands = [demand for demand, _ in users]
        for index, (_, job) in enumerate(users):
            shares[job] = min(shares[job], _left_by(demands[:index] + demands[index + 1 :]))
    return shares


def _left_by(ascending_demands: list[float]) -> float:
    left, rivals = 1.0, len(ascending_demands)
    for demand in ascending_demands:
        if demand * (rivals + 1) >= left:
            break
        left, rivals = left - demand, rivals - 1
    return left / (rivals + 1)
