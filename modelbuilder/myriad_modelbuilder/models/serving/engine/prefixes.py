"""Spares a prompt the start that it shares with another: a system prompt, or a chat so far."""

from collections import deque
from collections.abc import Iterable

from myriad_modelbuilder.models.serving.engine.readers import TokenContext

_KEPT_CONTEXTS = 32
_KEPT_BYTES = 256 * 2**20


class PrefixCache:
    def __init__(self) -> None:
        self._finished: deque[TokenContext] = deque(maxlen=_KEPT_CONTEXTS)

    def keep(self, context: TokenContext) -> None:
        if context.read and context.embeddings is None and context.cache.size_bytes <= _KEPT_BYTES:
            self._finished.append(context)
            while sum(kept.cache.size_bytes for kept in self._finished) > _KEPT_BYTES:
                self._finished.popleft()

    def start(self, context: TokenContext, running: Iterable[TokenContext]) -> None:
        """Give an unread context a copy of the longest start that has been read already."""
        others = (*self._finished, *running)
        source = max(others, key=lambda other: _shared(context, other), default=context)
        if length := _shared(context, source):
            context.cache, context.read = source.cache.prefix(length), length


def _shared(new: TokenContext, old: TokenContext) -> int:
    # All pictures have the same tokens, so tokens cannot tell them apart.
    pictured = new.embeddings is not None or old.embeddings is not None
    if pictured or new.adapter is not old.adapter:
        return 0
    # The last token is always read, for its logits.
    most = min(old.read, len(new.tokens) - 1)
    return next((at for at in range(most) if new.tokens[at] != old.tokens[at]), most)
