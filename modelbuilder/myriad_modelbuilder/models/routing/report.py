"""What training found, and what it has to admit."""

from dataclasses import dataclass

from myriad.specs.routes import Strategy
from myriad_modelbuilder.models.routing.curve import MIN_ROWS, Point, QualityTarget

# A saving smaller than this is not worth a word.
_SLIGHT = 0.01


@dataclass(frozen=True)
class ModelSummary:
    name: str
    cost: float
    score: float
    # The model that is at least as cheap and as good, if there is one.
    dropped_for: str | None


@dataclass(frozen=True)
class Report:
    strategy: Strategy
    rows: int
    distinct_prompts: int
    promise: QualityTarget
    best: str
    models: list[ModelSummary]
    chosen: Point
    saving: float
    # What random routing saves at the quality of `chosen`.
    random_saving: float
    apgr: float | None
    # From the safest threshold to the boldest.
    curve: list[Point]
    notes: list[str]


def findings(report: Report) -> list[str]:
    """The sentences that the figures should not be read without."""
    notes = [
        f"Dropped {model.name}: {model.dropped_for} costs no more and scores no less."
        for model in report.models
        if model.dropped_for
    ]
    if report.chosen.threshold is None:
        why = _why_nothing_is_saved(report)
        notes.append(f"Routing saves nothing, and {report.best} answers every prompt: {why}.")
    elif max(report.chosen.shares.values()) == 1:
        notes.append("One cheaper model alone keeps this quality, so no route is needed.")
    elif report.saving < report.random_saving + _SLIGHT:
        notes.append("The route saves no more than choosing at random would, at the same quality.")
    return notes


def _why_nothing_is_saved(report: Report) -> str:
    if sum(not model.dropped_for for model in report.models) == 1:
        return "the best model is also the cheapest"
    too_few = f"{report.distinct_prompts:,} distinct prompts are too few"
    if not report.curve:
        return f"{too_few}, and a threshold needs at least {MIN_ROWS}"
    savings = [1 - point.cost for point in report.curve if point.quality >= report.promise.quality]
    if max(savings, default=0) < _SLIGHT:
        return "no threshold both keeps this quality and costs less"
    return (
        f"{too_few} to promise this quality. Without a margin they suggest a saving of "
        f"{max(savings):.0%}: score more, or ask for less"
    )
