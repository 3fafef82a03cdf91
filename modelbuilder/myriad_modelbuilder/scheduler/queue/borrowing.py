"""Who borrows, as one tenant sees it, and which jobs their quotas cover all the same."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from myriad_kernel.core.accounts import Account
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState, amounts_in


class Borrowers:
    """The other tenants that are past their quotas in some pools.

    One that stays within the quota of a group has its siblings' chips. It is a borrower to those
    in the group, and not to those outside.
    """

    def __init__(self, state: ClusterState, tenant: str, pools: Sequence[str]) -> None:
        self._state, self._pools, own = state, pools, state.accounts[tenant]
        # For each: its own account and its groups, up to those that `tenant` is in too.
        self.accounts: dict[str, tuple[Account, ...]] = {}
        # Whether any other tenant is past its own quota, but within a group's.
        self.are_some_sheltered = False
        for name, account in state.accounts.items():
            if name != tenant and self._excess(account) > 0:
                groups = [group for group in account.above if not own.is_in(group)]
                if all(self._excess(group) > 0 for group in groups):
                    self.accounts[name] = (account, *groups)
                else:
                    self.are_some_sheltered = True

    def borrows(self, job: JobRecord) -> bool:
        """With a quota for each pool, a tenant may borrow in one and be within it in another."""
        if (accounts := self.accounts.get(job.tenant)) is None:
            return False
        pools = (share.pool for _, share in job.shares() if share.pool in self._pools)
        return any(all(each.excess(pool) > 0 for each in accounts) for pool in pools)

    @cached_property
    def excess(self) -> dict[str, int]:
        """The chips that each of those accounts has borrowed, by its key."""
        return {it.key: self._excess(it) for each in self.accounts.values() for it in each}

    def chips_in(self, pool: str) -> int:
        """At most so many can be taken back."""
        taken: dict[str, int] = defaultdict(int)
        for own, *groups in self.accounts.values():
            taken[(groups or [own])[-1].key] += min(self._excess(own), own.leased[pool])
        return sum(min(chips, self.excess[key]) for key, chips in taken.items())

    def keys_of(self, job: JobRecord) -> tuple[str, ...]:
        return tuple(account.key for account in self.accounts.get(job.tenant, ()))

    def covering(self, job: JobRecord) -> frozenset[str]:
        """The keys of the borrowing accounts whose quotas cover the job."""
        return frozenset(self._coverage.get(job.number, ())).intersection(self.keys_of(job))

    @cached_property
    def _coverage(self) -> dict[int, list[str]]:
        # A group's quota goes first to those in it who borrow nothing.
        return coverage(
            self._state,
            {
                name
                for name, account in self._state.accounts.items()
                if name in self.accounts or any(it.key in self.excess for it in account.above)
            },
        )

    def _excess(self, account: Account) -> int:
        return max(map(account.excess, self._pools))


def coverage(state: ClusterState, tenants: Collection[str]) -> dict[int, list[str]]:
    """For the jobs of these tenants, the keys of the accounts whose quotas cover them.

    A quota covers jobs in order of importance, skipping those too large. A group's begins with the
    jobs that are covered further down.
    """
    jobs = [job for job in map(state.jobs.__getitem__, state.chips_of) if job.tenant in tenants]
    jobs = [job for job in jobs if not job.is_leaving]
    jobs.sort(key=lambda job: (job.spec.preemptible, -job.spec.priority, job.number))
    paths = {name: (*state.accounts[name].above[::-1], state.accounts[name]) for name in tenants}
    filling = {it.key: Account(it.spec) for path in paths.values() for it in path}
    covered: dict[int, list[str]] = {}
    for depth in reversed(range(max(map(len, paths.values()), default=0))):
        for job in sorted(jobs, key=lambda job: job.number not in covered) if covered else jobs:
            for account in paths[job.tenant][depth : depth + 1]:
                amounts = amounts_in(lease.shares for lease in job.open_leases)
                if filling[key := account.key].covers(amounts):
                    filling[key].charge(amounts, preemptible=True)
                    covered.setdefault(job.number, []).append(key)
    return covered
