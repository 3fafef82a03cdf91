"""Real chips of which several jobs each take a part."""

from collections.abc import Iterable

from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.records import JobRecord

# So that three thirds fit.
_ROUNDING = 1e-6


def chip_part(job: JobRecord, pool: Pool) -> float:
    """A job that asked for a share of a chip takes that, or more if its memory needs more."""
    tasks = job.tasks
    if not pool.nodes or not tasks.shares_chip:
        return job.chip_share
    host_bytes = min(node.memory / node.chips for node in pool.nodes)
    parts = (
        tasks.each.milligpus / 1000,
        tasks.each.memory_bytes / host_bytes,
        tasks.device_memory_bytes / pool.system.chip.memory_bytes,
    )
    return min(max(parts), 1.0)


class SharedChips:
    """A chip's sharers have one owner and one priority, so they can be preempted as one.

    Their tenant holds it once, from the first one's start to the last one's end.
    """

    def __init__(self) -> None:
        # By chip, and then by epoch.
        self._sharers: dict[ChipSet, dict[int, tuple[JobRecord, Lease]]] = {}

    def __bool__(self) -> bool:
        return bool(self._sharers)

    def add(self, chips: ChipSet, job: JobRecord, lease: Lease) -> bool:
        """Whether the lease is the first to hold its chips."""
        if lease.chip_part == 1:
            return True
        self._sharers.setdefault(chips, {})[lease.epoch] = (job, lease)
        return len(self._sharers[chips]) == 1

    def remove(self, chips: ChipSet, lease: Lease) -> bool:
        """Whether the lease was the last to hold its chips."""
        if lease.chip_part == 1:
            return True
        del self._sharers[chips][lease.epoch]
        return not self._sharers[chips] and not self._sharers.pop(chips)

    def with_room(self, job: JobRecord, part: float) -> ChipSet:
        """Those on which the job may take this part. One that is being emptied takes no more."""
        return union(
            chip
            for chip, sharers in self._sharers.items()
            if sum(lease.chip_part for _, lease in sharers.values()) + part <= 1 + _ROUNDING
            and self._staying(chip)
            and all(o is not job and _rank(o) == _rank(job) for o, _ in sharers.values())
        )

    @property
    def staying(self) -> ChipSet:
        """Those that some job goes on using."""
        return union(map(self._staying, self._sharers))

    def led_by_others(self, job: JobRecord) -> ChipSet:
        """Each counts as the chip of its oldest working sharer, when chips are counted by job."""
        return union(
            chip
            for chip, sharers in self._sharers.items()
            if (working := _working(sharers.values())) and working[0] is not job
        )

    def working_on(self, chips: ChipSet) -> list[JobRecord]:
        on_them = (sharers for chip, sharers in self._sharers.items() if chip & chips)
        return [job for sharers in on_them for job in _working(sharers.values())]

    def _staying(self, chip: ChipSet) -> ChipSet:
        return chip if _working(self._sharers[chip].values()) else 0


def _working(sharers: Iterable[tuple[JobRecord, Lease]]) -> list[JobRecord]:
    return [job for job, lease in sharers if not (job.is_leaving or lease.is_dropped)]


def _rank(job: JobRecord) -> tuple[str, str, int, bool]:
    return job.tenant, job.owner, job.spec.priority, job.spec.preemptible
