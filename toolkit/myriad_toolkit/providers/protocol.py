"""What a package writes to add a provider of models."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import JsonValue

from myriad.replies import ToolCall


@dataclass(frozen=True)
class Reasoning:
    """The next piece of what a model thinks before it answers: OpenAI's `reasoning_content`."""

    text: str


@dataclass(frozen=True, kw_only=True)
class ReplyEnd:
    """May close a reply, to say what it used and why it stopped."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    # By default `tool_calls` if there were any, and otherwise `stop`.
    finish_reason: Literal["stop", "length", "tool_calls", "content_filter"] | None = None
    # Further fields of the reply's message. Callers send them back with it.
    extra_fields: dict[str, JsonValue] = field(default_factory=dict)


class ModelProvider(ABC):
    """Made once, without arguments. Its models answer as `PROVIDER/MODEL`, by its entry point.

    It runs on the server's event loop, so no method may block. Callers get a `MyriadError` as it
    is. Any other exception goes only to the log, since its message may hold a key.
    """

    @abstractmethod
    def models(self, tenant: str) -> Mapping[str, Literal["chat", "vision", "embedding"]]:
        """The names that this tenant may use, with their tasks. Asked on every request."""

    def chat(
        self, model: str, request: dict[str, Any], tenant: str
    ) -> AsyncIterator[str | Reasoning | ToolCall | ReplyEnd]:
        """An async generator of the reply's pieces, which is closed if the caller hangs up.

        `request` is the body of OpenAI's chat completions, without options left at their defaults.
        The `index` of tool calls counts from 0.
        """
        raise NotImplementedError

    async def embed(self, model: str, texts: Sequence[str], tenant: str) -> list[list[float]]:
        """One vector for each text, in order."""
        raise NotImplementedError
