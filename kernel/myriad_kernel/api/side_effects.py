"""What a change of the cluster would cost, in words, so that an admin can confirm it."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from sqlalchemy import Engine

from myriad.units import counted, format_duration
from myriad_kernel.core.accounts import Account
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.clock import Timeline
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState, amounts_in
from myriad_kernel.store.history import history_before

_MOST_NAMED = 10


def lost_history(engine: Engine, timeline: Timeline, old_s: float, new_s: float) -> Iterator[str]:
    """Also while nothing is that old yet, since the loss would then come unannounced."""
    if new_s >= old_s:
        return
    age = format_duration(new_s)
    jobs, alarms, entries = history_before(engine, timeline, time.time() - new_s)
    yield (
        f"keep_history falls from {format_duration(old_s)} to {age}, so these are deleted for good "
        f"once they are {age} old: ended jobs' logs, metrics and events, hardware events, audit "
        f"entries and apps' ended runs. Already that old: {counted(jobs, 'job')}, "
        f"{counted(alarms, 'hardware event')} and {counted(entries, 'audited call')}. "
        f"To keep them, write `keep_history: {old_s / 86400:.10g}d`."
    )


def unmet_quotas(old: ClusterState, new: ClusterState, now_s: float) -> Iterator[str]:
    """Only what the change makes worse, or every later change would need confirming too."""
    before, after = _Claims(old, now_s), _Claims(new, now_s)
    short_chips, tenants, pools = after.shortfall()
    if not short_chips:
        return
    short_before, tenants_before, _ = before.shortfall()
    if short_chips <= short_before and set(tenants) <= set(tenants_before):
        return
    quotas = [f"{name} ({new.accounts[name].spec.total_quota:,})" for name in tenants]
    causes = "; ".join(after.causes(tenants, pools))
    yield (
        f"The guaranteed quota of {_listed(quotas)} would fall short by "
        f"{counted(short_chips, 'chip')}.{f' {causes[0].upper()}{causes[1:]}.' if causes else ''}"
    )


class _Claims:
    """What each tenant may still claim by right, and what could be freed for it.

    Faults are left out, since they pass and no cluster file causes them.
    """

    def __init__(self, state: ClusterState, now_s: float) -> None:
        self._state = state
        self._holds: list[HoldRecord] = [
            hold for hold in state.holds.values() if hold.start_s <= now_s < hold.end_s
        ]
        self._unusable = state.spares | union(state.hold_chips[h.number] for h in self._holds)
        self._jobs: dict[str, list[JobRecord]] = defaultdict(list)
        for job in state.holders(state.leased):
            if not job.is_leaving:
                self._jobs[job.tenant].append(job)
        self._accounts = {name: self._staying(each) for name, each in state.accounts.items()}

    def shortfall(self) -> tuple[int, list[str], list[str]]:
        """The chips that are missing, with the tenants that lack them and the pools concerned.

        Limits confine tenants to overlapping sets of pools, which makes it a flow problem.
        """
        import networkx as nx

        state, wanted = self._state, 0
        graph: nx.DiGraph[object] = nx.DiGraph()
        room = Counter(self._by_pool(state.inventory.all & ~self._unusable))
        for name, account in self._accounts.items():
            kept, spec = _kept(account), account.spec
            on_unusable = self._by_pool(self._chips_of(name) & self._unusable)
            room -= kept - Counter(on_unusable)
            # Without tenants, `default` merely owns whatever there is.
            quotas = spec.pool_quota or {"": spec.quota if state.spec.tenants else 0}
            for only, quota in quotas.items():
                if (claim := quota - (kept[only] if only else kept.total())) <= 0:
                    continue
                wanted += claim
                graph.add_edge("claims", (name, only), capacity=claim)
                for pool in [only] if only else state.inventory.pools:
                    most = spec.pool_limit.get(pool, quota) - kept[pool]
                    # Where nothing limits it, the pool itself must show up as the cause.
                    capacity = max(most, 0) if most < claim else claim + 1
                    graph.add_edge((name, only), (pool,), capacity=capacity)
        if not wanted:
            return 0, [], []
        for pool in state.inventory.pools:
            graph.add_edge((pool,), "chips", capacity=room[pool])
        # Reversed, so that the cut names only those who could go short.
        met, (_, short) = nx.minimum_cut(graph.reverse(), "chips", "claims")
        tenants = {node[0] for node in short if isinstance(node, tuple) and len(node) == 2}
        return (
            wanted - int(met),
            sorted(tenants),
            [p for p in state.inventory.pools if (p,) in short],
        )

    def causes(self, tenants: list[str], pools: list[str]) -> Iterator[str]:
        state = self._state
        chips = union(state.inventory.chips_in[pool] for pool in pools)
        for pool, spares in self._by_pool(state.spares & chips).items():
            if spares:
                yield f"pool {pool} keeps {counted(spares, 'spare chip')} idle"
        if holds := [hold.id for hold in self._holds if state.hold_chips[hold.number] & chips]:
            yield f"chips are out of service under {_listed(holds)}"
        if jobs := list(self._blockers(tenants, chips)):
            yield f"chips cannot be taken back from {_listed(jobs)}"
        limited = [name for name in tenants if state.accounts[name].spec.pool_limit]
        if limited and len(pools) < len(state.inventory.pools):
            yield f"the limits of {_listed(limited)} in single pools leave too little"

    def _blockers(self, short: list[str], chips: ChipSet) -> Iterator[str]:
        for name, jobs in self._jobs.items():
            account = self._accounts[name]
            if name in short and not account.borrowed:
                continue
            for job in (job for job in jobs if self._state.chips_of[job.number] & chips):
                if not job.spec.preemptible:
                    yield f"{job.id} ({name}, not preemptible)"
                elif not account.borrowed:
                    yield f"{job.id} ({name}, within its quota)"

    def _staying(self, account: Account) -> Account:
        staying = Account(account.spec)
        for job in self._jobs[account.spec.name]:
            staying.charge(
                amounts_in(each.shares for each in job.open_leases), job.spec.preemptible
            )
        return staying

    def _chips_of(self, tenant: str) -> ChipSet:
        return union(self._state.chips_of[job.number] for job in self._jobs[tenant])

    def _by_pool(self, chips: ChipSet) -> dict[str, int]:
        in_pool = self._state.inventory.chips_in
        return {pool: (chips & in_pool[pool]).bit_count() for pool in in_pool}


def _kept(account: Account) -> Counter[str]:
    """The chips in each pool that no other tenant can reclaim: firm ones, or within the quota."""
    return Counter(
        {
            pool: max(account.firm[pool], leased - max(account.excess(pool), 0))
            for pool, leased in account.leased.items()
        }
    )


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    *first, last = [*names[:_MOST_NAMED], f"{more:,} more"] if more > 0 else names
    return f"{', '.join(first)} and {last}" if first else last
