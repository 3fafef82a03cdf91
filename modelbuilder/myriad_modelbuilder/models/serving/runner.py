"""`kind: serve`, for the kernel."""

import math
import re

from myriad.errors import InvalidInput, NotFound
from myriad.specs.real_jobs import ServeSpec
from myriad_kernel.drivers.tasks.contract import Assignment
from myriad_modelbuilder.models.extras import require_models
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import ResolvedModel
from myriad_modelbuilder.models.serving.deployment import Deployments
from myriad_modelbuilder.models.serving.engines import BuiltinEngine, Engine
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.outside.flavors import context_tokens
from myriad_modelbuilder.models.serving.outside.process import OutsideEngine, OutsideEngines
from myriad_modelbuilder.models.serving.remote import Providers
from myriad_modelbuilder.models.serving.replica_controller import ReplicaController

_NAME = re.compile(r"\w[\w.-]{0,62}")
# Assumed, for a replica's memory: Python with torch and the cache of prompts, the weights in fp32
# with a second copy of the embeddings, and the tokens that a request holds.
_PROCESS_BYTES = 700 * 10**6
_PARAMETER_BYTES = 5
_TYPICAL_TOKENS = 512
# Likewise, with its cache of prompts. Its slots' caches are whole from the start, in 16 bits.
_LLAMACPP_BYTES = 500 * 10**6


class ServeRunner:
    def __init__(
        self,
        registry: Registry,
        gateway: Gateway,
        deployments: Deployments,
        providers: Providers,
        outside: OutsideEngines,
    ) -> None:
        self._registry, self._gateway, self._outside = registry, gateway, outside
        self._deployments, self._providers = deployments, providers

    def admit(self, tenant: str, spec: ServeSpec, job_id: str | None = None) -> ServeSpec:
        model = self._resolve(tenant, "model", spec.model)
        adapters = {
            name: self._resolve(tenant, f"adapters.{name}", reference)
            for name, reference in spec.adapters.items()
        }
        _check_bases(model, adapters)
        spec = spec.model_copy(
            update={
                "name": spec.name or model.reference.partition("@")[0],
                "model": model.reference,
                "adapters": {name: adapter.reference for name, adapter in adapters.items()},
            }
        )
        self._check_names(tenant, spec, job_id)
        if not spec.engine.is_builtin:
            spec = self._outside.admit(tenant, spec, {spec.name: model, **adapters})
        elif spec.gpus and spec.gpus > 1:
            raise InvalidInput(
                "gpus: the builtin engine uses one GPU at most. Add replicas, or `engine: vllm`."
            )
        elif model.files:
            require_models()
        memory = spec.memory or _replica_bytes(spec, model)
        if running := self._deployments.by_job().get(job_id or ""):
            former = self._registry.model(tenant, running.spec.model)
            _check_same_use(spec.name, former, model)
            if memory and model.parameters > former.parameters:
                memory = max(memory, _replica_bytes(spec, model) or 0)
        return spec.model_copy(update={"memory": memory})

    async def run(self, assignment: Assignment[ServeSpec]) -> str:
        if deployment := self._deployments.by_job().get(assignment.job_id):
            engine: Engine = (
                BuiltinEngine(assignment, self._providers)
                if assignment.spec.engine.is_builtin
                else OutsideEngine(self._outside, assignment)
            )
            with deployment.pool.joined() as replica:
                await ReplicaController(
                    assignment, deployment, replica, self._registry, engine
                ).serve()
        return ""

    def _resolve(self, tenant: str, field: str, reference: str) -> ResolvedModel:
        try:
            return self._registry.model(tenant, reference)
        except NotFound as error:
            raise NotFound(f"{field}: {error}", error.reason) from None

    def _check_names(self, tenant: str, spec: ServeSpec, job_id: str | None) -> None:
        if not _NAME.fullmatch(spec.name):
            raise InvalidInput(
                f"name: clients cannot call {spec.name!r}. "
                "Use up to 63 letters, digits, '.', '_' and '-'."
            )
        if spec.name in spec.adapters:
            raise InvalidInput(f"adapters: {spec.name} is already the name of the job's own model.")
        self._gateway.require_free(
            tenant, spec.models_by_name, lambda its: bool(job_id) and its.job_id == job_id
        )


def _check_bases(model: ResolvedModel, adapters: dict[str, ResolvedModel]) -> None:
    for name, adapter in adapters.items():
        if model.remote or model.task == "embedding":
            raise InvalidInput(f"adapters: {model.reference} takes none. Serve each by itself.")
        if adapter.base_reference != model.base_reference:
            raise InvalidInput(
                f"adapters.{name}: {adapter.reference} is not an adapter of "
                f"{model.base_reference}. Give it a serving job of its own."
            )


def _check_same_use(name: str, former: ResolvedModel, model: ResolvedModel) -> None:
    if (former.task == "embedding") != (model.task == "embedding"):
        raise InvalidInput(
            f"model: {model.reference} is for {model.task}, and the callers of {name} expect "
            f"{former.task}. Serve it under another name."
        )


def _replica_bytes(spec: ServeSpec, model: ResolvedModel) -> int | None:
    """None where the engine's needs are not known, or lie on its devices."""
    if model.remote:
        return 10**6
    # In fp32, a token's keys and values take about 4·√parameters bytes: 46 kB at 135M.
    token_bytes = 4 * math.isqrt(model.parameters) * spec.concurrency
    if spec.engine.is_builtin:
        return _PROCESS_BYTES + _PARAMETER_BYTES * model.parameters + token_bytes * _TYPICAL_TOKENS
    if spec.engine.name == "llamacpp":
        parameter_bytes = 1 if (spec.engine.quantize or "").startswith("q") else 2
        cached = token_bytes // 2 * (context_tokens(spec, model) or 0)
        return _LLAMACPP_BYTES + parameter_bytes * model.parameters + cached
    return None
