"""Replies, as OpenAI's API writes them."""

import base64
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from myriad.replies import Endpoint, TokenLogprob, TokenUsage, ToolCall
from myriad_modelbuilder.models.serving.backend import Chunk, Embedded
from myriad_modelbuilder.models.serving.openai_api.bodies import ChatBody
from myriad_modelbuilder.models.serving.provider_requests import function_call, with_extra
from myriad_modelbuilder.models.serving.requests import Delta

Document = dict[str, Any]

# What OpenAI gives for a token that is out of the question, since JSON has no infinity.
_LOWEST_LOGPROB = -9999.0


class CompletionWriter:
    """Writes one reply, whole or in chunks."""

    def __init__(self, body: ChatBody) -> None:
        self._body = body
        self._id, self._created = f"chatcmpl-{secrets.token_hex(12)}", int(time.time())
        self._begun: set[int] = set()

    def whole(self, choices: Sequence[Chunk]) -> Document:
        written = [
            with_extra(
                self._choice(chunk, message=_message(chunk)), chunk.delta.extra_fields.choice
            )
            for chunk in choices
        ]
        head = self._head("chat.completion", choices[-1])
        document = head | {"choices": written, "usage": _usage(choices[-1])}
        return with_extra(document, choices[0].delta.extra_fields.body)

    def chunks(self, chunk: Chunk) -> Iterator[Document]:
        """As OpenAI does, this gives the role and the finish reason chunks of their own."""
        delta = chunk.delta
        if chunk.choice not in self._begun:
            self._begun.add(chunk.choice)
            opening = {"role": "assistant", "content": None if delta.tool_calls else ""}
            yield self._chunk(chunk, delta=opening, logprobs=None, finish_reason=None)
        said: Document = {"content": delta.text} if delta.text or delta.logprobs else {}
        if delta.tool_calls:
            said["tool_calls"] = list(map(_call_delta, delta.tool_calls))
        documents = []
        if said := _with_reasoning(said, delta):
            documents.append(self._chunk(chunk, delta=said, finish_reason=None))
        if delta.finish_reason:
            documents.append(self._chunk(chunk, delta={}, logprobs=None))
        *earlier, last = documents
        yield from earlier
        last["choices"] = [with_extra(last["choices"][0], delta.extra_fields.choice)]
        yield with_extra(last, delta.extra_fields.body)

    def usage_chunk(self, last: Chunk) -> Document:
        return self._head("chat.completion.chunk", last) | {"choices": [], "usage": _usage(last)}

    def _chunk(self, chunk: Chunk, **fields: Any) -> Document:
        document = self._head("chat.completion.chunk", chunk)
        document["choices"] = [self._choice(chunk, **fields)]
        return document | ({"usage": None} if self._body.stream_options.include_usage else {})

    def _choice(self, chunk: Chunk, **fields: Any) -> Document:
        logprobs = {"content": list(map(token_document, chunk.delta.logprobs)), "refusal": None}
        return {
            "index": chunk.choice,
            "logprobs": logprobs if self._body.logprobs else None,
            "finish_reason": chunk.delta.finish_reason,
        } | fields

    def _head(self, kind: str, chunk: Chunk) -> Document:
        return {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": chunk.origin.model,
            "system_fingerprint": chunk.origin.version or None,
        }


def embedding_list(embedded: Embedded, as_base64: bool) -> Document:
    vectors: Sequence[Any] = embedded.embeddings.vectors
    if as_base64:
        vectors = [base64.b64encode(np.array(each, "<f4").tobytes()).decode() for each in vectors]
    tokens = embedded.embeddings.usage.input_tokens
    return {
        "object": "list",
        "data": [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(vectors)
        ],
        "model": embedded.origin.model,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def model(endpoint: Endpoint, created: int) -> Document:
    return {"id": endpoint.name, "object": "model", "created": created, "owned_by": endpoint.tenant}


def _message(chunk: Chunk) -> Document:
    delta = chunk.delta
    message: Document = {"role": "assistant", "content": delta.text, "refusal": None}
    if delta.tool_calls:
        calls = list(map(function_call, delta.tool_calls))
        message |= {"content": delta.text or None, "tool_calls": calls}
    return _with_reasoning(message, delta)


def _with_reasoning(message: Document, delta: Delta) -> Document:
    thought = {"reasoning_content": delta.reasoning_content} if delta.reasoning_content else {}
    return with_extra(message | thought, delta.extra_fields.message)


def _call_delta(call: ToolCall) -> Document:
    if call.id or call.name:
        return {"index": call.index} | function_call(call)
    continued = {"index": call.index, "function": {"arguments": call.arguments}}
    return with_extra(continued, call.extra_fields)


def token_document(token: TokenLogprob) -> Document:
    return _candidate(token) | {"top_logprobs": list(map(_candidate, token.top))}


def _candidate(token: TokenLogprob) -> Document:
    logprob = finite_logprob(token)
    return {"token": token.token, "logprob": logprob, "bytes": list(token.token_bytes)}


def finite_logprob(token: TokenLogprob) -> float:
    return max(_LOWEST_LOGPROB, token.logprob)


def usage_document(usage: TokenUsage) -> Document:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    } | ({} if usage.cost is None else {"cost": usage.cost})


def _usage(chunk: Chunk) -> Document:
    assert chunk.delta.usage is not None
    return with_extra(usage_document(chunk.delta.usage), chunk.delta.extra_fields.usage)
