"""How each kind of engine is started, and how its requests differ."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from myriad.errors import InvalidInput
from myriad.files.model_folders import ADAPTER_CONFIG
from myriad.specs.real_jobs import ServeSpec
from myriad_kernel.drivers.tasks.service import Place
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import ModelFiles, ResolvedModel
from myriad_modelbuilder.models.serving.engines import Models
from myriad_modelbuilder.models.serving.outside.calls import EngineServer
from myriad_modelbuilder.models.serving.provider_requests import ANY_OBJECT
from myriad_modelbuilder.models.serving.requests import ChatRequest

Command = tuple[Sequence[str], Mapping[str, str]]
_SOCKET = "$MYRIAD_ENGINE_SOCKET"
# For where there is no sandbox to keep an engine off the network.
_NO_CALLS_HOME = dict.fromkeys(
    ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK", "VLLM_NO_USAGE_STATS"), "1"
)
# llama.cpp sets aside the whole cache of each of its slots as it starts.
_LLAMACPP_CONTEXT_TOKENS = 4096
# Its seeds have 32 bits, and the highest means none.
_LLAMACPP_SEEDS = 2**32 - 1
# Its own names for what the gateway sets. They would override that, and spoil the count of tokens.
_LLAMACPP_OWN_FIELDS = {"n_cmpl": "n", "n_predict": "max_tokens", "lora": "model"}
_VLLM_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_VLLM_LORAS_IN_BATCH = 8


class Hardware(NamedTuple):
    pool: str
    accelerators: int
    machines: int


# vLLM's options for a model's config on that hardware, for so many requests at once and with
# that share of each device. Slow.
VllmPlanner = Callable[[Mapping[str, Any], Hardware, int, float], Sequence[str]]


def context_tokens(spec: ServeSpec, model: ResolvedModel) -> int | None:
    usual = _LLAMACPP_CONTEXT_TOKENS if spec.engine.name == "llamacpp" else None
    limits = model.context_tokens, spec.engine.context_tokens or usual
    return min(filter(None, limits), default=None)


@dataclass(frozen=True)
class Flavor:
    """A tenant's own command. It is told in variables what to serve."""

    health_path: ClassVar[str] = "/v1/models"

    registry: Registry
    tenant: str
    spec: ServeSpec
    models: Models

    @property
    def model(self) -> ResolvedModel:
        return self.models[self.spec.name]

    @property
    def base_folder(self) -> Path:
        return _files(self.model).base

    @property
    def adapters(self) -> dict[str, ResolvedModel]:
        """By name."""
        return {name: it for name, it in self.models.items() if it.reference != it.base_reference}

    def check(self) -> None:
        """Refuse what this engine cannot serve."""

    async def prepare(self) -> None:
        """Make the files that it needs."""

    async def command(self, place: Place, hardware: Hardware) -> Command:
        folders = {name: await place.show(_adapter(it)) for name, it in self.adapters.items()}
        variables = {
            "MYRIAD_MODEL": await place.show(self.base_folder),
            "MYRIAD_MODEL_NAME": self.base_name,
            "MYRIAD_ADAPTERS": json.dumps(folders),
            "MYRIAD_CONCURRENCY": str(self.spec.concurrency),
            "MYRIAD_CONTEXT_TOKENS": str(context_tokens(self.spec, self.model) or ""),
        }
        return self.spec.engine.command, _NO_CALLS_HOME | variables

    @property
    def base_name(self) -> str:
        """Where the job's own name is an adapter's, a version's is one that no name can be."""
        return self.model.base_reference if self.spec.name in self.adapters else self.spec.name

    async def as_started(self, server: EngineServer) -> Self:
        """With what the running engine says of itself."""
        return self

    def name_for(self, name: str) -> str:
        """What the engine knows it as."""
        return name if name in self.adapters else self.base_name

    def request_for(self, name: str, request: ChatRequest) -> ChatRequest:
        return request


@dataclass(frozen=True)
class LlamaCpp(Flavor):
    """As of build 9222. It serves a GGUF file that the registry makes."""

    health_path = "/health"

    takes_tools: bool = True

    @property
    def adapters(self) -> dict[str, ResolvedModel]:
        """A lone one is merged in, which is faster."""
        return super().adapters if self.spec.adapters else {}

    def check(self) -> None:
        self.registry.exports.check_gguf(self.tenant, self._whole, self.spec.engine.quantize)

    async def prepare(self) -> None:
        await self._files()

    async def command(self, place: Place, hardware: Hardware) -> Command:
        whole, *adapters = [await place.show(file) for file in await self._files()]
        slots, tokens = self.spec.concurrency, context_tokens(self.spec, self.model) or 0
        options = [
            ("--model", whole, "--alias", self.base_name),
            ("--host", _SOCKET, "--offline", "--no-webui", "--no-slots"),
            ("--parallel", slots, "--ctx-size", slots * tokens, "--no-kv-unified"),
            ("--threads", "$MYRIAD_CORES", "--cache-ram", 256),
            # Its own defaults would cut the distribution in ways that no request asked for.
            ("--temp", 1, "--top-k", 0, "--top-p", 1, "--min-p", 0),
            # Or it would continue a last message that is the assistant's.
            ("--no-prefill-assistant",),
            ("--device", "none") * (not hardware.accelerators),
            ("--lora", ",".join(adapters), "--lora-init-without-apply") * bool(adapters),
            self.spec.engine.args,
        ]
        return _words("llama-server", options), {"LLAMA_API_KEY": place.key}

    async def as_started(self, server: EngineServer) -> Self:
        match await server.get("/props"):
            case {"chat_template_caps": {"supports_tools": False}}:
                return replace(self, takes_tools=False)
        return self

    def request_for(self, name: str, request: ChatRequest) -> ChatRequest:
        if problem := self._problem_with(request):
            raise InvalidInput(problem, "UNSUPPORTED_PARAMETER")
        if request.json_schema == ANY_OBJECT:  # It does not enforce `json_object`.
            request = replace(request, json_schema=ANY_OBJECT | {"additionalProperties": True})
        if request.seed is not None:
            request = replace(request, seed=request.seed % _LLAMACPP_SEEDS)
        if request.top_logprobs == 0:  # It would give none at all.
            request = replace(request, top_logprobs=1)
        extra = dict(request.extra_body)
        if "repetition_penalty" in extra:
            # Of its own accord it would look only 64 tokens back.
            extra |= {"repeat_penalty": extra.pop("repetition_penalty"), "repeat_last_n": -1}
        elif request.frequency_penalty or request.presence_penalty:
            extra["repeat_last_n"] = -1
        if versions := self._adapter_versions:
            own = self.models[name].reference
            place = versions.index(own) if own in versions else 0
            extra["lora"] = [{"id": place, "scale": float(own in versions)}]
        return replace(request, extra_body=extra)

    def _problem_with(self, request: ChatRequest) -> str:
        """With what it would silently pass over, or answer wrongly."""
        if request.tools and request.tool_choice != "none" and not self.takes_tools:
            return (
                "tools: this model's chat template has no place for them, so llama.cpp cannot "
                "offer them. The builtin engine can."
            )
        if request.extra_body.get("min_tokens"):
            return "min_tokens: llama.cpp has no such option."
        if given := min(_LLAMACPP_OWN_FIELDS.keys() & request.extra_body.keys(), default=""):
            return f"{given}: use `{_LLAMACPP_OWN_FIELDS[given]}`."
        return ""

    @property
    def _whole(self) -> str:
        return self.model.base_reference if self.adapters else self.model.reference

    @property
    def _adapter_versions(self) -> list[str]:
        return sorted({model.reference for model in self.adapters.values()})

    async def _files(self) -> list[Path]:
        exports, tenant = self.registry.exports, self.tenant
        files = [await exports.gguf(tenant, self._whole, self.spec.engine.quantize)]
        files += [await exports.gguf_adapter(tenant, each) for each in self._adapter_versions]
        return [self.registry.file(tenant, file.digest) for file in files]


@dataclass(frozen=True)
class Vllm(Flavor):
    """As of 0.36."""

    health_path = "/health"

    planner: VllmPlanner

    def check(self) -> None:
        self._lora_rank()

    async def command(self, place: Place, hardware: Hardware) -> Command:
        spec, engine, base = self.spec, self.spec.engine, self.base_folder
        config = json.loads(await asyncio.to_thread((base / "config.json").read_bytes))
        load = spec.concurrency, min(spec.gpus or 1, 1)
        longest = engine.context_tokens and context_tokens(spec, self.model)
        options = [
            ("serve", await place.show(base), "--served-model-name", self.base_name),
            ("--uds", _SOCKET, "--disable-uvicorn-access-log", "--load-format", "safetensors"),
            await asyncio.to_thread(self.planner, config, hardware, *load),
            ("--max-model-len", longest or "auto"),
            # The model's own settings would stand in for the defaults of OpenAI's API.
            ("--generation-config", "vllm"),
            ("--runner", "pooling") * (self.model.task == "embedding"),
            ("--enable-auto-tool-choice", "--tool-call-parser", engine.tool_parser)
            * bool(engine.tool_parser),
            await self._lora_options(place),
            self._gang_options(place),
            engine.args,
        ]
        # Without its address, it would look for that by way of a public DNS server.
        variables = {"VLLM_API_KEY": place.key, "VLLM_HOST_IP": place.gang.addresses[place.rank]}
        # FlashInfer fetches the kernels that it lacks. With nowhere to look, vLLM does without.
        variables["FLASHINFER_CUBINS_REPOSITORY"] = "file:///nonexistent"
        return _words("vllm", options), _NO_CALLS_HOME | variables

    async def _lora_options(self, place: Place) -> Sequence[object]:
        if not (adapters := self.adapters):
            return ()
        modules = [f"{name}={await place.show(_adapter(it))}" for name, it in adapters.items()]
        return (
            *("--lora-modules", *modules, "--enable-lora", "--max-lora-rank", self._lora_rank()),
            *("--max-loras", min(len(modules), _VLLM_LORAS_IN_BATCH)),
            *("--max-cpu-loras", len(modules)),
        )

    def _gang_options(self, place: Place) -> Sequence[object]:
        if (machines := len(place.gang.programs)) == 1:
            return ()
        return (
            *("--nnodes", machines, "--node-rank", place.rank),
            *("--master-addr", place.gang.addresses[0], "--master-port", place.gang.port),
            *["--headless"] * bool(place.rank),
        )

    def _lora_rank(self) -> int:
        configs = [(_adapter(it) / ADAPTER_CONFIG).read_bytes() for it in self.adapters.values()]
        stated = [json.loads(config).get("r") for config in configs]
        most = max((rank if isinstance(rank, int) else math.inf for rank in stated), default=1)
        if not (fitting := next((rank for rank in _VLLM_LORA_RANKS if rank >= most), None)):
            raise InvalidInput(f"adapters: vLLM takes ranks of up to {_VLLM_LORA_RANKS[-1]}.")
        return fitting


def _files(model: ResolvedModel) -> ModelFiles:
    assert model.files
    return model.files


def _adapter(model: ResolvedModel) -> Path:
    adapter = _files(model).adapter
    assert adapter
    return adapter


def _words(program: str, options: Sequence[Sequence[object]]) -> list[str]:
    return [program, *(str(word) for option in options for word in option)]
