"""Follows the steps of one lease's ranks, tells the kernel, and ends a program that has hung."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from myriad.specs.real_jobs import CommandSpec
from myriad_kernel.core.steps import Pace
from myriad_kernel.core.tasks import tasks_of
from myriad_kernel.drivers.node.launch import Ending, Launch
from myriad_kernel.drivers.node.ranks.report_file import Complaint, Item
from myriad_kernel.drivers.node.ranks.step_lines import StepLine
from myriad_kernel.drivers.tasks.contract import Assignment, Program, WorkerLost
from myriad_kernel.drivers.tasks.steps.megatron_log import steps_in
from myriad_kernel.drivers.tasks.steps.tracker import StepTracker
from myriad_kernel.drivers.tasks.steps.watchdog import Watchdog

# Each report is a commit, so reports are gathered for this long.
_REPORT_WALL_S = 0.5
_READ_WALL_S = 0.2


class StepMonitor:
    def __init__(self, assignment: Assignment[CommandSpec]) -> None:
        self._assignment, tasks = assignment, tasks_of(assignment.spec)
        self._steps = StepTracker(assignment.trays, tasks.total_steps, tasks.pipeline_stages)
        has_stepped = assignment.measured_step is not None
        self._watchdog = Watchdog(assignment.spec.step_timeout, has_stepped, time.monotonic())
        self._told: Pace | None = None
        self._has_news = self._is_over = self._has_hung = False
        assignment.watch_output(self._read_output)

    async def run_rank(
        self, rank: int, program: Program, prepare: Callable[[], Awaitable[Launch]]
    ) -> Ending:
        """As `Program.run`, but it returns only once all that the rank has reported is read."""
        done = 0
        try:
            async with asyncio.TaskGroup() as group:
                running = group.create_task(program.run(prepare))
                while (read := await program.reports(done))[0]:
                    items, done = read
                    self._read_reports(rank, items)
                    await asyncio.wait([running], timeout=_READ_WALL_S)
        except asyncio.CancelledError:
            # It may save on SIGTERM. That makes up for nothing of the time that it has hung.
            if not self._has_hung:
                program.read_once_stopped(done, partial(self._read_reports, rank))
            raise
        self._report()
        return running.result()

    async def watch(self) -> None:
        """Until it is cancelled. A hang is a lost worker, so the gang starts again a few times."""
        try:
            while True:
                await asyncio.sleep(_REPORT_WALL_S)
                self._report()
                if verdict := self._watchdog.verdict(self._steps, time.monotonic()):
                    self._assignment.log(f"[Stopping the program, since {verdict}]")
                    self._has_hung = True
                    raise WorkerLost(verdict)
        finally:
            self._is_over = True
            self._report()

    def _report(self) -> None:
        if not self._has_news or (pace := self._steps.pace()) is None:
            return
        for step, values, keeps_later in self._steps.take_figures(time.monotonic()):
            self._assignment.measured(step, values, pace.progress, keeps_later=keeps_later)
        if pace != self._told:
            self._assignment.paced(pace)
        self._told, self._has_news = pace, False

    def _read_reports(self, rank: int, items: Sequence[Item]) -> None:
        for complaint in (item for item in items if isinstance(item, Complaint)):
            self._assignment.log(f"[{complaint.text}]")
        self._add(rank, [item for item in items if isinstance(item, StepLine)])
        if self._is_over:
            self._report()

    def _read_output(self, rank: int, output: str) -> None:
        self._add(rank, list(steps_in(output, time.time())))
        if self._is_over:  # The end of the output may arrive after the program's.
            self._report()

    def _add(self, rank: int, lines: Sequence[StepLine]) -> None:
        """Even with no lines, something has come that shows the program to be alive."""
        self._steps.add(rank, lines, now := time.monotonic())
        self._has_news |= bool(lines)
        self._watchdog.note_activity(now)
        self._watchdog.note_step(self._steps.step, now)
