"""The verdict on a replay of a recorded history: how well its waits match the record."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from myriad.units import counted, format_duration
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.engine import Replay
from myriad_modelbuilder.whatif.replay.scenario import QueueRules

Verdict = Literal["close", "rough", "poor", "untested"]

# The most error in the mean wait, the least correlation, and the most jobs that never start.
BARS: dict[Verdict, tuple[float, float, float]] = {
    "close": (0.15, 0.85, 0.01),
    "rough": (0.35, 0.6, 0.05),
}
_FEWEST_JOBS = 20
# Waits of under this share of the mean run time are no queue.
_NEGLIGIBLE = 0.01
_OPENINGS: dict[Verdict, str] = {
    "close": "The replay matches the record closely",
    "rough": "The replay matches the record only roughly, so trust large differences alone",
    "poor": "The replay does not match the record, so do not rely on its waits",
    "untested": "The record has too little waiting to test the replay",
}


@dataclass(frozen=True)
class Match:
    """Waits count from when a job became eligible, and cover the jobs that started."""

    verdict: Verdict
    # The verdict with its figures, and then what may explain it.
    summary: str
    notes: list[str]
    queue: QueueRules
    jobs: int
    never_started: int
    recorded_mean_wait_s: float | None
    replayed_mean_wait_s: float | None
    # Replayed over recorded, less 1.
    mean_error: float | None
    # Pearson's, between each job's two waits.
    correlation: float | None


def match_of(replay: Replay) -> Match | None:
    """None unless the replay's jobs have recorded waits."""
    known = [
        (job, arrival.recorded, recorded_s)
        for job, arrival in replay.jobs
        if arrival.recorded and (recorded_s := arrival.recorded.queued_for_s) is not None
    ]
    if not known:
        return None
    pairs = [(s, job.start_s - job.queued_s) for job, _, s in known if job.start_s is not None]
    # A replay that was stopped early has not had the time to start the others.
    never = sum(
        job.start_s is None and (job.state.ended or job.queued_s + recorded_s < replay.now_s)
        for job, _, recorded_s in known
    )
    history, rules = [recorded for _, recorded, _ in known], replay.scenario.rules
    recorded_s = replayed_s = error = correlation = None
    verdict: Verdict = "poor"
    figures = "no job started"
    if pairs:
        waits_s = np.array(pairs).T
        recorded_s, replayed_s = waits_s.mean(axis=1).tolist()
        error = replayed_s / recorded_s - 1 if recorded_s else None
        correlation = float(np.corrcoef(waits_s)[0, 1]) if np.ptp(waits_s, axis=1).all() else None
        negligible_s = _NEGLIGIBLE * fmean(job.duration_s for job in history)
        verdict = _verdict(error, correlation, never / len(known))
        is_short = len(known) < _FEWEST_JOBS and abs(error or 0) <= BARS["rough"][0]
        if not never and (max(recorded_s, replayed_s) <= negligible_s or (is_short and recorded_s)):
            verdict = "untested"
        figures = _figures(recorded_s, replayed_s, error, correlation)
    notes = [*replay.scenario.all_caveats, *_notes(replay, history, verdict, error, never)]
    summary = f"{_OPENINGS[verdict]}: {figures}."
    return Match(
        verdict,
        summary,
        notes,
        rules,
        len(pairs),
        never,
        recorded_s,
        replayed_s,
        error,
        correlation,
    )


def _verdict(error: float | None, correlation: float | None, never_share: float) -> Verdict:
    if error is not None and correlation is not None:
        for verdict, (most_error, least_correlation, most_never) in BARS.items():
            is_near = abs(error) <= most_error and correlation >= least_correlation
            if is_near and never_share <= most_never:
                return verdict
    return "poor"


def _figures(
    recorded_s: float, replayed_s: float, error: float | None, correlation: float | None
) -> str:
    text = f"a mean wait of {format_duration(replayed_s)} against {format_duration(recorded_s)}"
    text += "" if error is None else f" ({round(100 * error):+}%)"
    if correlation is None:
        return text
    # Rounded down, so that it never seems to reach a bar that it misses.
    return (
        f"{text}, and a correlation of {math.floor(round(100 * correlation, 6)) / 100:.2f} by job"
    )


def _notes(
    replay: Replay, history: Sequence[TraceJob], verdict: Verdict, error: float | None, never: int
) -> Iterator[str]:
    scenario = replay.scenario
    if any(job.held_s for job in history):
        yield "These waits count from when each job became eligible."
    if never:
        yield f"{counted(never, 'job')} that ran in the record never started in the replay."
    if verdict == "close":
        return
    if scenario.slurm and scenario.queue == "myriad":
        yield "Slurm ran these jobs, and the replay follows Myriad's queue rules."
    if (slurm := replay.scheduler.cache.slurm) and slurm.was_rationed:
        yield "The queue was too long for backfill to plan it all, which shortens the waits."
    if (peak := _peak_chips(history)) > (chips := scenario.cluster.chips):
        yield f"The record has {peak:,} chips in use at once, and the cluster has {chips:,}."
    elif verdict != "untested" and (error or 0) < -BARS["close"][0]:
        yield (
            "Something held the jobs back that the replay does not know of: most often a limit, "
            f"nodes that were down, or jobs that the trace lacks. At most {peak:,} of the "
            f"cluster's {chips:,} chips were in use at once."
        )


def _peak_chips(history: Sequence[TraceJob]) -> int:
    starts_s = np.array([job.submit_s + (job.recorded_wait_s or 0.0) for job in history])
    ends_s = starts_s + [job.duration_s for job in history]
    chips = np.array([job.chips * job.chip_share for job in history])
    changes = np.concatenate([-chips, chips])
    order = np.lexsort((changes, np.concatenate([ends_s, starts_s]).round(3)))
    return int(np.ceil(changes[order].cumsum().max().round(3)))
