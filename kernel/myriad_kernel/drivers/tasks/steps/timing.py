"""How long steps take, and whether one tray holds up the others."""

from collections import defaultdict, deque
from statistics import median, median_low

from myriad_kernel.core.steps import SLOW_FACTOR, SlowTray
from myriad_kernel.drivers.node.ranks.step_lines import StepLine, is_step_time

_WINDOW = 64
_PAUSE_FACTOR = 2.0
_SAMPLES_TO_JUDGE = 8
# A tray that has been named stays so until it is this close to the others.
_RECOVERED_FACTOR = 1.1
# A rank's extra time must be this much of a step, or it holds nobody up.
_NOTICEABLE_SHARE = 0.1
_MOST_RANKS_OF_TRAY = 1024


class StepTimer:
    """For one tray, so that no two clocks are ever compared."""

    def __init__(self) -> None:
        self.samples = 0
        self._recent: deque[float] = deque(maxlen=_WINDOW)
        self._last: tuple[int, float | None] | None = None
        self._steps, self._paused_s = 0, 0.0

    @property
    def step_s(self) -> float | None:
        """A median, which pauses do not move, of all but the first third, which is warm-up."""
        warm = list(self._recent)[-(self.samples - self.samples // 3) :]
        return median_low(warm) if warm else None

    @property
    def pause_s(self) -> float:
        """The time for checkpoints and evaluations, spread over the steps."""
        return self._paused_s / max(self._steps, 1)

    def add(self, step: int, line: StepLine) -> None:
        is_timed = line.unix_s is not None or line.step_s is not None
        if not is_timed or (self._last and step <= self._last[0]):
            return
        steps, span_s = 1, 0.0
        if self._last:
            steps, began_s = step - self._last[0], self._last[1]
            span_s = 0.0 if line.unix_s is None or began_s is None else line.unix_s - began_s
        self._last = step, line.unix_s
        if not is_step_time(span_s / steps):  # Its clock has jumped.
            span_s = 0.0
        if not (sample_s := line.step_s or span_s / steps):
            return
        if self.samples >= _SAMPLES_TO_JUDGE and (usual_s := steps * (self.step_s or 0.0)):
            self._steps += steps
            self._paused_s += (span_s - usual_s) * (span_s > _PAUSE_FACTOR * usual_s)
        self._recent.append(sample_s)
        self.samples += 1

    def rewind(self) -> None:
        self._last = None


class RankTimes:
    """Ranks wait for each other, so only their time before the wait tells them apart."""

    def __init__(self, chips_by_tray: dict[str, int], stages: int) -> None:
        self._names, self._first_ranks = list(chips_by_tray), [0]
        for chips in chips_by_tray.values():
            self._first_ranks.append(self._first_ranks[-1] + chips)
        self._stage_ranks = max(self._first_ranks[-1] // stages, 1)
        self._stages = stages
        self._times: list[dict[int | None, deque[float]]] = [{} for _ in self._names]
        self._slow: SlowTray | None = None

    @property
    def covers_all(self) -> bool:
        return len(self._times) > 1 and all(self._times)

    def add(self, tray: int, line: StepLine) -> None:
        times = self._times[tray]
        if line.compute_s and (line.rank in times or len(times) < _MOST_RANKS_OF_TRAY):
            times.setdefault(line.rank, deque(maxlen=_WINDOW // 2)).append(line.compute_s)

    def slow_tray(self, step_s: float) -> SlowTray | None:
        """Stages of a pipeline have unequal work, so a tray is compared within its own."""
        named, found = self._slow and self._slow.tray, []
        for by_tray in self._by_stage().values():
            *others, (own_s, tray) = sorted((time_s, tray) for tray, time_s in by_tray.items())
            usual_s = median(time_s for time_s, _ in others) if others else own_s
            least = _RECOVERED_FACTOR if self._names[tray] == named else SLOW_FACTOR
            if own_s > max(least * usual_s, usual_s + _NOTICEABLE_SHARE * step_s):
                found.append(SlowTray(self._names[tray], own_s / usual_s, "the other trays"))
        self._slow = max(found, key=lambda slow: slow.slowdown, default=None)
        return self._slow

    def _by_stage(self) -> dict[int, dict[int, float]]:
        """Each tray's time in each stage, which is its slowest rank's."""
        stages: dict[int, dict[int, float]] = defaultdict(dict)
        for tray, ranks in enumerate(self._times):
            for rank, times in ranks.items():
                if len(times) >= _SAMPLES_TO_JUDGE:
                    place = self._first_ranks[tray] if rank is None else rank
                    stage = stages[min(place // self._stage_ranks, self._stages - 1)]
                    stage[tray] = max(stage.get(tray, 0.0), median(times))
        return stages
