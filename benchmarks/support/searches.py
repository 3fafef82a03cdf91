from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from myriad_modelbuilder.scheduler.solver import Solver

T = TypeVar("T")


class SharedSearches(Solver):
    """For replays on the same pools, which all ask for the same layouts."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def answer(self, key: Hashable, build: Callable[[], Callable[[], T]]) -> T:
        if key not in self._answers:
            self._answers[key] = build()()
        answer: T = self._answers[key]
        return answer
