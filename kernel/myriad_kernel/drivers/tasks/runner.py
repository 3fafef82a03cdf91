"""The work done under one lease, from its first worker's start to its last one's end."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from myriad.errors import MyriadError
from myriad.specs.real_jobs import RealJobSpec, ServedModels, ServeSpec
from myriad.units import format_bytes
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.leases import Exit, Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.steps import Pace
from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.agent import RankId
from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.protocol import Listener
from myriad_kernel.drivers.tasks.contract import (
    Files,
    Program,
    ProgramFailed,
    TaskKind,
    Worker,
    WorkerLost,
)
from myriad_kernel.drivers.tasks.files import CopiedFiles, SharedFiles, WorkDirFiles
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.drivers.tasks.mirror import FolderMirror
from myriad_kernel.drivers.tasks.program import AgentProgram, LeftRank
from myriad_kernel.drivers.tasks.worker import RayWorker, start_actor
from myriad_kernel.store.database import ConnectionLost

log = structlog.get_logger()

_SLOW_COPY_BYTES = 10**8


class TaskRunner:
    """The `Assignment` that a `TaskKind` is given."""

    def __init__(
        self,
        job: JobRecord,
        lease: Lease,
        nodes: Mapping[str, Node],
        kind: TaskKind[Any],
        folders: JobFolders,
        registry: NodeRegistry,
        listener: Listener,
        after: Sequence["TaskRunner"],
        adopted: Sequence[Actor | LeftRank],
    ) -> None:
        assert isinstance(job.spec, RealJobSpec)
        self.job_id, self.tenant, self.owner = job.id, job.tenant, job.owner
        self.spec: RealJobSpec = job.spec
        self._is_capped = job.gave_memory and job.tasks.caps_memory
        self.number, self.epoch, self.restarts = (
            job.number,
            lease.epoch,
            job.stops + job.retried + job.resizes,
        )
        self.measured_step, self.plan_variables = job.measured_step, job.running.variables
        self._watch_output: Callable[[int, str], None] = lambda rank, lines: None
        self.trays = {
            name: len(places)
            for share in lease.shares
            for name, places in zip(share.tray_names, share.by_tray.values(), strict=True)
        }
        self.is_ending = False
        self.grace_wall_s = 0.0
        self.has_folder, self._resume_from = job.has_folder, job.resume_from
        # Whether its work was cancelled, and the error if that fails the job.
        self._was_cancelled = False
        self._error: str | None = None
        self._creating: asyncio.Future[None] | None = None
        self._masked: set[str] = set()
        self._folders, self._registry, self._listener = folders, registry, listener
        self._nodes = [nodes[name] for name in lease.nodes]
        self._slots = lease.slots
        remote = {self._nodes.index(node): node for node in self._nodes if node.folder}
        self._mirror = FolderMirror(
            folders.work(job.id), lease.epoch, remote, self.log, is_result=job.has_folder
        )
        self._files = {node: self._files_on(node) for node in self._nodes}
        if work_dir := self._nodes[0].work_dir:
            kept, cache_bytes = partial(folders.work, job.id), registry.cache_bytes
            shared = WorkDirFiles(kept, work_dir, lease.epoch, cache_bytes)
            self._files = dict.fromkeys(self._nodes, shared)
        self._ready_for: ServedModels | None = None
        self._workers: list[RayWorker | AgentProgram] = []
        self._adopted = {a.rank: self._employ(a) for a in adopted if isinstance(a, Actor)}
        self._programs = {
            left.rank: self._program_for(left.rank, is_adopted=True)
            for left in adopted
            if isinstance(left, LeftRank)
        }
        self._was_adopted, self._is_left_running = bool(adopted), False
        self._changed = asyncio.Event()
        self._running = asyncio.create_task(self._run(kind, after))
        self.done = asyncio.create_task(self._clear_up(after))

    @property
    def is_ready(self) -> bool:
        spec = self.spec
        return isinstance(spec, ServeSpec) and self._ready_for == spec.serves and not self.is_ending

    @property
    def addresses(self) -> list[str]:
        return [node.address for node in self._nodes]

    @property
    def accelerators(self) -> int:
        return sum(self._allocation(rank).accelerators for rank in range(len(self._nodes)))

    @property
    def outlives_server(self) -> bool:
        return all(node.outlives_server for node in self._nodes)

    def uses(self, node: Node) -> bool:
        return node in self._nodes

    async def create_folder(self, uploads: Mapping[str, Path]) -> None:
        folders = self._folders
        size_bytes = folders.sizes_bytes.get(self._resume_from or "", 0)
        if size_bytes >= _SLOW_COPY_BYTES and not folders.work(self.job_id).exists():
            self.log(f"[Copying the folder of {self._resume_from}: {format_bytes(size_bytes)}.]")
        wanted = self.job_id, self._resume_from, uploads, self._nodes[0].work_dir
        creating = asyncio.to_thread(folders.create, *wanted)
        self._creating = asyncio.ensure_future(creating)
        await asyncio.shield(self._creating)

    def files(self, rank: int = 0) -> Files:
        return self._files[self._nodes[rank]]

    def node_folder(self, rank: int) -> Path:
        return self._nodes[rank].folder or self._nodes[rank].work_dir or self._folders.root

    async def spawn(self, target: str, *arguments: object, rank: int = 0) -> Worker:
        await self._registry.need_ray()
        node, adopted = self._nodes[rank], self._adopted.pop(rank, None)
        worker = adopted or self._employ(start_actor(self.epoch, rank, node))
        try:
            await worker.open(self._allocation(rank), self._masked, partial(self._log_output, rank))
            event = "worker_adopted" if adopted else "worker_up"
            log.info(event, job=self.job_id, pid=worker.pid, node=node.name, trays=list(self.trays))
            if await worker.build(target, arguments):
                return worker
        except BaseException:
            if not self._is_left_running:
                worker.begin_to_stop(self.grace_wall_s)
            raise
        await worker.stop()
        return await self.spawn(target, *arguments, rank=rank)

    async def program(self, rank: int) -> Program:
        if rank in self._programs and self._programs[rank].has_stopped:
            self._workers.remove(self._programs.pop(rank))
        program = self._programs[rank] = self._programs.get(rank) or self._program_for(rank)
        await program.open(self._allocation(rank), self._masked, partial(self._log_output, rank))
        return program

    def started_program(self, rank: int) -> AgentProgram | None:
        program = self._programs.get(rank)
        return program if program and program.has_started else None

    async def spec_changed(self, seen: RealJobSpec) -> None:
        while self.spec == seen:
            self._changed.clear()
            await self._changed.wait()

    def measured(
        self, step: int, values: Mapping[str, float], progress: float, *, keeps_later: bool = False
    ) -> None:
        figures = {name: float(value) for name, value in values.items()}
        self._listener.handle(w.Measured(self.epoch, step, figures, progress, keeps_later))

    def paced(self, pace: Pace) -> None:
        self._listener.handle(w.Paced(self.epoch, pace))

    async def stored(self) -> None:
        await self._listener.stored()

    def watch_output(self, watcher: Callable[[int, str], None]) -> None:
        self._watch_output = watcher

    def checkpointed(self, progress: float) -> None:
        self._listener.handle(w.Checkpointed(self.epoch, progress))

    def set_ready(self, models: ServedModels | None) -> None:
        self._ready_for = models
        if models:
            self._listener.handle(w.Ready(self.epoch, models))

    def abandon(self, models: ServedModels, reason: str) -> bool:
        return self._listener.abandon_update(self.number, models, reason)

    def log(self, line: str) -> None:
        for secret in sorted(self._masked, key=len, reverse=True):
            line = line.replace(secret, "***")
        self._folders.logs.append(self.job_id, line)

    def mask(self, secrets: Iterable[str]) -> None:
        """Line by line, as output arrives. Lone brackets of a JSON key file give nothing away."""
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._masked |= {line for line in lines if line.strip("{}[],")}

    def revise(self, spec: RealJobSpec) -> None:
        if spec != self.spec:
            self.spec = spec
            self._changed.set()

    def end(self, drain_wall_s: float = 0.0) -> None:
        """Cancel its work. Its workers live for `drain_wall_s` more, unless it returns first."""
        if not self.is_ending:
            self.is_ending = True
            self._was_cancelled = self._running.cancel()
        asyncio.get_running_loop().call_later(drain_wall_s, self._stop_workers)

    def fail(self, error: str) -> None:
        """End it now, without waiting for a commit."""
        if not self.is_ending:
            self._error = error
            self.end()

    async def kill(self) -> None:
        """Return once its processes are gone, with no grace period."""
        self.grace_wall_s = 0.0
        self.end()
        if stopping := self._stop_workers():
            await asyncio.wait(stopping)

    def leave_running(self) -> None:
        """The server is stopping, and the next will adopt the workers."""
        self._is_left_running = True
        self.done.cancel()
        self._running.cancel()

    def _employ(self, actor: Actor) -> RayWorker:
        worker = RayWorker(
            actor, self._nodes[actor.rank], self._registry.namespace, self._listener.stored
        )
        self._workers.append(worker)
        return worker

    def _program_for(self, rank: int, is_adopted: bool = False) -> AgentProgram:
        id, node = RankId(self.epoch, rank), self._nodes[rank]
        program = AgentProgram(self.job_id, id, node, self._registry.namespace, is_adopted)
        self._workers.append(program)
        return program

    def _allocation(self, rank: int) -> Allocation:
        devices, machine = self._slots[rank].devices, self._nodes[rank].machine
        if machine is None:
            cap_bytes = self.spec.memory if self._is_capped else None
            return Allocation(max(int(self.spec.cpus), 1), devices, memory_bytes=cap_bytes or 0)
        grant = machine.grant(devices)
        return Allocation(
            len(grant.cores), (), grant, machine.environment, grant.memory_bytes, self.grace_wall_s
        )

    def _files_on(self, node: Node) -> Files:
        kept = self._folders.work(self.job_id)
        if node.folder is None:
            return SharedFiles(kept)
        return CopiedFiles(kept, self._mirror, self._nodes.index(node), self._registry.cache_bytes)

    def _log_output(self, rank: int, lines: str) -> None:
        self._watch_output(rank, lines)
        if len(self._nodes) > 1:
            lines = f"[rank {rank}] " + lines.replace("\n", f"\n[rank {rank}] ")
        self.log(lines)

    async def _run(
        self, kind: TaskKind[Any], after: Sequence["TaskRunner"]
    ) -> w.Finished | w.Failed:
        if after:  # Two attempts must never write the same checkpoints at once.
            await asyncio.wait([runner.done for runner in after])
        try:
            return w.Finished(self.epoch, await kind.run(self))
        except ConnectionLost as error:  # No fault of the job's, so it starts again.
            return self._failure(WorkerLost(f"the server lost its database ({error.cause})."))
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
        status = error.status if isinstance(error, ProgramFailed) else None
        return w.Failed(self.epoch, str(error), not isinstance(error, MyriadError), status)

    async def _clear_up(self, after: Sequence["TaskRunner"]) -> None:
        """The outcome is reported last, so that the log and the folder are whole by then."""
        await asyncio.wait([self._running])
        self.is_ending = True
        outcome = self._outcome()
        if isinstance(outcome, w.Failed):  # A job that a bad card has killed must run again.
            await self._listener.check_hardware(self.epoch)
        if self.has_folder and (exit := _exit_of(outcome)):
            if self._was_adopted:
                idle_wall_s = min([await worker.idle_wall_s() for worker in self._workers])
                exit = replace(exit, unix_s=time.time() - idle_wall_s)
            self._listener.handle(w.Exited(self.epoch, exit))
            await self._listener.stored()
        if pending := [*self._stop_workers(), *filter(None, [self._creating])]:
            await asyncio.gather(*pending, return_exceptions=True)
        # A job that was moved has only this lease, though its last attempt may still be saving.
        if earlier := [runner.done for runner in after if runner.job_id == self.job_id]:
            await asyncio.wait(earlier)
        if self.has_folder:
            outcome = await self._collect_folder(outcome)
        if isinstance(outcome, w.Failed) and outcome.may_pass:
            await self._registry.refresh()
        await asyncio.gather(*(files.close() for files in set(self._files.values())))
        if outcome:
            self._listener.handle(outcome)

    def _outcome(self) -> w.Finished | w.Failed | None:
        if not self._was_cancelled:
            return self._running.result()
        return w.Failed(self.epoch, self._error, may_pass=False) if self._error else None

    async def _collect_folder(
        self, outcome: w.Finished | w.Failed | None
    ) -> w.Finished | w.Failed | None:
        """A job has succeeded only if what it wrote has reached the server."""
        try:
            problems = await self._mirror.collect()
        except NodeLost as error:
            problems = []
            # A rank whose peer has vanished exits with an error, before the loss is noticed.
            if isinstance(outcome, w.Finished) or (outcome and outcome.status):
                outcome = self._failure(error)
        await asyncio.to_thread(self._folders.measure, self.job_id)
        is_spoilt = problems and isinstance(outcome, w.Finished)
        return w.Failed(self.epoch, problems[0], may_pass=False) if is_spoilt else outcome

    def _stop_workers(self) -> list[asyncio.Task[None]]:
        return [worker.begin_to_stop(self.grace_wall_s) for worker in self._workers]


def _exit_of(outcome: w.Finished | w.Failed | None) -> Exit | None:
    if isinstance(outcome, w.Finished):
        return Exit(output=outcome.output)
    if outcome and not outcome.may_pass:
        return Exit(error=outcome.message, status=outcome.status)
    return None
