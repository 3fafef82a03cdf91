"""How fast each chip runs, given everything that holds it back."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Speed:
    """What ranks on `chips` experience from `time_s` on. A speed of 0 with no crash is a hang."""

    time_s: float
    chips: int
    speed: float
    crashed: bool = False


class Brake(NamedTuple):
    chips: int
    speed: float
    crashed: bool = False


def crash(chips: int) -> Brake:
    return Brake(chips, 0.0, crashed=True)


class Brakes:
    """Each cause's brakes. The hardest brake on a chip sets its speed."""

    def __init__(self) -> None:
        self._by_cause: dict[Hashable, Sequence[Brake]] = {}
        self._held = 0
        self.crashed = 0

    def slowest(self, chips: int) -> float:
        if not chips & self._held:
            return 1.0
        return min(brake.speed for brake in self._touching(chips))

    def apply(self, cause: Hashable, brakes: Sequence[Brake], now_s: float) -> list[Speed]:
        """Replace one cause's brakes, and return the changes that ranks would notice."""
        old = self._by_cause.get(cause, ())
        touched = 0
        for brake in set(old) ^ set(brakes):
            touched |= brake.chips
        if not touched:
            return []
        before = self._states(touched)
        if brakes:
            self._by_cause[cause] = brakes
        else:
            del self._by_cause[cause]
        after = self._states(touched)
        self._held = self._held & ~touched | touched & ~after.get((1.0, False), 0)
        self.crashed = self.crashed & ~touched | after.get((0.0, True), 0)
        return [
            Speed(now_s, changed, *state)
            for state, chips in after.items()
            if (changed := chips & ~before.get(state, 0))
        ]

    def _touching(self, chips: int) -> list[Brake]:
        return [it for brakes in self._by_cause.values() for it in brakes if it.chips & chips]

    def _states(self, chips: int) -> dict[tuple[float, bool], int]:
        """`chips`, split by (speed, crashed)."""
        brakes = sorted(self._touching(chips), key=lambda it: (it.speed, not it.crashed))
        states: dict[tuple[float, bool], int] = {}
        for brake in (*brakes, Brake(chips, 1.0)):
            if claimed := brake.chips & chips:
                state = brake.speed, brake.crashed
                states[state] = states.get(state, 0) | claimed
                chips ^= claimed
        return states
