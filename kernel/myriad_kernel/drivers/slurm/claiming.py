"""Notices agents as they start, and connects to them. It asks Slurm nothing."""

import asyncio
import time
from collections.abc import Callable, Iterable

from myriad.errors import MyriadError
from myriad.units import format_duration
from myriad_kernel.drivers.node.node import NodeLost
from myriad_kernel.drivers.slurm.agent import UNCLAIMED_WALL_S
from myriad_kernel.drivers.slurm.batch_job import BatchJob
from myriad_kernel.drivers.slurm.granted_node import GrantedNode
from myriad_kernel.drivers.slurm.queue import Queue
from myriad_kernel.drivers.slurm.reasons import End, Fate
from myriad_kernel.drivers.slurm.waiting import wait_at_most
from myriad_kernel.drivers.slurm.work_dir import started_agents

# One listing of one folder: often just after a submit, and then seldom.
_OFTEN_WALL_S, _SELDOM_WALL_S, _JUST_SUBMITTED_WALL_S = 0.05, 1.0, 10.0
_REACH_WALL_S = 120.0


class Claimer:
    def __init__(
        self, queue: Queue, background: asyncio.TaskGroup, on_change: Callable[[], None]
    ) -> None:
        self._queue, self._background, self._on_change = queue, background, on_change
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            jobs = [job for job in self._queue.jobs.values() if job.is_open and job.request]
            waiting = [job for job in jobs if job.id and not job.nodes]
            for root in {job.folder.root for job in waiting}:
                started = await asyncio.to_thread(started_agents, root)
                for job in (job for job in waiting if job.folder.root == root and job.request):
                    names = started.get((job.number, job.id or 0), [])
                    if job.request and len(names) == job.request.nodes:
                        job.nodes = self._nodes(job, names)
                        self._background.create_task(self._claim(job))
            for job in jobs:
                await self._give_up_if_late(job)
            newest_s = max((job.submitted_s for job in waiting), default=0.0)
            is_soon = waiting and time.monotonic() < newest_s + _JUST_SUBMITTED_WALL_S
            rest_s = _OFTEN_WALL_S if is_soon else _SELDOM_WALL_S if jobs else None
            await wait_at_most(self._woken.wait(), rest_s)

    async def adopt(self, job: BatchJob, names: Iterable[str]) -> None:
        """The nodes of a lease that the last server left."""
        job.nodes = self._nodes(job, names)
        await self._read_contacts(job)

    def _nodes(self, job: BatchJob, names: Iterable[str]) -> dict[str, GrantedNode]:
        def address_of(name: str) -> str:
            return node.address if (node := (self._queue.nodes or {}).get(name)) else name

        return {
            name: GrantedNode(name, job.folder, job.id or 0, address_of, self._queue.hurry)
            for name in names
        }

    async def _read_contacts(self, job: BatchJob) -> None:
        nodes = list(job.nodes.values())
        if not all(await asyncio.to_thread(lambda: [it.read_contact(job.pool) for it in nodes])):
            cause = f"Slurm job {job.id} runs another version of Myriad, or has lost its files."
            if job.request and job.is_open:
                self._queue.pause_after_mismatch(job)
            await job.finish(End(Fate.LOST, cause))

    async def _claim(self, job: BatchJob) -> None:
        job.running_s, nodes = min(job.running_s, time.monotonic()), job.nodes.values()
        await self._read_contacts(job)
        try:
            async with asyncio.timeout(_REACH_WALL_S):
                job.is_granted = not any(await asyncio.gather(*map(is_ending, nodes)))
        except TimeoutError:
            problem = next((it.problem for it in nodes if not it.is_connected), "no answer")
            cause = f"the server must be able to reach its nodes, and cannot reach {problem}."
            await job.finish(End(Fate.FATAL, cause))
        if not job.is_granted:
            self._queue.hurry()
        self._on_change()

    async def _give_up_if_late(self, job: BatchJob) -> None:
        if job.request and time.monotonic() > job.running_s + UNCLAIMED_WALL_S:
            late = (
                f"Slurm job {job.id} was not under way after {format_duration(UNCLAIMED_WALL_S)}."
            )
            await job.finish(End(Fate.LOST if job.nodes else Fate.CRASHED, late))
            self._on_change()


async def is_ending(node: GrantedNode) -> bool:
    """Whether Slurm is ending its job there, or has."""
    try:
        return bool(await node.ask("is_ending"))
    except (NodeLost, MyriadError):
        return True
