"""Completions: a model continues raw prompts, with no chat template."""

import secrets
import time
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, StrictStr, model_validator

from myriad.errors import InvalidInput
from myriad.validation import OneOrMore, Spec, field_error, validate
from myriad_modelbuilder.models.serving.backend import Chunk
from myriad_modelbuilder.models.serving.openai_api.bodies import ChatBody, read, refuse
from myriad_modelbuilder.models.serving.openai_api.documents import (
    Document,
    finite_logprob,
    usage_document,
)
from myriad_modelbuilder.models.serving.requests import total_usage

# Each takes a place in the model's queue.
_MOST_CHOICES = 64
_DEFAULT_MAX_TOKENS = 16
_FOR_CHATS = ("messages", "tools", "tool_choice", "top_logprobs")


class _Prompts(Spec):
    """The fields that a chat does not have, or reads in another way."""

    prompt: Annotated[
        tuple[Annotated[StrictStr, Field(min_length=1)], ...],
        OneOrMore,
        Field(min_length=1, max_length=_MOST_CHOICES),
    ]
    echo: bool = False
    logprobs: Annotated[int, Field(ge=0, le=20)] | None = None
    best_of: int | None = None
    suffix: str = ""

    @model_validator(mode="before")
    @classmethod
    def _read_fields(cls, data: Any) -> Any:
        match data:
            case {"prompt": [int() | [int(), *_], *_]}:
                raise field_error("prompt", "send text. Token ids belong to another tokenizer")
        return cls._known_fields(data)


class CompletionRequest:
    def __init__(self, fields: dict[str, Any]) -> None:
        for name in fields.keys() & _FOR_CHATS:
            refuse(name, "use /v1/chat/completions")
        own = validate(_Prompts, {k: fields[k] for k in fields.keys() & _Prompts.model_fields})
        rest = {k: v for k, v in fields.items() if k not in _Prompts.model_fields}
        rest = {"max_tokens": _DEFAULT_MAX_TOKENS} | rest
        if own.logprobs is not None:
            rest |= {"logprobs": True, "top_logprobs": own.logprobs}
        # One for each prompt.
        self.bodies = [
            read(ChatBody, rest | {"messages": [{"role": "user", "content": prompt}]})
            for prompt in own.prompt
        ]
        self.prompts, self.echo, self.options = own.prompt, own.echo, self.bodies[0]
        if own.suffix:
            refuse("suffix", "a model only continues a prompt")
        if own.best_of not in (None, 1, self.options.n):
            refuse("best_of", "ask for `n` choices with `logprobs`, and pick one")
        if own.echo and own.logprobs is not None:
            refuse("echo", "there are no log-probabilities for the prompt")
        if len(own.prompt) * self.options.n > _MOST_CHOICES:
            raise InvalidInput(f"n: all prompts together may have {_MOST_CHOICES} choices.")


class TextWriter:
    """Writes one reply, whole or in chunks. Each chunk comes with the number of its prompt."""

    def __init__(self, request: CompletionRequest) -> None:
        self._request = request
        self._id, self._created = f"cmpl-{secrets.token_hex(12)}", int(time.time())
        # By prompt.
        self._latest: dict[int, Chunk] = {}
        # By choice: where its next token starts, counted from the start of the prompt.
        self._offsets: dict[int, int] = {}

    def whole(self, chunks: Sequence[tuple[int, Chunk]]) -> Document:
        choices = sorted((self._choice(*each) for each in chunks), key=lambda it: it["index"])
        return self.usage_chunk() | {"choices": choices}

    def chunk(self, prompt: int, chunk: Chunk) -> Document:
        return self._head(chunk) | {"choices": [self._choice(prompt, chunk)]}

    def usage_chunk(self) -> Document:
        latest = list(self._latest.values())
        usage = total_usage([each.delta.usage for each in latest if each.delta.usage])
        return self._head(latest[-1]) | {"choices": [], "usage": usage_document(usage)}

    def _choice(self, prompt: int, chunk: Chunk) -> Document:
        request, delta = self._request, chunk.delta
        index, asked = prompt * request.options.n + chunk.choice, request.prompts[prompt]
        echoed = asked if request.echo and index not in self._offsets else ""
        self._latest[prompt] = chunk
        offsets = [self._offsets.get(index, len(asked))]
        for token in delta.logprobs:
            offsets.append(offsets[-1] + len(token.token))
        self._offsets[index] = offsets.pop()
        logprobs = {
            "tokens": [token.token for token in delta.logprobs],
            "token_logprobs": list(map(finite_logprob, delta.logprobs)),
            "top_logprobs": [
                {each.token: finite_logprob(each) for each in (*token.top, token)}
                for token in delta.logprobs
            ],
            "text_offset": offsets,
        }
        return {
            "index": index,
            "text": echoed + delta.text,
            "logprobs": logprobs if request.options.logprobs else None,
            "finish_reason": delta.finish_reason,
        }

    def _head(self, chunk: Chunk) -> Document:
        return {
            "id": self._id,
            "object": "text_completion",
            "created": self._created,
            "model": chunk.origin.model,
            "system_fingerprint": chunk.origin.version or None,
        }
