"""Keeps Slurm's queue in step with our requests, with one command at a time.

A look is one `squeue` and one `scontrol show nodes`, however many jobs there are. Only jobs that
bear this home's name are ever changed.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from myriad.resources import Refusal
from myriad_kernel.drivers.node.files import tree
from myriad_kernel.drivers.node.ray_cluster.tls import new_authority
from myriad_kernel.drivers.slurm import reasons
from myriad_kernel.drivers.slurm.batch_job import BatchJob
from myriad_kernel.drivers.slurm.client import Slurm, SlurmDown, SlurmRefused
from myriad_kernel.drivers.slurm.parsing import JobInfo, NodeInfo, Topology
from myriad_kernel.drivers.slurm.reasons import End, Fate
from myriad_kernel.drivers.slurm.request_script import script_for, switches_of
from myriad_kernel.drivers.slurm.waiting import wait_at_most
from myriad_kernel.drivers.slurm.work_dir import JOB_ID, Settings, names_in

log = structlog.get_logger()

_MOST_SUBMITS_AT_ONCE = 10
_MOST_FAILED_UNPINS = 2
_TOPOLOGY_WALL_S = 600.0
# A slow controller spends at most about this share of its time on our looks.
_MOST_TIME_LOOKING = 0.2


@dataclass(frozen=True)
class Pace:
    """In wall seconds."""

    # Between looks: while somebody waits for one, while we have jobs, and otherwise.
    soonest_s: float = 2.0
    usual_s: float = 10.0
    idle_s: float = 60.0
    longest_backoff_s: float = 120.0
    # For which a job may wait for the nodes that it has named, if they still seem idle.
    pinned_s: float = 8.0
    # Between tries, once the site takes no more of this user's jobs.
    queue_full_s: float = 30.0
    # Between tries, once a job has started an agent that this server cannot use.
    mismatch_s: float = 300.0


class Queue:
    def __init__(self, slurm: Slurm, home: str, pace: Pace, on_change: Callable[[], None]) -> None:
        self._slurm, self._prefix, self._pace, self._on_change = slurm, f"{home}-", pace, on_change
        # By the request's number.
        self.jobs: dict[int, BatchJob] = {}
        # The home's folder in each `work_dir`. With none, Slurm is left alone.
        self.roots: set[Path] = set()
        # As last seen.
        self.nodes: dict[str, NodeInfo] | None = None
        self.topology = Topology()
        # Why Slurm cannot be asked just now.
        self.problem = ""
        self._looked_s = self._topology_s = self._due_s = -math.inf
        self._rest_s = self._backoff_s = 0.0
        # Ours by their names, but no request's.
        self._strays: set[int] = set()
        # Until when nothing is submitted, and why. By partition, account and QOS.
        self._pauses: dict[tuple[str | None, ...], tuple[float, Refusal]] = {}
        self._woken, self._looked = asyncio.Event(), asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    def hurry(self) -> None:
        """Look as soon as a good guest may."""
        self._due_s = -math.inf
        self.wake()

    def pause_after_mismatch(self, job: BatchJob) -> None:
        """The next job's agents would be no better, and each try takes nodes from others."""
        self._pause(job, self._pace.mismatch_s, reasons.mismatch())

    async def refresh(self, is_urgent: bool) -> None:
        """Return once what is known is recent, or Slurm has failed to answer."""
        age_s = time.monotonic() - self._looked_s
        is_stale = age_s > max(self._rest_s, 0.0 if is_urgent else self._pace.usual_s)
        if self.roots and is_stale and not self.problem:
            self.hurry()
            await self._looked.wait()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            try:
                await self._turn()
            except SlurmDown as error:
                await self._back_off(str(error))
                continue
            except Exception:  # Running jobs and the API matter more than one bad turn.
                log.exception("slurm_driver_failed")
                await self._back_off("Myriad failed in reading it, and its log has the details")
                continue
            rest_s = min(self._next_look_s() - time.monotonic(), self._pace.soonest_s)
            await wait_at_most(self._woken.wait(), max(rest_s, 0.0))

    async def _turn(self) -> None:
        if self.roots and time.monotonic() >= self._next_look_s():
            await self._look()
            await self._unpin()
            self._explain_pauses()
            self._changed()
        await self._cancel()
        # One on which `sbatch` has failed goes to the back, and holds up no other.
        if jobs := sorted(self._unsubmitted(), key=lambda job: job.submitted_s):
            for job in jobs[:_MOST_SUBMITS_AT_ONCE]:
                await self._submit(job)
            self._on_change()
        if self._unsubmitted():
            await asyncio.sleep(self._pace.soonest_s / 2)
            self.wake()
        self._backoff_s = 0.0

    async def _back_off(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("slurm_silent", detail=problem)
        self.problem, pace = problem, self._pace
        self._backoff_s = min(max(2 * self._backoff_s, pace.soonest_s), pace.longest_backoff_s)
        self._changed()
        await asyncio.sleep(self._backoff_s)
        self.hurry()

    def _changed(self) -> None:
        self._on_change()
        self._looked.set()
        self._looked = asyncio.Event()

    def _next_look_s(self) -> float:
        if not self.roots:
            return math.inf
        pace, due_s = self._pace, self._due_s
        for job in self.jobs.values():
            # A new job's reason is worth knowing, and a pinned one's nodes may have been taken.
            if job.is_waiting and job.request and (job.request.wanted or not job.listed):
                due_s = min(due_s, job.submitted_s + pace.soonest_s)
        usual_s = self._looked_s + (pace.usual_s if self.jobs else pace.idle_s)
        return max(min(due_s, usual_s), self._looked_s + self._rest_s)

    # Reading

    async def _look(self) -> None:
        began_s, self._due_s, known = time.monotonic(), math.inf, list(self.jobs.values())
        listed = await self._slurm.jobs(self._prefix)
        nodes = await self._slurm.nodes()
        is_old = began_s > self._topology_s + _TOPOLOGY_WALL_S
        if is_old or nodes.keys() != (self.nodes or {}).keys():
            self.topology, self._topology_s = await self._slurm.topology(), began_s
        took_s = time.monotonic() - began_s
        self.nodes, self.problem = nodes, ""
        await self._follow(known, listed)
        await asyncio.to_thread(_tidy, set(self.roots), self.jobs)
        self._looked_s = time.monotonic()
        self._rest_s = max(self._pace.soonest_s, took_s / _MOST_TIME_LOOKING)

    async def _follow(self, known: list[BatchJob], listed: list[JobInfo]) -> None:
        by_number = defaultdict(list)
        for info in listed:
            by_number[info.number].append(info)
        forgotten: dict[int, BatchJob] = {}
        for job in known:
            its = by_number[job.number]
            ids = [it.id for it in its if _is_cancellable(it) and it.id not in self._strays]
            if job.is_in_doubt and job.id is None and ids:
                await self._note_id(job, min(ids))
            job.is_in_doubt, job.listed = False, next((it for it in its if it.id == job.id), None)
            if job.listed:
                await self._follow_one(job, job.listed)
            elif job.id and job.is_open:
                forgotten[job.id] = job
        history = await self._slurm.history(forgotten) if forgotten else {}
        for id, job in forgotten.items():
            gone = End(Fate.LOST, f"Slurm job {id} has ended, and Slurm no longer says how.")
            await job.finish(reasons.end_of(id, history.get(id, "")) or gone)
        for job in (job for job in known if not (job.is_wanted or _is_active(job.listed))):
            await job.finish(End(Fate.LOST, ""))
            del self.jobs[job.number]
        ours = {job.id for job in self.jobs.values()}
        self._strays = {it.id for it in listed if _is_cancellable(it) and it.id not in ours}

    async def _follow_one(self, job: BatchJob, info: JobInfo) -> None:
        if end := reasons.end_of(info.id, info.state):
            is_refusal = end.fate is Fate.CRASHED and not info.nodes and job.epoch is None
            if is_refusal:
                job.refusal = reasons.refused(info.reason)
            await job.finish(End(Fate.FATAL, end.cause) if is_refusal else end)
        elif info.restarts:
            await job.finish(End(Fate.LOST, f"Slurm job {info.id} was requeued."))
        elif info.state == "RUNNING" and info.reason != "Prolog":
            job.running_s = min(job.running_s, time.monotonic())
        elif info.state == "COMPLETING" and job.is_open:
            self._due_s = min(self._due_s, time.monotonic() + self._pace.usual_s / 2)

    # Changing

    def _unsubmitted(self) -> list[BatchJob]:
        return [
            job
            for job in self.jobs.values()
            if job.is_open
            and job.needs
            and job.id is None
            and not job.is_in_doubt
            and not self._why_paused(job)
        ]

    def _pause(self, job: BatchJob, pause_s: float, refusal: Refusal) -> None:
        self._pauses[_line_of(job)] = time.monotonic() + pause_s, refusal
        self._explain_pauses()

    def _why_paused(self, job: BatchJob) -> Refusal | None:
        until_s, refusal = self._pauses.get(_line_of(job), (0.0, None))
        return refusal if time.monotonic() < until_s else None

    def _explain_pauses(self) -> None:
        for job in self.jobs.values():
            if job.is_open and job.id is None and job.needs:
                job.refusal = self._why_paused(job) or job.refusal

    async def _submit(self, job: BatchJob) -> None:
        if job not in self._unsubmitted():
            return
        assert job.request and job.needs
        if job.refusal:  # The nodes that were idle at its first try may not be now.
            job.unpin()
        pool, stack = job.needs.partition.pool, job.needs.partition.stack
        settings = Settings(stack.name, job.chips_per_node, pool.containers)
        try:
            await asyncio.to_thread(job.folder.create, new_authority(), settings)
        except OSError as error:
            cause = f"its pool's work_dir, {pool.work_dir}, cannot be used: {error.strerror}."
            await job.finish(End(Fate.FATAL, cause))
            return
        script = script_for(job.folder, job.request, job.needs, self.topology.has_blocks)
        job.is_in_doubt, job.refusal, job.submitted_s = True, None, time.monotonic()
        try:
            await self._note_id(job, await self._slurm.submit(script))
        except SlurmRefused as error:
            await self._refused(job, str(error))
        job.is_in_doubt = False

    async def _refused(self, job: BatchJob, words: str) -> None:
        assert job.request
        if reasons.is_queue_full(words):
            self._pause(job, self._pace.queue_full_s, reasons.refused(words))
        elif job.request.wanted:  # The site may only dislike those nodes.
            job.unpin()
        else:
            job.refusal = reasons.refused(words)
            await job.finish(End(Fate.FATAL, words))

    async def _note_id(self, job: BatchJob, id: int) -> None:
        job.id = id
        log.info("slurm_job", request=job.number, slurm_job=id)
        with suppress(OSError):  # Its name finds it too.
            await asyncio.to_thread(job.folder.write, JOB_ID, str(id).encode())

    async def _unpin(self) -> None:
        """No job sits pinned to nodes that another has taken."""
        for job in list(self.jobs.values()):
            if job.is_waiting and job.id and job.listed and job.request and self._has_missed(job):
                if job.failed_unpins >= _MOST_FAILED_UNPINS:
                    await self._replace(job, job.id)
                    continue
                switches = None if self.topology.has_blocks else switches_of(job.request)
                try:
                    await self._slurm.unpin(job.id, switches)
                    job.unpin()
                except SlurmRefused:  # It may just have started.
                    job.failed_unpins += 1

    async def _replace(self, job: BatchJob, id: int) -> None:
        """For a site that lets no job be changed."""
        self._strays.add(id)
        job.unpin()
        job.id = job.listed = None
        await asyncio.to_thread(job.folder.forget_job_id)

    def _has_missed(self, job: BatchJob) -> bool:
        assert job.request and job.needs
        partition, nodes = job.needs.partition, self.nodes or {}
        is_late = time.monotonic() > job.submitted_s + self._pace.pinned_s
        return any(
            is_late or name not in nodes or partition.free(nodes[name]) < job.chips_per_node
            for name in job.request.wanted
        )

    async def _cancel(self) -> None:
        now_s = time.monotonic()
        due = [job for job in self.jobs.values() if job.id and job.cancel_s <= now_s]
        ids = {job.id for job in due if job.id and (not job.listed or _is_cancellable(job.listed))}
        if ids or self._strays:
            await self._slurm.cancel(ids | self._strays)
        self._strays = set()
        for job in due:
            await job.finish(End(Fate.LOST, f"Slurm job {job.id} did not stop in time."))
            if job.id in ids:
                job.cancel_s = now_s + self._pace.idle_s
            elif not _is_active(job.listed):  # One that is COMPLETING may have been requeued.
                job.cancel_s = math.inf


def _is_active(info: JobInfo | None) -> bool:
    return info is not None and not reasons.end_of(info.id, info.state)


def _is_cancellable(info: JobInfo) -> bool:
    return _is_active(info) and info.state != "COMPLETING"


def _line_of(job: BatchJob) -> tuple[str | None, ...]:
    assert job.needs
    return job.needs.partition.name, job.needs.account, job.needs.qos


def _tidy(roots: Collection[Path], wanted: Collection[int]) -> None:
    """Only this loop makes a request's folder, so none can be on its way."""
    for root in roots:
        for folder in (root / "contacts", root / "requests"):
            for name in names_in(folder):
                if (number := name.partition(".")[0]).isdecimal() and int(number) not in wanted:
                    with suppress(OSError):
                        (tree.remove if folder.name == "requests" else Path.unlink)(folder / name)
