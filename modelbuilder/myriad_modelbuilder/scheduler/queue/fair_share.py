"""Each tenant's recent use of the cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from myriad_kernel.core.accounts import Account
from myriad_kernel.core.records import UsageTotal


@dataclass(slots=True)
class _Use:
    since_s: float
    # A decaying mean up to `since_s`, and the chips held from then on.
    mean_chips: float
    chips: int = 0


class FairShare:
    def __init__(self, mean_chips: Mapping[str, float], now_s: float) -> None:
        self._use = {tenant: _Use(now_s, chips) for tenant, chips in mean_chips.items()}

    def observe(self, account: Account, now_s: float, half_life_s: float) -> None:
        """Call whenever the tenant's leases may have changed."""
        mean_chips = self._mean_chips(account.spec.name, now_s, half_life_s)
        self._use[account.spec.name] = _Use(now_s, mean_chips, account.leased.total())

    def score(self, account: Account, now_s: float, half_life_s: float) -> float:
        """The lowest goes first. Present use counts too, so that a burst of starts is shared."""
        mean_chips = self._mean_chips(account.spec.name, now_s, half_life_s)
        return (mean_chips + account.leased.total()) / account.spec.weight

    def move(self, old: str, new: str, now_s: float, half_life_s: float) -> None:
        """Add the use of a tenant that holds no chips to another's, and forget it."""
        mean_chips = sum(self._mean_chips(each, now_s, half_life_s) for each in (old, new))
        if self._use.pop(old, None):
            chips = self._use[new].chips if new in self._use else 0
            self._use[new] = _Use(now_s, mean_chips, chips)

    def _mean_chips(self, tenant: str, now_s: float, half_life_s: float) -> float:
        if (use := self._use.get(tenant)) is None:
            return 0.0
        kept: float = 0.5 ** ((now_s - use.since_s) / half_life_s)
        return use.mean_chips * kept + use.chips * (1 - kept)


def recent_chips(
    usage: Callable[[float, float], Iterable[UsageTotal]], now_s: float, half_life_s: float
) -> dict[str, float]:
    """Rebuild each tenant's decaying mean from stored usage, half a half-life at a time."""
    means: dict[str, float] = defaultdict(float)
    slice_s = half_life_s / 2
    for age in range(8):
        weight = 0.5 ** (age / 2) - 0.5 ** ((age + 1) / 2)
        for total in usage(now_s - (age + 1) * slice_s, now_s - age * slice_s):
            means[total.tenant] += weight * total.chip_s / slice_s
    return means
