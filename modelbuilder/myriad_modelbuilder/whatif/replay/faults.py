"""The faults of a replay: those that the scenario plans, draws at a rate or takes from a trace."""

import heapq
import math
from collections import deque
from collections.abc import Iterator

from myriad.errors import InvalidInput
from myriad_hwsim.faults import Incident, random_faults, read_fault_trace
from myriad_hwsim.faults.closed_form import mttf_s
from myriad_kernel.core.chipset import union
from myriad_kernel.core.inventory import part_name
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Inject
from myriad_kernel.drivers.simulated.faults import chips_struck, injection
from myriad_modelbuilder.whatif.replay.scenario import PlannedFault, Scenario

_MOST_DRAWN = 250_000


class FaultSchedule:
    """It looks at the state only to aim, and tells the kernel nothing."""

    def __init__(self, scenario: Scenario, state: ClusterState, seed: int) -> None:
        self._state = state
        self._repair_s = scenario.repair_s
        self._planned = deque(sorted(scenario.faults, key=lambda fault: fault.at))
        self._struck: list[Inject] = []
        for index, fault in enumerate(scenario.faults):
            try:
                if fault.target:
                    injection(state.inventory, fault, 0.0)
            except InvalidInput as error:
                raise InvalidInput(f"faults[{index}]: {error}", error.reason) from None
        pools, streams = state.inventory.pools.values(), []
        if scenario.failure_rate:
            last_s = max((arrival.at_s for arrival in scenario.arrivals), default=0.0)
            apart_s = mttf_s(state.inventory.count, scenario.failure_rate)
            _check_count((last_s if scenario.until_s is None else scenario.until_s) / apart_s)
            streams.append(random_faults(pools, scenario.failure_rate, seed, scenario.repair_s))
        if scenario.fault_trace:
            streams.append(read_fault_trace(scenario.fault_trace, pools, seed))
        self._drawn = heapq.merge(*streams, key=lambda incident: incident.time_s)
        self._count = 0
        self._next: Incident | None = next(self._drawn, None)

    @property
    def is_endless(self) -> bool:
        return self._next is not None

    @property
    def next_s(self) -> float:
        planned_s = self._planned[0].at if self._planned else math.inf
        return min(planned_s, self._next.time_s if self._next else math.inf)

    def due(self, now_s: float) -> Iterator[Inject]:
        while self._planned and self._planned[0].at <= now_s:
            fault = self._planned.popleft()
            if target := fault.target or self._aim(fault, now_s):
                repair_s = self._repair_s if fault.repair is None else fault.repair
                aimed = fault.model_copy(update={"target": target, "repair": repair_s})
                self._struck.append(injection(self._state.inventory, aimed, now_s))
                yield self._struck[-1]
        while (incident := self._next) and incident.time_s <= now_s:
            self._count += 1
            _check_count(self._count)
            yield Inject(incident.pool, incident.fault, now_s, now_s + incident.repair_s)
            self._next = next(self._drawn, None)

    def _aim(self, fault: PlannedFault, now_s: float) -> str | None:
        """A card of the job's own. A job that holds no chips just then is not hit."""
        state, inventory = self._state, self._state.inventory
        unrepaired = (chips_struck(inventory, f) for f in self._struck if f.repair_at_s > now_s)
        broken = state.health.down | inventory.widened(union(unrepaired), "tray")
        jobs = (job for job in state.holders(state.leased) if job.spec.name == fault.job)
        for _, share in (each for job in jobs for each in job.shares()):
            for chip in share.ranks:
                if not inventory.across(share.pool, 1 << chip) & broken:
                    tray, card = divmod(chip, share.tray_chips)
                    name = part_name(share.pool, "tray", tray)
                    on_card = fault.kind in ("card", "hang", "slow_chip")
                    return f"{name}/card-{card}" if on_card else name
        return None


def _check_count(faults: float) -> None:
    if faults > _MOST_DRAWN:
        raise InvalidInput(
            f"The replay would draw more than the limit of {_MOST_DRAWN:,} faults. "
            "Lower failure_rate, or stop sooner with `until`."
        )
