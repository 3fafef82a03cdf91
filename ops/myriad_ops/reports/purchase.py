"""The report of a job's plans: the decision for whoever signs, then the detail for engineers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from myriad.resources import Plan, StagePlan
from myriad.specs.jobs import SimulatedServeSpec, TrainingSpec
from myriad.units import counted, format_amount, format_duration
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.totals import Span
from myriad_modelbuilder.whatif.sizing.chip_counts import SizedPlan
from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan
from myriad_ops.cli.planning.plan_advice import Advice
from myriad_ops.cli.planning.plan_comparison import cost_span
from myriad_ops.cli.planning.plan_view import describe_days, format_figure, format_range, money
from myriad_ops.reports.charts import Bar, Key, Piece
from myriad_ops.reports.fleets import fleet_sections
from myriad_ops.reports.page import Cell, Notes, Page, Section, Table, Text, Tile
from myriad_ops.reports.plans import plan_sections

_DAY_S = 86400
_MARK_WIDTH = 0.014
_EVIDENCE = {
    "observed": "Runs measured on this pool",
    "calibrated": "Published runs like this",
    "extrapolated": "Published runs, none like this",
    "datasheet": "Datasheets only",
}
_RANGES = (
    "Every figure is an estimate from a simulator, not a quotation or a measurement. Four runs in "
    "five should fall inside a range."
)
_LEFT_OUT = (
    "Left out: waiting for delivery or in a queue, trial runs, storage, data transfer and tax."
)


def purchase_page(title: str, advice: Advice, pools: Mapping[str, Pool]) -> Page:
    spec, plans = advice.spec, advice.plans
    sections = [
        Section("The answer", "", [Notes(advice.verdict(), "answer")]),
        _options(advice),
        _order(advice, pools),
        _prices(advice),
        Section(
            "What this rests on",
            "",
            [
                Notes([_RANGES, *advice.assumptions(), _LEFT_OUT]),
                Notes(advice.warnings(), "warning"),
            ],
        ),
    ]
    if advice.refusals:
        refused = [f"{pool}: {it.message}" for pool, it in advice.refusals]
        sections.insert(3, Section("What was ruled out", "", [Notes(refused)]))
    if isinstance(spec, SimulatedServeSpec) and advice.is_fleet:
        sections += fleet_sections(spec, [plan for plan in plans if isinstance(plan, FleetPlan)])
    else:
        sections += plan_sections(plans, explains=not any(advice.limits))
    subtitle = f"{advice.question()} Planned on {datetime.now(UTC):%d %B %Y}."
    return Page("Plan", title, subtitle, _tiles(advice), sections)


def _tiles(advice: Advice) -> list[Tile]:
    best, tiles = advice.plans[0], []
    systems = " + ".join(dict.fromkeys(share.system for share in best.shares))
    tiles.append(Tile("Plan 1", counted(best.chips or 0, "chip"), systems))
    if isinstance(advice.spec, TrainingSpec):
        days = format_range(best.days_low, best.days_high, describe_days, " to ")
        tiles.append(Tile("Time", describe_days(best.days or 0), days))
        tiles.append(Tile("Cost of the job", money(best.cost), _cost_range(best)))
    else:
        tiles.append(Tile("Each token", format_duration(best.step_s), "after the first"))
        if isinstance(best, FleetPlan):
            tiles.append(Tile("Cost per hour", money(best.cost_per_hour), "of the whole fleet"))
        rate = money(best.cost_per_million_tokens)
        tiles.append(Tile("Cost per 1M tokens", rate, _cost_range(best)))
    if best.purchase_price:
        tiles.append(Tile("To buy the servers", format_amount(best.purchase_price), "paid once"))
    if isinstance(best, SizedPlan) and best.safe_chips and best.safe_chips != best.chips:
        cost = "" if best.safe_cost is None else f", for {format_amount(best.safe_cost)}"
        detail = f"on time even if slow{cost}"
        tiles.append(Tile("To be safe", counted(best.safe_chips, "chip"), detail))
    return tiles


def _cost_range(plan: Plan) -> str:
    span = cost_span(plan)
    return format_range(span.low, span.high, money, " to ") if span else "no price is known"


def _options(advice: Advice) -> Section:
    plans, (deadline_s, budget, _) = list(advice.answers.values()), advice.limits
    columns: list[tuple[str, Sequence[Cell]]] = [
        (">#", [str(rank) for rank in advice.answers]),
        ("hardware", [Text(" + ".join(it.pools), _EVIDENCE.get(it.basis, "")) for it in plans]),
        (">chips", [_chips(plan) for plan in plans]),
    ]
    if isinstance(advice.spec, TrainingSpec):
        days = [Span(it.days_low or 0, it.days or 0, it.days_high or 0) for it in plans]
        columns += _ranged(">time", days, describe_days, deadline_s and deadline_s / _DAY_S)
        columns += _ranged(">cost", [cost_span(plan) for plan in plans], money, budget)
    else:
        columns.append((">each token", [format_duration(plan.step_s) for plan in plans]))
        if fleets := [plan for plan in plans if isinstance(plan, FleetPlan)]:
            columns.append((">power", [f"{format_figure(it.power_kw)} kW" for it in fleets]))
            columns.append((">cost per hour", [money(it.cost_per_hour) for it in fleets]))
        columns += _ranged(">cost per 1M tokens", [cost_span(plan) for plan in plans], money)
    if any(plan.purchase_price for plan in plans):
        bought = [it.purchase_price and format_amount(it.purchase_price) for it in plans]
        columns.append((">to buy", [price or "rented" for price in bought]))
    keys = [Key("estimate", "c0"), Key("range", "pale")]
    if limits := [name for name, given in (("deadline", deadline_s), ("budget", budget)) if given]:
        keys.append(Key(" and ".join(limits), "bad"))
    best = "cheapest" if advice.is_by_cost else "fastest"
    headers, cells = zip(*columns, strict=True)
    return Section(
        "The options",
        f"The best plan on each kind of hardware, the {best} "
        "first. Under each name is the evidence for its speed.",
        [Table(headers, list(zip(*cells, strict=True)), keys, narrow_pictures=True)],
    )


def _chips(plan: Plan) -> Cell:
    is_sized = isinstance(plan, SizedPlan) and plan.safe_chips not in (None, plan.chips)
    return Text(f"{plan.chips:,}", f"{dict(plan)['safe_chips']:,} to be safe" if is_sized else "")


def _ranged(
    header: str,
    spans: Sequence[Span | None],
    label: Callable[[float], str],
    limit: float | None = None,
) -> list[tuple[str, Sequence[Cell]]]:
    """A column of figures, and one that draws them on one scale."""
    top = 1.02 * max([limit or 0, *(span.high for span in spans if span)]) or 1

    def mark(colour: str, value: float) -> Piece:
        return Piece(colour, max(value / top - _MARK_WIDTH / 2, 0), _MARK_WIDTH, label(value))

    def bar(span: Span) -> Bar:
        pieces = [Piece("pale", span.low / top, (span.high - span.low) / top, "")]
        return Bar([*pieces, *([mark("bad", limit)] if limit else []), mark("c0", span.likely)])

    figures = [
        Text(label(it.likely), format_range(it.low, it.high, label, " to ")) if it else "unknown"
        for it in spans
    ]
    return [(header, figures), ("", [bar(span) if span else "" for span in spans])]


def _order(advice: Advice, pools: Mapping[str, Pool]) -> Section:
    best, chips = advice.plans[0], Counter[str]()
    for part in best.stages if advice.is_fleet else best.shares:
        chips[part.pool] += part.chips * (
            part.replicas if isinstance(part, StagePlan) else advice.spec.gangs
        )
    rows: list[list[Cell]] = []
    for name, count in chips.items():
        pool, system = pools[name], pools[name].system
        units = (1, system.chips_per_tray, system.chips_per_cabinet)
        network = f"{pool.nic_bytes_per_s * 8 / 1e9:,g} Gb/s"
        power = f"{format_figure(count * pool.facility_watts_per_chip / 1e3)} kW"
        sizes = (f"{-(-count // unit):,}" for unit in units)
        rows.append([Text(system.title, system.chip.name), *sizes, network, power])
    headers = ["system", ">chips", ">trays or servers", ">cabinets", ">network a chip", ">power"]
    about = "Without spares. Power is the rated draw, with cooling."
    return Section("What plan 1 needs", about, [Table(headers, rows)])


def _prices(advice: Advice) -> Section:
    table = Table(["hardware", ">a chip-hour", "source"], advice.prices())
    return Section("Where the prices come from", "In US dollars.", [table])
