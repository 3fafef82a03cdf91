"""Fits a route to scored prompts: which models to keep, how to choose, and at what threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations, takewhile

import numpy as np

from myriad.errors import InvalidInput
from myriad.specs.routes import Strategy, TrainedModel, TrainedRoute
from myriad_modelbuilder.models.routing.chooser import (
    Choices,
    ScorePredictor,
    by_confidence,
    by_prediction,
)
from myriad_modelbuilder.models.routing.curve import (
    DEFAULT_CONFIDENCE,
    MIN_ROWS,
    Point,
    QualityTarget,
    RandomRouting,
    outcomes,
)
from myriad_modelbuilder.models.routing.features import Floats
from myriad_modelbuilder.models.routing.ridge import cross_fit
from myriad_modelbuilder.models.routing.scores import Scores

# A saving smaller than this is not worth a word.
_SLIGHT = 0.01
_THRESHOLDS = 200
_ALWAYS = 1e18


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


@dataclass(frozen=True)
class _Rule:
    """Thresholds from the safest on, and the model that each row gets under one."""

    thresholds: list[float]
    choose: Callable[[float], Choices]
    predictor: ScorePredictor | None = None


class Trainer:
    """Learns from a table once, and then gives the route for any quality."""

    def __init__(self, table: Scores, strategy: Strategy = "learned") -> None:
        if not table.scores.any():
            raise InvalidInput("Every score is zero, so there is no quality to keep.")
        self._strategy = strategy
        self._models, self._kept = _drop_dominated(table)
        self._table = table.of_models(self._kept)
        self._distinct = len(set(table.prompts))
        self._top_score = float(table.scores.max())
        self._random = RandomRouting(self._table)
        self._rule: _Rule | None = None
        if len(self._kept) > 1 and self._distinct >= MIN_ROWS:
            self._rule = (_cascade if strategy == "cascade" else _learned)(self._table)

    def route(
        self, quality: float, confidence: float = DEFAULT_CONFIDENCE, sample: int | None = None
    ) -> tuple[TrainedRoute, Report]:
        """The cheapest route that keeps `quality`. By default `sample` is a quarter of the rows."""
        promise = QualityTarget(quality, confidence, sample or max(1, self._distinct // 4))
        rule, best = self._rule, self._table.models[-1]
        curve = [self._point(t, rule.choose(t), promise) for t in rule.thresholds] if rule else []
        # Stopping at the first threshold that fails, as a fixed sequence of tests does, keeps a
        # lucky one further on from being picked.
        safe = takewhile(lambda point: point.quality_low >= quality, curve)
        best_alone = Point(None, 1.0, 1.0, 1.0, 1.0, {best: 1.0})
        chosen = min([best_alone, *safe], key=lambda point: point.cost)

        predictor = rule.predictor if rule and chosen is not best_alone else None
        kept = [self._models[place] for place in self._kept]
        route = TrainedRoute(
            strategy=self._strategy,
            quality=quality,
            models=tuple(TrainedModel(name=m.name, cost=m.cost, score=m.score) for m in kept),
            threshold=chosen.threshold,
            predictor=predictor.to_arrays() if predictor else None,
        )
        report = Report(
            strategy=self._strategy,
            rows=len(self._table.prompts),
            distinct_prompts=self._distinct,
            promise=promise,
            best=best,
            models=self._models,
            chosen=chosen,
            saving=1 - chosen.cost,
            random_saving=1 - self._random.cost_at(chosen.quality),
            apgr=self._random.apgr([best_alone, *curve]) if curve else None,
            curve=curve,
            notes=[],
        )
        return route, replace(report, notes=[*self._table.notes, *findings(report)])

    def _point(self, threshold: float, choices: Choices, promise: QualityTarget) -> Point:
        table, best = self._table, self._table.scores[:, -1]
        scores, costs = outcomes(table, choices, self._strategy == "cascade")
        cost = float(costs.mean() / table.costs[:, -1].mean())
        shares = np.bincount(choices, minlength=len(table.models)) / len(choices)
        return Point(
            threshold=threshold,
            cost=cost,
            quality=float(scores.mean() / best.mean()),
            quality_low=promise.lowest_quality(scores, best, self._distinct, self._top_score),
            random_quality=self._random.quality_at(cost),
            shares=dict(zip(table.models, shares.tolist(), strict=True)),
        )


def _drop_dominated(table: Scores) -> tuple[list[ModelSummary], list[int]]:
    """Every model, and the places of those that beat all cheaper ones, cheapest first."""
    costs, scores = table.costs.mean(axis=0).tolist(), table.scores.mean(axis=0).tolist()
    kept: list[int] = []
    dropped_for: dict[int, str] = {}
    for model in sorted(range(len(costs)), key=lambda m: (costs[m], -scores[m])):
        if kept and scores[model] <= scores[kept[-1]]:
            dropped_for[model] = table.models[kept[-1]]
        else:
            kept.append(model)
    summaries = [
        ModelSummary(name, costs[m], scores[m], dropped_for.get(m))
        for m, name in enumerate(table.models)
    ]
    return summaries, kept


def _learned(table: Scores) -> _Rule:
    costs = table.costs.mean(axis=0)
    true_gains = (table.scores[:, :-1] - table.scores[:, -1:]) / table.scores.max()
    predictor, gains = cross_fit(table.prompts, true_gains)
    # A row changes model only at a threshold where two models are worth the same to it.
    with_best = np.pad(gains, ((0, 0), (0, 1)))
    ties = [
        (with_best[:, dear] - with_best[:, cheap]) / (costs[dear] - costs[cheap])
        for cheap, dear in combinations(range(len(costs)), 2)
    ]
    thresholds = [*_between(np.concatenate(ties).clip(-_ALWAYS, _ALWAYS)), _ALWAYS]
    return _Rule(thresholds, lambda worth: by_prediction(gains, costs, worth), predictor)


def _cascade(table: Scores) -> _Rule:
    for model, column in zip(table.models[:-1], table.confidences.T, strict=False):
        if np.isnan(column).all():
            raise InvalidInput(f"A cascade needs a column confidence:{model}, from 0 to 1.")
    confidences = np.nan_to_num(table.confidences[:, :-1])
    thresholds = [*reversed(_between(confidences.ravel())), 0.0]
    return _Rule(thresholds, lambda least: by_confidence(confidences, least))


def _between(values: Floats) -> list[float]:
    """Rising cuts that part the values into equal groups, and never fall on a value."""
    cuts = np.unique(np.quantile(values, np.linspace(0, 1, _THRESHOLDS), method="lower"))
    distinct = np.unique(values)
    above = distinct[np.searchsorted(distinct, cuts[:-1]) + 1]
    return [float(cut) for cut in (cuts[:-1] + above) / 2]
