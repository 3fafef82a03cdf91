"""The simulated driver: chips are simulated trays', and tasks run on the nodes beside them."""

import asyncio
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from myriad.specs.any_job import JobSpec
from myriad_kernel.core import task_messages as w
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.protocol import Listener
from myriad_kernel.drivers.simulated.trays import Trays
from myriad_kernel.drivers.tasks.reconciler import Reconciler


class SimulatedDriver:
    def __init__(self, trays: Trays, tasks: Reconciler) -> None:
        self.trays, self.tasks = trays, tasks
        # By epoch. Tasks keep their time limits even while their trays are silent.
        self._time_limits: dict[int, asyncio.TimerHandle] = {}

    @property
    def is_ready(self) -> bool:
        return self.trays.is_briefed

    async def ready(self) -> None:
        await self.trays.briefed()

    @property
    def unreachable(self) -> ChipSet:
        return self.trays.down

    @property
    def node_addresses(self) -> Mapping[str, str]:
        return {name: node.address for name, node in self.tasks.registry.nodes.items()}

    async def adopt(self, state: ClusterState, now_s: float) -> Sequence[int]:
        self._state = state
        await asyncio.gather(self.trays.start(state.inventory, now_s), self.tasks.adopt(state))
        return list(self.tasks.adopted)

    def connect(self, listener: Listener) -> None:
        self._listener = self.tasks.listener = listener
        self.trays.on_report = self._report
        # First, so that no job is moved between trays of a node that has gone.
        self.tasks.registry.observers.insert(0, self._report_nodes)
        self._report_nodes()
        for outcome in self.tasks.earlier_outcomes:
            listener.handle(outcome)

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[m.Order]) -> None:
        self._state, self._clock = state, clock
        self.trays.reset(state.inventory, clock, list(self._for_trays(orders)))
        self._follow(state.jobs_with_tasks.values())

    def apply(self, changed: Iterable[JobRecord], orders: Iterable[m.Order]) -> None:
        self.trays.send(self._for_trays(orders))
        self._follow(changed)

    @property
    def needs_recovery(self) -> bool:
        return self.trays.is_uneven

    async def close(self, state: ClusterState, hurry: asyncio.Event) -> None:
        await self.tasks.close(state, hurry)

    def admit(self, tenant: str, spec: JobSpec, job_id: str | None) -> JobSpec:
        return self.tasks.admit(tenant, spec, job_id)

    def confirmed_s(self, job: JobRecord) -> float:
        return self.trays.confirmed_s(lease.epoch for lease in job.open_leases)

    def ready_replicas(self, job: JobRecord) -> int:
        if job.tasks:
            return self.tasks.ready_replicas(job)
        return len(job.working_leases) if job.spec.kind == "serve" else 0

    def writers(self) -> Mapping[str, str]:
        return self.tasks.writers()

    def stop(self, job_id: str, error: str | None = None) -> None:
        self.tasks.stop(job_id, error)

    async def kill(self, job_id: str, error: str) -> None:
        await self.tasks.kill(job_id, error)

    def _follow(self, changed: Iterable[JobRecord]) -> None:
        self.tasks.follow(self._state, changed)
        for epoch in self._time_limits.keys() - self._state.hosted.keys():
            self._time_limits.pop(epoch).cancel()
            # Trays that started afresh during its grace period were given its run again.
            self.trays.send([m.StopRun(epoch)])

    def _for_trays(self, orders: Iterable[m.Order]) -> Iterator[m.Order]:
        for order in orders:
            if isinstance(order, m.StartRun) and order.epoch in self._state.hosted:
                if order.deadline_s < math.inf and order.epoch not in self._time_limits:
                    self._time_limits[order.epoch] = asyncio.get_running_loop().call_later(
                        self._clock.wall_s_until(order.deadline_s), self._time_out, order
                    )
                order = replace(order, deadline_s=math.inf)
            yield order

    def _time_out(self, run: m.StartRun) -> None:
        self._report(m.RunEnded(run.epoch, run.deadline_s, m.Outcome.TIMED_OUT))
        self.trays.send([m.StopRun(run.epoch)])

    def _report(self, report: m.Report) -> None:
        if isinstance(report, m.RunEnded) and report.epoch in self._state.hosted:
            self._listener.handle(w.Stopping(report.epoch))
            self.tasks.once_stopped(report.epoch, lambda: self._listener.handle(report))
        else:
            self._listener.handle(report)

    def _report_nodes(self) -> None:
        self._listener.handle(w.Nodes(self.tasks.registry.capacity))
        self.tasks.tidy_new_nodes(self._state.hosted, self._state.counters.epoch)
