"""Reading a comparison file into a workload and its variants, checked before anything runs."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from myriad.errors import InvalidInput, suggest
from myriad.files.documents import read_document
from myriad.specs.cluster import DEFAULT_TENANT, ClusterSpec
from myriad.specs.jobs import GangSpec
from myriad.units import counted, format_duration
from myriad.validation import field_name
from myriad_modelbuilder.whatif.compare.patches import (
    describe,
    differences,
    patched_arrivals,
    patched_cluster,
    selects,
)
from myriad_modelbuilder.whatif.compare.spec import (
    BASELINE,
    MOST_DEMAND,
    ComparisonSpec,
    JobPatch,
    Patch,
)
from myriad_modelbuilder.whatif.importers.traces import read_trace
from myriad_modelbuilder.whatif.replay.scenario import (
    JobArrival,
    Place,
    Scenario,
    load_scenario,
    within,
    written_cluster,
)
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario, with_tenants

# A trace's jitter: enough to reorder neighbours, and too little to move a day's load.
_USUAL_JITTER_S = 600.0
_MOST_JITTER_OF_SPAN = 0.01
_BLOCKS = range(4, 100_001)

WithSystems = Callable[[ClusterSpec], ClusterSpec]


@dataclass(frozen=True)
class Draws:
    """What a seed changes in the workload. Every variant gets the same draws, so they pair up."""

    jitter_s: float = 0.0
    block_s: float | None = None

    def arrivals(self, recorded: Sequence[JobArrival], seed: int) -> Sequence[JobArrival]:
        # Seeded with text, so as not to echo the faults that the same seed draws.
        rng = random.Random(f"arrivals {seed}")
        arrivals = _resampled(recorded, self.block_s, rng) if self.block_s else recorded
        if not self.jitter_s:
            return arrivals
        return [
            replace(arrival, at_s=abs(arrival.at_s + rng.uniform(-self.jitter_s, self.jitter_s)))
            for arrival in arrivals
        ]

    def describe(self) -> list[str]:
        """Phrases that complete "Each seed …"."""
        phrases = []
        if self.block_s:
            length = format_duration(self.block_s)
            phrases.append(f"rebuilds the trace from blocks of {length}, drawn with replacement")
        if self.jitter_s:
            phrases.append(f"moves every arrival by up to ±{format_duration(self.jitter_s)}")
        return phrases


def _resampled(
    recorded: Sequence[JobArrival], block_s: float, rng: random.Random
) -> list[JobArrival]:
    """A block bootstrap, which keeps the bursts within a block and loses those longer than one."""
    blocks: defaultdict[int, list[JobArrival]] = defaultdict(list)
    for arrival in recorded:
        blocks[int(arrival.at_s // block_s)].append(arrival)
    count = max(blocks) + 1
    return [
        replace(arrival, at_s=arrival.at_s % block_s + place * block_s)
        for place, drawn in enumerate(rng.choices(range(count), k=count))
        for arrival in blocks[drawn]
    ]


@dataclass(frozen=True)
class Variant:
    name: str
    # Its arrivals are the workload's, before any draw or patch.
    scenario: Scenario
    job_patches: tuple[JobPatch, ...] = ()
    changes: tuple[str, ...] = ()
    # What a reader must know in order not to be misled.
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    title: str
    # The baseline comes first.
    variants: tuple[Variant, ...]
    draws: Draws
    seeds: int
    inputs: tuple[Path, ...]
    # How a trace was read.
    notes: tuple[str, ...] = ()

    @property
    def varied(self) -> list[str]:
        """Phrases that complete "Each seed …". With none, every seed gives the same result."""
        has_faults = any(v.scenario.failure_rate or v.scenario.fault_trace for v in self.variants)
        is_scaled = any(patch.demand for v in self.variants for patch in v.job_patches)
        return [
            *self.draws.describe(),
            *["draws its own faults"] * has_faults,
            *["draws the jobs' true speeds"] * self.variants[0].scenario.draws_speeds,
            *["draws the jobs that `demand` adds or drops"] * is_scaled,
        ]

    def as_recorded(self) -> Scenario | None:
        """The baseline with the history's own jobs and arrivals, if it has their waits."""
        scenario = self.variants[0].scenario
        recorded = (arrival.recorded for arrival in scenario.arrivals if arrival.recorded)
        return scenario if any(job.recorded_wait_s is not None for job in recorded) else None

    def scenario(self, variant: Variant, seed: int) -> Scenario:
        drawn = self.draws.arrivals(variant.scenario.arrivals, seed)
        arrivals = patched_arrivals(drawn, variant.job_patches, seed)
        return replace(variant.scenario, arrivals=arrivals)


def load_comparison(path: Path, with_systems: WithSystems = lambda spec: spec) -> Comparison:
    """Paths in the file count from its folder. `with_systems` sees each cluster that is read."""
    document = read_document(path)
    spec = document.validate(ComparisonSpec)
    reader = _Reader(path.parent, with_systems, [path])
    workload, notes = reader.workload(spec, document.place)
    baseline = reader.variant(BASELINE, Variant(BASELINE, workload), spec, document.place)
    key = next(key for key in document.data if field_name(key) == "variants")
    variants = [
        reader.variant(patch.name, baseline, patch, within(document.place, key, index))
        for index, patch in enumerate(spec.variants)
    ]
    draws = _draws(spec, workload, document.place)
    title = spec.title or path.name
    return Comparison(title, (baseline, *variants), draws, spec.seeds, (*reader.inputs,), notes)


@dataclass(frozen=True)
class _Reader:
    folder: Path
    with_systems: WithSystems
    inputs: list[Path]

    def workload(self, spec: ComparisonSpec, place: Place) -> tuple[Scenario, tuple[str, ...]]:
        cluster, notes = self._cluster(spec, place), []
        if spec.trace is not None and cluster:
            columns = {field_name(role): name or "" for role, name in spec.columns.items()}
            units = {field_name(role): unit for role, unit in spec.units.items()}
            try:
                trace = read_trace(self._input(spec.trace), columns, units)
                scenario = trace_scenario(trace.jobs, cluster, trace.slurm_origin_s, spec.run_on)
                notes = [*trace.summary(), *scenario.caveats]
            except InvalidInput as error:
                raise InvalidInput(_for_this_file(error, place), error.reason) from None
        else:
            scenario = load_scenario(self._input(spec.scenario or ""), cluster)
            if cluster is None:
                scenario = replace(scenario, cluster=self.with_systems(scenario.cluster))
        if spec.prediction_errors is not None:
            scenario = replace(scenario, prediction_errors=spec.prediction_errors)
        return replace(scenario, until_s=spec.until or scenario.until_s), tuple(notes)

    def variant(self, name: str, base: Variant, patch: Patch, place: Place) -> Variant:
        old = base.scenario
        cluster = old.cluster
        if name != BASELINE and (other := self._cluster(patch, place)):
            cluster = with_tenants(other, {arrival.spec.tenant for arrival in old.arrivals})
        new = replace(
            old,
            cluster=patched_cluster(cluster, patch, place),
            failure_rate=old.failure_rate if patch.failure_rate is None else patch.failure_rate,
            repair_s=patch.repair or old.repair_s,
            queue=patch.queue or old.queue,
        )
        new, pool_caveats = _on_its_pools(old, new)
        changes = (
            *differences(old.cluster, new.cluster),
            *[f"queue rules: {old.rules} → {new.rules}"] * (old.rules != new.rules),
            *_fault_changes(old, new),
            *(_job_change(old, p, within(place, "jobs", i)) for i, p in enumerate(patch.jobs)),
        )
        patches = (*base.job_patches, *patch.jobs)
        if math.prod(max(each.demand or 1, 1) for each in patches) > MOST_DEMAND:
            raise InvalidInput(f"{place(())}: demand: multiplies to over {MOST_DEMAND}. Lower it.")
        caveats = (*pool_caveats, *_caveats(old, new, patch, patches))
        return Variant(name, new, patches, changes, caveats)

    def _cluster(self, patch: Patch, place: Place) -> ClusterSpec | None:
        if patch.cluster is None:
            return None
        if isinstance(patch.cluster, str):
            self._input(patch.cluster)
        return self.with_systems(written_cluster(patch.cluster, self.folder, place))

    def _input(self, written: str) -> Path:
        self.inputs.append(self.folder / written)
        return self.inputs[-1]


def _for_this_file(error: InvalidInput, place: Place) -> str:
    hint = " Here, write those options as `columns: {ROLE: NAME}` and `units: {ROLE: UNIT}`."
    names_options = "--column" in str(error) or "--unit" in str(error)
    return f"{place(('trace',))}: {error}{hint * names_options}".replace("--run-on:", "run_on:")


def _on_its_pools(old: Scenario, new: Scenario) -> tuple[Scenario, list[str]]:
    """A trace's job keeps to its pool, for as long as the cluster has one of that name."""
    before, after = ({pool.name for pool in each.cluster.pools} for each in (old, new))
    kept_to = {arrival.spec.pool for arrival in old.arrivals if arrival.recorded}
    caveats = []
    if gone := sorted(name for name in before - after if name in kept_to):
        caveats.append(f"The jobs of {', '.join(gone)} run on any pool, since theirs is gone.")
        arrivals = [
            replace(arrival, spec=arrival.spec.model_copy(update={"pool": None}))
            if arrival.spec.pool in gone
            else arrival
            for arrival in new.arrivals
        ]
        new = replace(new, arrivals=arrivals)
    elif kept_to and None not in kept_to and (added := sorted(after - before)):
        caveats.append(f"Every job keeps to its own pool, so none runs on {', '.join(added)}.")
    return new, caveats


def _draws(spec: ComparisonSpec, workload: Scenario, place: Place) -> Draws:
    span_s = max((arrival.at_s for arrival in workload.arrivals), default=0.0)
    if spec.resample and (blocks := int(span_s // spec.resample) + 1) not in _BLOCKS:
        raise InvalidInput(
            f"{place(('resample',))}: resample: cuts the trace's {format_duration(span_s)} into "
            f"{counted(blocks, 'block')}. Aim for {_BLOCKS[0]} to {_BLOCKS[-1]:,}."
        )
    if spec.jitter is not None or spec.resample or spec.scenario:
        return Draws(spec.jitter or 0.0, spec.resample)
    return Draws(min(_USUAL_JITTER_S, max(_MOST_JITTER_OF_SPAN * span_s, 1.0)))


def _fault_changes(old: Scenario, new: Scenario) -> Iterator[str]:
    if (before := old.failure_rate or 0) != (after := new.failure_rate or 0):
        yield f"failure_rate {before:g} → {after:g}"
    if old.repair_s != new.repair_s:
        yield f"repair {format_duration(old.repair_s)} → {format_duration(new.repair_s)}"


def _job_change(workload: Scenario, patch: JobPatch, place: Place) -> str:
    jobs = [arrival.spec for arrival in workload.arrivals]
    selected = [job for job in jobs if selects(patch.where, job)]
    if not selected:
        tenants = {job.tenant or DEFAULT_TENANT for job in jobs}
        unknown = patch.where.tenant and patch.where.tenant not in tenants
        advice = suggest(patch.where.tenant or "", tenants) if unknown else "Widen it."
        raise InvalidInput(f"{place(())}: where: selects no job. {advice}")
    if patch.demand and any(job.after for job in jobs):
        raise InvalidInput(
            f"{place(())}: demand: cannot scale jobs that wait for others by `after`."
        )
    if patch.speedup and not any(isinstance(job, GangSpec) for job in selected):
        raise InvalidInput(
            f"{place(())}: speedup: applies to gangs, and these jobs run models, "
            "which are timed on the variant's own hardware. Leave it out."
        )
    return describe(patch, len(selected))


def _caveats(
    old: Scenario, new: Scenario, patch: Patch, patches: tuple[JobPatch, ...]
) -> Iterator[str]:
    gangs = [arrival.spec for arrival in old.arrivals if isinstance(arrival.spec, GangSpec)]
    if not gangs:
        return
    settings = ", ".join(f"`{name}`" for name in new.own_settings)
    if settings and new.rules == "slurm":
        yield f"Slurm's queue rules ignore {settings}."
    elif old.rules != new.rules and not new.queue and settings:
        yield (
            f"Slurm's queue rules have no {settings}, so this follows Myriad's. To see that "
            "setting alone, put `queue: myriad` at the top of the file."
        )
    if not any(each.speedup for each in patch.jobs):
        if _hardware(new) - _hardware(old):
            yield (
                "Gangs keep their durations on the other hardware, since nothing says what they "
                "ran. This shows its size and shape alone; give `speedup` for its speed."
            )
        if any(each.segment for each in patch.jobs):
            yield (
                "Gangs keep their durations in any segment, so this shows what segments cost "
                "and not what they gain; give `speedup` for that."
            )
    intervals = [p.checkpoint_interval for p in patches] + [g.checkpoint_interval for g in gangs]
    if new.failure_rate and not old.failure_rate and not any(intervals):
        yield (
            "Gangs lose no work to a fault unless they have a `checkpoint_interval`, "
            "so the lost time is too low."
        )


def _hardware(scenario: Scenario) -> set[tuple[object, ...]]:
    return {(p.system, p.nic_gbps_per_chip, p.oversubscription) for p in scenario.cluster.pools}
