"""What a replica needs of its engine, and Myriad's own in that form."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from myriad.specs.real_jobs import ServeSpec
from myriad_kernel.drivers.tasks.contract import Assignment, Worker, WorkerLost
from myriad_modelbuilder.models.registry.versions import ResolvedModel
from myriad_modelbuilder.models.serving.backend import (
    Backend,
    Capabilities,
    Chunk,
    Embedded,
    Origin,
)
from myriad_modelbuilder.models.serving.engine import startup
from myriad_modelbuilder.models.serving.remote import Providers
from myriad_modelbuilder.models.serving.requests import ChatRequest

_WORKER = "myriad_modelbuilder.models.serving.engine.worker:ServingWorker"
# By the name that each answers to. The job's own comes first.
Models = Mapping[str, ResolvedModel]


class EngineStopped(WorkerLost):
    """Its process has ended or hangs, and another is worth starting on the same chips."""


class Engine(Protocol):
    @property
    def is_running(self) -> bool:
        """Whether it has a process that has been ready."""

    def can_take(self, models: Models) -> bool:
        """Whether it can load these while it goes on answering."""

    async def prepare(self, models: Models) -> None:
        """What can be done for these before the present process stops."""

    async def stop(self) -> None: ...

    async def load(self, models: Models) -> Mapping[str, Backend]:
        """Starts a process, if none runs."""

    def has_unused(self, models: Models) -> bool: ...

    async def unload_unused(self, models: Models) -> None: ...

    async def watch(self) -> None:
        """Raise `WorkerLost` once it can answer no more."""

    def let_go(self) -> None:
        """The replica is done with it. Its process is for the lease to end."""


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


class BuiltinEngine:
    """A worker with one base, and any adapters on it. A remote model needs no worker."""

    def __init__(self, assignment: Assignment[ServeSpec], providers: Providers) -> None:
        self._assignment, self._providers, self._files = assignment, providers, assignment.files()
        self._worker: Worker | None = None
        self._base_folder: Path | None = None
        # What it has loaded, as pinned versions.
        self._base: str | None = None
        self._adapters: set[str] = set()

    @property
    def is_running(self) -> bool:
        return self._worker is not None

    def can_take(self, models: Models) -> bool:
        return next(iter(models.values())).base_reference == self._base

    async def prepare(self, models: Models) -> None:
        pass

    async def stop(self) -> None:
        worker, self._worker = self._worker, None
        self._base, self._adapters = None, set()
        if worker:
            await worker.stop()
        if self._base_folder:
            await self._files.discard(self._base_folder)

    async def load(self, models: Models) -> Mapping[str, Backend]:
        if self._base is None:
            await self._start(next(iter(models.values())))
        for model in models.values():
            folder = model.files and model.files.adapter
            if self._worker and folder and model.reference not in self._adapters:
                folder = await self._files.fetch(folder)
                await self._worker.call("load_adapter", model.reference, folder)
                self._adapters.add(model.reference)
                await self._files.discard(folder)
        return {name: self._backend(name, model) for name, model in models.items()}

    def has_unused(self, models: Models) -> bool:
        return bool(self._unused(models))

    async def unload_unused(self, models: Models) -> None:
        assert self._worker
        for key in self._unused(models):
            await self._worker.call("unload_adapter", key)
            self._adapters.remove(key)

    async def watch(self) -> None:
        await (self._worker.watch() if self._worker else asyncio.Future())

    def let_go(self) -> None:
        pass

    async def _start(self, model: ResolvedModel) -> None:
        if model.files:
            self._base_folder = await self._files.fetch(model.files.base)
            arguments = self._base_folder, model.task, self._assignment.spec.concurrency
            self._worker = await self._assignment.spawn(startup.TARGET, _WORKER, *arguments)
            # One that was adopted from the last server has some already.
            self._adapters = set(await self._worker.call("adapters"))
        self._base = model.base_reference

    def _unused(self, models: Models) -> set[str]:
        return self._adapters.difference(model.reference for model in models.values())

    def _backend(self, name: str, model: ResolvedModel) -> Backend:
        if self._worker is None:
            return self._providers.connect(self._assignment.tenant, name, model)
        adapter = model.reference if model.reference in self._adapters else None
        origin = Origin(name, model.reference)
        return _InWorker(self._worker, adapter, origin, Capabilities.of(model))
