"""What a replay is given: a cluster, and what happens to it when."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from myriad.errors import InvalidInput, suggest
from myriad.files.documents import read_document
from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import ClusterSpec, FaultSpec, HoldSpec, PolicySpec, ReservationSpec
from myriad.specs.jobs import TrainingSpec
from myriad.specs.loading import JOB_SPEC, load_cluster, with_model_config, with_system_files
from myriad.validation import Label, Location, Seconds, Spec, field_error, field_name, validate
from myriad_hwsim.faults.poisson import USUAL_REPAIR_S
from myriad_modelbuilder.scheduler.queue.slurm_rules import SlurmSettings
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.slurm_history import Standing

MOST_FAILURE_RATE = 10_000
FailureRate = Annotated[float, Field(ge=0, le=MOST_FAILURE_RATE)]
# Says where in a file a field was written.
Place = Callable[[Location], str]
QueueRules = Literal["myriad", "slurm"]
_NO_STANDING = Standing(0.0, 0, False)
_OUR_POLICY = ("placement", "ageing", "fair_share_half_life", "rebalance_after")


@dataclass(frozen=True, slots=True)
class JobArrival:
    at_s: float
    spec: JobSpec
    # Where it was written, for error messages.
    place: str = ""
    # From a trace. The scheduler must not see such a job's duration.
    recorded: TraceJob | None = None
    standing: Standing = _NO_STANDING
    user: str = ""

    @property
    def eligible_s(self) -> float:
        return self.at_s + self.recorded.held_s if self.recorded else self.at_s


class SlurmSite(NamedTuple):
    settings: SlurmSettings
    # The priority that a job gains by waiting.
    gain_per_s: float


class PlannedFault(FaultSpec):
    """Strikes its `target`, or else the lowest-ranked healthy tray of the `job` of that name."""

    at: Seconds = 0.0
    """When it strikes."""
    job: Label | None = None
    """The name of a job, whose first healthy tray it strikes."""
    target: Label = ""
    """In place of `job`: a part, such as `a/tray-3`."""

    @model_validator(mode="after")
    def _check_aim(self) -> Self:
        if bool(self.job) == bool(self.target):
            raise field_error("job", "give either the name of a job or a target such as a/tray-3")
        return self


@dataclass(frozen=True)
class Scenario:
    cluster: ClusterSpec
    arrivals: Sequence[JobArrival]
    # Booked at time 0, so `starts_in` is when each begins.
    holds: Sequence[HoldSpec] = ()
    until_s: float | None = None
    faults: Sequence[PlannedFault] = ()
    # Faults drawn at random, for each 1,000 eight-chip node-days, or replayed from a file.
    failure_rate: float | None = None
    fault_trace: Path | None = None
    repair_s: float = USUAL_REPAIR_S
    reservations: Sequence[ReservationSpec] = field(default=(), kw_only=True)
    # For a history that Slurm ran.
    slurm: SlurmSite | None = None
    # The rules that were asked for, if any were.
    queue: QueueRules | None = None
    # Where the trace and the cluster do not agree.
    caveats: tuple[str, ...] = ()
    # Whether training runs at a true speed, drawn by the seed, that differs from the predicted one.
    prediction_errors: bool = False

    @property
    def rules(self) -> QueueRules:
        """Slurm's for its own history, unless they would ignore a setting of the cluster."""
        return self.queue or ("slurm" if self.slurm and not self.own_settings else "myriad")

    @property
    def draws_speeds(self) -> bool:
        trains = (isinstance(arrival.spec, TrainingSpec) for arrival in self.arrivals)
        return self.prediction_errors and any(trains)

    @property
    def all_caveats(self) -> list[str]:
        idle = "No job trains a model, so prediction errors change nothing."
        return [*self._queue_caveats, *[idle] * (self.prediction_errors and not self.draws_speeds)]

    @property
    def _queue_caveats(self) -> list[str]:
        settings = ", ".join(f"`{name}`" for name in self.own_settings)
        if settings and self.rules == "slurm":
            return [*self.caveats, f"Slurm's queue rules ignore {settings}."]
        if settings and self.slurm and not self.queue:
            return [
                *self.caveats,
                f"It follows Myriad's queue rules, as Slurm's have no {settings}.",
            ]
        return [*self.caveats]

    @property
    def own_settings(self) -> list[str]:
        """Those of the cluster's settings that only Myriad's queue rules read."""
        policy, usual, tenants = self.cluster.policy, PolicySpec(), self.cluster.tenants
        return [
            *["quota"] * any(tenant.total_quota for tenant in tenants),
            *["weight"] * any(tenant.weight != 1 for tenant in tenants),
            *["max_priority"] * any(tenant.max_priority is not None for tenant in tenants),
            *(name for name in _OUR_POLICY if getattr(policy, name) != getattr(usual, name)),
        ]


def check_simulated(cluster: ClusterSpec) -> None:
    if real := [pool.name for pool in cluster.pools if not pool.is_simulated]:
        raise InvalidInput(
            f"Pool {real[0]} is real, and a replay simulates all hardware. In a copy of the "
            "cluster file, replace its `driver` and `nodes` with a number of `chips`.",
            "NOT_SIMULATED",
        )


class ScenarioFile(Spec):
    cluster: str | dict[str, Any] | None = None
    """A cluster file or its fields, unless `--cluster` gives one."""
    jobs: tuple[dict[str, Any], ...] = ()
    """Simulated jobs, each with its arrival time `at`, and perhaps a `user`."""
    holds: tuple[HoldSpec, ...] = ()
    """Hardware to take out of service. `starts_in` counts from time 0."""
    reservations: tuple[ReservationSpec, ...] = ()
    """Chips to keep for tenants. `starts_in` counts from time 0."""
    faults: tuple[PlannedFault, ...] = ()
    """Faults at chosen times."""
    failure_rate: FailureRate | None = None
    """Random faults per 1,000 days of an eight-chip node."""
    fault_trace: str | None = None
    """A file of recorded faults to replay."""
    repair: Seconds = USUAL_REPAIR_S
    """How long a random fault takes to repair."""
    until: Annotated[Seconds, Field(gt=0)] | None = None
    """When the replay stops. By default, when the cluster is idle."""
    prediction_errors: bool = False
    """Whether training strays from its predicted speed."""


class _Submitted(Spec):
    user: Label = ""
    at: Seconds = 0.0


def load_scenario(source: Path | Mapping[str, Any], cluster: ClusterSpec | None = None) -> Scenario:
    """Read a scenario file, or the same as a mapping. `cluster` replaces the one that it names."""
    folder, data = Path(), source
    place: Place = _plain_place
    if isinstance(source, Path):
        document = read_document(source)
        folder, data, place = source.parent, document.data, document.place
    written = validate(ScenarioFile, data, place)
    if cluster is None:
        if written.cluster is None:
            raise InvalidInput(f"{place(())}: cluster: missing. Add it, or give --cluster FILE.")
        cluster = written_cluster(written.cluster, folder, place)
    arrivals = [
        _arrival(job, folder, within(place, "jobs", index))
        for index, job in enumerate(written.jobs)
    ]
    names = {arrival.spec.name for arrival in arrivals}
    for index, fault in enumerate(written.faults):
        if fault.job and fault.job not in names:
            where, hint = place(("faults", index, "job")), suggest(fault.job, names)
            raise InvalidInput(f"{where}: job: no job is named {fault.job!r}. {hint}")
    return Scenario(
        cluster,
        arrivals,
        written.holds,
        written.until,
        written.faults,
        written.failure_rate,
        folder / written.fault_trace if written.fault_trace else None,
        written.repair,
        prediction_errors=written.prediction_errors,
        reservations=written.reservations,
    )


def within(place: Place, *prefix: str | int) -> Place:
    return lambda location: place((*prefix, *location))


def written_cluster(written: str | dict[str, Any], folder: Path, place: Place) -> ClusterSpec:
    """The value of a file's `cluster` field: another file's path, or the cluster itself."""
    if isinstance(written, str):
        return load_cluster(folder / written)
    return validate(ClusterSpec, with_system_files(written, folder), within(place, "cluster"))


def _arrival(fields: dict[str, Any], folder: Path, place: Place) -> JobArrival:
    timing = {key: value for key, value in fields.items() if field_name(key) in ("at", "user")}
    spec = validate(JOB_SPEC, {k: v for k, v in fields.items() if k not in timing}, place)
    try:
        spec = with_model_config(spec, folder)
    except InvalidInput as error:
        raise InvalidInput(f"{place(('model',))}: {error}", error.reason) from None
    submitted = validate(_Submitted, timing, place)
    return JobArrival(submitted.at, spec, place(()), user=submitted.user)


def _plain_place(location: Location) -> str:
    return " ".join(["scenario", *map(str, location[:2])])
