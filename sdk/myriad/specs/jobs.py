"""What all jobs have in common, and the simulated kinds."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from myriad.errors import InvalidInput
from myriad.specs.scaling import Autoscale, LatencyTarget, RequestRate, Share
from myriad.urls import check_url
from myriad.validation import (
    AnyCase,
    Count,
    Duration,
    EndDate,
    Label,
    LargeCount,
    Name,
    PlainData,
    Spec,
    field_error,
    optional_unit,
    validate,
)

MAX_POOLS = 64
# What viewers get in place of a value that may be a key.
HIDDEN = "(hidden)"
# Slurm writes a duration as 1-12:00:00, so it takes a year to make a date.
_LOOKS_LIKE_DATE = re.compile(r"\s*(\d{4}[-/]\d|\d\d?[-/.]\d\d?[-/.]\d\d)")

Precision = Literal["bf16", "fp16", "fp8", "fp4"]
Sharding = Literal["none", "zero1", "zero2", "fsdp"]
Recompute = Literal["none", "selective", "full"]
Priority = Annotated[int, Field(ge=-1_000_000_000, le=1_000_000_000)]
TuningMethod = Annotated[Literal["lora", "full"], AnyCase]
LoraRank = Annotated[Count, Field(le=4096)]
Replicas = Annotated[Count, Field(le=1024)]


def _binary_k(given: object) -> object:
    """Of sequences and batches, `8k` is 8,192 to everyone. `200k` is still 200,000."""
    found = re.fullmatch(r"\s*(\d{1,4})\s*k\s*", given.lower()) if isinstance(given, str) else None
    return int(found[1]) * 1024 if found and int(found[1]).bit_count() == 1 else given


def _not_tokens(given: object) -> object:
    """Papers give a batch as `4M`, which as sequences would be thousands of times too large."""
    if isinstance(given, str) and re.search(r"(\d\s?m|million|tokens?)$", given.strip().lower()):
        raise ValueError("counts sequences, not tokens. 4M tokens are 512 sequences of 8,192")
    return given


_TOKENS = optional_unit("tokens?")
SequenceLength = Annotated[Count, BeforeValidator(_binary_k), _TOKENS]
_Sequences = Annotated[Count, BeforeValidator(_binary_k), BeforeValidator(_not_tokens)]


def _job_or_sweep(text: str) -> str:
    if not (found := re.fullmatch(r"(?:(job|sweep)-)?([0-9]{1,17})", text.strip().lower())):
        raise ValueError("should be the id of a job or a sweep, such as job-12 or sweep-12")
    return f"{found[1] or 'job'}-{int(found[2])}"


def _webhook(url: str) -> str:
    if url != HIDDEN:
        check_url(url, "A secret may stand after the host, as ${NAME}")
    return url


_Predecessors = Annotated[
    tuple[Annotated[str, AfterValidator(_job_or_sweep)], ...],
    Field(max_length=1000),
    BeforeValidator(lambda given: (given,) if isinstance(given, str | int) else given),
]


class ModelSource(Spec):
    """A model's name and its Hugging Face config. The server supplies a built-in's config."""

    name: Annotated[Label, Field(min_length=1)]
    """What it is called in plans."""
    config: PlainData | None = Field(default=None, repr=False)
    """The content of its `config.json`, which the client reads."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class Layout(Spec):
    """How a model is split over chips. In a job's spec, the planner chooses what is left out."""

    tp: Count | None = None
    """Tensor parallelism: the chips that share each matrix."""
    pp: Count | None = None
    """Pipeline stages. It need not divide the layers."""
    dp: Count | None = None
    """Data-parallel replicas. It need not divide the batch."""
    cp: Count | None = None
    """Context parallelism: the chips that share each sequence."""
    ep: Count | None = None
    """Groups within a stage that each hold some of the experts."""
    vp: Count | None = None
    """Interleaved chunks of layers in each stage."""
    micro_batch: Count | None = None
    """Sequences in one pass through a replica."""
    sharding: Annotated[Sharding, AnyCase] | None = None
    """What the replicas divide: nothing, the optimizer, also gradients, or also weights."""
    recompute: Annotated[Recompute, AnyCase] | None = None
    """Which activations are computed again to save memory."""


class _ChipRange(Spec):
    min: Count
    max: Count


class BaseJobSpec(Spec):
    """The fields that every kind of job has."""

    name: Label = ""
    """A label. By default, the job's id."""
    tenant: Name | None = None
    """By default the token's. Only admins name another."""
    chips: Count
    """How many it holds. For `serve`, those of one replica."""
    pool: Name | None = None
    """Where it runs. By default, the best single pool."""
    pools: Annotated[tuple[Name, ...], Field(max_length=MAX_POOLS)] = ()
    """Instead of `pool`: it takes some chips from each."""
    segment: Count | None = None
    """Keeps each group of this many chips in one domain. It must divide `chips`."""
    priority: Priority = 0
    """Higher goes first, and may preempt lower."""
    preemptible: bool = True
    """Only preemptible jobs borrow beyond their tenant's quota."""
    time_limit: Duration | None = None
    """The running time of each attempt, after which the job fails."""
    requires: Annotated[Name, AnyCase] | None = None
    """A software stack, such as `cuda` or `cpu`."""
    after: _Predecessors = ()
    """Jobs and sweeps that must succeed first."""
    webhook: Annotated[str, Field(max_length=2048), AfterValidator(_webhook)] | None = None
    """A URL that is told of the job's end."""

    @property
    def named_pools(self) -> tuple[str, ...]:
        """The pools that the job must span; empty when any single pool will do."""
        return (self.pool,) if self.pool else self.pools

    @property
    def gangs(self) -> int:
        """How many sets of `chips` chips the job holds."""
        return 1

    @property
    def has_range(self) -> bool:
        """Whether the scheduler chooses its size, from `chips` to `most_chips`."""
        return False

    @property
    def most_chips(self) -> int:
        return self.chips

    def at_size(self, chips: int) -> Self:
        """The same job on exactly this many chips."""
        return self.model_copy(update={"chips": chips})

    @classmethod
    def _known_fields(cls, data: Any) -> Any:
        fields = super()._known_fields(data)
        return cls._with_range(fields) if isinstance(fields, dict) else fields

    @classmethod
    def _with_range(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(fields.get("chips"), Mapping):
            raise field_error("chips", "only train and finetune jobs take a range. Give a number")
        return fields

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.pool and self.pools:
            raise field_error("pools", "give either pool or pools, not both")
        if len(set(self.pools)) < len(self.pools):
            raise field_error("pools", "lists a pool twice")
        if self.segment and self.chips % self.segment:
            raise field_error("segment", f"{self.segment} must divide chips, which is {self.chips}")
        return self


FIXED_SIZE: Mapping[str, None] = dict.fromkeys(("max_chips", "deadline", "deadline_unix_s"))


class RangedJobSpec(BaseJobSpec):
    """A job that may leave its size to the scheduler.

    `chips: {min: 64, max: 512}` is short for `chips: 64` and `max_chips: 512`.
    """

    max_chips: Count | None = None
    """Lets the scheduler choose a size up to this. Or write `chips: {min: 8, max: 64}`."""
    deadline: Duration | None = None
    """When a job with a range should end: a time after submission, or a date."""
    deadline_unix_s: EndDate | None = None
    """Internal. A `deadline` that is a date."""

    @property
    def has_range(self) -> bool:
        return self.max_chips is not None

    @property
    def most_chips(self) -> int:
        return self.max_chips or self.chips

    def at_size(self, chips: int) -> Self:
        return self.model_copy(update={"chips": chips, **FIXED_SIZE})

    @classmethod
    def _with_range(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(chips := fields.get("chips"), Mapping):
            if "max_chips" in fields:
                raise field_error("max_chips", "chips has a max already. Keep one")
            bounds = _read(_ChipRange, "chips", chips)
            fields |= {"chips": bounds.min, "max_chips": bounds.max}
        due = fields.get("deadline")
        if isinstance(due, date) or (isinstance(due, str) and _LOOKS_LIKE_DATE.match(due)):
            if "deadline_unix_s" in fields:
                raise field_error("deadline", "given twice. Keep one")
            fields["deadline_unix_s"] = _read(EndDate, "deadline", fields.pop("deadline"))
        return fields

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.most_chips < self.chips:
            problem = f"the max, {self.most_chips:,}, is below the min, {self.chips:,}"
            raise field_error("chips", problem)
        if self.deadline and self.deadline_unix_s:
            raise field_error("deadline", "given twice. Keep one")
        if (self.deadline or self.deadline_unix_s) and not self.has_range:
            problem = "it guides the choice of a size. Give chips a range, as in {min: 8, max: 64}"
            raise field_error("deadline", problem)
        return self


def _read(kind: Any, name: str, value: object) -> Any:
    try:
        return validate(kind, value)
    except InvalidInput as error:
        raise field_error(name, str(error).splitlines()[0].rstrip(".")) from None


class GangSpec(BaseJobSpec):
    """Holds `chips` for `duration` seconds."""

    kind: Literal["gang"] = "gang"
    duration: Duration
    """How long it holds its chips."""
    checkpoint_interval: Duration | None = None
    """Without it, a stop loses no work."""


class ModelJobSpec(BaseJobSpec):
    """The fields of every job that simulates a model."""

    model: ModelSource
    """A built-in name, a `config.json` or its folder, or a Hugging Face id."""
    precision: Annotated[Precision, AnyCase] = "bf16"
    """What the matrices are multiplied in. A quantised checkpoint is served as stored."""
    layout: Layout = Field(default_factory=Layout)
    """How the model is split. The planner chooses what is left out."""
    framework: Annotated[Name, AnyCase] | None = None
    """Such as `torch-fsdp` or `vllm`. By default, the hardware's usual software."""


class TrainingSpec(ModelJobSpec, RangedJobSpec):
    """The fields that pre-training and fine-tuning share."""

    global_batch: _Sequences
    """Sequences in a step, not tokens."""
    seq_len: SequenceLength
    """Tokens in a sequence. `8k` is 8,192."""
    steps: LargeCount | None = None
    """How long it trains. Give this or `tokens`."""
    tokens: Annotated[LargeCount, _TOKENS] | None = None
    """All that it trains on, such as `2T`."""
    checkpoint_interval: Duration | None = None
    """By default, the one that loses least time to faults."""
    elastic: bool = False
    """Whether the other replicas carry on without one that has failed."""

    @property
    def total_steps(self) -> int:
        return self.steps or -(-(self.tokens or 0) // (self.global_batch * self.seq_len))

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.steps and self.tokens:
            raise field_error("tokens", "give either steps or tokens, not both")
        if not self.steps and not self.tokens:
            raise field_error("steps", "missing. Give steps, or tokens such as 15T")
        return self


class TrainSpec(TrainingSpec):
    """Simulated pre-training."""

    kind: Literal["train"] = "train"


class SimulatedFinetuneSpec(TrainingSpec):
    """Fine-tuning of a model of any size, on the simulated chips."""

    kind: Literal["finetune"] = "finetune"
    simulate: Literal[True] = True
    """Predicts the job, and runs nothing."""
    method: TuningMethod = "lora"
    """Trains adapters, or all the weights."""
    lora_rank: LoraRank = 16
    """The adapters' rank."""


class Speculation(Spec):
    """Each step drafts `tokens` more. Each is kept with chance `acceptance`, up to a first miss."""

    tokens: Annotated[Count, Field(le=16)] = 1
    """Drafted in each step."""
    acceptance: Share
    """The chance that each is kept, up to the first miss."""


class Prefill(Spec):
    """The workers that read prompts. The planner chooses what is left out."""

    pool: Name | None = None
    """Which of the job's two `pools` they take."""
    workers: Count | None = None
    """How many there are."""
    chips: Count | None = None
    """Those of each worker."""
    layout: Layout = Field(default_factory=Layout)
    """That of each worker."""
    attention_dp: Count | None = None
    """That of each worker."""


class SimulatedServeSpec(ModelJobSpec):
    """Simulated serving on `replicas` sets of `chips`, until cancelled or for `duration`."""

    kind: Literal["serve"] = "serve"
    simulate: Literal[True] = True
    """Predicts the job, and runs nothing."""
    replicas: Replicas = 1
    """Copies of the model, each on `chips` chips."""
    input_tokens: Annotated[Count, _TOKENS] = 1024
    """Of each request's prompt."""
    output_tokens: Annotated[Count, _TOKENS] = 256
    """Of each reply."""
    concurrency: Count | None = None
    """A replica's clients. By default, the most that hold `target.tpot`, or 50 ms."""
    kv_precision: Annotated[Precision, AnyCase] | None = None
    """Of the cache. By default `fp8` where the chip multiplies in FP8 or FP4."""
    attention_dp: Count | None = None
    """Groups within `tp` that each attend for their own requests. By default planned."""
    speculative: Speculation | None = None
    """Speculative decoding, as with MTP or EAGLE."""
    prefix_reuse: Share = 0.0
    """The share of each prompt that is found in the cache."""
    disaggregated: bool | None = None
    """Whether prefill and decode take different chips. For a rate, both are tried."""
    prefill: Prefill | None = None
    """Pins the workers that read prompts. The rest of `chips` decode."""
    duration: Duration | None = None
    """Without it, the job runs until it is cancelled."""
    request_rate: RequestRate | None = None
    """Requests a second, for which `plan` and `replay` size a fleet."""
    autoscale: Autoscale | None = None
    """Bounds on the replicas, in `plan` and `replay` only."""
    target: LatencyTarget = Field(default_factory=LatencyTarget)
    """The latency to hold, in `plan` and `replay` only."""

    @property
    def gangs(self) -> int:
        return max(self.autoscale.clamp(self.replicas), 1) if self.autoscale else self.replicas

    @property
    def is_split(self) -> bool:
        return bool(self.disaggregated or self.prefill)

    @model_validator(mode="after")
    def _check_disaggregated(self) -> Self:
        field = "prefill" if self.prefill else "disaggregated"
        if self.is_split and self.output_tokens == 1:
            raise field_error(field, "a reply of one token leaves nothing to decode")
        if self.is_split and self.autoscale:
            raise field_error(field, "such a fleet does not autoscale. Leave one out")
        if not (prefill := self.prefill):
            return self
        if self.disaggregated is False:
            raise field_error(field, "only a disaggregated job has this. Leave one out")
        if self.request_rate:
            raise field_error(field, "a plan for a request_rate chooses this. Leave one out")
        if prefill.pool and (len(self.pools) != 2 or prefill.pool not in self.pools):
            raise field_error(field, "its pool must be one of the job's two `pools`")
        if (prefill.workers or 1) * (prefill.chips or 1) >= self.chips:
            raise field_error(field, "leaves none of the job's `chips` to decode")
        return self
