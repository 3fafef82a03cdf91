"""What the next commit stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from myriad.resources import EventType
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.observations import Observation
from myriad_kernel.core.records import EventRecord, JobRecord
from myriad_kernel.core.tray_messages import AlarmRaised


@dataclass(slots=True)
class Writes:
    """What has changed since the last commit. A hold or observation of None is deleted."""

    jobs: dict[int, JobRecord] = field(default_factory=dict)
    leases: dict[int, tuple[JobRecord, Lease]] = field(default_factory=dict)
    events: list[EventRecord] = field(default_factory=list)
    holds: dict[int, HoldRecord | None] = field(default_factory=dict)
    # (job, step, values, whether the values of later steps still stand)
    metrics: list[tuple[int, int, Mapping[str, float], bool]] = field(default_factory=list)
    # By epoch.
    observations: dict[int, Observation | None] = field(default_factory=dict)
    alarms: list[AlarmRaised] = field(default_factory=list)
    spec_changed: bool = False

    @property
    def owing_webhooks(self) -> list[JobRecord]:
        ended = (self.jobs[event.job] for event in self.events if event.type is EventType.ENDED)
        return [job for job in ended if job.spec.webhook]
