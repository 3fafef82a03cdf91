"""From a job's spec to all that planning needs of it."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self, TypeVar

from myriad.errors import InvalidInput, suggest
from myriad.resources import PoolCorrections
from myriad.specs.jobs import (
    BaseJobSpec,
    ModelJobSpec,
    ModelSource,
    Prefill,
    SimulatedFinetuneSpec,
    SimulatedServeSpec,
    TrainingSpec,
)
from myriad.specs.jobs import Layout as Pins
from myriad.specs.real_jobs import FinetuneSpec
from myriad.specs.tuning import TuningNeeds
from myriad_hwsim.inference import ServingLoad
from myriad_hwsim.inference.engines import ENGINES, engine_key
from myriad_hwsim.inference.rules import context_problem
from myriad_hwsim.models import ModelShape, builtin_config, builtin_names, read_shape
from myriad_hwsim.training import TrainingRun, frameworks

AnyJobSpec = TypeVar("AnyJobSpec", bound=BaseJobSpec)


@dataclass(frozen=True)
class ServingTask(ServingLoad):
    """A load, with what the job asks of its layout besides the pins."""

    attention_dp: int | None = None
    disaggregated: bool = False
    prefill: Prefill | None = None


@dataclass(frozen=True, kw_only=True)
class TuningTask(TrainingRun):
    """A real fine-tune, with what its processes need."""

    on_cpu: TuningNeeds
    on_gpu: TuningNeeds

    def needs(self, on_gpu: bool) -> TuningNeeds:
        return self.on_gpu if on_gpu else self.on_cpu


@dataclass(frozen=True)
class Workload:
    """Jobs with equal workloads have the same plans, whatever their names, owners and lengths."""

    task: TrainingRun | ServingTask
    chips: int
    pins: Pins
    segment: int | None = None
    requires: str | None = None
    # What real jobs have shown of the pools, as far as its tenant may go by that.
    corrections: tuple[PoolCorrections, ...] = ()
    # Whether micro-batches must add up to the very batch. Otherwise a launch may round it up.
    exact_batch: bool = False

    @classmethod
    def of(cls, spec: ModelJobSpec, corrections: tuple[PoolCorrections, ...] = ()) -> Self:
        return cls(task_of(spec), spec.chips, spec.layout, spec.segment, spec.requires, corrections)


def workload_of(spec: BaseJobSpec, corrections: tuple[PoolCorrections, ...]) -> Workload | None:
    """None for a job whose speed is not predicted."""
    if isinstance(spec, ModelJobSpec):
        return Workload.of(spec, corrections)
    if not (isinstance(spec, FinetuneSpec) and (work := spec.workload)):
        return None
    task = TuningTask(
        _shape_of(work.model),
        work.row_tokens,
        work.batch_rows,
        method=spec.method,
        lora_rank=spec.lora_rank,
        framework="pytorch",
        packed=False,
        scored_share=work.answer_share,
        on_cpu=work.on_cpu,
        on_gpu=work.on_gpu,
    )
    return Workload(task, spec.chips, spec.layout, spec.segment, spec.requires, corrections)


def resolve_model(spec: AnyJobSpec) -> AnyJobSpec:
    """The spec with its model's config embedded. `InvalidInput` names a field that is wrong."""
    if not isinstance(spec, ModelJobSpec):
        return spec
    _shape_of(spec.model)
    _check_framework(spec)
    if isinstance(task := task_of(spec), ServingTask) and (problem := context_problem(task)):
        raise InvalidInput(
            f"{problem}. Shorten them, or give a config whose rope_scaling stretches it."
        )
    if spec.model.config is not None:
        return spec
    config = json.loads(_builtin_text(spec.model.name))
    return spec.model_copy(update={"model": ModelSource(name=spec.model.name, config=config)})


def length_s(spec: BaseJobSpec, step_s: float) -> float | None:
    """None for a job whose spec gives it no end."""
    if isinstance(spec, TrainingSpec):
        return spec.total_steps * step_s
    if isinstance(spec, FinetuneSpec) and spec.workload:
        return spec.workload.steps * step_s
    return getattr(spec, "duration", None)


def task_of(spec: ModelJobSpec) -> TrainingRun | ServingTask:
    shape = _shape_of(spec.model)
    if isinstance(spec, SimulatedServeSpec):
        return _serving_task(spec, shape)
    assert isinstance(spec, TrainingSpec)
    method: dict[str, Any] = {}
    if isinstance(spec, SimulatedFinetuneSpec):
        method = {"method": spec.method, "lora_rank": spec.lora_rank}
    return TrainingRun(
        shape, spec.seq_len, spec.global_batch, spec.precision, framework=spec.framework, **method
    )


def _serving_task(spec: SimulatedServeSpec, shape: ModelShape) -> ServingTask:
    task = ServingTask(
        shape,
        spec.input_tokens,
        spec.output_tokens,
        spec.concurrency,
        spec.precision,
        spec.framework,
        spec.kv_precision,
        prefix_reuse=spec.prefix_reuse,
        attention_dp=spec.attention_dp,
        disaggregated=spec.is_split,
        prefill=spec.prefill,
    )
    if drafts := spec.speculative:
        return replace(task, draft_tokens=drafts.tokens, acceptance=drafts.acceptance)
    return task


def _check_framework(spec: ModelJobSpec) -> None:
    if spec.framework is None:
        return
    name, kind, known = spec.framework, "training framework", frameworks()
    if isinstance(spec, SimulatedServeSpec):
        name, kind, known = engine_key(name), "serving engine", list(ENGINES)
    if name not in known:
        raise InvalidInput(f"framework: unknown {kind} {spec.framework!r}. {suggest(name, known)}")


def _shape_of(model: ModelSource) -> ModelShape:
    if model.config is None:
        return _read_shape(_builtin_text(model.name), model.name)
    return _read_shape(json.dumps(model.config, default=str), model.name)


@lru_cache(maxsize=256)
def _builtin_text(name: str) -> str:
    if name.lower() not in (names := builtin_names()):
        raise InvalidInput(
            f"model: unknown model {name[:100]!r}. {suggest(name, names)}", "UNKNOWN_MODEL"
        )
    return json.dumps(builtin_config(name))


@lru_cache(maxsize=256)
def _read_shape(config_text: str, name: str) -> ModelShape:
    try:
        return read_shape(json.loads(config_text), name)
    except InvalidInput as error:
        raise InvalidInput(f"model: {error}", error.reason) from None
