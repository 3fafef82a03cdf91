"""The work done under one lease, from its first worker's start to its last one's end."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

import structlog

from myriad.errors import MyriadError
from myriad.specs.real_jobs import RealJobSpec, ServedModels, ServeSpec
from myriad_kernel.inventory import part_name
from myriad_kernel.nodes.actors import Actor
from myriad_kernel.nodes.node import Node, NodeLost
from myriad_kernel.nodes.roster import Roster
from myriad_kernel.records import JobRecord, Lease
from myriad_kernel.work import messages as w
from myriad_kernel.work.contract import Files, Runner, Worker, WorkerLost
from myriad_kernel.work.files import CopiedFiles, SharedFiles
from myriad_kernel.work.folders import JobFolders
from myriad_kernel.work.worker import RayWorker, start_actor

log = structlog.get_logger()


@dataclass(frozen=True)
class ShiftHooks:
    """What shifts need of the controller."""

    folders: JobFolders
    roster: Roster
    stored: Callable[[], Awaitable[None]]
    report: Callable[[w.Report], None]
    abandon_update: Callable[[int, ServedModels, str], bool]


class Shift:
    """The `Assignment` that a runner is given."""

    def __init__(
        self,
        job: JobRecord,
        lease: Lease,
        runner: Runner[Any],
        hooks: ShiftHooks,
        after: Sequence["Shift"],
        adopted: Sequence[Actor],
    ) -> None:
        assert isinstance(job.spec, RealJobSpec)
        self.job_id, self.tenant = job.id, job.tenant
        self.spec: RealJobSpec = job.spec
        self.number, self.epoch, self.restarts = job.number, lease.epoch, job.stops
        self.measured_step = job.measured_step
        self.trays = {
            part_name(share.pool, "tray", tray): chips
            for share in lease.shares
            for tray, chips in share.counts_by(share.tray_chips).items()
        }
        self.is_ending = False
        # Whether a later attempt may want what this one leaves in the job's folder.
        self.may_resume = True
        self._hooks = hooks
        self._nodes = [hooks.roster.nodes[name] for name in lease.nodes]
        self._slots = lease.slots
        self.addresses = [node.address for node in self._nodes]
        self._files = {node: self._files_on(node) for node in self._nodes}
        self._ready_for: ServedModels | None = None
        self._workers: list[RayWorker] = []
        self._adopted = {actor.rank: self._employ(actor) for actor in adopted}
        self._is_left_running = False
        self._changed = asyncio.Event()
        self._running = asyncio.create_task(self._run(runner, after))
        self.done = asyncio.create_task(self._clear_up())

    @property
    def folder(self) -> Path:
        folder = self._hooks.folders.work(self.job_id)
        folder.mkdir(exist_ok=True)
        return folder

    @property
    def is_ready(self) -> bool:
        spec = self.spec
        return isinstance(spec, ServeSpec) and self._ready_for == spec.serves and not self.is_ending

    def files(self, rank: int = 0) -> Files:
        return self._files[self._nodes[rank]]

    async def spawn(self, target: str, *arguments: object, rank: int = 0) -> Worker:
        node, adopted = self._nodes[rank], self._adopted.pop(rank, None)
        worker = adopted or self._employ(start_actor(self.epoch, rank, node))
        try:
            threads = max(int(self.spec.cpus), 1)
            await worker.open(threads, self._slots[rank].devices, partial(self._log_output, rank))
            event = "worker_adopted" if adopted else "worker_up"
            log.info(event, job=self.job_id, pid=worker.pid, node=node.name, trays=list(self.trays))
            if await worker.build(target, arguments):
                return worker
        except BaseException:
            if not self._is_left_running:
                worker.begin_to_stop()
            raise
        await worker.stop()
        return await self.spawn(target, *arguments, rank=rank)

    async def spec_changed(self, seen: RealJobSpec) -> None:
        while self.spec == seen:
            self._changed.clear()
            await self._changed.wait()

    def measured(self, step: int, values: Mapping[str, float], progress: float) -> None:
        finite = {name: float(value) for name, value in values.items() if isfinite(value)}
        self._hooks.report(w.Measured(self.epoch, step, finite, progress))

    def checkpointed(self, progress: float) -> None:
        self._hooks.report(w.Checkpointed(self.epoch, progress))

    def set_ready(self, models: ServedModels | None) -> None:
        self._ready_for = models
        if models:
            self._hooks.report(w.Ready(self.epoch, models))

    def abandon(self, models: ServedModels, reason: str) -> bool:
        return self._hooks.abandon_update(self.number, models, reason)

    def log(self, line: str) -> None:
        self._hooks.folders.append(self.job_id, line)

    def revise(self, spec: RealJobSpec) -> None:
        if spec != self.spec:
            self.spec = spec
            self._changed.set()

    def end(self, grace_wall_s: float = 0.0) -> None:
        """Cancel the runner. Its workers live for `grace_wall_s` more, unless it returns first."""
        if not self.is_ending:
            self.is_ending = True
            self._running.cancel()
        asyncio.get_running_loop().call_later(grace_wall_s, self._stop_workers)

    def leave_running(self) -> None:
        """The server is stopping, and the next will adopt the workers."""
        self._is_left_running = True
        self.done.cancel()
        self._running.cancel()

    def _employ(self, actor: Actor) -> RayWorker:
        hooks = self._hooks
        worker = RayWorker(actor, self._nodes[actor.rank], hooks.roster.namespace, hooks.stored)
        self._workers.append(worker)
        return worker

    def _files_on(self, node: Node) -> Files:
        kept = self._hooks.folders.work(self.job_id)
        if node.folder is None:
            return SharedFiles(kept)
        return CopiedFiles(kept, node, self.epoch, self._hooks.roster.cache_bytes)

    def _log_output(self, rank: int, lines: str) -> None:
        if len(self._nodes) > 1:
            lines = "\n".join(f"[rank {rank}] {line}" for line in lines.split("\n"))
        self.log(lines)

    async def _run(self, runner: Runner[Any], after: Sequence["Shift"]) -> w.Report:
        if after:  # Two attempts must never write the same checkpoints at once.
            await asyncio.wait([shift.done for shift in after])
        try:
            return w.Finished(self.epoch, await runner.run(self))
        except Exception as error:
            return self._failure(error)

    def _failure(self, error: BaseException) -> w.Failed:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, OSError):
            error = MyriadError(f"The server could not use its files: {error.strerror}.")
        if not isinstance(error, MyriadError | WorkerLost | NodeLost):
            log.error("runner_failed", job=self.job_id, exc_info=error)
            error = MyriadError("Running it failed inside the server, whose log has the details.")
        return w.Failed(self.epoch, str(error), may_pass=not isinstance(error, MyriadError))

    async def _clear_up(self) -> None:
        """The outcome is reported last, so that the log is whole by the time the job has ended."""
        await asyncio.wait([self._running])
        was_ended, self.is_ending = self.is_ending, True
        if stopping := self._stop_workers():
            await asyncio.wait(stopping)
        outcome = None if was_ended else self._running.result()
        was_lost = isinstance(outcome, w.Failed) and outcome.may_pass
        if was_lost:
            await self._hooks.roster.refresh()
        if self.may_resume and (was_ended or was_lost):
            with suppress(NodeLost, MyriadError, OSError):
                await self.files().save()
        await asyncio.gather(*(files.close() for files in self._files.values()))
        if outcome:
            self._hooks.report(outcome)

    def _stop_workers(self) -> list[asyncio.Task[None]]:
        return [worker.begin_to_stop() for worker in self._workers]
