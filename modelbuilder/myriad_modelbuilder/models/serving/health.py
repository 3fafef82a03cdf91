"""How the latest calls to a model have gone, where no replica shows whether it works."""

from collections.abc import Iterator
from contextlib import contextmanager

from myriad.errors import InvalidInput, MyriadError, Overloaded
from myriad.replies import Endpoint

# A bad request or a busy moment says little of a model that has answered, unless it goes on.
_MOST_REFUSALS = 3


class CallHealth:
    def __init__(self) -> None:
        self.failure = ""
        self._has_answered = False
        self._refusals = 0

    def answered(self) -> None:
        self.failure, self._has_answered, self._refusals = "", True, 0

    def failed(self, error: MyriadError) -> None:
        if isinstance(error, InvalidInput | Overloaded):
            self._refusals += 1
            if self._has_answered and self._refusals < _MOST_REFUSALS:
                return
        # A refusal may quote a prompt, which other users must not read.
        is_private = isinstance(error, InvalidInput)
        self.failure = "It refused its latest requests. Try one." if is_private else str(error)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except MyriadError as error:
            self.failed(error)
            raise

    def added_to(self, endpoint: Endpoint) -> Endpoint:
        known = {"failure": self.failure, "has_answered": self._has_answered}
        return endpoint.model_copy(update=known)
