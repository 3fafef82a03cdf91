"""The life of one replica: loading its models, following updates, and leaving."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path

from myriad.errors import MyriadError
from myriad.specs.real_jobs import ServeSpec
from myriad_kernel.drivers.tasks.contract import Assignment, Worker, WorkerLost
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import ResolvedModel
from myriad_modelbuilder.models.serving.backend import (
    Backend,
    Capabilities,
    Chunk,
    Embedded,
    Origin,
)
from myriad_modelbuilder.models.serving.concurrency import first_of
from myriad_modelbuilder.models.serving.deployment import Deployment
from myriad_modelbuilder.models.serving.engine import startup
from myriad_modelbuilder.models.serving.pool import Replica, RequestSlot
from myriad_modelbuilder.models.serving.remote import Providers
from myriad_modelbuilder.models.serving.requests import ChatRequest

_WORKER = "myriad_modelbuilder.models.serving.engine.worker:ServingWorker"
# A client that stops reading must not hold up an update for ever.
_LONGEST_DRAIN_S = 600.0


@dataclass(frozen=True, eq=False)
class _InWorker:
    """A base model or an adapter, in one worker."""

    worker: Worker
    adapter: str | None
    origin: Origin
    capabilities: Capabilities

    async def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        async with aclosing(self.worker.stream("chat", request, self.adapter)) as deltas:
            async for delta in deltas:
                yield Chunk(delta, self.origin)

    async def embed(self, texts: Sequence[str]) -> Embedded:
        return Embedded(await self.worker.call("embed", list(texts)), self.origin)


class ReplicaController:
    def __init__(
        self,
        assignment: Assignment[ServeSpec],
        deployment: Deployment,
        replica: Replica,
        registry: Registry,
        providers: Providers,
    ) -> None:
        self._assignment, self._deployment, self._replica = assignment, deployment, replica
        self._registry, self._providers = registry, providers
        self._worker: Worker | None = None
        self._files = assignment.files()
        self._base_folder: Path | None = None
        # What it has loaded, as pinned versions.
        self._base: str | None = None
        self._adapters: set[str] = set()
        self._serving: dict[str, str] = {}

    async def serve(self) -> None:
        try:
            await self._follow_spec()
        except asyncio.CancelledError:
            # The kernel lets a surplus replica's worker live on for a while, and stops any other.
            self._replica.leaving = True
            if self._worker:
                with suppress(WorkerLost):
                    await first_of(self._drain(), self._worker.watch())
            raise

    async def _follow_spec(self) -> None:
        assignment = self._assignment
        await self._catch_up()
        while True:
            seen = assignment.spec
            if seen.models_by_name != self._serving:
                assignment.set_ready(None)
                async with self._deployment.updating:
                    await self._catch_up()
            else:
                assignment.set_ready(seen.serves)
                died = [self._worker.watch()] if self._worker else []
                await first_of(*died, assignment.spec_changed(seen))

    async def _catch_up(self) -> None:
        """Load what the spec names. If an update will not load, end on what came before it."""
        while True:
            spec = self._assignment.spec
            try:
                return await self._load(spec)
            except (MyriadError, WorkerLost) as error:
                # A worker that was already answering has died of something else.
                if isinstance(error, WorkerLost) and self._worker:
                    raise
                if not self._assignment.abandon(spec.serves, f"The update did not load: {error}"):
                    raise
            await self._assignment.spec_changed(spec)

    async def _load(self, spec: ServeSpec) -> None:
        wanted = spec.models_by_name
        if wanted == self._serving:
            return
        tenant = self._assignment.tenant
        models = {name: self._registry.model(tenant, pinned) for name, pinned in wanted.items()}
        if models[spec.name].base_reference != self._base:
            await self._replace_base(models[spec.name], spec.concurrency)
        await self._load_adapters(models.values())
        earlier = set(self._replica.slots)
        self._offer({name: self._backend(name, model) for name, model in models.items()})
        self._serving = wanted
        self._assignment.log(f"Serving {', '.join(f'{v} as {n}' for n, v in wanted.items())}.")
        if unused := self._adapters.difference(wanted.values()):
            self._assignment.set_ready(spec.serves)
            await _finished(earlier)
            await self._unload_adapters(unused)

    async def _replace_base(self, model: ResolvedModel, concurrency: int) -> None:
        """The old process goes first, since the job has reserved memory for one."""
        await self._drain()
        worker, self._worker = self._worker, None
        self._base, self._adapters, self._serving = None, set(), {}
        if worker:
            await worker.stop()
        if self._base_folder:
            await self._files.discard(self._base_folder)
        if model.files:
            self._base_folder = await self._files.fetch(model.files.base)
            arguments = self._base_folder, model.task, concurrency
            self._worker = await self._assignment.spawn(startup.TARGET, _WORKER, *arguments)
            # One that was adopted from the last server has some already.
            self._adapters = set(await self._worker.call("adapters"))
        self._base = model.base_reference

    async def _load_adapters(self, models: Collection[ResolvedModel]) -> None:
        for model in models:
            folder = model.files and model.files.adapter
            if self._worker and folder and model.reference not in self._adapters:
                folder = await self._files.fetch(folder)
                await self._worker.call("load_adapter", model.reference, folder)
                self._adapters.add(model.reference)
                await self._files.discard(folder)

    async def _unload_adapters(self, keys: Collection[str]) -> None:
        assert self._worker
        for key in keys:
            await self._worker.call("unload_adapter", key)
            self._adapters.remove(key)

    def _backend(self, name: str, model: ResolvedModel) -> Backend:
        if self._worker is None:
            return self._providers.connect(self._assignment.tenant, name, model)
        adapter = model.reference if model.reference in self._adapters else None
        origin = Origin(name, model.reference)
        return _InWorker(self._worker, adapter, origin, Capabilities.of(model))

    async def _drain(self) -> None:
        self._offer({})
        await _finished(set(self._replica.slots))

    def _offer(self, backends: Mapping[str, Backend]) -> None:
        self._deployment.pool.offer(self._replica, backends)


async def _finished(slots: Collection[RequestSlot]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_DRAIN_S):
            for slot in slots:
                await slot.released.wait()
