"""How groups lie over a pool's domains and pods: all that the algorithms need to know of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from myriad.errors import InvalidInput
from myriad_hwsim.collectives.conditions import IDEAL, Conditions, damage_by_domain
from myriad_hwsim.fabric import Crews, Reach
from myriad_hwsim.fabric.crews import Ints, run_sizes, run_starts
from myriad_hwsim.topology import Pool


@dataclass(frozen=True)
class Spread:
    """Where groups differ, each figure is that of the worst-placed one."""

    members: int
    domains: int
    pods: int
    most_in_domain: int
    fewest_in_domain: int
    """These chips' NICs carry all that the group sends out of their domain."""
    reach: Reach | None
    """None when no two members share a domain."""
    nic_bytes_per_s: float
    uplink_bytes_per_s: tuple[float, ...]
    """For each pod."""
    uplink_share: float
    leaving: dict[int, float]
    """For each pod, the groups that have members both in it and outside it."""
    exchanged: dict[int, float]
    """For each pod, the bytes that leave it in an all-to-all of one byte."""
    sent: dict[int, float]
    """For each pod, the pairs that send out of it or into it, whichever are more."""


def analyse(pool: Pool, groups: ArrayLike, conditions: Conditions = IDEAL) -> Spread:
    ranked = chip_rows(pool, groups, "groups")
    members = ranked.shape[1]
    chips, counts = _sorted_rows(ranked), np.bincount(ranked.ravel())
    overlap = _overlap(ranked, counts)
    starts = run_starts(pool.domain_of(chips), members)
    sizes = run_sizes(starts, len(chips))
    most, fewest = int(sizes.max()), int(sizes.min())

    damages = {} if conditions is IDEAL else damage_by_domain(pool, conditions)
    reach = None
    if most > 1:
        crews = _crews(chips, starts, sizes, fewest, counts.nonzero()[0], overlap)
        reach = pool.system.fabric.reach_despite(crews, damages)

    domains = 1 if fewest == members else int(np.bincount(starts // members).max())
    pods, leaving, exchanged = (1, {}, {}) if domains == 1 else _over_pods(pool, chips, members)
    return Spread(
        members=members,
        domains=domains,
        pods=pods,
        most_in_domain=most,
        fewest_in_domain=fewest,
        reach=reach,
        nic_bytes_per_s=pool.nic_bytes_per_s / overlap,
        uplink_bytes_per_s=pool.uplink_bytes_per_s,
        uplink_share=conditions.uplink_share,
        leaving=leaving,
        exchanged=exchanged,
        sent=_sent_between_pods(pool, ranked) if members == 2 and pods > 1 else {},
    )


def chip_rows(pool: Pool, chips: ArrayLike, what: str) -> Ints:
    """Chips of the pool as rows of equal length, or `InvalidInput` that calls them `what`."""
    try:
        rows = np.atleast_2d(chips)
    except ValueError:
        raise InvalidInput(f"The rows of {what} must all be of one length.") from None
    if rows.ndim != 2 or rows.size == 0 or rows.dtype.kind not in "iu":
        raise InvalidInput(f"Give {what} as chip numbers: one list, or rows of them.")
    if rows.min() < 0 or rows.max() >= pool.chips:
        raise InvalidInput(f"The chips of pool {pool.name!r} are numbered 0 to {pool.chips - 1}.")
    return rows.astype(np.int64, copy=False)


def _sorted_rows(ranked: Ints) -> Ints:
    """The groups end to end, each ascending, as a library orders its rings."""
    if not (ranked[:, 1:] > ranked[:, :-1]).all():
        ranked = np.sort(ranked, axis=1)
        if (ranked[:, 1:] == ranked[:, :-1]).any():
            raise InvalidInput("A chip appears twice in one group.")
    return ranked.ravel()


def _overlap(ranked: Ints, counts: Ints) -> int:
    overlap = int(counts.max())
    if overlap > 1 and ranked.shape[1] == 2:
        # Links are full duplex: a stage of a pipeline sends and receives at no extra cost.
        return max(int(np.bincount(end).max()) for end in ranked.T)
    return overlap


def _crews(chips: Ints, starts: Ints, sizes: Ints, fewest: int, held: Ints, overlap: int) -> Crews:
    if fewest == 1:
        accompanied = sizes > 1
        chips, sizes = chips[np.repeat(accompanied, sizes)], sizes[accompanied]
        starts = sizes.cumsum() - sizes
    return Crews(chips, starts, sizes, held, overlap)


def _over_pods(
    pool: Pool, chips: Ints, members: int
) -> tuple[int, dict[int, float], dict[int, float]]:
    pod_of = pool.pod_of(chips)
    starts = run_starts(pod_of, members)
    if len(starts) * members == len(chips):
        return 1, {}, {}
    inside, pods = run_sizes(starts, len(chips)), pod_of[starts]
    return (
        int(np.bincount(starts // members).max()),
        _by_pod(np.bincount(pods, weights=inside < members)),
        _by_pod(np.bincount(pods, weights=inside * (members - inside) / members)),
    )


def _sent_between_pods(pool: Pool, pairs: Ints) -> dict[int, float]:
    pods = pool.pod_of(pairs)
    out, into = (np.bincount(end, minlength=pool.pods) for end in pods[pods[:, 0] != pods[:, 1]].T)
    return _by_pod(np.maximum(out, into))


def _by_pod(amounts: ArrayLike) -> dict[int, float]:
    return {pod: amount for pod, amount in enumerate(np.asarray(amounts).tolist()) if amount}
