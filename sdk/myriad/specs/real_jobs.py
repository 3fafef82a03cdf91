"""The kinds of job that do real work: in a real pool, or on the host beside simulated chips."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from myriad.errors import InvalidInput
from myriad.specs.jobs import (
    BaseJobSpec,
    Layout,
    LoraRank,
    RangedJobSpec,
    Replicas,
    SequenceLength,
    TrainingSpec,
    TuningMethod,
)
from myriad.specs.programs import MOST_VARIABLES, Argument, EngineSpec, ProgramSpec, VariableName
from myriad.specs.programs import Reference as Reference
from myriad.specs.scaling import Autoscale, LatencyTarget
from myriad.specs.tuning import TuningWorkload
from myriad.validation import (
    AnyCase,
    Count,
    Memory,
    Name,
    Seconds,
    Spec,
    Whole,
    field_error,
)

PREVIEW_TAG = "dry-run-"
Adapters = Annotated[dict[Name, Reference], Field(max_length=256)]
REFERENCE_FIELDS = ("model", "data", "eval_data", "adapters", "files")
Cpus = Annotated[float, Field(ge=0.01, le=4096)]
MOST_FILES_IN_FOLDER = 100_000
MOST_JOBS_IN_SWEEP = 1_000
_SpecT = TypeVar("_SpecT", bound=BaseJobSpec)


def _one_image(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9/][A-Za-z0-9_.:/@#+=-]{0,1023}", name):
        raise ValueError("should be an image's name or its whole path, with no spaces")
    return name


def _job_id(text: str) -> str:
    if not (found := re.fullmatch(r"(?:job-)?([0-9]{1,17})", text.strip().lower())):
        raise ValueError("should be a job's id, such as job-12")
    return f"job-{int(found[1])}"


def _values(given: Any) -> Any:
    values = given if isinstance(given, list | tuple) else [given]
    if given is None or not values:
        raise ValueError("has no values. List them, as in [1, 2, 3]")
    if len(values) > MOST_JOBS_IN_SWEEP:
        raise ValueError(
            f"has {len(values):,} values, and the limit is {MOST_JOBS_IN_SWEEP:,} jobs"
        )
    return values


_Values = Annotated[tuple[Argument, ...], BeforeValidator(_values)]
_JobId = Annotated[str, AfterValidator(_job_id)]


class RealJobSpec(BaseJobSpec):
    """`cpus`, `memory` and `gpus` are what each worker reserves. The server fills in the gaps."""

    chips: Count = 1
    """How many it holds. In a real pool these are devices, or cores."""
    cpus: Cpus = 0.5
    """The cores that each worker reserves."""
    memory: Memory | None = None
    """What each worker reserves. By default a model's estimate, or 1 GB."""
    gpus: Annotated[float, Field(ge=0, le=64)] | None = None
    """A share of one device or, beside simulated chips, the host's GPUs to use."""

    @model_validator(mode="after")
    def _check_gpus(self) -> Self:
        if self.gpus and self.gpus > 1 and not self.gpus.is_integer():
            raise field_error("gpus", "give a share of one GPU, or a whole number of them")
        return self


class FinetuneSpec(RealJobSpec, RangedJobSpec):
    """Tunes a model on a data set, and registers the result as a new version of `output`."""

    kind: Literal["finetune"] = "finetune"
    simulate: Literal[False] = False
    cpus: Cpus = 1.0
    """In a simulated pool, the cores reserved, and so the threads."""
    model: Reference
    """A chat model: a registered name, a folder or a hub id."""
    data: Reference
    """A registered data set, or a file."""
    eval_data: Reference | None = None
    """Rows to evaluate on. Without it, a tenth of `data` is held out."""
    output: Name | None = None
    """The name to register the result under. By default the job's, or `MODEL-tuned`."""
    method: TuningMethod = "lora"
    """`lora` adapts the linear layers, with an alpha of 32. `full` changes all weights."""
    lora_rank: LoraRank = 16
    """An adapter that is tuned further keeps its own."""
    objective: Annotated[Literal["sft", "dpo"], AnyCase] | None = None
    """By default `dpo` for rows with a rejected answer, and otherwise `sft`."""
    dpo_beta: Annotated[float, Field(gt=0, le=100)] = 0.1
    """The higher, the closer DPO stays to the first model."""
    layout: Layout = Field(default_factory=Layout)
    """Only `sharding` may be given: `none` for DDP, or `fsdp`."""
    epochs: Annotated[float, Field(gt=0, le=1000)] | None = None
    """By default 2, or up to 8 where that is needed to reach 60 steps."""
    steps: Count | None = None
    """Instead of `epochs`."""
    global_batch: Annotated[Count, Field(le=65_536)] = 8
    """Rows in a step, over all chips. It does not affect memory."""
    seq_len: SequenceLength | None = None
    """The most tokens of a row. By default, enough for the rows, from 1,024 to 4,096."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """The peak. By default 0.001 for `lora` and 0.0001 for `full`; with DPO, 0.0002 and 0.00001."""
    checkpoint_steps: Count | None = None
    """Without it, a checkpoint is written about every 30 s."""
    seed: Whole = 0
    """It decides the rows' order, dropout and an adapter's first weights."""
    resume_from: _JobId | None = None
    """An ended fine-tune with the same settings, whose checkpoint this goes on from."""
    workload: TuningWorkload | None = Field(default=None, repr=False)
    """Internal. The server fills it in, for a job that goes to a real pool."""

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        for name, value in self.layout.model_dump(exclude_none=True).items():
            if name == "sharding" and value not in ("none", "fsdp"):
                raise field_error("layout", "a real fine-tune's sharding is none, for DDP, or fsdp")
            if name == "dp" and (value != self.chips or self.has_range):
                raise field_error("layout", "a real fine-tune's dp is its chips. Leave it out")
            if name not in ("sharding", "dp"):
                problem = f"only a simulated fine-tune has {name}. Add `simulate: true`"
                raise field_error("layout", problem)
        return self

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.steps and self.epochs:
            raise field_error("steps", "give either steps or epochs, not both")
        return self


class ServedModels(Spec):
    """All that a serving job answers with."""

    model: Reference
    adapters: Adapters = Field(default_factory=dict)

    def __str__(self) -> str:
        return ", ".join([self.model, *(f"{ref} as {name}" for name, ref in self.adapters.items())])


class ServeSpec(RealJobSpec):
    """Answers at the gateway as `name`, and as each of its `adapters`, until it is cancelled."""

    kind: Literal["serve"] = "serve"
    simulate: Literal[False] = False
    model: Reference
    """A registered name, a folder or a hub id. Clients call it by the job's `name`."""
    adapters: Adapters = Field(default_factory=dict)
    """Further names, each for a LoRA adapter on the same base."""
    replicas: Replicas = 1
    """Each has its own `chips` and process."""
    concurrency: Annotated[Count, Field(le=1024)] = 16
    """Requests that one replica runs at once."""
    max_queue: Annotated[Whole, Field(le=100_000)] = 64
    """Requests that may wait beyond those."""
    autoscale: Autoscale | None = None
    """Lets the number of replicas follow the load."""
    target: LatencyTarget = Field(default_factory=LatencyTarget)
    """The latency that autoscaling holds."""
    engine: EngineSpec = Field(default_factory=EngineSpec)
    """What runs each replica. Its name alone will do."""

    @property
    def gangs(self) -> int:
        return max(self.autoscale.clamp(self.replicas), 1) if self.autoscale else self.replicas

    @property
    def serves(self) -> ServedModels:
        return ServedModels.model_construct(model=self.model, adapters=self.adapters)

    @property
    def models_by_name(self) -> dict[str, str]:
        return {self.name: self.model, **self.adapters}


class CommandSpec(ProgramSpec, RealJobSpec):
    """Runs a program once on each tray. Text is run by `sh -c`, and a list as it stands."""

    kind: Literal["command"] = "command"
    command: Annotated[tuple[Argument, ...], Field(min_length=1, max_length=4096)]
    """Text is run by `sh -c`, and a list as it stands."""
    gpu_memory: Memory | None = None
    """In a real pool, it shares a device and takes this much of it."""
    image: Annotated[str, AfterValidator(_one_image)] | None = None
    """A container to run in, in a Slurm pool that has `containers`."""
    sweep: Annotated[dict[VariableName, _Values], Field(max_length=32)] = Field(
        default_factory=dict
    )
    """Makes a job for each combination of these variables' values."""
    max_parallel: Count | None = None
    """How many of a sweep's jobs may run at once. By default, all."""
    retries: Annotated[Whole, Field(le=100)] = 0
    """Further runs, in the same folder, after the program itself fails."""
    resume_from: _JobId | None = None
    """It begins with a copy of this job's folder, under the new `files`."""
    requeue: bool = True
    """With `false`, an interrupted or preempted job fails instead of running again."""
    step_timeout: Seconds | None = None
    """Restarts it after so long with no step, or with 0 never. By default, only when idle."""
    grace: Seconds = 30.0
    """From SIGTERM to SIGKILL. The cluster's `max_grace` caps it."""

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        if self.image and (self.setup or self.requirements):
            raise field_error("image", "brings its own software. Leave out setup and requirements")
        if both := self.sweep.keys() & {*self.env, *self.secrets}:
            raise field_error("sweep", f"{min(both)} is in env or secrets too. Keep one")
        if len(self.env) + len(self.sweep) > MOST_VARIABLES:
            raise field_error("sweep", f"with env, it has more than {MOST_VARIABLES} variables")
        if (jobs := math.prod(map(len, self.sweep.values()))) > MOST_JOBS_IN_SWEEP:
            made = f"{jobs:,}" if jobs <= 10**9 else "over a billion"
            raise field_error(
                "sweep", f"makes {made} jobs, and the limit is {MOST_JOBS_IN_SWEEP:,}. Split it"
            )
        return self


class RealTrainSpec(CommandSpec, TrainingSpec):
    """`kind: train` with a `command`: planned as training is, and run as a command is."""

    kind: Literal["train"] = "train"  # type: ignore[assignment]
    chips: Count = Field()
    """How many it holds, or a range."""

    @model_validator(mode="after")
    def _check_one_layout(self) -> Self:
        if self.elastic:
            raise field_error("elastic", "only a simulated job has this. Leave it out")
        if len(self.pools) > 1:
            raise field_error("pools", "a program is given one layout, so it runs in one pool")
        return self


def is_sweep(spec: BaseJobSpec) -> bool:
    return isinstance(spec, CommandSpec) and bool(spec.sweep)


def combinations_in(spec: BaseJobSpec) -> list[dict[str, str]]:
    """The variables of each job that a spec makes, with the last changing fastest."""
    sweep = spec.sweep if isinstance(spec, CommandSpec) else {}
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]


def with_variables(spec: _SpecT, variables: Mapping[str, str]) -> _SpecT:
    """One of a sweep's jobs."""
    if isinstance(spec, CommandSpec) and spec.sweep:
        return spec.model_copy(update={"sweep": {}, "env": {**spec.env, **variables}})
    return spec


def reference_fields(spec: Spec) -> dict[str, Any]:
    """A `train` job's model is no reference, but only a shape to plan for."""
    given = ((name, value) for name, value in spec if name in REFERENCE_FIELDS and value)
    return {name: value for name, value in given if not isinstance(value, Spec)}


def references_in(spec: Spec) -> Iterator[str]:
    """The models, data sets and files that a real job names."""
    for value in reference_fields(spec).values():
        yield from value.values() if isinstance(value, dict) else [value]
    for mount in spec.mounts if isinstance(spec, ProgramSpec) else ():
        yield from filter(None, [mount.dataset, mount.model])
    if isinstance(spec, ServeSpec):
        yield from references_in(spec.engine)


def is_preview(reference: str) -> bool:
    """Whether a reference stands for content that was only checked, and has no version."""
    return reference.partition("@")[2].startswith(PREVIEW_TAG)


def refuse_previews(spec: Spec) -> None:
    """For a job that is to be stored, which would outlive them."""
    references = references_in(spec) if isinstance(spec, RealJobSpec) else ()
    if reference := next(filter(is_preview, references), None):
        raise InvalidInput(
            f"{reference[:100]} is only for a dry run. Give its path, or register it first.",
            "DRY_RUN_ONLY",
        )
