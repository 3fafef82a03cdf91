"""What each tenant and user holds, against what they are guaranteed and allowed."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from myriad.resources import Cause, Refusal
from myriad.specs.cluster import ClusterSpec, TenantSpec
from myriad.specs.tenants import children_of
from myriad.units import counted, format_duration

# Chips wanted or held, as (pool, count).
Amounts = tuple[tuple[str, int], ...]


@dataclass(slots=True)
class Account:
    """Counts follow leases and nothing else, so quota cannot leak.

    Each tenant has an account for its own jobs. A parent also has a group account for all the jobs
    below it. Its own account lies under that one, with the quota that its children leave.
    """

    spec: TenantSpec
    leased: Counter[str] = field(default_factory=Counter)
    # The part of `leased` that cannot be preempted, and so must stay within the quota.
    firm: Counter[str] = field(default_factory=Counter)
    by_user: Counter[str] = field(default_factory=Counter)
    is_group: bool = False
    # Of a tenant's own account: the groups that it is in, nearest first, and who is asking.
    above: tuple["Account", ...] = ()
    user: str = ""

    @property
    def key(self) -> str:
        return f"{self.spec.name}/" if self.is_group else self.spec.name

    @property
    def whole(self) -> "Account":
        """The tenant with all below it."""
        return self.above[0] if self.above and self.above[0].spec.name == self.spec.name else self

    def is_in(self, other: "Account") -> bool:
        """Whether this account's jobs count in that one."""
        name = other.spec.name
        if other.is_group:
            return any(group.spec.name == name for group in self.above)
        return self.spec.name == name

    def of(self, user: str) -> "Account":
        """The same counts, for that user's jobs."""
        return Account(self.spec, self.leased, self.firm, self.by_user, False, self.above, user)

    def idle(self) -> "Account":
        above = tuple(Account(group.spec, is_group=True) for group in self.above)
        return Account(self.spec, above=above, user=self.user)

    def firm_only(self) -> "Account":
        """As it would be once all that can be preempted had gone."""
        above = tuple(Account(it.spec, it.firm, it.firm, is_group=True) for it in self.above)
        return Account(self.spec, self.firm, self.firm, above=above, user=self.user)

    def charge(
        self, amounts: Amounts, preemptible: bool, sign: int = 1, by: "Account | None" = None
    ) -> None:
        """Chips that are taken `by` another account count only in the groups that both are in."""
        user = by.user if by else self.user
        for account in (self, *self.above):
            if by is None or by.is_in(account):
                for pool, chips in amounts:
                    account.leased[pool] += sign * chips
                    account.by_user[user] += sign * chips
                    if not preemptible:
                        account.firm[pool] += sign * chips

    def after(
        self, amounts: Amounts, preemptible: bool, sign: int = 1, by: "Account | None" = None
    ) -> "Account":
        """The account as it would be with these chips added, or with a sign of -1 removed."""
        account = self._copy(self.user)
        account.above, account.user = tuple(it._copy(self.user) for it in self.above), self.user
        account.charge(amounts, preemptible, sign, by)
        return account

    def priority(self, asked: int) -> int:
        return asked if self.spec.max_priority is None else min(asked, self.spec.max_priority)

    def excess(self, pool: str) -> int:
        """Chips held beyond the quota that governs `pool`. Negative while quota is left."""
        if self.spec.pool_quota:
            return self.leased[pool] - self.spec.pool_quota.get(pool, 0)
        return self.leased.total() - self.spec.quota

    @property
    def borrowed(self) -> int:
        pools = self.leased if self.spec.pool_quota else ("",)
        return sum(max(self.excess(pool), 0) for pool in pools)

    @property
    def borrowed_share(self) -> float:
        return self.borrowed / self.spec.weight

    def covers(self, amounts: Amounts) -> bool:
        """Whether these chips are the tenant's by right, with nothing borrowed."""
        if self.spec.pool_quota:
            return not self._over_quota(self.leased, amounts)
        held = sum(self.leased.values())
        for _, chips in amounts:
            held += chips
        return held <= self.spec.quota

    def lender(self, amounts: Amounts) -> "Account | None":
        """The nearest group whose quota has room for these chips."""
        return next((group for group in self.above if group.covers(amounts)), None)

    def allows(self, amounts: Amounts, preemptible: bool) -> bool:
        if self._over_limits(amounts):
            return False
        return preemptible or not self._over_quota(self.firm, amounts)

    def is_bounded(self, preemptible: bool) -> bool:
        """Whether `allows` can ever say no."""
        if not preemptible or _has_limit(self.spec):
            return True
        return any(_has_limit(group.spec) for group in self.above) if self.above else False

    @property
    def user_room(self) -> float:
        """The chips that its user may still take, as far as limits for each user go."""
        limited = ((it.spec.limit_per_user, it.by_user) for it in (self, *self.above))
        return min((most - held[self.user] for most, held in limited if most), default=math.inf)

    def is_over_user_limit(self, amounts: Amounts) -> bool:
        return sum(chips for _, chips in amounts) > self.user_room

    def overruns(self, amounts: Amounts, within_quota: bool) -> "list[Overrun]":
        """The limits that these chips would pass, and the quota if that must hold too."""
        overruns = self._over_limits(amounts)
        return overruns + self._over_quota(self.leased, amounts) if within_quota else overruns

    def has_room_beside(
        self, amounts: Amounts, preemptible: bool, rival: "Account", theirs: Amounts, yields: bool
    ) -> bool:
        """Under the bounds shared with a rival's job, which `yields` if it is preemptible."""
        later = self.after(theirs, yields, by=rival)
        if any(over.counts(rival) for over in later._over_limits(amounts)):
            return False
        shares_quota = rival.is_in(self) and not (preemptible or yields)
        return not (shares_quota and later._over_quota(later.firm, amounts))

    def refusal(self, amounts: Amounts, preemptible: bool) -> Refusal | None:
        """Why the tenant may not take these chips, when `allows` says no."""
        for over in self._over_limits(amounts):
            who, is_above = f"tenant {over.account.spec.name}", over.account.is_group
            if over.user is not None:
                problem = f"each user of {who} is limited to {over.bound_text}"
                return over.refusal(Cause.LIMIT, problem, "Raise limit_per_user")
            problem = f"{who}{', with all below it,' * is_above} is limited to {over.bound_text}"
            return over.refusal(Cause.LIMIT, problem, "Raise the limit")
        for over in () if preemptible else self._over_quota(self.firm, amounts):
            beside = " beside its children's" * (self.whole is not self)
            problem = (
                "a job that is not preemptible cannot borrow, and "
                f"tenant {self.spec.name} has a quota of {over.bound_text}{beside}"
            )
            mend = f"Make it preemptible, or raise {'that part' if beside else 'the quota'}"
            return over.refusal(Cause.QUOTA, problem, mend)
        return None

    @property
    def time_limit_rule(self) -> str:
        """For an account that has a longest time limit: whose it is, in words."""
        longest_s = self.spec.max_time_limit or 0.0
        setters = (it for it in reversed(self.above) if it.spec.max_time_limit == longest_s)
        name = next(setters, self).spec.name
        return f"tenant {name} has a max_time_limit of {format_duration(longest_s)}"

    def _copy(self, user: str) -> "Account":
        """Without the other users, who may be many."""
        by_user = Counter({user: self.by_user[user]})
        return Account(self.spec, self.leased.copy(), self.firm.copy(), by_user, self.is_group)

    def _over_limits(self, amounts: Amounts) -> "list[Overrun]":
        overruns: list[Overrun] = []
        for account in (*self.above[::-1], self):
            spec = account.spec
            if (most := spec.limit_per_user) is not None:
                held, wanted = account.by_user[self.user], sum(chips for _, chips in amounts)
                if held + wanted > most:
                    overruns.insert(0, Overrun(account, most, held, wanted, user=self.user))
            if spec.limit is not None or spec.pool_limit:
                overruns += account._past(account.leased, amounts, spec.limit, spec.pool_limit)
        return overruns

    def _over_quota(self, held: Counter[str], amounts: Amounts) -> "list[Overrun]":
        if by_pool := self.spec.pool_quota:
            return self._past(held, amounts, None, {p: by_pool.get(p, 0) for p, _ in amounts})
        return self._past(held, amounts, self.spec.quota, {})

    def _past(
        self, held: Counter[str], amounts: Amounts, total: int | None, by_pool: dict[str, int]
    ) -> "list[Overrun]":
        overruns = []
        if total is not None:
            wanted = sum(chips for _, chips in amounts)
            if held.total() + wanted > total:
                overruns.append(Overrun(self, total, held.total(), wanted))
        for pool, chips in amounts:
            if pool in by_pool and held[pool] + chips > by_pool[pool]:
                overruns.append(Overrun(self, by_pool[pool], held[pool], chips, pool))
        return overruns


class Overrun(NamedTuple):
    """A bound that a job would pass. It is on all of an account, on one pool, or on one user."""

    account: Account
    bound: int
    held: int
    wanted: int
    pool: str | None = None
    user: str | None = None

    @property
    def chips(self) -> int:
        return self.held + self.wanted - self.bound

    @property
    def bound_text(self) -> str:
        return counted(self.bound, "chip") + (f" in pool {self.pool}" if self.pool else "")

    def counts(self, holder: Account) -> bool:
        """Whether that tenant's and user's jobs are among those that it bounds."""
        return holder.is_in(self.account) and self.user in (None, holder.user)

    def refusal(self, cause: Cause, problem: str, mend: str) -> Refusal:
        held = f", {self.held:,} of them in use" if self.held else ""
        by = f" by {self.user}" if self.held and self.user else ""
        return Refusal(
            cause=cause,
            message=f"it needs {counted(self.wanted, 'chip')}, but {problem}{held}{by}.",
            needed=self.wanted,
            available=max(self.bound - self.held, 0),
            suggestion=f"{mend} to {self.held + self.wanted:,}.",
        )


def open_accounts(spec: ClusterSpec) -> dict[str, Account]:
    """Each tenant's own, by its name."""
    lineages, children = spec.lineages(), children_of(spec.tenants)
    groups = {name: Account(lineages[name][0], is_group=True) for name in children}
    return {
        name: Account(
            lineage[0].model_copy(update=dict(_own_terms(lineage, children.get(name, ())))),
            above=tuple(groups[each.name] for each in lineage if each.name in groups),
        )
        for name, lineage in lineages.items()
    }


def _own_terms(
    lineage: Sequence[TenantSpec], children: Sequence[TenantSpec]
) -> Iterator[tuple[str, Any]]:
    """Where the terms for a tenant's own jobs differ from what its spec says."""
    tenant = lineage[0]
    for name in ("max_priority", "max_time_limit"):
        yield name, min({getattr(each, name) for each in lineage} - {None}, default=None)
    if children:
        yield "weight", 1.0  # Its weight is that of its group.
    if tenant.pool_quota:
        yield (
            "pool_quota",
            {
                pool: quota - sum(child.pool_quota.get(pool, 0) for child in children)
                for pool, quota in tenant.pool_quota.items()
            },
        )
    else:
        yield "quota", tenant.quota - sum(child.total_quota for child in children)


def _has_limit(spec: TenantSpec) -> bool:
    return spec.limit is not None or spec.limit_per_user is not None or bool(spec.pool_limit)
