"""Jobs whose scheduling has hit an unexpected error, and when each is tried again."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import structlog

from myriad_kernel.core.records import JobRecord

log = structlog.get_logger()

REASON = "Scheduling it failed inside the server, whose log has the details. It is tried again."
_FIRST_PAUSE_WALL_S = 1.0
_LONGEST_PAUSE_WALL_S = 60.0


@dataclass(slots=True)
class _Failure:
    pause_wall_s: float
    retry_s: float
    # The bucket of the queue in which the job stood, if it did.
    bucket: Hashable
    is_retried: bool = False


@dataclass
class JobBackoff:
    _failures: dict[int, _Failure] = field(default_factory=dict)
    _buckets_resume_s: dict[Hashable, float] = field(default_factory=dict)
    _last_logged: Exception | None = None

    @property
    def is_empty(self) -> bool:
        return not (self._failures or self._buckets_resume_s)

    def record(
        self, job: JobRecord, bucket: Hashable, error: Exception, now_s: float, speed: float
    ) -> bool:
        """True if this begins a run of failures. `speed` is cluster seconds for each real one."""
        last = self._failures.pop(job.number, None)
        is_first = last is None or now_s > last.retry_s + _LONGEST_PAUSE_WALL_S * speed
        pause_wall_s = _FIRST_PAUSE_WALL_S
        if last and not is_first:
            pause_wall_s = min(2 * last.pause_wall_s, _LONGEST_PAUSE_WALL_S)
        # A thousand jobs of a shape that kills the solver must not each hold up the queue in turn.
        if bucket and any(other.bucket == bucket for other in self._failures.values()):
            self._buckets_resume_s[bucket] = now_s + _FIRST_PAUSE_WALL_S * speed
        self._failures[job.number] = _Failure(pause_wall_s, now_s + pause_wall_s * speed, bucket)
        if error is not self._last_logged:
            log.error("scheduling_failed", job=job.id, retry_in_s=pause_wall_s, exc_info=error)
        self._last_logged = error
        return is_first

    def forget(self, job: JobRecord) -> None:
        self._failures.pop(job.number, None)

    def has_failed(self, job: JobRecord) -> bool:
        return job.number in self._failures

    def is_paused(self, job: JobRecord) -> bool:
        return job.number in self._failures and not self._failures[job.number].is_retried

    def is_bucket_paused(self, bucket: Hashable) -> bool:
        return bool(self._buckets_resume_s) and bucket in self._buckets_resume_s

    def resume(self, now_s: float) -> list[int]:
        """End the pauses that are over. Returns their jobs' numbers."""
        if self.is_empty:
            return []
        self._buckets_resume_s = {
            bucket: s for bucket, s in self._buckets_resume_s.items() if s > now_s
        }
        due = [n for n, it in self._failures.items() if it.retry_s <= now_s and not it.is_retried]
        for number in due:
            self._failures[number].is_retried = True
        return due

    def resumes_s(self) -> Iterator[float]:
        yield from self._buckets_resume_s.values()
        yield from (each.retry_s for each in self._failures.values() if not each.is_retried)
