"""One history of steps, from lines that many ranks send in any order, and some of them twice."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from myriad_kernel.core.steps import Pace
from myriad_kernel.drivers.node.ranks.step_lines import MOST_FIGURES, StepLine
from myriad_kernel.drivers.tasks.steps.timing import RankTimes, StepTimer

# One line for an earlier step is a repeat. So many in a row, and rising, are a resume.
_LINES_OF_A_RESUME = 3
# A step that arrives this soon after a pause may be another tray's, from before it.
_LATE_WALL_S = 2.0
_STEPS_REMEMBERED = 4096
_MOST_WRITERS = 65_536
# The database takes this many steps' figures. Past that, it gets the latest of each batch.
_STEPS_IN_A_BURST, _STEPS_A_SECOND = 10_000, 20


class Figures(NamedTuple):
    step: int
    values: Mapping[str, float]
    # Otherwise the figures of later steps belong to a run that was rolled back.
    keeps_later: bool


@dataclass
class _Writer:
    step: int = -1
    names: frozenset[str] = frozenset()
    going_back: list[StepLine] = field(default_factory=list)


class StepTracker:
    """For one lease. A new one's first step says where the program has resumed."""

    def __init__(self, chips_by_tray: Mapping[str, int], steps: int | None, stages: int) -> None:
        self.step: int | None = None
        self.total_steps = steps
        # When the program said that its next step may be long in coming.
        self.paused_at: float | None = None
        self._first_step: int | None = None
        self._saved_step: int | None = None
        self._timers = [StepTimer() for _ in chips_by_tray]
        self._ranks = RankTimes(dict(chips_by_tray), stages)
        self._writers: dict[tuple[int, int | None], _Writer] = {}
        self._names: set[str] = set()
        self._recorded: dict[int, set[str]] = {}
        self._figures: list[Figures] = []
        self._allowance, self._allowed_at = float(_STEPS_IN_A_BURST), -math.inf

    def add(self, tray: int, lines: Iterable[StepLine], now: float) -> None:
        for line in lines:
            if line.step is not None:
                before = self.step
                self._add_step(tray, line.step, line)
                if self.step != before and now > (self.paused_at or 0) + _LATE_WALL_S:
                    self.paused_at = None
            if line.checkpoint:
                self._saved_step = self.step if line.step is None else line.step
            self.total_steps = line.steps or self.total_steps
            self.paused_at = now if line.pause else self.paused_at

    def take_figures(self, now: float) -> list[Figures]:
        figures, self._figures = self._figures, []
        earned = (now - self._allowed_at) * _STEPS_A_SECOND
        self._allowance, self._allowed_at = min(self._allowance + earned, _STEPS_IN_A_BURST), now
        dropped = len(figures) - max(int(self._allowance), 1)
        figures = [it for at, it in enumerate(figures) if at >= dropped or not it.keeps_later]
        self._allowance = max(self._allowance - len(figures), 0.0)
        return figures

    def pace(self) -> Pace | None:
        if self.step is None:
            return None
        timer = max(self._timers, key=lambda timer: timer.samples)
        step_s = timer.step_s
        return Pace(
            step=self.step,
            total_steps=self.total_steps,
            saved_step=self._saved_step,
            step_s=step_s,
            pause_s=timer.pause_s,
            samples=timer.samples,
            has_rank_times=self._ranks.covers_all,
            slow=self._ranks.slow_tray(step_s) if step_s else None,
            first_step=self._first_step or 0,
        )

    def _add_step(self, tray: int, step: int, line: StepLine) -> None:
        rank = line.rank if len(self._writers) < _MOST_WRITERS else None
        writer = self._writers.setdefault((tray, rank), _Writer())
        if step >= writer.step:
            if step > writer.step:
                writer.step, writer.names = step, frozenset(line.figures) or writer.names
                self._ranks.add(tray, line)
            writer.going_back.clear()
            self._timers[tray].add(step, line)
        elif resumed := _resumed_lines(writer, line):
            self._rewind()
            for each in resumed:
                self._add_step(tray, each.step or 0, each)
            return
        self._record(step, line.figures)

    def _record(self, step: int, figures: Mapping[str, float]) -> None:
        """Of a figure that comes twice, the first counts."""
        is_first = self.step is None
        if self._first_step is None:
            self._first_step = step
        if self.step is None or step > self.step:
            self.step = step
        self._names.update(list(figures.keys() - self._names)[: MOST_FIGURES - len(self._names)])
        recorded = self._recorded.setdefault(step, set())
        fresh = {n: value for n, value in figures.items() if n in self._names and n not in recorded}
        recorded.update(fresh)
        if len(self._recorded) > _STEPS_REMEMBERED:
            del self._recorded[next(iter(self._recorded))]
        if fresh or is_first:
            self._figures.append(Figures(step, fresh, keeps_later=not is_first))

    def _rewind(self) -> None:
        self.step = None
        self._writers.clear()
        self._recorded.clear()
        for timer in self._timers:
            timer.rewind()


def _resumed_lines(writer: _Writer, line: StepLine) -> list[StepLine]:
    """The lines since the writer went back, once it is clear that it has."""
    # Other figures than its steps have, such as a late evaluation's, are no sign of that.
    if line.checkpoint or not (writer.names & line.figures.keys() or not line.figures):
        return []
    back = writer.going_back
    if back and line.step == back[-1].step:
        return []
    if back and (line.step or 0) < (back[-1].step or 0):
        back.clear()
    back.append(line)
    return back if len(back) >= _LINES_OF_A_RESUME else []
