"""Drivers' events since the last commit, for when the next one fails."""

from myriad_kernel.core import task_messages as w
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.kernel import DriverEvent, Event
from myriad_kernel.core.state import ClusterState

# Past this, a disk that stays full costs jobs their figures, and no more.
_MOST_EVENTS_WITH_FIGURES = 10_000


def is_dispensable(event: Event, waiting: int) -> bool:
    """Whether it only carries figures, while too many events wait already."""
    has_figures = isinstance(event, w.Measured | w.Paced | w.Checkpointed)
    return has_figures and waiting >= _MOST_EVENTS_WITH_FIGURES


class UnstoredEvents:
    """Trays report afresh after a failed commit, but tasks cannot, so theirs are kept."""

    def __init__(self) -> None:
        # Each, and whether it outlasts a failed commit.
        self._events: list[tuple[Event, bool]] = []
        self._endings: set[tuple[type, int]] = set()
        self._is_undone = False

    def add(self, event: Event, state: ClusterState) -> bool:
        """Whether to apply it now. None may overtake those that have been undone."""
        is_kept = not isinstance(event, DriverEvent)
        if isinstance(event, m.RunEnded | w.Stopping) and event.epoch in state.hosted:
            is_kept = (type(event), event.epoch) not in self._endings
            self._endings.add((type(event), event.epoch))
        if is_dispensable(event, len(self._events)):
            is_kept = False
        if is_kept or self._is_undone:
            self._events.append((event, is_kept))
        return not self._is_undone

    def undo(self) -> None:
        self._is_undone = True

    def take_undone(self) -> list[Event]:
        """Those to apply now, in order."""
        if not self._is_undone:
            return []
        events, self._is_undone = [event for event, _ in self._events], False
        self._events = [(event, is_kept) for event, is_kept in self._events if is_kept]
        return events

    def acknowledge(self) -> None:
        self._events, self._endings = [], set()
