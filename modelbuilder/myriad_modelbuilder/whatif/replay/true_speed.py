"""Training jobs that run faster or slower than predicted, and when the kernel finds that out."""

import math
from dataclasses import replace

from myriad.resources import Plan
from myriad.specs.jobs import TrainingSpec
from myriad_hwsim.training import TrainingRun
from myriad_hwsim.training.errors import drawn_error
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Order, SetRate, StartRun, StepsTimed
from myriad_modelbuilder.scheduler.planning.workload import task_of

# As many as a real program must report before it counts as observed.
_STEPS_TO_TIME = 3


def true_step_factor(spec: TrainingSpec, plan: Plan, seed: int) -> float:
    """True ÷ predicted step time. It depends on no job's number, start or chips, so that every
    policy meets the same truth. Across pools, the side that is furthest behind sets the pace.
    """
    run = task_of(spec)
    assert isinstance(run, TrainingRun)
    work = f"{run.global_batch} {run.seq_len} {run.precision} {run.method} {run.framework}"
    factors = []
    for share in plan.shares:
        layout = (share.layout or plan.layout).model_dump_json(exclude_none=True)
        setting = f"{work} {share.chips} {layout}"
        factors.append(drawn_error(run.shape, share.system, plan.basis, setting, seed))
    return max(factors)


class TrueSpeeds:
    """Stands between the kernel and its trays. Until a run's first steps have been timed, the
    kernel's orders have the predicted pace, and the trays are given the true one.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # By epoch: the report that is owed, and the true pace over the one that the kernel has.
        self._untimed: dict[int, tuple[StepsTimed, float]] = {}

    @property
    def next_report_s(self) -> float:
        return min((report.at_s for report, _ in self._untimed.values()), default=math.inf)

    def as_it_runs(self, order: Order, state: ClusterState) -> Order:
        match order:
            case StartRun(epoch, pace=pace) if pace.whole_s and (job := state.holder_of.get(epoch)):
                attempt = job.running
                if not (attempt.plan and isinstance(job.spec, TrainingSpec)):
                    return order
                factor = true_step_factor(job.spec, attempt.plan, self._seed)
                stretch = factor / attempt.step_factor
                timed_s = pace.since_s + _STEPS_TO_TIME * attempt.plan.step_s * factor
                # The kernel's progress stops at the predicted end, and would then say too little.
                report = StepsTimed(epoch, min(timed_s, pace.finish_s), pace.progress, factor)
                self._untimed[epoch] = report, stretch
                return replace(order, pace=replace(pace, whole_s=pace.whole_s * stretch))
            case SetRate(epoch, whole_s) if whole_s and epoch in self._untimed:
                return SetRate(epoch, whole_s * self._untimed[epoch][1])
        return order

    def reports(self, now_s: float) -> list[StepsTimed]:
        due = [report for report, _ in self._untimed.values() if report.at_s <= now_s]
        for report in due:
            del self._untimed[report.epoch]
        return due
