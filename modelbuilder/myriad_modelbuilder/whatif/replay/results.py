"""What a replay reports. Every figure is simulated."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from myriad.resources import JobState
from myriad_kernel.core.lost_time import effective_time, lost_time
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.views import placement_view
from myriad_kernel.core.writes import Writes
from myriad_modelbuilder.scheduler.explanation import explain
from myriad_modelbuilder.whatif.replay.engine import Observer, Replay
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Scenario

# Forecasting a start costs a placement for each job ahead, so only the first few get one.
_MOST_JOBS_EXPLAINED = 100


@dataclass
class ChipTime:
    """Integrates leased chips over time, in all and while any job waited."""

    leased_chip_s: float = 0.0
    leased_while_waiting_chip_s: float = 0.0
    waiting_s: float = 0.0
    _since_s: float = 0.0
    _leased: int = 0
    _any_waiting: bool = False

    def __call__(self, replay: Replay, writes: Writes) -> None:
        span_s, self._since_s = replay.now_s - self._since_s, replay.now_s
        self.leased_chip_s += self._leased * span_s
        if self._any_waiting:
            self.leased_while_waiting_chip_s += self._leased * span_s
            self.waiting_s += span_s
        self._leased = replay.state.leased.bit_count()
        self._any_waiting = len(replay.state.jobs) > len(replay.state.chips_of)


@dataclass(frozen=True)
class ReplayResult:
    replay: Replay
    chip_time: ChipTime

    def summary(self) -> dict[str, Any]:
        replay, chip_time = self.replay, self.chip_time
        jobs, installed = [job for job, _ in replay.jobs], replay.state.inventory.count
        waits = [job.start_s - job.submit_s for job in jobs if job.start_s is not None]
        busy = chip_time.leased_while_waiting_chip_s
        accounts = [
            (
                job.lost if job.state.ended else lost_time(job, replay.now_s),
                job.chips * job.spec.gangs,
            )
            for job in jobs
        ]
        lost_chip_s: dict[str, float] = defaultdict(float)
        for account, chips in accounts:
            for cause, seconds in account.by_cause_s.items():
                lost_chip_s[cause] += chips * seconds
        return {
            "jobs": len(jobs),
            "utilization": _share(chip_time.leased_chip_s, installed * replay.now_s) or 0.0,
            "mean_wait_s": fmean(waits) if waits else 0.0,
            "effective_training_time": effective_time(accounts),
            "lost_chip_s": dict(lost_chip_s),
            "utilization_while_jobs_wait": _share(busy, installed * chip_time.waiting_s),
            "elapsed_s": replay.now_s,
            "chips": installed,
            "queue": replay.scenario.rules,
            "states": {
                str(state): count
                for state in JobState
                if (count := sum(job.state is state for job in jobs))
            },
            "preemptions": sum(job.preemptions for job in jobs),
            "restarts": sum(job.restarts for job in jobs),
        }

    def jobs(self) -> list[dict[str, Any]]:
        waiting = [job for job, _ in self.replay.jobs if job.is_waiting]
        explained = set(waiting[:_MOST_JOBS_EXPLAINED])
        return [self._job(job, arrival, job in explained) for job, arrival in self.replay.jobs]

    def _job(self, job: JobRecord, arrival: JobArrival, explained: bool) -> dict[str, Any]:
        replay, attempt = self.replay, job.attempt
        plan = attempt.plan if attempt else None
        refusal = replay.scheduler.refusal(replay.state, job, replay.now_s)
        row = {
            "id": job.id,
            "name": job.spec.name or job.id,
            "tenant": job.tenant,
            "chips": job.chips * job.spec.gangs,
            "state": job.state,
            "reason": f"{job.reason} {refusal or ''}".strip(),
            "placement": placement_view(job),
            "layout": plan.layout if plan else None,
            "step_s": attempt.step_s if attempt else None,
            "progress": job.progress_at(replay.now_s),
            "submit_s": job.submit_s,
            "eligible_s": job.queued_s,
            "start_s": job.start_s,
            "end_s": job.end_s,
            "preemptions": job.preemptions,
            "restarts": job.restarts,
            "lost_s": lost_time(job, replay.now_s).by_cause_s,
        }
        if arrival.recorded and arrival.recorded.recorded_wait_s is not None:
            row["recorded_wait_s"] = arrival.recorded.recorded_wait_s
        if explained:
            row["why"] = explain(replay.scheduler.cache, job, replay.now_s)
        return row


def run_replay(scenario: Scenario, seed: int = 0, *observers: Observer) -> ReplayResult:
    replay, chip_time = Replay(scenario, seed), ChipTime()
    replay.run(chip_time, *observers)
    chip_time(replay, Writes())
    return ReplayResult(replay, chip_time)


def _share(part: float, whole: float) -> float | None:
    return min(part / whole, 1.0) if whole else None
