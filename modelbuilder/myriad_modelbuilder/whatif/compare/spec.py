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
    min_chips: Whole = 0
    max_chips: Count | None = None


class JobPatch(Spec):
    """Changes to the jobs that `where` selects."""

    where: JobFilter = Field(default_factory=JobFilter)
    segment: Count | None = None
    speedup: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    # How many such jobs there are, for each one in the workload.
    demand: Annotated[float, Field(ge=0.01, le=MOST_DEMAND)] | None = None
    priority: Priority | None = None
    preemptible: bool | None = None
    checkpoint_interval: Duration | None = None


class Patch(Spec):
    """Pools, tenants and policy have the cluster file's fields, and are checked once merged."""

    cluster: str | dict[str, Any] | None = None
    pools: tuple[dict[str, Any], ...] = ()
    tenants: tuple[dict[str, Any], ...] = ()
    policy: dict[str, Any] = Field(default_factory=dict)
    jobs: Annotated[tuple[JobPatch, ...], Field(max_length=100)] = ()
    failure_rate: FailureRate | None = None
    repair: Duration | None = None
    queue: Annotated[QueueRules, AnyCase] | None = None

    @classmethod
    def _expand(cls, data: Any) -> Any:
        for field in ("pools", "tenants", "jobs"):
            if isinstance(data, dict) and isinstance(data.get(field), dict):
                data[field] = [data[field]]
        return data


class VariantSpec(Patch):
    name: Annotated[Label, Field(min_length=1, max_length=60)]


class ComparisonSpec(Patch):
    """A workload and its variants. The file's own patch makes the baseline."""

    title: Label = ""
    scenario: str | None = None
    trace: str | None = None
    columns: dict[str, str | None] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    run_on: dict[str, str] = Field(default_factory=dict)
    until: Duration | None = None
    seeds: Annotated[Count, Field(le=_MOST_SEEDS)] = 8
    jitter: Seconds | None = None
    resample: Duration | None = None
    prediction_errors: bool | None = None
    variants: Annotated[tuple[VariantSpec, ...], Field(min_length=1, max_length=_MOST_VARIANTS)]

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
