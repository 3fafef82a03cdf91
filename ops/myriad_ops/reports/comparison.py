"""The report of a comparison."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from typing import NamedTuple

from myriad.units import counted, format_duration
from myriad_modelbuilder.whatif.compare.findings import (
    Difference,
    Findings,
    VariantFigure,
    VariantFindings,
)
from myriad_ops.reports import words
from myriad_ops.reports.charts import Axis, Interval, Key, Plot, Series, colour
from myriad_ops.reports.page import Cell, Notes, Page, Section, Sheet, Table, Text, Tile, Tone
from myriad_ops.reports.replay import MOST_TENANTS, record_section, verdict_notes


class _Unit(NamedTuple):
    value: Callable[[float], str]
    gap: Callable[[float], str]


_TIME = _Unit(format_duration, format_duration)
_SHARE = _Unit(words.percent, words.points)
_COUNT = _Unit(words.amount, words.amount)
_CHIP_HOURS = _Unit(words.chip_hours, words.chip_hours)


@dataclass(frozen=True)
class _Measure:
    label: str
    unit: _Unit
    # The verdict that is good news. Utilisation has none: it falls when chips are added.
    better: str | None = "lower"
    # Where every variant has this value, the row is not worth showing.
    dull: float | None = None


_MEASURES = {
    "mean_wait_s": _Measure("mean wait", _TIME, dull=0),
    "p95_wait_s": _Measure("95th pct wait", _TIME, dull=0),
    "mean_turnaround_s": _Measure("turnaround", _TIME),
    "utilization": _Measure("utilisation", _SHARE, None),
    "fragmentation": _Measure("fragmentation", _SHARE, dull=0),
    "effective_training_time": _Measure("effective time", _SHARE, "higher", dull=1),
    "work_done": _Measure("work done", _SHARE, "higher", dull=1),
    "preemptions": _Measure("preemptions", _COUNT, dull=0),
    "restarts": _Measure("restarts", _COUNT, dull=0),
    "unfinished_jobs": _Measure("unfinished jobs", _COUNT, dull=0),
}
# The first of these that is worth showing heads the page.
_HEADLINES = ("mean_wait_s", "effective_training_time", "mean_turnaround_s")
_GROUPS = ("figures", "mean_wait_s_by_size", "mean_wait_s_by_tenant", "lost_chip_s")


def comparison_sheet(findings: Findings) -> Sheet:
    """A row for each figure of each variant, under the names that the JSON has."""
    gap = [field.name for field in fields(Difference)]
    rows = (
        [
            *(variant.name, *((key, None) if group == "figures" else (group, key))),
            *(findings.seeds, figure.mean, figure.sd),
            *(astuple(figure.difference) if figure.difference else [None] * len(gap)),
        ]
        for variant in findings.variants
        for group in _GROUPS
        for key, figure in getattr(variant, group).items()
    )
    named = (name if name == "verdict" else f"difference_{name}" for name in gap)
    return ["variant", "figure", "of", "seeds", "mean", "sd", *named], rows


def comparison_page(findings: Findings, notes: Sequence[str]) -> Page:
    baseline, *variants = findings.variants
    headline = next(key for key in _HEADLINES if key in dict(_measures(findings)))
    tiles = [_tile(variant, headline) for variant in findings.variants]
    sections = [
        Section("At a glance", method(findings), [_overview(findings), _warnings(baseline)]),
        *(
            Section(
                variant.name,
                "",
                [
                    Notes(changes(variant), "tags"),
                    _warnings(variant),
                    differences_table(findings, variant),
                ],
            )
            for variant in variants
        ),
        *_breakdowns(findings),
        Section("How to read this", "", [Notes([*_READING, words.FRAGMENTATION, *notes])]),
    ]
    if baseline.changes:
        sections.insert(1, Section("baseline", "", [Notes(baseline.changes, "tags")]))
    opening = verdict_notes(findings.match)
    return Page("What if?", findings.title, subtitle(findings), tiles, sections, opening)


_READING = (
    "A seed is one replay with its own random draws. A difference is variant minus baseline at the "
    "same seed, averaged over the seeds. Std dev is its standard deviation between seeds, and the "
    "interval is Student's t confidence interval for that average.",
    '"No difference found" means that the interval includes zero. More seeds may find a small '
    "difference. About one figure in twenty shows a difference by chance alone.",
    "The intervals cover what the seeds vary, and not the error of the simulation itself.",
    f"Waits: {words.WAITS.lower()} Turnaround: the mean time from submission to the end, "
    "over those that succeeded. Unfinished jobs were rejected, failed, or had not ended. "
    "Work done is the jobs' progress at the end, weighted by their chips.",
)


def subtitle(findings: Findings) -> str:
    baseline, *variants = findings.variants
    return (
        f"{counted(findings.jobs, 'job')} on {counted(baseline.chips, 'chip')}: a baseline and "
        f"{counted(len(variants), 'variant')}, simulated over {counted(findings.seeds, 'seed')}."
    )


def method(findings: Findings) -> str:
    if not findings.varied:
        return (
            "Nothing is drawn at random, so one run gives these exact figures. "
            "To see whether they hold when jobs arrive a little differently, add `jitter`."
        )
    return f"Each seed {' and '.join(findings.varied)}. Every variant is run with the same seeds."


def changes(variant: VariantFindings) -> Sequence[str]:
    return variant.changes or ["the same as the baseline"]


def differences_table(findings: Findings, variant: VariantFindings) -> Table:
    baseline, rows = findings.variants[0], []
    for key, measure in _measures(findings):
        own, unit = variant.figures[key], measure.unit
        row: list[Cell] = [measure.label, _mean(baseline.figures[key], unit), _mean(own, unit)]
        if (gap := own.difference) is None:
            rows.append([*row, None, None, None, "", None])
            continue
        row.append(_signed(gap.mean, unit))
        if gap.sd is None or gap.low is None or gap.high is None or not findings.varied:
            row += [None, None, ""]
        else:
            interval = f"{_signed(gap.low, unit).removesuffix(' pt')} to {_signed(gap.high, unit)}"
            tone, reach = _tone(gap, measure), _reach(findings, key)
            row += [
                unit.gap(gap.sd) if gap.sd else "0",
                interval,
                Interval.of(tone, gap.low, gap.mean, gap.high, reach),
            ]
        rows.append([*row, Text(_verdict(gap), tone=_tone(gap, measure))])
    interval = f">{findings.confidence:.0%} interval"
    return Table(
        ["", ">baseline", ">variant", ">difference", ">std dev", interval, "", "finding"],
        rows,
        even=True,
    )


def _measures(findings: Findings) -> Iterator[tuple[str, _Measure]]:
    for key, measure in _MEASURES.items():
        if any(variant.figures[key].mean != measure.dull for variant in findings.variants):
            yield key, measure


def _reach(findings: Findings, key: str) -> float:
    """One scale for a figure's intervals, so that they compare from variant to variant."""
    gaps = (variant.figures[key].difference for variant in findings.variants)
    return max(abs(end or 0) for gap in gaps if gap for end in (gap.low, gap.high))


def _mean(figure: VariantFigure | None, unit: _Unit) -> str:
    return "–" if figure is None or figure.mean is None else unit.value(figure.mean)


def _signed(gap: float, unit: _Unit) -> str:
    return f"{'+' if gap > 0 else '−'}{unit.gap(abs(gap))}" if gap else "0"


def _is_found(gap: Difference) -> bool:
    return gap.verdict in ("higher", "lower")


def _verdict(gap: Difference) -> str:
    if not _is_found(gap) or gap.relative is None:
        return gap.verdict
    if gap.relative >= 1:
        return f"{words.amount(1 + gap.relative)}× as high"
    return f"{100 * abs(gap.relative):.{2 if abs(gap.relative) < 0.99 else 3}g}% {gap.verdict}"


def _tone(gap: Difference | None, measure: _Measure) -> Tone:
    if gap is None or (_is_found(gap) and measure.better is None):
        return ""
    if not _is_found(gap):
        return "quiet"
    return "good" if gap.verdict == measure.better else "bad"


def _warnings(variant: VariantFindings) -> Notes:
    return Notes(variant.caveats, "warning")


def _tile(variant: VariantFindings, key: str) -> Tile:
    figure, measure = variant.figures[key], _MEASURES[key]
    finding = _verdict(figure.difference) if figure.difference else ""
    return Tile(variant.name, _mean(figure, measure.unit), f"{measure.label}\n{finding}")


def _cell(figure: VariantFigure | None, measure: _Measure) -> Cell:
    gap = figure.difference if figure else None
    if gap is None:
        return _mean(figure, measure.unit)
    detail = _signed(gap.mean, measure.unit) if _is_found(gap) else gap.verdict
    if _is_found(gap) and gap.sd and gap.high is not None:
        detail += f" ± {measure.unit.gap(gap.high - gap.mean)}"
    return Text(_mean(figure, measure.unit), detail, _tone(gap, measure))


def _side_by_side(
    findings: Findings, heading: str, group: str, measures: Mapping[str, _Measure]
) -> Table:
    rows = [
        [measure.label, *(_cell(getattr(v, group).get(key), measure) for v in findings.variants)]
        for key, measure in measures.items()
    ]
    return Table([heading, *(f">{variant.name}" for variant in findings.variants)], rows)


def _overview(findings: Findings) -> Table:
    return _side_by_side(findings, "", "figures", dict(_measures(findings)))


def _breakdowns(findings: Findings) -> Iterator[Section]:
    baseline = findings.variants[0]
    if end_s := max(v.timeline.step_s * len(v.timeline.leased) for v in findings.variants):
        yield _over_time(findings, end_s)
    beneath = (
        f"Beneath each is its difference from the baseline, ± its {findings.confidence:.0%} margin."
    )
    sizes = {label: _Measure(label, _TIME) for label in baseline.mean_wait_s_by_size}
    table = _side_by_side(findings, "chips", "mean_wait_s_by_size", sizes)
    yield Section("Mean wait by job size", beneath, [table])

    waits = baseline.mean_wait_s_by_tenant
    longest = sorted(waits, key=lambda tenant: -(waits[tenant].mean or 0))[:MOST_TENANTS]
    tenants = {tenant: _Measure(tenant, _TIME) for tenant in longest}
    cut = f"The {len(longest)} that wait longest, of {len(waits):,}. The CSV has them all."
    table = _side_by_side(findings, "tenant", "mean_wait_s_by_tenant", tenants)
    yield Section("Mean wait by tenant", cut * (len(waits) > len(longest)), [table])

    causes = {
        cause: _Measure(words.cause_name(cause), _CHIP_HOURS) for cause in baseline.lost_chip_s
    }
    tables = [_side_by_side(findings, "lost to", "lost_chip_s", causes)] * bool(causes)
    yield Section("Lost time by cause", "In chip-hours." if causes else "None.", tables)
    if baseline.against_record:
        yield record_section(baseline.against_record, "At the first seed, the baseline's")


def _over_time(findings: Findings, end_s: float) -> Section:
    leased, queued = [], []
    for index, variant in enumerate(findings.variants):
        key, timeline = Key(variant.name, colour(index)), variant.timeline
        times_s = [(step + 0.5) * timeline.step_s for step in range(len(timeline.leased))]
        shares = (chips / variant.chips for chips in timeline.leased)
        if times_s:
            leased.append(Series(key, list(zip(times_s, shares, strict=True))))
            queued.append(Series(key, list(zip(times_s, timeline.queued, strict=True))))
    time, most = Axis.time(end_s), max(chips for line in queued for _, chips in line.points)
    plots = [
        Plot(time, Axis.linear("Installed chips leased", 1, words.axis_percent), leased),
        Plot(time, Axis.linear("Chips that waiting jobs ask for", most, words.amount), queued),
    ]
    return Section("Utilisation over time", "At the first seed.", plots[: 1 + bool(most)])
