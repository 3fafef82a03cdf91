"""The life of one replica: loading its models, following updates, and leaving."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress

from myriad.errors import MyriadError
from myriad.specs.real_jobs import ServeSpec
from myriad_kernel.drivers.tasks.contract import Assignment, WorkerLost
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.backend import Backend
from myriad_modelbuilder.models.serving.concurrency import first_of
from myriad_modelbuilder.models.serving.deployment import Deployment
from myriad_modelbuilder.models.serving.engines import Engine, EngineStopped
from myriad_modelbuilder.models.serving.pool import Replica, RequestSlot

# A client that stops reading must not hold up an update for ever.
_LONGEST_DRAIN_S = 600.0


class ReplicaController:
    def __init__(
        self,
        assignment: Assignment[ServeSpec],
        deployment: Deployment,
        replica: Replica,
        registry: Registry,
        engine: Engine,
    ) -> None:
        self._assignment, self._deployment, self._replica = assignment, deployment, replica
        self._registry, self._engine = registry, engine
        # The pinned version for each name.
        self._serving: dict[str, str] = {}

    async def serve(self) -> None:
        try:
            await self._follow_spec()
        except asyncio.CancelledError:
            # The kernel lets a surplus replica's worker live on for a while, and stops any other.
            self._replica.leaving = True
            if self._engine.is_running:
                with suppress(WorkerLost):
                    await first_of(self._drain(), self._engine.watch())
            raise
        finally:
            self._engine.let_go()

    async def _follow_spec(self) -> None:
        assignment = self._assignment
        await self._catch_up()
        while True:
            seen = assignment.spec
            if seen.models_by_name != self._serving:
                assignment.set_ready(None)
                async with self._deployment.updating:
                    await self._catch_up()
                continue
            assignment.set_ready(seen.serves)
            try:
                await first_of(self._engine.watch(), assignment.spec_changed(seen))
            except EngineStopped as stopped:
                await self._restart(stopped)

    async def _restart(self, stopped: EngineStopped) -> None:
        """It keeps its chips, for which it might wait long in a pool with a queue of its own."""
        self._assignment.set_ready(None)
        self._assignment.log(f"[Starting again, since {stopped}]")
        self._offer({})
        self._serving = {}
        await self._engine.stop()
        try:
            await self._catch_up()
        except MyriadError as error:  # It has loaded before, so the fault may be this machine's.
            raise WorkerLost(str(error)) from None

    async def _catch_up(self) -> None:
        """Load what the spec names. If an update will not load, end on what came before it."""
        while True:
            spec = self._assignment.spec
            try:
                return await self._load(spec)
            except (MyriadError, WorkerLost) as error:
                # A worker that was already answering has died of something else.
                if isinstance(error, WorkerLost) and self._engine.is_running:
                    raise
                if not self._assignment.abandon(spec.serves, f"The update did not load: {error}"):
                    raise
            await self._assignment.spec_changed(spec)

    async def _load(self, spec: ServeSpec) -> None:
        wanted = spec.models_by_name
        if wanted == self._serving:
            return
        tenant, engine = self._assignment.tenant, self._engine
        models = {name: self._registry.model(tenant, pinned) for name, pinned in wanted.items()}
        if not engine.can_take(models):
            await engine.prepare(models)
            # The old process goes first, since the job has reserved memory for one.
            await self._drain()
            self._serving = {}
            await engine.stop()
        backends, earlier = await engine.load(models), set(self._replica.slots)
        self._offer(backends)
        self._serving = wanted
        self._assignment.log(f"Serving {', '.join(f'{v} as {n}' for n, v in wanted.items())}.")
        if engine.has_unused(models):
            self._assignment.set_ready(spec.serves)
            await _finished(earlier)
            await engine.unload_unused(models)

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
