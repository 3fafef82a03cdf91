"""What the choice of sizes carries from one cycle to the next."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.queue.buckets import JobProfile
from myriad_modelbuilder.scheduler.queue.demand import Demand

_MOST_ANSWERS = 64


@dataclass
class SizingMemory:
    # The running jobs that may change size, with their profiles once those have been asked for.
    running: dict[int, JobProfile | None] = field(default_factory=dict)
    # The questions that no resize answered, with the size that a waiting job was to start at.
    answers: dict[Hashable, Demand | None] = field(default_factory=dict)
    # When a resize may next pay although nothing has changed.
    review_s: float = math.inf
    # How often the running jobs have been looked through. Of many, each turn takes in others.
    turns: int = 0
    _saved_s: dict[int, float] = field(default_factory=dict)

    def update(self, job: JobRecord) -> bool:
        """True if it has written a checkpoint, after which a restart costs it least."""
        if not (job.working_leases and job.may_change_size):
            self.running.pop(job.number, None)
            self._saved_s.pop(job.number, None)
            return False
        self.running.setdefault(job.number, None)
        attempt = job.running
        # A program may write one at every step.
        if attempt.saved_s <= self._saved_s.get(job.number, 0.0) + (attempt.startup_s or 0.0):
            return False
        self._saved_s[job.number] = attempt.saved_s
        self.answers.clear()
        return True

    def remember(self, question: Hashable, size: Demand | None) -> None:
        if len(self.answers) >= _MOST_ANSWERS:
            del self.answers[next(iter(self.answers))]
        self.answers[question] = size

    def begin_cycle(self, now_s: float) -> None:
        if now_s >= self.review_s:
            self.review_s = math.inf
            self.answers.clear()
