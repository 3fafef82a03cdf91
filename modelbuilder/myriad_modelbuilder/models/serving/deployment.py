"""Serving jobs as callers see them: names, a bounded queue, and a retry when a replica dies."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from myriad.errors import MyriadError, NotFound, Overloaded, Unavailable
from myriad.replies import Endpoint, TokenUsage
from myriad.specs.real_jobs import ServeSpec
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.backend import (
    Backend,
    Capabilities,
    Chunk,
    Embedded,
    joined,
)
from myriad_modelbuilder.models.serving.outside.process import capabilities_of
from myriad_modelbuilder.models.serving.pool import ReplicaPool, give_way
from myriad_modelbuilder.models.serving.remote import Providers
from myriad_modelbuilder.models.serving.requests import ChatRequest

# A request that itself kills replicas must not kill them for ever.
_MOST_TRIES = 3
_LONGEST_WAIT_S = 300.0
# With no replica even starting: for a job that has just been submitted, and for a replacement.
_FIRST_REPLICA_S = 5.0
_REPLACEMENT_S = 120.0
# The id, tenant and spec of each unfinished serving job, of one tenant or of all.
ServingJobs = Callable[[str | None], Iterable[tuple[str, str, ServeSpec]]]


class Observer(Protocol):
    """Is told of requests as they happen, in the event loop."""

    def arrived(self, job_id: str) -> None:
        """Also for a request that the full queue refuses."""

    def first_token(self, job_id: str, since_arrival_s: float, since_dispatch_s: float) -> None: ...

    def finished(self, job_id: str, usage: TokenUsage, decoding_s: float) -> None: ...


class Deployment:
    def __init__(
        self, job_id: str, tenant: str, spec: ServeSpec, observers: Sequence[Observer]
    ) -> None:
        self.job_id, self.tenant, self.spec = job_id, tenant, spec
        self.observers = observers
        self.pool = ReplicaPool(spec.concurrency)
        self.ended = False
        # Held by the one replica that is changing its models.
        self.updating = asyncio.Lock()

    @asynccontextmanager
    async def slot(self, name: str, attempt: int) -> AsyncIterator[Backend]:
        if attempt == 0:
            self._admit()
        if refusal := self.refusal(name, 0.0):
            raise refusal
        slot = await self.pool.acquire(name, first=attempt > 0)
        try:
            yield slot.backend
        except WorkerLost:
            # Its gang may not have noticed yet, and the next try must go elsewhere.
            if slot.backend in slot.replica.backends.values():
                self.pool.offer(slot.replica, {})
            raise
        finally:
            self.pool.release(slot)

    def _admit(self) -> None:
        """A replica that is away lends its slots to the queue, so that an update refuses nobody."""
        for observer in self.observers:
            observer.arrived(self.job_id)
        load, spec = self.pool.load, self.spec
        slots = spec.concurrency * max(spec.gangs, self.pool.size)
        held = load.waiting + load.running - load.background
        if held >= slots + spec.max_queue and not give_way.get():
            raise Overloaded(
                f"The queue of {spec.name} is full. Try again shortly, or add replicas.",
                "QUEUE_FULL",
            )

    def refusal(self, name: str, waited_s: float) -> MyriadError | None:
        """Why a request should wait no longer."""
        if self.ended or (name != self.spec.name and name not in self.spec.adapters):
            return NotFound(f"model: {name} is no longer served.", "MODEL_NOT_FOUND")
        if waited_s > _LONGEST_WAIT_S or self._is_deserted(waited_s):
            return Unavailable(
                f"No replica of {name} could take the request. See `myriad why {self.job_id}`.",
                "NO_REPLICA",
            )
        return None

    def _is_deserted(self, waited_s: float) -> bool:
        if self.pool.size or self.spec.autoscale:
            return False
        if self.pool.vacated_s is None:
            return waited_s > _FIRST_REPLICA_S
        return time.monotonic() - self.pool.vacated_s > _REPLACEMENT_S


@dataclass(frozen=True)
class DeploymentBackend:
    """The backend for one of a deployment's names."""

    deployment: Deployment
    name: str
    capabilities: Capabilities

    async def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        watch, begun = _Stopwatch(self.deployment), False
        for attempt in range(_MOST_TRIES):
            held: list[Chunk] = []
            try:
                async with (
                    self.deployment.slot(self.name, attempt) as backend,
                    aclosing(backend.chat(request, stream)) as chunks,
                ):
                    watch.dispatched()
                    async for chunk in chunks:
                        watch.saw(chunk.delta.usage, last=bool(chunk.delta.finish_reason))
                        if stream:
                            begun = begun or not chunk.is_progress
                            yield chunk
                        else:
                            held.append(chunk)
                            yield chunk.as_progress()
            except WorkerLost:
                if begun:
                    break
            else:
                if held:
                    yield joined(held)
                return
        raise self._lost()

    async def embed(self, texts: Sequence[str]) -> Embedded:
        watch = _Stopwatch(self.deployment)
        for attempt in range(_MOST_TRIES):
            try:
                async with self.deployment.slot(self.name, attempt) as backend:
                    watch.dispatched()
                    embedded = await backend.embed(texts)
            except WorkerLost:
                continue
            watch.saw(embedded.embeddings.usage, last=True)
            return embedded
        raise self._lost()

    def _lost(self) -> Unavailable:
        return Unavailable(
            f"A replica of {self.name} stopped while it was answering. Ask again.", "REPLICA_LOST"
        )


class _Stopwatch:
    """Times one request for the observers."""

    def __init__(self, deployment: Deployment) -> None:
        self._job_id, self._observers = deployment.job_id, deployment.observers
        self._arrived_s = self._dispatched_s = time.monotonic()
        self._first_token_s: float | None = None

    def dispatched(self) -> None:
        self._dispatched_s = time.monotonic()
        if give_way.get():  # Its wait is no reason for more replicas.
            self._arrived_s = self._dispatched_s

    def saw(self, usage: TokenUsage | None, last: bool) -> None:
        now_s = time.monotonic()
        if self._first_token_s is None and (last or usage is None or usage.output_tokens):
            self._first_token_s = now_s
            for observer in self._observers:
                observer.first_token(
                    self._job_id, now_s - self._arrived_s, now_s - self._dispatched_s
                )
        if last and self._first_token_s is not None:
            for observer in self._observers:
                observer.finished(self._job_id, usage or TokenUsage(), now_s - self._first_token_s)


class Deployments:
    def __init__(self, registry: Registry, serving_jobs: ServingJobs, providers: Providers) -> None:
        self.observers: list[Observer] = []
        self._serving_jobs, self._providers = serving_jobs, providers
        self._deployments: dict[str, Deployment] = {}
        # A pinned version never changes.
        self._model = lru_cache(maxsize=4096)(registry.model)

    def by_job(self) -> dict[str, Deployment]:
        """Those of the unfinished jobs, each with its job's present spec."""
        return {job[0]: self._of_job(*job) for job in self._serving_jobs(None)}

    def refuse_overdue_requests(self) -> None:
        """Also forgets the jobs that have ended."""
        known = self._deployments
        if known:
            self._deployments = self.by_job()
        for job_id, deployment in known.items():
            deployment.ended = job_id not in self._deployments
            deployment.pool.turn_away(deployment.refusal)

    def backend(self, tenant: str, name: str) -> Backend | None:
        for job_id, _, spec in self._serving_jobs(tenant):
            if pinned := spec.model if name == spec.name else spec.adapters.get(name):
                deployment = self._of_job(job_id, tenant, spec)
                capabilities = capabilities_of(spec, self._model(tenant, pinned))
                return DeploymentBackend(deployment, name, capabilities)
        return None

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        for job in self._serving_jobs(tenant):
            deployment = self._of_job(*job)
            load, spec = deployment.pool.load, deployment.spec
            for name, pinned in spec.models_by_name.items():
                model = self._model(tenant, pinned)
                capabilities = capabilities_of(spec, model)
                endpoint = Endpoint(
                    name=name,
                    tenant=tenant,
                    source="job",
                    task=capabilities.task,
                    version=pinned,
                    context_tokens=capabilities.context_tokens,
                    job_id=deployment.job_id,
                    replicas=load.ready + load.starting if spec.autoscale else spec.gangs,
                    ready_replicas=load.ready,
                    running_requests=load.running,
                    waiting_requests=load.waiting,
                )
                yield self._providers.with_health(endpoint) if model.remote else endpoint

    def _of_job(self, job_id: str, tenant: str, spec: ServeSpec) -> Deployment:
        if job_id not in self._deployments:
            self._deployments[job_id] = Deployment(job_id, tenant, spec, self.observers)
        self._deployments[job_id].spec = spec
        return self._deployments[job_id]
