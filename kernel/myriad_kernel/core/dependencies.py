"""`after` and `max_parallel`: which jobs wait for which.

A job stores only the numbers that it was submitted to wait for. Those of them that have left memory
have succeeded, since any other end cancels the job in the same commit.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from myriad.errors import InvalidInput
from myriad.resources import Cause, JobState, Refusal
from myriad.units import counted
from myriad_kernel.core.chipset import Runs, to_runs
from myriad_kernel.core.records import JobRecord

_MOST_PREDECESSORS = 10_000
_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Predecessors:
    """The jobs in a new job's `after`, as they stand."""

    unended: Runs = ()
    # Why it is cancelled at once, if one of them has ended badly.
    failure: str = ""

    def awaits(self, number: int) -> bool:
        return any(start <= number < stop for start, stop in self.unended)


def predecessors(
    tenant: str, after: Iterable[str], find: Callable[[int], JobRecord | None]
) -> Predecessors:
    """Another tenant's job is refused as one that does not exist is."""
    numbers: set[int] = set()
    for reference in after:
        kind, _, digits = reference.partition("-")
        job = find(int(digits))
        if job is None or job.tenant != tenant or (kind == "sweep" and not job.begins_sweep):
            raise InvalidInput(f"after: tenant {tenant} has no {reference}.", "UNKNOWN_DEPENDENCY")
        numbers.update(job.sweep.numbers if job.sweep and kind == "sweep" else [job.number])
        if len(numbers) > _MOST_PREDECESSORS:
            raise InvalidInput(f"after: a job may wait for at most {_MOST_PREDECESSORS:,} others.")
    jobs = list(filter(None, map(find, sorted(numbers))))
    if failed := [job for job in jobs if job.state.ended and job.state is not JobState.SUCCEEDED]:
        return Predecessors(failure=failure_of(failed[0]))
    return Predecessors(to_runs([job.number for job in jobs if not job.state.ended]))


def failure_of(predecessor: JobRecord) -> str:
    fate = "has failed" if predecessor.state is JobState.FAILED else f"was {predecessor.state}"
    return f"It was to start after {predecessor.id}, which {fate}."


@dataclass(slots=True, eq=False)
class _Barrier:
    """Shared by all that wait for the same jobs, so a sweep after a sweep costs only their sum."""

    after: Runs
    unended: dict[int, None]
    waiting: dict[int, JobRecord] = field(default_factory=dict)


class Dependencies:
    def __init__(self, jobs: Mapping[int, JobRecord]) -> None:
        """`jobs` is the state's own mapping, and stays current."""
        self._jobs = jobs
        self._barriers: dict[Runs, _Barrier] = {}
        self._behind: dict[int, list[_Barrier]] = defaultdict(list)
        for job in jobs.values():
            self.add(job)

    def add(self, job: JobRecord) -> None:
        if not job.is_blocked:
            return
        if job.after not in self._barriers:
            known = (self._jobs.get(n) for start, stop in job.after for n in range(start, stop))
            unended = [each.number for each in known if each and not each.state.ended]
            barrier = self._barriers[job.after] = _Barrier(job.after, dict.fromkeys(unended))
            for number in unended:
                self._behind[number].append(barrier)
        self._barriers[job.after].waiting[job.number] = job

    def remove(self, ended: JobRecord) -> list[JobRecord]:
        """The jobs that wait no longer: free to start if it succeeded, and otherwise never to."""
        if own := self._barriers.get(ended.after):
            own.waiting.pop(ended.number, None)
        decided: list[JobRecord] = []
        for barrier in self._behind.pop(ended.number, ()):
            del barrier.unended[ended.number]
            if not barrier.unended or ended.state is not JobState.SUCCEEDED:
                self._barriers.pop(barrier.after, None)
                decided += barrier.waiting.values()
                barrier.waiting = {}
        return [job for job in decided if job.is_blocked]

    def awaited_by(self, job: JobRecord) -> list[JobRecord]:
        return [self._jobs[number] for number in self._barriers[job.after].unended]

    def downstream(self, numbers: Iterable[int]) -> Iterator[JobRecord]:
        """The other jobs that would be cancelled with these."""
        unvisited = list(numbers)
        seen, passed = set(unvisited), set[_Barrier]()
        while unvisited:
            for barrier in self._behind.get(unvisited.pop(), ()):
                if barrier not in passed:
                    passed.add(barrier)
                    fresh = barrier.waiting.keys() - seen
                    seen |= fresh
                    unvisited += fresh
                    yield from (barrier.waiting[number] for number in fresh)

    def out_of_turn(self, job: JobRecord) -> Refusal | None:
        """Of a sweep with `max_parallel`, only so many of the first that are left may run."""
        if not (job.sweep and (most := job.sweep.max_parallel)):
            return None
        if self._nth_left(range(job.number - 1, job.sweep.first - 1, -1), most) is None:
            return None
        message = f"{job.sweep.id} runs at most {counted(most, 'job')} at once, in order."
        return Refusal(cause=Cause.DEPENDENCY, message=message)

    def next_in_turn(self, gone: JobRecord) -> JobRecord | None:
        """The job that may run in place of one that has left memory."""
        if not (gone.sweep and gone.sweep.max_parallel):
            return None
        return self._nth_left(gone.sweep.numbers, gone.sweep.max_parallel)

    def _nth_left(self, numbers: range, n: int) -> JobRecord | None:
        return next(islice(filter(None, map(self._jobs.get, numbers)), n - 1, None), None)

    def refusal(self, job: JobRecord) -> Refusal:
        unended = self._barriers[job.after].unended
        named = [self._jobs[number] for number in islice(unended, _MOST_NAMED)]
        listed = ", ".join(f"{each.id} ({each.state})" for each in named)
        if more := len(unended) - len(named):
            listed += f" and {more:,} more"
        return Refusal(cause=Cause.DEPENDENCY, message=f"it waits for {listed} to succeed.")
