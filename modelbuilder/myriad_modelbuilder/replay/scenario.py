"""What a replay is given: a cluster, and what happens to it when."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from myriad.errors import InvalidInput
from myriad.files.documents import read_document
from myriad.specs.cluster import ClusterSpec, HoldSpec
from myriad.specs.jobs import JobSpec
from myriad.specs.loading import JOB_SPEC, load_cluster, with_model_config, with_system_files
from myriad.validation import Location, Seconds, Spec, field_name, validate


@dataclass(frozen=True, slots=True)
class Arrival:
    at_s: float
    spec: JobSpec
    # Where it was written, for error messages.
    place: str = ""
    # From a trace: the scheduler must not see the duration, and the real wait may be known.
    from_trace: bool = False
    recorded_wait_s: float | None = None


@dataclass(frozen=True)
class Scenario:
    cluster: ClusterSpec
    arrivals: Sequence[Arrival]
    # Booked at time 0, so `starts_in` is when each begins.
    holds: Sequence[HoldSpec] = ()
    until_s: float | None = None


class _ScenarioFile(Spec):
    cluster: str | dict[str, Any] | None = None
    jobs: tuple[dict[str, Any], ...] = ()
    holds: tuple[HoldSpec, ...] = ()
    until: Annotated[Seconds, Field(gt=0)] | None = None


class _Timed(Spec):
    at: Seconds = 0.0


def load_scenario(source: Path | Mapping[str, Any], cluster: ClusterSpec | None = None) -> Scenario:
    """Read a scenario file, or the same as a mapping. `cluster` replaces the one that it names."""
    folder, data = Path(), source
    place: Callable[[Location], str] = _plain_place
    if isinstance(source, Path):
        document = read_document(source)
        folder, data, place = source.parent, document.data, document.place
    written = validate(_ScenarioFile, data, place)

    def within(*prefix: str | int) -> Callable[[Location], str]:
        return lambda location: place((*prefix, *location))

    if cluster is None and written.cluster is None:
        raise InvalidInput(f"{place(())}: cluster: missing. Add it, or give --cluster FILE.")
    if cluster is None and isinstance(written.cluster, str):
        cluster = load_cluster(folder / written.cluster)
    elif cluster is None:
        fields = with_system_files(written.cluster or {}, folder)
        cluster = validate(ClusterSpec, fields, within("cluster"))
    arrivals = [_arrival(job, folder, within("jobs", i)) for i, job in enumerate(written.jobs)]
    return Scenario(cluster, arrivals, written.holds, written.until)


def _arrival(fields: dict[str, Any], folder: Path, place: Callable[[Location], str]) -> Arrival:
    timing = {key: value for key, value in fields.items() if field_name(key) == "at"}
    spec = validate(JOB_SPEC, {k: v for k, v in fields.items() if k not in timing}, place)
    try:
        spec = with_model_config(spec, folder)
    except InvalidInput as error:
        raise InvalidInput(f"{place(('model',))}: {error}", error.reason) from None
    return Arrival(validate(_Timed, timing, place).at, spec, place(()))


def _plain_place(location: Location) -> str:
    return " ".join(["scenario", *map(str, location[:2])])
