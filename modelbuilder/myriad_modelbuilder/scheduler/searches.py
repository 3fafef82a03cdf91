"""The searches for layouts that jobs in the queue wait for, as after a restart."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from myriad_kernel.core.decisions import NotReady
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState

# Cycles wait so long for the whole queue, which keeps its order. Then other tenants' jobs go on.
_LONGEST_PAUSE_WALL_S = 5.0


class QueuedSearches:
    """A tenant's jobs are planned one after another, beside those of other tenants."""

    def __init__(self) -> None:
        # By job number, in the last pass over the unread jobs and in this one.
        self._earlier: dict[int, Future[None]] = {}
        self._latest: dict[int, Future[None]] = {}
        self._by_tenant: dict[str, NotReady] = {}
        self._paused_s: float | None = None

    def wait_for_turn(self, job: JobRecord) -> None:
        if not_ready := self._by_tenant.get(job.tenant):
            raise not_ready.with_traceback(None)

    def note(self, job: JobRecord, not_ready: NotReady, has_failed: bool) -> None:
        """A job whose planning has failed before holds up no other."""
        if not_ready is not self._by_tenant.get(job.tenant):
            self._latest[job.number] = not_ready.future
            if not has_failed:
                self._by_tenant[job.tenant] = not_ready

    def end_pass(self, state: ClusterState, now_s: float) -> NotReady | None:
        """Drops the searches that no job asked for again. Raises if the cycle should wait."""
        if not (self._earlier or self._latest or self._by_tenant):
            self._paused_s = None
            return None
        for future in self._earlier.values():
            future.cancel()
        blocked, self._by_tenant = self._by_tenant, {}
        self._earlier, self._latest = self._latest, {}
        if not blocked:
            self._paused_s = None
        elif self._paused_s is None:
            self._paused_s = now_s
        if not self._earlier:
            return None
        first, speed = NotReady(Future()), state.host.speed if state.host else 1.0
        for future in self._earlier.values():
            future.add_done_callback(lambda done: _pass_on(done, first.future))
        if self._paused_s is not None and now_s - self._paused_s < _LONGEST_PAUSE_WALL_S * speed:
            raise first
        return first


def _pass_on(done: Future[None], first: Future[None]) -> None:
    """Cancelling is no news, and would start a cycle that cancels the next."""
    if not done.cancelled():
        with suppress(InvalidStateError):
            first.set_result(None)
