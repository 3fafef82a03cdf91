"""The work done under one lease, from its first worker's start to its last one's end."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import structlog

from myriad.errors import MyriadError
from myriad.specs.real_jobs import RealJobSpec, ServedModels, ServeSpec
from myriad_kernel.inventory import part_name
from myriad_kernel.records import JobRecord, Lease
from myriad_kernel.work import messages as w
from myriad_kernel.work.contract import Runner, Worker, WorkerLost
from myriad_kernel.work.folders import JobFolders
from myriad_kernel.work.worker import RayWorker

log = structlog.get_logger()


@dataclass(frozen=True)
class ShiftHooks:
    """What shifts need of the controller."""

    folders: JobFolders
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
    ) -> None:
        assert isinstance(job.spec, RealJobSpec)
        self.job_id, self.tenant = job.id, job.tenant
        self.spec: RealJobSpec = job.spec
        self.number, self.epoch, self.restarts = job.number, lease.epoch, job.stops
        self.trays = {
            part_name(share.pool, "tray", tray): chips
            for share in lease.shares
            for tray, chips in share.counts_by(share.tray_chips).items()
        }
        self.is_ending = False
        self._hooks = hooks
        self._ready_for: ServedModels | None = None
        self._workers: list[RayWorker] = []
        self._changed = asyncio.Event()
        self._running = asyncio.create_task(self._run(runner, after))
        self.done = asyncio.create_task(self._clear_up())

    @property
    def folder(self) -> Path:
        return self._hooks.folders.work(self.job_id)

    @property
    def is_ready(self) -> bool:
        spec = self.spec
        return isinstance(spec, ServeSpec) and self._ready_for == spec.serves and not self.is_ending

    async def spawn(self, target: str, *arguments: object, label: str = "") -> Worker:
        worker = RayWorker(self.spec, lambda lines: self.log(_labelled(label, lines)))
        self._workers.append(worker)
        try:
            await worker.open()
            log.info("worker_up", job=self.job_id, pid=worker.pid, trays=list(self.trays))
            await worker.build(target, arguments)
        except BaseException:
            worker.begin_to_stop()
            raise
        return worker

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
        if not isinstance(error, MyriadError | WorkerLost):
            log.error("runner_failed", job=self.job_id, exc_info=error)
            error = MyriadError("Running it failed inside the server, whose log has the details.")
        return w.Failed(self.epoch, str(error), may_pass=isinstance(error, WorkerLost))

    async def _clear_up(self) -> None:
        """The outcome is reported last, so that the log is whole by the time the job has ended."""
        await asyncio.wait([self._running])
        was_ended, self.is_ending = self.is_ending, True
        if stopping := self._stop_workers():
            await asyncio.wait(stopping)
        if not was_ended:
            self._hooks.report(self._running.result())

    def _stop_workers(self) -> list[asyncio.Task[None]]:
        return [worker.begin_to_stop() for worker in self._workers]


def _labelled(label: str, lines: str) -> str:
    return "\n".join(f"[{label}] {line}" for line in lines.split("\n")) if label else lines
