"""From each variant's replays to its figures, and their differences from the baseline."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean, stdev
from typing import Any, Literal

from scipy.special import stdtrit

from myriad.resources import JobState
from myriad.units import counted
from myriad_modelbuilder.whatif.compare.comparison import Comparison, Variant
from myriad_modelbuilder.whatif.replay.match import Match, match_of
from myriad_modelbuilder.whatif.replay.metrics import AgainstRecord, Metrics, measured_replay
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.timeline import Timeline

CONFIDENCE = 0.95
# A difference this small beside the figures themselves is the rounding of floats.
_ROUNDING = 1e-9

Verdict = Literal["higher", "lower", "no difference found", "too few seeds"]


@dataclass(frozen=True)
class Difference:
    """Paired: each seed's variant less the same seed's baseline."""

    mean: float
    # Between seeds. It and the confidence interval of the mean need two of them.
    sd: float | None
    low: float | None
    high: float | None
    # The mean as a share of the baseline's, unless that is zero.
    relative: float | None
    verdict: Verdict


@dataclass(frozen=True)
class VariantFigure:
    """One figure over the seeds. A seed has None where it has no such figure."""

    mean: float | None
    sd: float | None
    by_seed: list[float | None]
    difference: Difference | None


def figure(
    values: Sequence[float | None], baseline: Sequence[float | None] | None, exact: bool = False
) -> VariantFigure:
    """`exact` says that nothing was drawn at random, so that one seed settles the matter."""
    known = [value for value in values if value is not None]
    return VariantFigure(
        mean=fmean(known) if known else None,
        sd=stdev(known) if len(known) > 1 else None,
        by_seed=list(values),
        difference=None if baseline is None else _difference(values, baseline, exact),
    )


def _difference(
    values: Sequence[float | None], baseline: Sequence[float | None], exact: bool
) -> Difference | None:
    pairs = [
        (a, b) for a, b in zip(values, baseline, strict=True) if a is not None and b is not None
    ]
    if not pairs:
        return None
    gaps = [0.0 if math.isclose(a, b, rel_tol=_ROUNDING) else a - b for a, b in pairs]
    mean, base = fmean(gaps), fmean(b for _, b in pairs)
    relative = mean / base if base else None
    if len(gaps) == 1 and not exact:
        return Difference(mean, None, None, None, relative, "too few seeds")
    sd = stdev(gaps) if len(gaps) > 1 else 0.0
    margin = sd and float(stdtrit(len(gaps) - 1, (1 + CONFIDENCE) / 2)) * sd / math.sqrt(len(gaps))
    low, high = mean - margin, mean + margin
    verdict: Verdict = "higher" if low > 0 else "lower" if high < 0 else "no difference found"
    return Difference(mean, sd, low, high, relative, verdict)


@dataclass(frozen=True)
class Trial:
    """One variant at one seed."""

    summary: dict[str, Any]
    metrics: Metrics
    # With the baseline's first seed: that of one more replay, of the history as it was.
    match: Match | None = None


@dataclass(frozen=True)
class VariantFindings:
    name: str
    chips: int
    changes: tuple[str, ...]
    caveats: tuple[str, ...]
    figures: dict[str, VariantFigure]
    mean_wait_s_by_size: dict[str, VariantFigure]
    mean_wait_s_by_tenant: dict[str, VariantFigure]
    lost_chip_s: dict[str, VariantFigure]
    # These two are the first seed's.
    timeline: Timeline
    against_record: AgainstRecord | None


@dataclass(frozen=True)
class Findings:
    match: Match | None
    title: str
    jobs: int
    seeds: int
    varied: list[str]
    # The baseline comes first.
    variants: list[VariantFindings]
    confidence: float = CONFIDENCE
    simulated: bool = True


def run_trial(comparison: Comparison, variant: int, seed: int) -> Trial:
    result, metrics = measured_replay(comparison.scenario(comparison.variants[variant], seed), seed)
    recorded = None if variant or seed else comparison.as_recorded()
    match = match_of(run_replay(recorded).replay) if recorded else None
    return Trial(result.summary(), metrics, match)


def findings_of(comparison: Comparison, trials: Sequence[Sequence[Trial]]) -> Findings:
    """`trials` has a row for each variant, and a column for each seed."""
    exact = not comparison.varied
    # A summary leaves out the causes that cost nothing, and those are zeros here.
    causes = sorted({cause for trial in chain(*trials) for cause in trial.summary["lost_chip_s"]})
    variants = [
        _findings_for(variant, own, trials[0] if index else None, causes, exact)
        for index, (variant, own) in enumerate(zip(comparison.variants, trials, strict=True))
    ]
    jobs = len(comparison.variants[0].scenario.arrivals)
    match, seeds = trials[0][0].match, len(trials[0])
    return Findings(match, comparison.title, jobs, seeds, comparison.varied, variants)


def _findings_for(
    variant: Variant,
    trials: Sequence[Trial],
    baseline: Sequence[Trial] | None,
    causes: Sequence[str],
    exact: bool,
) -> VariantFindings:
    def figures(read: Callable[[Trial], Mapping[str, float | None]]) -> dict[str, VariantFigure]:
        own, base = [read(trial) for trial in trials], [read(trial) for trial in baseline or ()]

        def of(key: str) -> VariantFigure:
            values, bases = ([row.get(key) for row in rows] for rows in (own, base))
            return figure(values, bases or None, exact)

        return {key: of(key) for key in dict.fromkeys(chain(*own, *base))}

    return VariantFindings(
        name=variant.name,
        chips=variant.scenario.cluster.chips,
        changes=variant.changes,
        caveats=(*variant.caveats, *_left_out(trials)),
        figures=figures(_headline),
        mean_wait_s_by_size=figures(
            lambda trial: {key: w.mean_s for key, w in trial.metrics.waits_by_size.items()}
        ),
        mean_wait_s_by_tenant=figures(
            lambda trial: {key: w.mean_s for key, w in trial.metrics.waits_by_tenant.items()}
        ),
        lost_chip_s=figures(
            lambda trial: dict.fromkeys(causes, 0.0) | trial.summary["lost_chip_s"]
        ),
        timeline=trials[0].metrics.timeline,
        against_record=trials[0].metrics.against_record,
    )


def _headline(trial: Trial) -> dict[str, float | None]:
    summary, metrics = trial.summary, trial.metrics
    return {
        "mean_wait_s": metrics.waits.mean_s,
        "p95_wait_s": metrics.waits.p95_s,
        "mean_turnaround_s": metrics.mean_turnaround_s,
        "utilization": summary["utilization"],
        "fragmentation": metrics.fragmentation,
        "effective_training_time": summary["effective_training_time"],
        "work_done": metrics.work_done,
        "preemptions": summary["preemptions"],
        "restarts": summary["restarts"],
        "unfinished_jobs": summary["jobs"] - summary["states"].get(JobState.SUCCEEDED, 0),
    }


def _left_out(trials: Sequence[Trial]) -> Iterator[str]:
    """A variant that turns its hardest jobs away would otherwise seem to have shortened waits."""
    if most := max(trial.metrics.waits.jobs - trial.metrics.waits.started for trial in trials):
        rejected = max(trial.summary["states"].get(JobState.REJECTED, 0) for trial in trials)
        why = f", of which {rejected:,} could never run" if rejected else ""
        yield f"The waits leave out up to {counted(most, 'job')} that never started{why}."
