"""A model's tokens: as text, as bytes, and as the grammar engine sees them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from llguidance import LLTokenizer
from llguidance.hf import from_tokenizer

from myriad.errors import InvalidInput


def check_text(text: str) -> None:
    """JSON can spell half of a surrogate pair, which no tokenizer takes."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidInput("The text is not valid Unicode: it has half a surrogate pair.") from None


class Vocabulary:
    def __init__(self, tokenizer: Any, size: int, ends: Sequence[int]) -> None:
        """`size` is the width of the logits, which may be padded beyond the tokenizer's."""
        self.tokenizer = tokenizer
        self.size = size
        self.ends = list(ends)
        self._controls = {n for n, added in tokenizer.added_tokens_decoder.items() if added.special}

    def is_control(self, token: int) -> bool:
        return token in self._controls

    def encode(self, text: str, *, is_raw: bool = False) -> list[int]:
        """A chat template writes the token that begins a text. A raw prompt still needs it."""
        begins = is_raw and not text.startswith(self.tokenizer.bos_token or ())
        tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=begins, verbose=False)
        return tokens

    def decode(self, tokens: Sequence[int], *, controls: bool = False) -> str:
        text: str = self.tokenizer.decode(
            tokens, skip_special_tokens=not controls, clean_up_tokenization_spaces=False
        )
        return text

    def bytes_of(self, token: int) -> bytes:
        if self._guide is None:
            return self.decode([token], controls=True).encode()
        return self._guide.decode_bytes([token])

    @property
    def guide(self) -> LLTokenizer:
        if self._guide is None:
            raise InvalidInput("This model's tokenizer does not allow tools or a JSON schema.")
        return self._guide

    @cached_property
    def _guide(self) -> LLTokenizer | None:
        size = max(self.size, len(self.tokenizer))
        try:
            return from_tokenizer(self.tokenizer, size, self.ends or None)
        except ValueError:
            return None


class Detokenizer:
    """Gives text as tokens arrive, but never half a character."""

    def __init__(
        self, vocabulary: Vocabulary, *, controls: bool = False, after: Sequence[int] = ()
    ) -> None:
        self._vocabulary = vocabulary
        self._controls = controls
        # The text of a token can depend on the one before, so the last chunk is decoded again.
        self._given = list(after)
        self._held: list[int] = []

    def add(self, token: int) -> str:
        self._held.append(token)
        text = self.rest()
        if not text or text.endswith("\ufffd"):
            return ""
        self._given, self._held = self._held, []
        return text

    def rest(self) -> str:
        before = self._vocabulary.decode(self._given, controls=self._controls)
        whole = self._vocabulary.decode(self._given + self._held, controls=self._controls)
        return whole[len(before) :]
