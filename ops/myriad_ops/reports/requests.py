"""The report of a replay of requests."""

import numpy as np

from myriad.units import counted
from myriad_modelbuilder.whatif.serving.outcome import FleetOutcome, quantile
from myriad_modelbuilder.whatif.serving.replays import RequestReplay, summary
from myriad_modelbuilder.whatif.sizing.fleet_plans import stage_plan
from myriad_ops.cli.planning.fleet_view import STAGE_COLUMNS, describe_target
from myriad_ops.cli.planning.plan_view import format_figure
from myriad_ops.reports.charts import Axis, Key, Plot, Series, steps
from myriad_ops.reports.page import Page, Section, Table, Tile
from myriad_ops.reports.words import amount, axis_percent, duration, percent

_SLICES = 400


def verdict(replay: RequestReplay) -> str:
    outcome, fixed, saving = replay.outcome, replay.smallest_fixed, replay.saving
    text = f"The target is {'met' if outcome.meets_target else 'missed'}."
    if refused := int((~outcome.answered).sum()):
        text += f" Too long for a replica's KV cache: {counted(refused, 'request')}."
    if fixed is None:
        is_whole = len(replay.fleet.stages) == 1
        return text + " No fixed number of these replicas in this pool meets it." * is_whole
    smallest = counted(len(fixed.lifetimes), "replica")
    if saving is None:
        return f"{text} The smallest fixed fleet that meets it has {smallest}."
    return (
        f"{text} Autoscaling takes {abs(saving):.1%} {'fewer' if saving > 0 else 'more'} "
        f"chip-hours than the smallest fixed fleet that meets it, which has {smallest}."
    )


def stages_table(replay: RequestReplay) -> Table:
    rows = [
        {name: cell(stage_plan(stage)) for name, cell in STAGE_COLUMNS.items()}
        for stage in replay.fleet.stages
    ]
    if bounds := replay.fleet.autoscale:
        rows[0][">replicas"] = f"{bounds.min_replicas:,} to {bounds.max_replicas:,}"
    return Table(list(STAGE_COLUMNS), [list(row.values()) for row in rows])


def figures_table(replay: RequestReplay) -> Table:
    columns = {"autoscaled" if replay.fleet.autoscale else "this fleet": replay.outcome}
    if replay.smallest_fixed:
        columns["smallest fixed"] = replay.smallest_fixed
    figures = [_figures(outcome) for outcome in columns.values()]
    rows = [[name, *(column[name] for column in figures)] for name in figures[0]]
    return Table(["simulated", *(f">{name}" for name in columns)], rows)


def requests_page(title: str, subtitle: str, replay: RequestReplay) -> Page:
    outcome, saving = replay.outcome, replay.saving
    against = "" if saving is None else f"{-saving:+.1%} against a fixed fleet"
    tiles = [
        Tile("On target", percent(outcome.share_on_target), describe_target(outcome.target)),
        Tile("Chip-hours", amount(outcome.chip_hours), against),
        Tile(
            "Replicas", amount(outcome.mean_replicas), f"mean; {counted(outcome.starts, 'start')}"
        ),
    ]
    sections = [
        Section("Outcome", verdict(replay), [stages_table(replay), figures_table(replay)]),
        Section("Over time", "A replica holds chips while it starts and drains.", _plots(replay)),
    ]
    return Page("Replay", title, subtitle, tiles, sections)


def _figures(outcome: FleetOutcome) -> dict[str, str]:
    it, tail = summary(outcome), f"p{outcome.target.share * 100:g}"
    first, later = it["ttft_s"] or {}, it["tpot_s"] or {}
    return {
        "requests on target": percent(it["share_on_target"]),
        "first token, median": duration(first.get("median")),
        f"first token, {tail}": duration(first.get("tail")),
        "each later token, median": duration(later.get("median")),
        f"each later token, {tail}": duration(later.get("tail")),
        "replicas, mean": amount(it["mean_replicas"]),
        "replicas, peak": f"{it['most_replicas']:,}",
        "replicas started": f"{it['starts']:,}",
        "chip-hours": amount(it["chip_hours"]),
        "  starting up": amount(it["start_up_chip_hours"]),
        "cost": format_figure(it["cost"], "unknown", "$"),
    }


def _plots(replay: RequestReplay) -> list[Plot]:
    outcome, arrival_s = replay.outcome, replay.outcome.traffic.arrival_s
    edges_s, slice_s = np.linspace(0, max(outcome.elapsed_s, 1), _SLICES + 1, retstep=True)
    time, middles_s = Axis.time(edges_s[-1]), edges_s[:-1] + slice_s / 2

    def plot(title: str, *layers: tuple[Key, np.ndarray]) -> Plot:
        series = [Series(key, steps(y.tolist(), float(slice_s)), filled=True) for key, y in layers]
        return Plot(time, Axis.linear(title, float(layers[0][1].max()), amount), series, low=True)

    arrived = np.histogram(arrival_s, edges_s)[0] / slice_s
    missed = np.histogram(arrival_s[~outcome.on_target], edges_s)[0] / slice_s
    held, ready = outcome.replicas_at(middles_s), outcome.replicas_at(middles_s, ready=True)
    plots = [
        plot("Requests a second", (Key("on target", "c0"), arrived), (Key("missed", "c3"), missed)),
        plot("Replicas", (Key("starting", "c1"), held), (Key("ready", "c0"), ready)),
    ]
    if len(waits_s := outcome.ttft_s[outcome.answered]):
        points = [(quantile(waits_s, share), share) for share in np.linspace(0, 1, 201).tolist()]
        waits = Axis.linear("First token", max(points[-1][0], outcome.target.ttft), duration)
        within = Axis.linear("Requests within that time", 1, axis_percent)
        curve = [Series(Key("answered requests", "c0"), points)]
        plots.append(Plot(waits, within, curve, mark=(outcome.target.ttft, "target")))
    return plots
