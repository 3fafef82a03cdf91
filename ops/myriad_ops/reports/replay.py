"""The report of one replay."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from operator import add
from statistics import fmean
from typing import Any

from myriad.units import counted
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.whatif.replay.match import Match
from myriad_modelbuilder.whatif.replay.metrics import AgainstRecord, Metrics, Waits
from myriad_modelbuilder.whatif.replay.results import ReplayResult
from myriad_modelbuilder.whatif.replay.scenario import Scenario
from myriad_modelbuilder.whatif.replay.timeline import Timeline
from myriad_ops.reports import words
from myriad_ops.reports.charts import Axis, Bar, Key, Plot, Series, colour, steps
from myriad_ops.reports.page import Cell, Notes, Page, Section, Sheet, Table, Tile
from myriad_ops.reports.words import duration, percent

MOST_TENANTS = 20
_MOST_JOBS = 10
_COLUMNS = (
    *("id", "name", "tenant", "chips", "state", "submit_s", "start_s", "end_s", "wait_s"),
    *("recorded_wait_s", "preemptions", "restarts", "reason"),
)
_LEASED, _STRANDED = Key("leased", "c0"), Key("stranded", "c1")


def replay_sheet(result: ReplayResult) -> Sheet:
    """A row for each job."""
    causes = sorted(result.summary()["lost_chip_s"])

    def row(job: dict[str, Any]) -> list[object]:
        wait_s = None if job["start_s"] is None else job["start_s"] - job["submit_s"]
        cells = map((job | {"wait_s": wait_s}).get, _COLUMNS)
        return [*cells, *(job["lost_s"].get(cause, 0) for cause in causes)]

    return [*_COLUMNS, *(f"lost_{cause}_s" for cause in causes)], map(row, result.jobs())


def replay_page(
    title: str, seed: int, result: ReplayResult, metrics: Metrics, match: Match | None = None
) -> Page:
    summary = result.summary()
    span = f"{counted(summary['chips'], 'chip')} over {duration(summary['elapsed_s'])}"
    subtitle = f"{counted(summary['jobs'], 'job')} on {span}, with seed {seed}."
    sections = list(_sections(result, summary, metrics))
    opening = verdict_notes(match) or [Notes(result.replay.scenario.all_caveats, "warning")]
    return Page("Replay", title, subtitle, _tiles(summary, metrics), sections, opening)


def verdict_notes(match: Match | None) -> list[Notes]:
    if match is None:
        return []
    is_doubtful = match.verdict in ("rough", "poor")
    return [Notes([match.summary], "warning" if is_doubtful else "answer"), Notes(match.notes)]


def waits_table(heading: str, groups: Mapping[str, Waits]) -> Table:
    full_s = max((max(w.mean_s or 0, w.p95_s or 0) for w in groups.values()), default=0)

    def row(label: str, waits: Waits) -> list[Cell]:
        mean_s, p95_s = waits.mean_s or 0, waits.p95_s or 0
        bar = [("c0", mean_s, duration(mean_s)), ("pale", p95_s - mean_s, duration(p95_s))]
        times = map(duration, (waits.median_s, waits.mean_s, waits.p95_s, waits.max_s))
        return [label, f"{waits.jobs:,}", f"{waits.started:,}", *times, Bar.of(bar, full_s)]

    return Table(
        [heading, ">jobs", ">started", ">median wait", ">mean", ">95th pct", ">longest", ""],
        [row(label, waits) for label, waits in groups.items()],
        [Key("mean", "c0"), Key("95th percentile", "pale")],
    )


def busiest_tenants(metrics: Metrics) -> dict[str, Waits]:
    ranked = sorted(metrics.waits_by_tenant.items(), key=lambda item: -item[1].jobs)
    return dict(ranked[:MOST_TENANTS])


def lost_time_table(lost_chip_s: Mapping[str, float]) -> Table:
    total, most = sum(lost_chip_s.values()), max(lost_chip_s.values(), default=0)
    rows: list[list[Cell]] = [
        [
            *(words.cause_name(cause), words.chip_hours(lost), percent(lost / total)),
            Bar.of([("c3", lost, words.cause_name(cause))], most),
        ]
        for cause, lost in sorted(lost_chip_s.items(), key=lambda item: -item[1])
        if lost
    ]
    return Table(["lost to", ">chip-hours", ">share", ""], rows)


def record_table(record: AgainstRecord) -> Table:
    rows = [
        [
            *(label, f"{pair.recorded.jobs:,}"),
            *map(duration, (pair.recorded.mean_s, pair.replayed.mean_s)),
            *map(duration, (pair.recorded.p95_s, pair.replayed.p95_s)),
        ]
        for label, pair in (*record.by_size.items(), ("all", record.overall))
    ]
    headers = ["chips", ">jobs", ">recorded mean", ">replayed mean"]
    return Table([*headers, ">recorded 95th", ">replayed 95th"], rows)


def record_section(record: AgainstRecord, whose: str = "The replay's") -> Section:
    curves = {"replayed": record.replayed_percentiles_s, "recorded": record.recorded_percentiles_s}
    series = [
        Series(Key(label, colour(index)), [(max(s, 0), p / 100) for p, s in enumerate(waits_s)])
        for index, (label, waits_s) in enumerate(curves.items())
    ]
    longest_s = max(waits_s[-1] for waits_s in curves.values())
    started = Axis.linear("Jobs started within that wait", 1, words.axis_percent)
    return Section(
        "Replayed against recorded waits",
        f"{whose} waits beside those in the trace, from when each job became eligible. The "
        "replay starts empty, and knows nothing of outages or of jobs that the trace leaves out. "
        "So the gap shows how far to trust the replay, and not what Myriad would gain you.",
        [Plot(Axis.waits(longest_s), started, series), record_table(record)],
    )


def _tiles(summary: Mapping[str, Any], metrics: Metrics) -> list[Tile]:
    busy, waits = summary["utilization_while_jobs_wait"], metrics.waits
    stops = f"{counted(summary['restarts'], 'restart')}, {summary['preemptions']:,} preempted"
    states = ", ".join(f"{count:,} {state}" for state, count in summary["states"].items())
    return [
        Tile(
            "Utilisation",
            percent(summary["utilization"]),
            "no job waited" if busy is None else f"{percent(busy)} while jobs wait",
        ),
        Tile("Mean wait", duration(waits.mean_s), f"95% within {duration(waits.p95_s)}"),
        Tile("Fragmentation", percent(metrics.fragmentation), "of chip-time stranded"),
        Tile("Effective time", percent(summary["effective_training_time"]), stops),
        Tile("Jobs", f"{summary['jobs']:,}", states),
    ]


def _sections(
    result: ReplayResult, summary: Mapping[str, Any], metrics: Metrics
) -> Iterator[Section]:
    if metrics.timeline.step_s:
        last_s = result.replay.jobs[-1][0].queued_s if summary["jobs"] else 0.0
        yield _utilisation(metrics.timeline, summary["chips"], last_s)
    if summary["jobs"]:
        yield Section(
            "Waits by job size", words.WAITS, [waits_table("chips", metrics.waits_by_size)]
        )
        tenants, shown = len(metrics.waits_by_tenant), busiest_tenants(metrics)
        cut = f"The {len(shown)} with the most jobs, of {tenants:,}. The JSON has them all."
        yield Section(
            "Waits by tenant", cut * (tenants > len(shown)), [waits_table("tenant", shown)]
        )
    if metrics.against_record:
        yield record_section(metrics.against_record)
    yield _fragmentation(metrics, summary["chips"])
    lost = lost_time_table(summary["lost_chip_s"])
    text = "Chip-time that jobs spent without advancing, once they had started."
    yield Section("Lost time by cause", text if lost.rows else "None.", [lost] * bool(lost.rows))
    yield from _notable_jobs(result)
    yield _setting(result.replay.scenario)


def _utilisation(timeline: Timeline, chips: int, last_arrival_s: float) -> Section:
    layers = {
        _LEASED: timeline.leased,
        _STRANDED: timeline.stranded,
        Key("out of service or spare", "grey"): timeline.withheld,
    }
    stacked, tops = [], [0.0] * len(timeline.leased)
    for key, layer in layers.items():
        tops = list(map(add, tops, layer))
        if any(layer):
            stacked.append(Series(key, steps([top / chips for top in tops], timeline.step_s), True))
    time = Axis.time(timeline.step_s * len(tops))
    text, mark = f"Means over {duration(timeline.step_s)}.", None
    # A trace's last long jobs run on an empty cluster, which drags the mean down.
    if 0 < (busy_steps := round(last_arrival_s / timeline.step_s)) < 0.9 * len(tops):
        mark, busy = (last_arrival_s, "last arrival"), fmean(timeline.leased[:busy_steps]) / chips
        text += f" Up to the last arrival, utilisation is about {busy:.0%}."
    plots = [Plot(time, Axis.linear("Installed chips", 1, words.axis_percent), stacked, mark=mark)]
    if any(timeline.queued):
        queued = Series(Key("queued", "c4"), steps(timeline.queued, timeline.step_s), True)
        asked = Axis.linear("Chips that waiting jobs ask for", max(timeline.queued), words.amount)
        plots.append(Plot(time, asked, [queued], low=True))
    return Section("Utilisation over time", text, plots)


def _fragmentation(metrics: Metrics, chips: int) -> Section:
    timeline = metrics.timeline
    if not metrics.fragmentation:
        return Section("Fragmentation", f"{words.FRAGMENTATION} Here there was none.")
    shares = [stranded / chips for stranded in timeline.stranded]
    plot = Plot(
        Axis.time(timeline.step_s * len(shares)),
        Axis.linear("Installed chips", max(shares), words.axis_percent),
        [Series(_STRANDED, steps(shares, timeline.step_s), filled=True)],
        low=True,
    )
    total = words.chip_hours(sum(timeline.stranded) * timeline.step_s)
    return Section("Fragmentation", f"{words.FRAGMENTATION} Here: {total} chip-hours.", [plot])


def _notable_jobs(result: ReplayResult) -> Iterator[Section]:
    jobs = [job for job, _ in result.replay.jobs]

    def section(
        title: str, heading: str, notable: Sequence[tuple[JobRecord, str]]
    ) -> Iterator[Section]:
        rows = [
            [job.spec.name or job.id, job.tenant, f"{job.chips * job.spec.gangs:,}", cell]
            for job, cell in notable
        ]
        if rows:
            yield Section(title, "", [Table(["job", "tenant", ">chips", heading], rows)])

    waited = ((job, job.start_s - job.submit_s) for job in jobs if job.start_s is not None)
    longest = heapq.nlargest(_MOST_JOBS, waited, key=lambda pair: pair[1])
    yield from section("Longest waits", ">wait", [(j, duration(s)) for j, s in longest if s])
    never = [(job, job.reason or "Still waiting.") for job in jobs if job.start_s is None]
    cut = f": the first {_MOST_JOBS} of {len(never):,}" * (len(never) > _MOST_JOBS)
    yield from section(f"Jobs that never started{cut}", "why", never[:_MOST_JOBS])


def _setting(scenario: Scenario) -> Section:
    cluster, rate = scenario.cluster, scenario.failure_rate
    tags = [
        f"{p.name}: {p.chips:,} × {p.system}" + (f", {p.spares:,} spare" if p.spares else "")
        for p in cluster.pools
    ]
    is_slurm = scenario.rules == "slurm"
    tags.append("Slurm's queue rules" if is_slurm else f"placement: {cluster.policy.placement}")
    tags.append(f"backfill: {'on' if cluster.policy.backfill else 'off'}")
    if rate:
        tags.append(f"{rate:g} faults for each 1,000 node-days")
    if scenario.draws_speeds:
        tags.append("with prediction errors")
    if scenario.fault_trace:
        tags.append(f"faults from {scenario.fault_trace.name}")
    return Section("Cluster", "", [Notes(tags, "tags")])
