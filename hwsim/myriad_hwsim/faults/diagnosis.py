"""From telemetry alone to the parts that are likeliest to be at fault."""

from collections.abc import Iterable
from dataclasses import dataclass

from myriad.units import counted
from myriad_hwsim.faults.alarms import Action, Alarm
from myriad_hwsim.faults.clues import Clues, Hypothesis, Report, grouped
from myriad_hwsim.faults.rules import RULES, aftermath

# How much of a job's trouble a cause can account for, by the gravest thing that it calls for.
_HARM = {Action.TAKE_OUT: 1.0, Action.RESTART_JOB: 0.9, Action.DRAIN: 0.6, Action.NONE: 0.25}
_MENDED = 0.15
_ELSEWHERE = 0.05
_HALF_LIFE_S = 3600.0


@dataclass(frozen=True)
class Finding:
    part: str
    cause: str
    evidence: tuple[str, ...]
    advice: str
    alarm_keys: tuple[str, ...] = ()
    """The alarms that it accounts for."""


def diagnose(
    alarms: Iterable[Alarm], reports: Iterable[Report] = (), about: int = 0
) -> list[Finding]:
    """One pool's likely faults, likeliest first; none if nothing is amiss.

    Give recent alarms with their `OK` entries, any probe's results, and the reports of the trays
    and cabinets concerned. `about` is the chips in question: findings that touch them come first.
    """
    clues = Clues(alarms, reports)
    latest_s = max((alarm.time_s for alarm in clues.find()), default=0.0)
    hypotheses = []
    for rule in RULES:
        for hypothesis in rule(clues):
            seen = hypothesis.alarms + aftermath(clues, hypothesis)
            hypothesis.alarms = list({alarm.key: alarm for alarm in seen}.values())
            clues.explain(seen)
            hypotheses.append(hypothesis)
    hypotheses.sort(key=lambda it: -_score(it, clues.cleared, about, latest_s))
    return [
        Finding(
            it.part,
            it.cause,
            (*_summarise(it.alarms, clues.cleared), *it.notes),
            it.advice,
            tuple(alarm.key for alarm in it.alarms),
        )
        for it in hypotheses
    ]


def _score(hypothesis: Hypothesis, cleared: set[str], about: int, latest_s: float) -> float:
    alarms = hypothesis.alarms
    score = hypothesis.confidence * max(
        (_HARM[it.action] for it in alarms), default=_HARM[Action.NONE]
    )
    if about and alarms and not any(alarm.chips & about for alarm in alarms):
        score *= _ELSEWHERE
    if alarms and all(alarm.key in cleared for alarm in alarms):
        # A crash that needs only a restart clears at once, so only its age counts against it.
        transient = any(alarm.action is Action.RESTART_JOB for alarm in alarms)
        age_s = latest_s - max(alarm.time_s for alarm in alarms)
        score *= 0.5 ** (age_s / _HALF_LIFE_S) * (1 if transient else _MENDED)
    return score


def _summarise(alarms: list[Alarm], cleared: set[str]) -> list[str]:
    """One line for each distinct message, however many parts logged it."""
    lines = []
    for message, same in grouped(alarms, lambda alarm: alarm.message).items():
        more = f" and {counted(len(same) - 1, 'other')}" if same[1:] else ""
        over = " (cleared)" if all(alarm.key in cleared for alarm in same) else ""
        lines.append(f"{same[0].origin}{more}: {message}{over}.")
    return lines
