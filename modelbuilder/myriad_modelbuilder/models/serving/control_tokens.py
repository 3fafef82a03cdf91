"""Keeps a message that spells out a control token, such as `<|im_end|>`, from forging a turn."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

_ZERO_WIDTH_SPACE = "\u200b"
# A longer token is known by its start.
_MOST_CHARACTERS = 64
_MOST_TOKENS = 20_000


class ControlTokens:
    def __init__(self, tokens: Iterable[str]) -> None:
        starts = sorted({token[:_MOST_CHARACTERS] for token in tokens if len(token) > 1})
        self._pattern = re.compile(_any_of(starts) if starts else "(?!)")

    @classmethod
    def of_model(cls, folder: Path) -> "ControlTokens":
        """From its files, without the cost of loading its tokenizer."""
        return cls(islice(_special_tokens(folder), _MOST_TOKENS))

    def as_text(self, value: Any) -> Any:
        """JSON data, with a zero-width space inside each of them."""
        match value:
            case str():
                return self._pattern.sub(lambda m: m[0][0] + _ZERO_WIDTH_SPACE + m[0][1:], value)
            case dict():
                return {self.as_text(key): self.as_text(item) for key, item in value.items()}
            case list():
                return [self.as_text(item) for item in value]
        return value


def _any_of(words: Sequence[str]) -> str:
    """For sorted words. It branches by letter, so a search does not try each word at each place."""
    if not words[0]:
        return ""
    branches = [
        re.escape(letter) + _any_of([word[1:] for word in alike])
        for letter, alike in groupby(words, lambda word: word[0])
    ]
    return f"(?:{'|'.join(branches)})"


def _special_tokens(folder: Path) -> Iterator[str]:
    added: list[object] = []
    for name in ("tokenizer.json", "tokenizer_config.json"):
        # Whether the model can do without the file is for its engine to say.
        with suppress(FileNotFoundError, ValueError):
            match from_json((folder / name).read_text("utf-8-sig")):
                case {"added_tokens": list(listed)}:
                    added += listed
                case {"added_tokens_decoder": dict(by_id)}:
                    added += by_id.values()
    for token in added:
        match token:
            case {"special": True, "content": str(content)}:
                yield content
