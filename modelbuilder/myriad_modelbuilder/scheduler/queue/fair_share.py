"""The recent use of the cluster by each tenant, by each group of tenants, and by each user."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from myriad_kernel.core.accounts import Account
from myriad_kernel.core.records import UsageTotal


class _Use(NamedTuple):
    since_s: float = 0.0
    # A decaying mean up to `since_s`, and the chips held from then on.
    mean_chips: float = 0.0
    chips: int = 0

    def mean_at(self, now_s: float, half_life_s: float) -> float:
        since_s, mean_chips, chips = self
        kept: float = 0.5 ** ((now_s - since_s) / half_life_s) if now_s > since_s else 1.0
        return mean_chips * kept + chips * (1 - kept)

    def holding(self, chips: int, now_s: float, half_life_s: float) -> "_Use":
        return _Use(now_s, self.mean_at(now_s, half_life_s), chips)

    def plus(self, other: "_Use", half_life_s: float) -> "_Use":
        now_s = max(self.since_s, other.since_s)
        mean_chips = self.mean_at(now_s, half_life_s) + other.mean_at(now_s, half_life_s)
        return _Use(now_s, mean_chips, self.chips + other.chips)


class FairShare:
    """Of two scores, the lower goes first. Present use counts too, so that a burst is shared."""

    def __init__(self, mean_chips: Mapping[tuple[str, str], float], now_s: float) -> None:
        """`mean_chips` are by tenant and user."""
        self._users = defaultdict(_Use, {k: _Use(now_s, chips) for k, chips in mean_chips.items()})
        # By the account's key.
        self._accounts: dict[str, _Use] = defaultdict(_Use)
        for (tenant, _), chips in mean_chips.items():
            self._accounts[tenant] = _Use(now_s, self._accounts[tenant].mean_chips + chips)

    def regroup(self, accounts: Iterable[Account], half_life_s: float) -> None:
        """Call when the tree may have changed. A tenant takes its past use along."""
        groups: dict[str, _Use] = defaultdict(_Use)
        for account in accounts:
            for group in account.above:
                groups[group.key] = groups[group.key].plus(self._accounts[account.key], half_life_s)
        self._accounts.update(groups)

    def observe(self, account: Account, now_s: float, half_life_s: float) -> None:
        """Call whenever that user's leases may have changed."""
        for each in (account, *account.above):
            use = self._accounts[key := each.key]
            self._accounts[key] = use.holding(each.leased.total(), now_s, half_life_s)
        user, chips = (account.key, account.user), account.by_user[account.user]
        self._users[user] = self._users[user].holding(chips, now_s, half_life_s)

    def scores(self, account: Account, now_s: float, half_life_s: float) -> list[float]:
        """Its groups' from the top down, and then its own, so that siblings share one turn."""
        return [
            (self._accounts[each.key].mean_at(now_s, half_life_s) + each.leased.total())
            / each.spec.weight
            for each in (*account.above[::-1], account)
        ]

    def user_score(self, account: Account, now_s: float, half_life_s: float) -> float:
        use = self._users[account.key, account.user]
        return use.mean_at(now_s, half_life_s) + account.by_user[account.user]

    def move(self, old: str, new: str, half_life_s: float) -> None:
        """Add the use of a tenant that holds no chips to another's, and forget it."""
        self._accounts[new] = self._accounts[new].plus(self._accounts.pop(old, _Use()), half_life_s)
        for user in [user for tenant, user in self._users if tenant == old]:
            past = self._users.pop((old, user))
            self._users[new, user] = self._users[new, user].plus(past, half_life_s)


def recent_chips(
    usage: Callable[[float, float], Iterable[UsageTotal]], now_s: float, half_life_s: float
) -> dict[tuple[str, str], float]:
    """Rebuild each user's decaying mean from stored usage, half a half-life at a time."""
    means: dict[tuple[str, str], float] = defaultdict(float)
    slice_s = half_life_s / 2
    for age in range(8):
        weight = 0.5 ** (age / 2) - 0.5 ** ((age + 1) / 2)
        for total in usage(now_s - (age + 1) * slice_s, now_s - age * slice_s):
            means[total.tenant, total.user] += weight * total.chip_s / slice_s
    return means
