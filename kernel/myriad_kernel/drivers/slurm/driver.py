"""Tells the kernel what Slurm has and what it has granted. Tasks are the reconciler's."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from myriad.errors import Conflict, InvalidInput, Unavailable
from myriad.specs.cluster import NodeSpec
from myriad_hwsim.faults import Alarm
from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core import requests as q
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.ids import number_in
from myriad_kernel.core.kernel import DriverEvent
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.ray.reports import node_report
from myriad_kernel.drivers.run_timers import RunTimers
from myriad_kernel.drivers.slurm import reasons
from myriad_kernel.drivers.slurm.batch_job import BatchJob
from myriad_kernel.drivers.slurm.claiming import Claimer, is_ending
from myriad_kernel.drivers.slurm.client import Slurm, SlurmDown, SlurmRefused
from myriad_kernel.drivers.slurm.partitions import Partition, alarm_for
from myriad_kernel.drivers.slurm.queue import Pace, Queue
from myriad_kernel.drivers.slurm.reasons import End, Fate
from myriad_kernel.drivers.slurm.request_script import (
    folder_of,
    needs_of,
    partitions_of,
    script_for,
)
from myriad_kernel.drivers.slurm.waiting import wait_at_most

_FIRST_LOOK_WALL_S, _REFRESH_WALL_S, _ANSWER_WALL_S = 15.0, 1.0, 10.0
# Slurm says how a job has ended only after `KillWait` and the site's epilog.
_ENDING_WALL_S = 180.0
# After a job's grace period, or after its agents have been told to leave, it is cancelled.
_STOP_WALL_S = 30.0
# A job's runner notices an end by itself, and first logs the last of its output.
_RUNNER_FIRST_WALL_S = 5.0


class SlurmDriver:
    needs_recovery, is_ready, unreachable = False, True, 0

    def __init__(
        self,
        home: str,
        background: asyncio.TaskGroup,
        slurm: Slurm | None = None,
        pace: Pace | None = None,
    ) -> None:
        """`home` names this server's jobs, and its folder in each `work_dir`."""
        self.on_report: Callable[[DriverEvent], None] = lambda report: None
        self._home, self._background = home, background
        self._slurm = slurm or Slurm()
        self._queue = Queue(self._slurm, home, pace or Pace(), self._report_all)
        self._claimer = Claimer(self._queue, background, self._report_all)
        self._timers = RunTimers(lambda report: self.on_report(report))
        self._partitions: dict[str, Partition] = {}
        self._clock: Clock | None = None
        # What the kernel has been told, by pool and node, and the look that it came from.
        self._alarms: dict[tuple[str, str], Alarm] = {}
        self._told_of: object = None

    async def start(self, state: ClusterState, now_s: float) -> None:
        self._follow_state(state)
        for job in state.requests.values():
            if job.request:
                self._add(job, job.request, is_in_doubt=True)
        leases = [job.lease(epoch) for epoch, job in state.holder_of.items()]
        held = {self._add_held(lease): lease for lease in leases if lease.request is not None}
        for batch in self._queue.jobs.values():
            batch.id = await asyncio.to_thread(batch.folder.job_id)
        for batch, lease in held.items():
            await self._claimer.adopt(batch, lease.shares[0].nodes)
        self._background.create_task(self._queue.run())
        self._background.create_task(self._claimer.run())
        await self.ready()

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[m.Order]) -> None:
        self._follow_state(state)
        if self._clock is None:
            self._started_s = time.monotonic()
        self._clock, orders = clock, list(orders)
        self._timers.restart(clock)
        wanted = {each.request.number for each in orders if isinstance(each, q.Submit)}
        wanted |= {each.request or 0 for each in orders if isinstance(each, m.StartRun)}
        for number in self._queue.jobs.keys() - wanted:
            self._release(self._queue.jobs[number])
        self.send(orders)
        self._report_all(is_afresh=True)

    def send(self, orders: Iterable[m.Order]) -> None:
        jobs = self._queue.jobs
        for order in orders:
            self._timers.follow(order)
            match order:
                case q.Submit(_, job_id, request) if request.number not in jobs:
                    # It may have ended within the same commit.
                    if job := self._state.jobs.get(number_in(job_id, "job")):
                        self._add(job, request, is_in_doubt=False)
                case q.Withdraw(_, number) if number in jobs:
                    self._release(jobs[number])
                case m.StartRun(epoch=epoch, request=int(number)) if number in jobs:
                    jobs[number].epoch, jobs[number].request = epoch, None
                case m.StopRun(epoch) if job := self._state.holder_of.get(epoch):
                    if batch := jobs.get(job.lease(epoch).request or 0):
                        last_s = time.monotonic() + self._state.grace_wall_s(job) + _STOP_WALL_S
                        batch.cancel_s = min(batch.cancel_s, last_s)
        self._queue.wake()

    def confirmed_s(self, epochs: Iterable[int]) -> float:
        assert self._clock is not None
        return self._clock.now_s

    def nodes_of(self, lease: Lease) -> Mapping[str, Node]:
        batch = self._queue.jobs.get(lease.request or 0)
        return batch.nodes if batch else {}

    async def set_time_limit(self, lease: Lease, limit_wall_s: float) -> None:
        batch = self._queue.jobs.get(lease.request or 0)
        if batch is None or batch.id is None:
            raise Unavailable("Slurm has yet to list this job again. Try in a moment.")
        try:
            await self._slurm.set_time_limit(batch.id, limit_wall_s)
        except SlurmDown as error:
            raise Unavailable(f"Slurm does not answer: {error}.") from None
        except SlurmRefused as error:
            raise Conflict(
                f"Slurm refuses: {error}. Only its operators may raise a running job's limit. Ask "
                f"one for `scontrol update JobId={batch.id} TimeLimit=…`, and then repeat this.",
                "SLURM_REFUSED",
            ) from None

    def script(self, job: JobRecord, request: q.Request) -> str:
        """What would be submitted now."""
        folder = folder_of(
            self._partitions[request.pool], self._home, self._state.counters.epoch + 1
        )
        needs = needs_of(self._state, job, request)
        return script_for(folder, request, needs, self._queue.topology.has_blocks)

    # Health

    async def ready(self) -> None:
        """A server starts, and its other pools work, even if Slurm is down."""
        if self._queue.nodes is None:
            await wait_at_most(self._queue.refresh(True), _FIRST_LOOK_WALL_S)

    async def refresh(self, is_urgent: bool = False) -> None:
        await wait_at_most(self._queue.refresh(is_urgent), _REFRESH_WALL_S)

    async def check(self, chips: ChipSet) -> None:
        """A rank has failed. If that is Slurm's doing, wait to hear what it has done."""
        state = self._state
        leases = (lease for job in state.holders(chips) for lease in job.open_leases)
        batches = filter(None, (self._queue.jobs.get(lease.request or 0) for lease in leases))
        await asyncio.gather(*map(self._check, batches))

    async def probe(self, chips: ChipSet) -> None:
        await self.refresh()

    async def read(self, part: str, chips: ChipSet) -> dict[str, Any]:
        inventory = self._state.inventory
        pool, name = next(tray for tray, own in inventory.nodes.items() if own & chips & -chips)
        if part != "tray":
            raise InvalidInput(f"Slurm's pools have no cabinets. Name a node, such as {name}.")
        alarms = filter(None, [self._alarms.get((pool, name))])
        return node_report(inventory.pools[pool], name, None, list(alarms))

    async def survey(self) -> list[dict[str, Survey]]:
        return []

    # Requests

    def _follow_state(self, state: ClusterState) -> None:
        self._state, self._partitions = state, partitions_of(state)
        roots = {folder_of(each, self._home, 0).root for each in self._partitions.values()}
        self._queue.roots = roots | {job.folder.root for job in self._queue.jobs.values()}

    def _add(self, job: JobRecord, request: q.Request, is_in_doubt: bool) -> None:
        needs = needs_of(self._state, job, request)
        folder = folder_of(needs.partition, self._home, request.number)
        batch = BatchJob(request.pool, folder, request.chips_per_node, replace(request), needs)
        batch.is_in_doubt, self._queue.jobs[request.number] = is_in_doubt, batch

    def _add_held(self, lease: Lease) -> BatchJob:
        (share,) = lease.shares
        folder = folder_of(self._partitions[share.pool], self._home, lease.request or 0)
        chips = max(map(len, share.by_tray.values()))
        batch = BatchJob(share.pool, folder, chips, epoch=lease.epoch, is_in_doubt=True)
        self._queue.jobs[folder.number] = batch
        return batch

    def _release(self, batch: BatchJob) -> None:
        if not batch.is_wanted:
            return
        nodes, batch.is_wanted, batch.cancel_s = batch.nodes.values(), False, 0.0
        if nodes and not batch.end and all(node.is_connected for node in nodes):
            batch.cancel_s = time.monotonic() + _STOP_WALL_S
            for node in nodes:
                self._background.create_task(node.leave())

    async def _check(self, batch: BatchJob) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_WALL_S):
                if not any(await asyncio.gather(*map(is_ending, batch.nodes.values()))):
                    return
        deadline_s = time.monotonic() + _ENDING_WALL_S
        while not batch.end and time.monotonic() < deadline_s:
            self._queue.hurry()
            await wait_at_most(batch.ended.wait(), _REFRESH_WALL_S)
        await batch.finish(End(Fate.LOST, f"Slurm job {batch.id} stopped answering."))
        # A crash is left to the runner, whose failures are counted so that they do not go on.
        if batch.end and batch.end.fate is not Fate.CRASHED and (revoked := batch.revocation()):
            self.on_report(revoked)

    # Reports

    def _report_all(self, is_afresh: bool = False) -> None:
        self._claimer.wake()
        if self._clock is None:
            return
        queue, now_s = self._queue, time.monotonic()
        has_news = queue.nodes is not None and (is_afresh or queue.nodes is not self._told_of)
        listed = self._report_nodes(is_afresh) if has_news else {}
        silence = reasons.silence(queue.problem) if queue.problem else None
        for batch in [batch for batch in queue.jobs.values() if batch.is_wanted]:
            is_due = now_s > max(batch.ended_s, self._started_s) + _RUNNER_FIRST_WALL_S
            if batch.request:
                report = batch.report(silence)
            else:
                is_due |= batch.epoch not in self._state.hosted
                report = batch.revocation() if is_due else None
            if isinstance(report, q.Granted):
                self._report_alarms(batch.pool, dict.fromkeys(report.nodes))
            if report:
                self.on_report(report)
        # Last, since the chips then have new numbers. `recover` follows.
        for pool, nodes in listed.items():
            self.on_report(q.Listed(pool, nodes))

    def _report_nodes(self, is_afresh: bool) -> dict[str, tuple[NodeSpec, ...]]:
        """Returns the nodes of each pool in which they have changed."""
        queue, changed = self._queue, {}
        nodes = self._told_of = queue.nodes or {}
        for pool, partition in self._partitions.items():
            own = [batch for batch in queue.jobs.values() if batch.pool == pool]
            ours: Counter[str] = Counter()
            for batch in own:
                ours.update(dict.fromkeys(batch.held_nodes, batch.chips_per_node))
            # Slurm lets a job end on a node that it drains, and says itself when one is lost.
            in_use = {name for batch in own if batch.is_wanted for name in batch.nodes}
            known = [nodes[each.name] for each in partition.pool.nodes if each.name in nodes]
            alarms = {it.name: None if it.name in in_use else alarm_for(it) for it in known}
            self._report_alarms(pool, alarms, is_afresh)
            taken = {it.name: partition.taken(it) - ours[it.name] for it in known}
            others = {name: n for name, n in taken.items() if n > 0 and not alarms[name]}
            self.on_report(q.Occupied(pool, others))
            if (specs := partition.specs(nodes, queue.topology)) != partition.pool.nodes:
                changed[pool] = specs
        return changed

    def _report_alarms(
        self, pool: str, alarms: Mapping[str, Alarm | None], is_afresh: bool = False
    ) -> None:
        inventory, now_s = self._state.inventory, self.confirmed_s(())
        for name, alarm in alarms.items():
            told = self._alarms.get((pool, name))
            if told and (alarm is None or alarm.key != told.key):
                del self._alarms[pool, name]
                self.on_report(inventory.renumbered(m.AlarmRaised(pool, told.cleared(now_s))))
            if alarm and (is_afresh or (pool, name) not in self._alarms):
                alarm = self._alarms.setdefault((pool, name), replace(alarm, time_s=now_s))
                raised = inventory.renumbered(m.AlarmRaised(pool, alarm))
                self.on_report(m.TraysUp(inventory.nodes[pool, name], (raised,)))
