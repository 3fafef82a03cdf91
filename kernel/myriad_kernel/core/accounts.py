"""What each tenant holds, against what it is guaranteed and allowed."""

from collections import Counter
from dataclasses import dataclass, field

from myriad.resources import Cause, Refusal
from myriad.specs.cluster import TenantSpec
from myriad.units import counted

# Chips wanted or held, as (pool, count).
Amounts = tuple[tuple[str, int], ...]


@dataclass(slots=True)
class Account:
    """Counts follow leases and nothing else, so quota cannot leak."""

    spec: TenantSpec
    leased: Counter[str] = field(default_factory=Counter)
    # The part of `leased` that cannot be preempted, and so must stay within the quota.
    firm: Counter[str] = field(default_factory=Counter)

    def charge(self, amounts: Amounts, preemptible: bool, sign: int = 1) -> None:
        for pool, chips in amounts:
            self.leased[pool] += sign * chips
            if not preemptible:
                self.firm[pool] += sign * chips

    def after(self, amounts: Amounts, preemptible: bool, sign: int = 1) -> "Account":
        """The account as it would be with these chips added, or with a sign of -1 removed."""
        account = Account(self.spec, self.leased.copy(), self.firm.copy())
        account.charge(amounts, preemptible, sign)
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

    def covers(self, amounts: Amounts) -> bool:
        """Whether these chips are the tenant's by right, with nothing borrowed."""
        return not self._over_quota(self.leased, amounts)

    def allows(self, amounts: Amounts, preemptible: bool) -> bool:
        if self._over_limit(amounts):
            return False
        return preemptible or not self._over_quota(self.firm, amounts)

    def is_bounded(self, preemptible: bool) -> bool:
        """Whether `allows` can ever say no."""
        return not preemptible or self.spec.limit is not None or bool(self.spec.pool_limit)

    def shortfalls(self, amounts: Amounts, within_quota: bool) -> list[tuple[str | None, int]]:
        """The chips to give up, by pool or in all, to take these and keep within the limit."""
        overruns = [*self._over_limit(amounts)]
        overruns += self._over_quota(self.leased, amounts) if within_quota else ()
        return [(over.pool, over.held + over.wanted - over.bound) for over in overruns]

    def refusal(self, amounts: Amounts, preemptible: bool) -> Refusal | None:
        """Why the tenant may not take these chips, when `allows` says no."""
        if over := self._over_limit(amounts):
            problem = f"tenant {self.spec.name} is limited to {over[0].bound_text}"
            return over[0].refusal(Cause.LIMIT, problem, "Raise the limit")
        if not preemptible and (over := self._over_quota(self.firm, amounts)):
            problem = (
                "a job that is not preemptible cannot borrow, and "
                f"tenant {self.spec.name} has a quota of {over[0].bound_text}"
            )
            return over[0].refusal(Cause.QUOTA, problem, "Make it preemptible, or raise the quota")
        return None

    def _over_limit(self, amounts: Amounts) -> "list[_Overrun]":
        return _overruns(self.leased, amounts, self.spec.limit, self.spec.pool_limit)

    def _over_quota(self, held: Counter[str], amounts: Amounts) -> "list[_Overrun]":
        if by_pool := self.spec.pool_quota:
            return _overruns(
                held, amounts, None, {pool: by_pool.get(pool, 0) for pool, _ in amounts}
            )
        return _overruns(held, amounts, self.spec.quota, {})


@dataclass(frozen=True, slots=True)
class _Overrun:
    bound: int
    held: int
    wanted: int
    pool: str | None = None

    @property
    def bound_text(self) -> str:
        return counted(self.bound, "chip") + (f" in pool {self.pool}" if self.pool else "")

    def refusal(self, cause: Cause, problem: str, mend: str) -> Refusal:
        room = max(self.bound - self.held, 0)
        held = f", {self.held:,} of them in use" if self.held else ""
        return Refusal(
            cause=cause,
            message=f"it needs {counted(self.wanted, 'chip')}, but {problem}{held}.",
            needed=self.wanted,
            available=room,
            suggestion=f"{mend} to {self.held + self.wanted:,}.",
        )


def _overruns(
    held: Counter[str], amounts: Amounts, total: int | None, by_pool: dict[str, int]
) -> list[_Overrun]:
    overruns = []
    if total is not None:
        wanted = sum(chips for _, chips in amounts)
        if held.total() + wanted > total:
            overruns.append(_Overrun(total, held.total(), wanted))
    for pool, chips in amounts:
        if pool in by_pool and held[pool] + chips > by_pool[pool]:
            overruns.append(_Overrun(by_pool[pool], held[pool], chips, pool))
    return overruns
