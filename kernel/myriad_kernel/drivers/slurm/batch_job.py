"""One request's Slurm job, from before `sbatch` until Slurm has let go of its nodes."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from myriad.resources import Cause, Refusal
from myriad_kernel.core import requests as q
from myriad_kernel.drivers.slurm import reasons
from myriad_kernel.drivers.slurm.granted_node import GrantedNode
from myriad_kernel.drivers.slurm.parsing import JobInfo
from myriad_kernel.drivers.slurm.reasons import End, Fate
from myriad_kernel.drivers.slurm.request_script import Needs
from myriad_kernel.drivers.slurm.work_dir import RequestFolder

# Slurm's way of saying that a job without a time limit is in the way.
_NEVER_WALL_S = 360 * 86400.0
# Slurm's estimates drift, and each change is a commit.
_ESTIMATE_STEP_S = 30


@dataclass(eq=False)
class BatchJob:
    pool: str
    folder: RequestFolder
    chips_per_node: int
    # Until a lease has taken its nodes.
    request: q.Request | None = None
    needs: Needs | None = None
    epoch: int | None = None
    is_wanted: bool = True

    id: int | None = None
    # An earlier `sbatch` may have gone through, so the queue must be read before another.
    is_in_doubt: bool = False
    # Why it has not been submitted.
    refusal: Refusal | None = None
    listed: JobInfo | None = None
    failed_unpins: int = 0
    nodes: dict[str, GrantedNode] = field(default_factory=dict)
    is_granted: bool = False
    end: End | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    # These go by `time.monotonic()`.
    submitted_s: float = field(default_factory=time.monotonic)
    running_s: float = math.inf
    ended_s: float = math.inf
    cancel_s: float = math.inf

    @property
    def number(self) -> int:
        return self.folder.number

    @property
    def is_open(self) -> bool:
        return self.is_wanted and self.end is None

    @property
    def is_waiting(self) -> bool:
        """In Slurm's queue, as far as is known."""
        is_pending = self.listed is None or self.listed.state == "PENDING"
        return self.is_open and self.id is not None and is_pending and not self.nodes

    @property
    def held_nodes(self) -> tuple[str, ...]:
        """Those on which Slurm counts it."""
        if self.listed and self.listed.state != "PENDING":
            return () if reasons.end_of(0, self.listed.state) else self.listed.nodes
        return () if self.end else tuple(self.nodes)

    def unpin(self) -> None:
        if self.request:
            self.request.wanted = ()

    async def finish(self, end: End) -> None:
        """The first end counts. If Slurm still has the job, it is cancelled."""
        if self.end:
            return
        for node in self.nodes.values() if self.is_wanted else ():
            await asyncio.to_thread(node.read_saved)
        if end.fate is Fate.CRASHED and self.epoch is None:
            words = await asyncio.to_thread(self.folder.last_words)
            end = End(end.fate, f"{end.cause} {words}".strip())
        self.end, self.ended_s, self.cancel_s = self.end or end, time.monotonic(), 0.0
        self.ended.set()
        for node in self.nodes.values():
            node.close()

    def report(self, silence: Refusal | None) -> q.Report | None:
        """On a request that no lease has taken. `silence` is why Slurm cannot be asked."""
        assert self.request
        is_pinned = bool(self.request.wanted)
        if self.end:
            return self._report_end(self.end)
        if self.is_granted:
            return q.Granted(self.number, tuple(sorted(self.nodes)), f"Slurm job {self.id}")
        if refusal := silence or self.refusal:
            return q.Queued(self.number, refusal, None, is_pinned)
        if (listed := self.listed) is None:
            return None
        if listed.state != "PENDING":
            return q.Queued(self.number, reasons.starting(listed.id), None, is_pinned)
        start_s = listed.start_unix_s or math.inf
        is_known = start_s < time.time() + _NEVER_WALL_S
        start = start_s // _ESTIMATE_STEP_S * _ESTIMATE_STEP_S if is_known else None
        return q.Queued(self.number, reasons.waiting(listed.id, listed.reason), start, is_pinned)

    def revocation(self) -> q.Revoked | None:
        """None if the job's ranks had ended by themselves, and their outcome is safe."""
        saved = [node.saved and node.saved.has_outcome for node in self.nodes.values()]
        if self.epoch is None or self.end is None or (saved and all(saved)):
            return None
        fate = self.end.fate
        flags = fate is Fate.CANCELLED, fate is Fate.PREEMPTED, fate is Fate.FATAL
        return q.Revoked(self.epoch, self.end.cause, *flags)

    def _report_end(self, end: End) -> q.Report:
        if end.fate is Fate.CRASHED:
            advice = "The nodes must see the pool's `work_dir` and Myriad's Python at these paths."
            message = f"Myriad did not start on its nodes. {end.cause}"
            refusal = Refusal(cause=Cause.SOFTWARE, message=message, suggestion=advice)
            return q.Refused(self.number, refusal)
        if end.fate is Fate.FATAL:
            return q.Refused(
                self.number, self.refusal or Refusal(cause=Cause.QUEUE, message=end.cause)
            )
        return q.Dropped(self.number, end.cause, end.fate is Fate.CANCELLED)
