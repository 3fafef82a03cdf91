"""Chips, alarms and quotas, which are read straight off the kernel's state."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric

from myriad_hwsim.faults import Severity
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.writes import Writes
from myriad_ops.monitoring.families import counter, gauge


class HardwareMetrics:
    def __init__(self) -> None:
        self._raised: Counter[tuple[str, str]] = Counter()

    def note(self, writes: Writes) -> None:
        self._raised.update(
            (raised.pool, raised.alarm.message_id.name.lower())
            for raised in writes.alarms
            if raised.alarm.severity is not Severity.OK
        )

    def collect(self, state: ClusterState, now_s: float) -> Iterator[Metric]:
        meaning = "Each chip, in the first of: down, leased, ailing, unpowered, held, free."
        yield gauge("chips", meaning, "pool state", _chips(state, now_s))
        yield gauge("alarms", "Alarms that have not cleared.", "pool kind severity", _alarms(state))
        yield counter("alarms_raised", "Alarms, however brief.", "pool kind", self._raised)
        yield from _quotas(state)


def _chips(state: ClusterState, now_s: float) -> dict[tuple[str, str], int]:
    health, inventory = state.health, state.inventory
    states = {
        "down": health.down,
        "leased": state.leased,
        "ailing": health.ailing,
        "unpowered": health.unpowered,
        "held": state.out_of_service(now_s),
        "free": inventory.all,
    }
    counts = {}
    for pool, left in inventory.chips_in.items():
        left &= inventory.all
        for name, chips in states.items():
            counts[pool, name] = (left & chips).bit_count()
            left &= ~chips
    return counts


def _alarms(state: ClusterState) -> dict[tuple[str, str, str], int]:
    standing = state.health.alarms.values()
    counts = Counter((each.pool, each.alarm.message_id, each.alarm.severity) for each in standing)
    return {
        (pool, kind.name.lower(), severity.lower()): count
        for (pool, kind, severity), count in counts.items()
    }


def _quotas(state: ClusterState) -> Iterator[Metric]:
    accounts = [(name, own.whole) for name, own in state.accounts.items()]
    quotas = {name: account.spec.total_quota for name, account in accounts}
    limits = {name: its.spec.limit for name, its in accounts if its.spec.limit is not None}
    leased = {name: account.leased.total() for name, account in accounts}
    borrowed = {name: account.borrowed for name, account in accounts}
    yield gauge("tenant_quota_chips", "Chips that a tenant is guaranteed.", "tenant", quotas)
    yield gauge("tenant_limit_chips", "The most that it may hold in all.", "tenant", limits)
    yield gauge("tenant_leased_chips", "Chips that it holds.", "tenant", leased)
    yield gauge("tenant_borrowed_chips", "Those beyond its quota.", "tenant", borrowed)
