"""Keeps the workers that run in step with the stored leases."""

import asyncio
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from myriad.errors import MyriadError
from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import RealJobSpec
from myriad.units import counted, format_duration
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.leases import Exit, Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.actors import Actor, left_behind
from myriad_kernel.drivers.node.files import copies
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.protocol import Listener
from myriad_kernel.drivers.tasks.contract import TaskKind
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.drivers.tasks.mirror import FolderMirror
from myriad_kernel.drivers.tasks.program import AgentProgram, LeftRank
from myriad_kernel.drivers.tasks.runner import TaskRunner

log = structlog.get_logger()

# How long a replica that is merely surplus has to finish its requests.
_DRAIN_WALL_S = 120.0
_ANSWER_WALL_S = 15.0


class Reconciler:
    # Its driver sets it before anything runs.
    listener: Listener

    def __init__(
        self,
        folders: JobFolders,
        registry: NodeRegistry,
        left_workers: Callable[[], list[Actor]] = lambda: left_behind("worker"),
    ) -> None:
        self.folders, self.registry, self._left_workers = folders, registry, left_workers
        # By the kind of job. Assembly fills it.
        self.kinds: dict[str, TaskKind[Any]] = {}
        # The nodes that a pool's own queue has granted to a lease. The dispatcher sets it.
        self.granted: Callable[[Lease], Mapping[str, Node]] = lambda lease: {}
        # The workers that the last server left, by their epoch, until their runners begin.
        self.adopted: dict[int, list[Actor | LeftRank]] = {}
        # How the last server's other work ended.
        self.earlier_outcomes: list[w.Outcome] = []
        self._runners: dict[int, TaskRunner] = {}
        # Leases whose work is over. They stay open until that is stored, and must not run again.
        self._ended: set[int] = set()
        self._is_closed = False
        self._tidying: dict[str, asyncio.Task[None]] = {}
        self._dismissals: list[asyncio.Task[None]] = []

    async def adopt(self, state: ClusterState) -> None:
        """Keep the workers of leases that still work and have them all. End whatever else runs."""
        for path in self.folders.set_aside_after(state.counters.job):
            log.warning("files_set_aside", detail=f"{path} belongs to no stored job.")
        found = await self._left_behind(state)
        for epoch, workers in found.items():
            job = state.working_under(epoch)
            wanted = list(enumerate(job.lease(epoch).nodes)) if job else []
            is_whole = wanted == sorted((each.rank, each.node) for each in workers)
            if job and is_whole and not job.has_exited:
                self.adopted[epoch] = workers
        for epoch in state.hosted.keys() - self.adopted.keys():
            if (job := state.holder_of[epoch]).has_folder:
                self.earlier_outcomes.append(await self._wind_up(state, job, job.lease(epoch)))
                self._ended.add(epoch)
        for epoch in found.keys() - self.adopted.keys():
            self._dismiss(epoch, found[epoch])
        self.tidy_new_nodes(self.adopted, state.counters.epoch)
        await asyncio.gather(*self._tidying.values())

    def tidy_new_nodes(self, live_epochs: Collection[int], last_epoch: int) -> None:
        """A machine that comes back may still hold the files and processes of old leases."""
        for name in self._tidying.keys() - self.registry.nodes.keys():
            self._tidying.pop(name).cancel()
        for name in self.registry.nodes.keys() - self._tidying.keys():
            # A runner that is still winding up knows only the node that was lost.
            live = set(live_epochs) - self._runners.keys()
            tidying = self._tidy(self.registry.nodes[name], live, last_epoch)
            self._tidying[name] = asyncio.create_task(tidying)

    def admit(self, tenant: str, spec: JobSpec, job_id: str | None) -> JobSpec:
        if not isinstance(spec, RealJobSpec):
            return spec
        admitted: JobSpec = self.kinds[spec.kind].admit(tenant, spec, job_id)
        return admitted

    def follow(self, state: ClusterState, changed: Iterable[JobRecord]) -> None:
        """End the runners whose leases no longer work, and begin those of the changed jobs."""
        if self._is_closed:
            return
        self._ended &= state.holder_of.keys()
        for epoch, runner in self._runners.items():
            if job := state.working_under(epoch):
                assert isinstance(job.spec, RealJobSpec)
                runner.revise(job.spec)
                if not runner.is_ending:
                    runner.grace_wall_s = state.grace_wall_s(job)
            elif not runner.is_ending or not _may_drain(state, epoch):
                runner.end(_DRAIN_WALL_S * _may_drain(state, epoch))
        for job in changed:
            for lease in (lease for lease in job.working_leases if lease.nodes):
                is_new = lease.epoch not in self._runners and lease.epoch not in self._ended
                # The loss of its node may have yet to be stored.
                if is_new and self._nodes_of(lease).keys() >= set(lease.nodes):
                    self._begin(state, job, lease)
        while self.adopted:  # Their leases ended while the server was starting.
            self._dismiss(*self.adopted.popitem())

    def once_stopped(self, epoch: int, then: Callable[[], None]) -> None:
        """Trays have let go of a lease. It is over only when its workers are gone too."""
        if runner := self._runners.get(epoch):
            if not runner.is_ending:
                runner.end()
            runner.done.add_done_callback(lambda _: then())
        else:
            then()

    def ready_replicas(self, job: JobRecord) -> int:
        if job.tasks.workers().count:
            return sum(runner.is_ready for runner in self._runners_of(job.id))
        return len(job.working_leases) if job.spec.kind == "serve" else 0

    def started_program(self, epoch: int, rank: int) -> AgentProgram | None:
        return runner.started_program(rank) if (runner := self._runners.get(epoch)) else None

    def runners_on(self, node: Node) -> list[TaskRunner]:
        return [runner for runner in self._runners.values() if runner.uses(node)]

    def writers(self) -> dict[str, str]:
        """The jobs that may be writing to their folders, with their tenants."""
        return {
            runner.job_id: runner.tenant for runner in self._runners.values() if runner.has_folder
        }

    def stop(self, job_id: str, error: str | None) -> None:
        for runner in self._runners_of(job_id):
            runner.fail(error) if error else runner.end()

    async def kill(self, job_id: str, error: str) -> None:
        self.stop(job_id, error)
        await asyncio.gather(*(runner.kill() for runner in self._runners_of(job_id)))

    async def close(self, state: ClusterState, hurry: asyncio.Event) -> None:
        """Work that cannot outlive the server gets its grace period, unless `hurry` is set."""
        self._is_closed = True
        runners, interrupted = list(self._runners.values()), []
        for runner in runners:
            if runner.outlives_server and not runner.is_ending:
                runner.leave_running()
                continue
            if not runner.is_ending and (job := state.working_under(runner.epoch)):
                interrupted.append(job)
            runner.end()
        if interrupted:
            _announce(interrupted, max(runner.grace_wall_s for runner in runners))

        async def kill_if_hurried() -> None:
            await hurry.wait()
            await asyncio.gather(*(runner.kill() for runner in runners if runner.is_ending))

        killing = asyncio.create_task(kill_if_hurried())
        if runners:
            await asyncio.wait([runner.done for runner in runners])
        killing.cancel()

    def _nodes_of(self, lease: Lease) -> Mapping[str, Node]:
        return self.registry.nodes if lease.request is None else self.granted(lease)

    async def _left_behind(self, state: ClusterState) -> dict[int, list[Actor | LeftRank]]:
        found: dict[int, list[Actor | LeftRank]] = defaultdict(list)
        for actor in self._left_workers():
            found[actor.number].append(actor)

        async def ask(node: Node) -> None:
            with suppress(NodeLost, MyriadError):
                for epoch, rank in await node.ask("ranks"):
                    found[epoch].append(LeftRank(rank, node.name))

        async def ask_granted(epoch: int, rank: int, node: Node) -> None:
            """If it does not answer, its driver will say what has become of it."""
            with suppress(NodeLost, MyriadError, TimeoutError):
                async with asyncio.timeout(_ANSWER_WALL_S):
                    if (epoch, rank) not in await node.ask("ranks"):
                        return
            found[epoch].append(LeftRank(rank, node.name))

        leases = [state.holder_of[epoch].lease(epoch) for epoch in state.hosted]
        granted = [
            ask_granted(lease.epoch, lease.nodes.index(name), node)
            for lease in leases
            for name, node in self.granted(lease).items()
        ]
        await asyncio.gather(*map(ask, self.registry.nodes.values()), *granted)
        return found

    def _dismiss(self, epoch: int, workers: Sequence[Actor | LeftRank]) -> None:
        for worker in workers:
            if isinstance(worker, Actor):
                worker.kill()
            elif node := self.registry.nodes.get(worker.node):
                ending = _end_commands(node, partial(operator.eq, epoch), 0.0)
                self._dismissals.append(asyncio.create_task(ending))

    async def _wind_up(self, state: ClusterState, job: JobRecord, lease: Lease) -> w.Outcome:
        """Stop what is left of a lease that is not adopted, and collect what it wrote."""
        problems = []
        try:
            for epoch in (*lease.earlier_epochs, lease.epoch):
                problems += await self._collect(job, lease, epoch, state.grace_wall_s(job))
        except NodeLost:
            return w.Lost(lease.epoch)
        if lease.exit is None:
            return w.Lost(lease.epoch)
        return w.outcome_of(lease.epoch, Exit(error=problems[0]) if problems else lease.exit)

    async def _collect(
        self, job: JobRecord, lease: Lease, epoch: int, grace_wall_s: float
    ) -> list[str]:
        if lease.request is not None:  # Its folder is where it was written.
            is_over, granted = partial(operator.eq, epoch), self.granted(lease).values()
            with suppress(TimeoutError):
                async with asyncio.timeout(grace_wall_s + _ANSWER_WALL_S):
                    await asyncio.gather(
                        *(_end_commands(n, is_over, grace_wall_s) for n in granted)
                    )
            return []
        found = {lease.nodes.index(name): self.registry.nodes.get(name) for name in lease.nodes}
        nodes = {rank: node for rank, node in found.items() if node is None or node.folder}
        for node in filter(None, nodes.values()):
            await _end_commands(node, partial(operator.eq, epoch), grace_wall_s)
        return await self._mirror(job.id, epoch, nodes).collect()

    async def _tidy(self, node: Node, live_epochs: set[int], last_epoch: int) -> None:
        if node.folder:
            elsewhere = set(self._runners)
            await _end_commands(node, lambda e: e not in live_epochs and e <= last_epoch, 0.0)
            with suppress(NodeLost, MyriadError):
                stale = node.folder, live_epochs, last_epoch, self.registry.cache_bytes
                kept = await node.call(copies.remove_stale, *stale, elsewhere)
                for epoch, job_id in kept.items():
                    await self._recover(node, job_id, epoch)

    async def _recover(self, node: Node, job_id: str, epoch: int) -> None:
        """What a job wrote on a node that was lost is brought back, unless it has been deleted."""
        mirror = self._mirror(job_id, epoch, {0: node})
        if self.folders.work(job_id).exists() and job_id not in self.folders.being_deleted:
            await mirror.recover()
            await asyncio.to_thread(self.folders.measure, job_id)
        copy = mirror.copies[0]
        await node.call(copies.remove, copy.root, copy.lease, self.registry.cache_bytes)

    def _mirror(self, job_id: str, epoch: int, nodes: Mapping[int, Node | None]) -> FolderMirror:
        log_line = partial(self.folders.logs.append, job_id)
        return FolderMirror(self.folders.work(job_id), epoch, nodes, log_line)

    def _begin(self, state: ClusterState, job: JobRecord, lease: Lease) -> None:
        earlier = [] if job.is_resizable else self._runners_of(job.id, job.resume_from)
        kind, adopted = self.kinds[job.spec.kind], self.adopted.pop(lease.epoch, ())
        runner = self._runners[lease.epoch] = TaskRunner(
            job,
            lease,
            self._nodes_of(lease),
            kind,
            self.folders,
            self.registry,
            self.listener,
            earlier,
            adopted,
        )
        runner.grace_wall_s = state.grace_wall_s(job)

        def forget(_: object) -> None:
            del self._runners[lease.epoch]
            self._ended.add(lease.epoch)

        runner.done.add_done_callback(forget)

    def _runners_of(self, *job_ids: str | None) -> list[TaskRunner]:
        return [runner for runner in self._runners.values() if runner.job_id in job_ids]


async def _end_commands(node: Node, is_over: Callable[[int], bool], grace_wall_s: float) -> None:
    with suppress(NodeLost, MyriadError):
        await node.ask("end", is_over, grace_wall_s)


def _announce(interrupted: list[JobRecord], grace_wall_s: float) -> None:
    fates = {
        job.id: "starts again with the next server" if job.may_rerun else "fails (requeue: false)"
        for job in interrupted
    }
    listed = "; ".join(f"{job_id} {fate}" for job_id, fate in fates.items())
    wait = f" Commands have up to {format_duration(grace_wall_s)} to stop; Ctrl-C kills them now."
    detail = f"Interrupting {counted(len(fates), 'job')}: {listed}.{wait * bool(grace_wall_s)}"
    log.warning("interrupting_jobs", detail=detail)


def _may_drain(state: ClusterState, epoch: int) -> bool:
    job = state.holder_of.get(epoch)
    return job is not None and not job.is_leaving and job.lease(epoch).is_draining
