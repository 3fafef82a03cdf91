"""A range of trays running their ranks. Ray hosts it in a server; a replay calls it directly."""

import heapq
import math
from dataclasses import replace

from myriad_kernel.chipset import ChipSet
from myriad_kernel.trays.messages import Order, Outcome, RunEnded, SetPace, StartRun, StopRun

# A job that needs exactly its time limit finishes, whatever the rounding.
_GRACE_S = 1e-6


class TrayHost:
    def __init__(self) -> None:
        self._runs: dict[int, StartRun] = {}
        self._busy: ChipSet = 0
        # (end, epoch). An entry is stale if its run has gone or changed pace since.
        self._ends: list[tuple[float, int]] = []
        self._stopped: list[RunEnded] = []

    def obey(self, order: Order, now_s: float) -> None:
        match order:
            case StartRun():
                self._start(order, now_s)
            case SetPace(epoch, pace) if epoch in self._runs:
                self._keep(replace(self._runs[epoch], pace=pace))
            case StopRun(epoch):
                self._stop(epoch, now_s)

    @property
    def next_report_s(self) -> float:
        if self._stopped:
            return self._stopped[0].at_s
        while self._ends and self._is_stale(*self._ends[0]):
            heapq.heappop(self._ends)
        return self._ends[0][0] if self._ends else math.inf

    def reports(self, now_s: float) -> list[RunEnded]:
        """The runs that have ended by `now_s`. Each is reported once."""
        ended, self._stopped = self._stopped, []
        while self.next_report_s <= now_s:
            end_s, epoch = heapq.heappop(self._ends)
            run = self._remove(epoch)
            finished = run.pace.finish_s <= run.deadline_s + _GRACE_S
            ended.append(
                RunEnded(epoch, end_s, Outcome.FINISHED if finished else Outcome.TIMED_OUT)
            )
        return ended

    def _start(self, run: StartRun, now_s: float) -> None:
        if run.chips & self._busy:
            rivals = [other.epoch for other in self._runs.values() if other.chips & run.chips]
            for fenced in [run.epoch] if max(rivals) > run.epoch else rivals:
                self._stop(fenced, now_s)
            if max(rivals) > run.epoch:
                return
        self._busy |= run.chips
        self._keep(run)

    def _stop(self, epoch: int, now_s: float) -> None:
        if epoch in self._runs:
            self._remove(epoch)
        self._stopped.append(RunEnded(epoch, now_s, Outcome.STOPPED))

    def _keep(self, run: StartRun) -> None:
        self._runs[run.epoch] = run
        heapq.heappush(self._ends, (_end_s(run), run.epoch))
        if len(self._ends) > 2 * len(self._runs) + 64:
            self._ends = sorted((_end_s(run), epoch) for epoch, run in self._runs.items())

    def _remove(self, epoch: int) -> StartRun:
        run = self._runs.pop(epoch)
        self._busy ^= run.chips
        return run

    def _is_stale(self, end_s: float, epoch: int) -> bool:
        return epoch not in self._runs or _end_s(self._runs[epoch]) != end_s


def _end_s(run: StartRun) -> float:
    return min(run.pace.finish_s, run.deadline_s)
