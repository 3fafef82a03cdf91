"""An engine's processes: starting them, waiting until they answer, and noticing their end."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from myriad.errors import InvalidInput, MyriadError
from myriad.specs.real_jobs import ServeSpec
from myriad.units import format_duration
from myriad_kernel.drivers.node.launch import Ending
from myriad_kernel.drivers.tasks.command import CommandRunner, how_it_ended
from myriad_kernel.drivers.tasks.contract import Assignment, WorkerLost
from myriad_kernel.drivers.tasks.service import ServiceGang
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import ResolvedModel
from myriad_modelbuilder.models.serving.backend import Backend, Capabilities, Origin
from myriad_modelbuilder.models.serving.concurrency import first_of
from myriad_modelbuilder.models.serving.control_tokens import ControlTokens
from myriad_modelbuilder.models.serving.engines import EngineStopped, Models
from myriad_modelbuilder.models.serving.outside.calls import EngineBackend, EngineServer
from myriad_modelbuilder.models.serving.outside.flavors import (
    Flavor,
    Hardware,
    LlamaCpp,
    Vllm,
    VllmPlanner,
    context_tokens,
)
from myriad_modelbuilder.models.serving.provider_client import Known, ProviderClient

_START_TIMEOUT_S = 1800.0
# Between looks at one that is starting: a tenth of its time so far, within these.
_LOOK_AFTER_S = 0.02, 1.0
# One that stops more often gives up its chips, whose health is then checked.
_MOST_RESTARTS, _RESTARTS_WITHIN_S = 3, 600.0
# A process that has died is a better reason than the connection that broke with it.
_ENDING_S = 1.0


def capabilities_of(spec: ServeSpec, model: ResolvedModel) -> Capabilities:
    if spec.engine.is_builtin:
        return Capabilities.of(model)
    return Capabilities(model.task, context_tokens(spec, model), version=model.reference)


@dataclass(frozen=True)
class OutsideEngines:
    registry: Registry
    commands: CommandRunner
    plan_vllm: VllmPlanner

    def admit(self, tenant: str, spec: ServeSpec, models: Models) -> ServeSpec:
        if (model := models[spec.name]).remote:
            raise InvalidInput(f"engine: {model.reference} is at a provider, and needs none.")
        self.require_permission(tenant, spec)
        self.flavor(tenant, spec, models).check()
        return spec.model_copy(update={"engine": self.commands.admit_program(tenant, spec.engine)})

    def require_permission(self, tenant: str, spec: ServeSpec) -> None:
        if spec.engine.runs_own_code:
            self.commands.require_permission(tenant)

    def flavor(self, tenant: str, spec: ServeSpec, models: Models) -> Flavor:
        given = self.registry, tenant, spec, models
        if spec.engine.name == "vllm":
            return Vllm(*given, self.plan_vllm)
        return LlamaCpp(*given) if spec.engine.name == "llamacpp" else Flavor(*given)


class OutsideEngine:
    """A sandbox gets its files as it starts, so any change of models takes a new process."""

    def __init__(self, engines: OutsideEngines, assignment: Assignment[ServeSpec]) -> None:
        self._engines, self._assignment = engines, assignment
        self._gang = ServiceGang(engines.commands, assignment, assignment.spec.engine)
        self._server: EngineServer | None = None
        self._stopped_s = deque[float](maxlen=_MOST_RESTARTS + 1)

    @property
    def is_running(self) -> bool:
        return self._server is not None

    def can_take(self, models: Models) -> bool:
        return False

    async def prepare(self, models: Models) -> None:
        if self.is_running:
            await self._flavor(models).prepare()

    async def stop(self) -> None:
        self._server = None
        await self._gang.stop()

    async def load(self, models: Models) -> Mapping[str, Backend]:
        flavor, known = self._flavor(models), Known()
        self._engines.require_permission(flavor.tenant, flavor.spec)
        server = self._server = await self._started(flavor)
        flavor = await flavor.as_started(server)

        def backend(name: str, model: ResolvedModel) -> Backend:
            origin, capabilities = (
                Origin(name, model.reference),
                capabilities_of(flavor.spec, model),
            )
            client = ProviderClient(server, flavor.name_for(name), origin, capabilities, known)
            return EngineBackend(server, client, partial(flavor.request_for, name))

        return {name: backend(name, model) for name, model in models.items()}

    def has_unused(self, models: Models) -> bool:
        return False

    async def unload_unused(self, models: Models) -> None:
        pass

    async def watch(self) -> None:
        server = self._server
        assert server
        ending = asyncio.create_task(self._gang.ending())
        try:
            await first_of(asyncio.shield(ending), server.keep_checking())
            await asyncio.wait([ending], timeout=_ENDING_S)
            why = how_it_ended(ending.result()) if ending.done() else server.lost.result()
        finally:
            ending.cancel()
        server.give_up(why)
        self._stopped_s.append(now_s := time.monotonic())
        if sum(now_s - at_s < _RESTARTS_WITHIN_S for at_s in self._stopped_s) > _MOST_RESTARTS:
            raise WorkerLost(f"its engine keeps stopping. The last time it {why}.")
        raise EngineStopped(f"the engine {why}.")

    def let_go(self) -> None:
        self._gang.let_go()

    def _flavor(self, models: Models) -> Flavor:
        """The job's spec may already name other models."""
        own, *others = models
        adapters = {name: models[name].reference for name in others}
        served = {"model": models[own].reference, "adapters": adapters}
        spec = self._assignment.spec.model_copy(update=served)
        return self._engines.flavor(self._assignment.tenant, spec, models)

    async def _started(self, flavor: Flavor) -> EngineServer:
        assignment, engine = self._assignment, flavor.spec.engine
        pool = next(iter(assignment.trays)).partition("/")[0]
        hardware = Hardware(pool, assignment.accelerators, len(assignment.addresses))
        label = json.dumps(flavor.spec.models_by_name, sort_keys=True)
        controls = await asyncio.to_thread(ControlTokens.of_model, flavor.base_folder)
        link = await self._gang.start(label, lambda place: flavor.command(place, hardware))
        ending = asyncio.create_task(self._gang.ending())
        try:
            if link:
                server = EngineServer(link, engine.health or flavor.health_path, controls)
                await first_of(asyncio.shield(ending), self._become_ready(server))
                if not ending.done():
                    return server
            ended = await ending
        finally:
            ending.cancel()
        if not self._gang.is_adopted:
            raise self._failure_to_start(ended)
        await self._gang.stop()
        return await self._started(flavor)

    async def _become_ready(self, server: EngineServer) -> None:
        began_s, (least_s, most_s) = time.monotonic(), _LOOK_AFTER_S
        limit_s = self._assignment.spec.engine.start_timeout or _START_TIMEOUT_S
        while problem := await server.problem():
            if (waited_s := time.monotonic() - began_s) > limit_s:
                raise MyriadError(
                    f"The engine was not ready within {format_duration(limit_s)} ({problem}). It "
                    f"must listen on $MYRIAD_ENGINE_SOCKET or $PORT. {self._see_log}",
                    "ENGINE_FAILED",
                )
            await asyncio.sleep(min(max(waited_s / 10, least_s), most_s))
        if await self._gang.is_exposed() and await server.answers_without_key():
            raise MyriadError(
                "The engine would answer anyone who can reach its port. Make it listen on "
                "$MYRIAD_ENGINE_SOCKET, or require $MYRIAD_ENGINE_KEY.",
                "ENGINE_EXPOSED",
            )

    def _failure_to_start(self, ending: Ending) -> Exception:
        if ending.error:
            return MyriadError(ending.error, "ENGINE_FAILED")
        problem = f"engine {how_it_ended(ending)}. It had yet to answer. {self._see_log}"
        if ending.status < 0 and not ending.outgrown_bytes:
            return WorkerLost(f"its {problem}")
        return MyriadError(f"The {problem}", "ENGINE_FAILED")

    @property
    def _see_log(self) -> str:
        return f"`myriad logs {self._assignment.job_id}` has its output."
