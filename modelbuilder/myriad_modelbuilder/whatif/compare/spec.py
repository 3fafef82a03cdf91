"""A comparison file, as people write it."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from myriad.specs.jobs import Priority
from myriad.validation import AnyCase, Count, Duration, Label, Seconds, Spec, Whole, field_error
from myriad_modelbuilder.whatif.replay.scenario import FailureRate, QueueRules

BASELINE = "baseline"
MOST_DEMAND = 20
_MOST_SEEDS = 1000
_MOST_VARIANTS = 32


class JobFilter(Spec):
    tenant: Label | None = None
    """Only this tenant's jobs."""
    min_chips: Whole = 0
    """Only jobs of at least this size."""
    max_chips: Count | None = None
    """Only jobs of at most this size."""


class JobPatch(Spec):
    """Changes to the jobs that `where` selects."""

    where: JobFilter = Field(default_factory=JobFilter)
    """Which jobs change. By default, all."""
    segment: Count | None = None
    """Gives them this `segment`, or its largest part that divides them."""
    speedup: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    """Divides gangs' durations and time limits by this."""
    demand: Annotated[float, Field(ge=0.01, le=MOST_DEMAND)] | None = None
    """Copies or drops jobs at random: 1.3 gives 30% more."""
    priority: Priority | None = None
    """Replaces theirs."""
    preemptible: bool | None = None
    """Replaces theirs."""
    checkpoint_interval: Duration | None = None
    """Replaces theirs."""


class Patch(Spec):
    """Pools, tenants and policy have the cluster file's fields, and are checked once merged."""

    cluster: str | dict[str, Any] | None = None
    """A cluster file or its fields, in place of the present one."""
    pools: tuple[dict[str, Any], ...] = ()
    """Changes by `name`: pool fields, `add_chips` or `add_cabinets`. A new name adds a pool."""
    tenants: tuple[dict[str, Any], ...] = ()
    """Changes by `name`: tenant fields, where `null` restores the default."""
    policy: dict[str, Any] = Field(default_factory=dict)
    """Changes to the cluster's policy."""
    jobs: Annotated[tuple[JobPatch, ...], Field(max_length=100)] = ()
    """Changes to the jobs."""
    failure_rate: FailureRate | None = None
    """Random faults per 1,000 days of an eight-chip node."""
    repair: Duration | None = None
    """How long a random fault takes to repair."""
    queue: Annotated[QueueRules, AnyCase] | None = None
    """Whose queue rules apply. By default, Slurm's for its own history."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        for field in ("pools", "tenants", "jobs"):
            if isinstance(data, dict) and isinstance(data.get(field), dict):
                data[field] = [data[field]]
        return data


class VariantSpec(Patch):
    name: Annotated[Label, Field(min_length=1, max_length=60)]
    """What the report calls it."""


class ComparisonSpec(Patch):
    """A workload and its variants. The file's own patch makes the baseline."""

    title: Label = ""
    """The report's heading."""
    scenario: str | None = None
    """A scenario file to replay. Give this or `trace`."""
    trace: str | None = None
    """A file of jobs to replay, which needs a `cluster`."""
    columns: dict[str, str | None] = Field(default_factory=dict)
    """The trace's `--column` options, such as `{tenant: User}`."""
    units: dict[str, str] = Field(default_factory=dict)
    """The trace's `--unit` options, such as `{submit: us}`."""
    run_on: dict[str, str] = Field(default_factory=dict)
    """The pool for each partition or type, such as `{gpu: main}`."""
    until: Duration | None = None
    """When each replay stops. By default, when the cluster is idle."""
    seeds: Annotated[Count, Field(le=_MOST_SEEDS)] = 8
    """How many times each variant is replayed."""
    jitter: Seconds | None = None
    """Moves each arrival by up to this. A trace gets at most 10 minutes by default."""
    resample: Duration | None = None
    """Rebuilds the trace from blocks of this length, drawn at random."""
    prediction_errors: bool | None = None
    """Replaces the scenario's."""
    variants: Annotated[tuple[VariantSpec, ...], Field(min_length=1, max_length=_MOST_VARIANTS)]
    """What to compare with the baseline, each with only its changes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.scenario is None) == (self.trace is None):
            raise field_error("trace", "give one workload: either `trace` or `scenario`")
        if self.trace is not None and self.cluster is None:
            raise field_error("cluster", "missing. A trace needs a cluster file to run on")
        for field in ("columns", "units", "run_on", "resample"):
            if self.trace is None and getattr(self, field):
                raise field_error(field, "applies to a trace, not to a scenario. Leave it out")
        taken = {BASELINE}
        for index, variant in enumerate(self.variants):
            if variant.name.lower() in taken:
                problem = f"{variant.name!r} is taken. Choose another name"
                raise field_error(("variants", index, "name"), problem)
            taken.add(variant.name.lower())
        return self
