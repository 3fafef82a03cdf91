"""The calls to the gateway."""

import json
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from myriad.client.parts import Part, Via, one_call
from myriad.client.rpc import Call, Methods, many, one, period, word
from myriad.client.transport import AsyncTransport, Transport
from myriad.dates import GivenDate
from myriad.errors import InvalidInput
from myriad.replies import Embeddings, Endpoint, ModelUsage, Piece, Reply, TokenUsage
from myriad.specs.chat import LARGEST_REQUEST_BYTES, ChatSpec, EmbedSpec, SamplingExtras
from myriad.v1 import inference_pb2
from myriad.validation import Duration, validate

T = TypeVar("T")
# A user's text, or messages as OpenAI's API has them.
Prompt = str | Sequence[Mapping[str, Any]]
Schema = Mapping[str, Any] | type[BaseModel]

_call = Methods(inference_pb2).call
# A request may wait for a replica to start, and a CPU then writes a few tokens a second.
_GENERATION_S = 900.0


class ChatOptions(TypedDict, total=False):
    """As in OpenAI's API, but for the first four."""

    system: str | None
    # Files, or their bytes. They join the last message.
    images: Sequence[str | Path | bytes]
    schema: Schema | None
    tenant: str | None
    tools: Sequence[Mapping[str, Any]]
    # `auto`, `none`, `required`, or the name of the tool to call.
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    max_tokens: int | None
    temperature: float | None
    top_p: float
    frequency_penalty: float
    presence_penalty: float
    logit_bias: Mapping[int, float]
    seed: int | None
    stop: str | Sequence[str]
    logprobs: bool
    top_logprobs: int
    # As in vLLM. A provider gets them under these names.
    top_k: int
    min_p: float
    repetition_penalty: float
    min_tokens: int
    ignore_eos: bool
    # Whether a provider must enforce `schema`.
    strict: bool | None
    # The provider's own fields, such as `enable_thinking`.
    extra_body: Mapping[str, Any]


class Inference(Part[Via]):
    @overload
    def chat(
        self: "Inference[Transport]",
        model: str,
        messages: Prompt,
        *,
        stream: Literal[False] = ...,
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> Reply: ...

    @overload
    def chat(
        self: "Inference[Transport]",
        model: str,
        messages: Prompt,
        *,
        stream: Literal[True],
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> Generator[Piece, None, None]: ...

    @overload
    def chat(
        self: "Inference[AsyncTransport]",
        model: str,
        messages: Prompt,
        *,
        stream: Literal[False] = ...,
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> Coroutine[Any, Any, Reply]: ...

    @overload
    def chat(
        self: "Inference[AsyncTransport]",
        model: str,
        messages: Prompt,
        *,
        stream: Literal[True],
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> AsyncGenerator[Piece, None]: ...

    def chat(
        self: "Inference[Any]",
        model: str,
        messages: Prompt,
        *,
        stream: bool = False,
        timeout_s: float = _GENERATION_S,
        **options: Unpack[ChatOptions],
    ) -> Any:
        """Ask a model. With `stream` it yields pieces, and closing it stops the model."""

        def read(message: inference_pb2.ChatReply) -> Reply:
            reply = one(Reply)(message)
            return reply.model_copy(update={"parsed": _parsed(reply, options.get("schema"))})

        fields = _chat_fields(model, messages, options)
        if stream:
            return self._transport.stream(_bounded("StreamChat", _piece, fields), timeout_s)
        return self._transport.send(_bounded("Chat", read, fields).within(timeout_s))

    @one_call
    def embed(
        self,
        model: str,
        texts: str | Sequence[str],
        *,
        dimensions: int | None = None,
        tenant: str | None = None,
        timeout_s: float = _GENERATION_S,
    ) -> Call[Embeddings]:
        given = {"model": model, "input": texts, "dimensions": dimensions, "tenant": tenant}
        fields = validate(EmbedSpec, given).model_dump()
        return _bounded("Embed", _embeddings, fields).within(timeout_s)

    @one_call
    def endpoints(self, *, tenant: str | None = None) -> Call[list[Endpoint]]:
        """The names that answer at the gateway."""
        return _call("ListEndpoints", many(Endpoint, "endpoints"), tenant=tenant)

    @one_call
    def model_usage(
        self,
        *,
        tenant: str | None = None,
        last: str | float | None = None,
        start: GivenDate | None = None,
        end: GivenDate | None = None,
        month: str | None = None,
        by: str = "tenant",
        monthly: bool = False,
    ) -> Call[list[ModelUsage]]:
        """Requests and tokens for each model, by `tenant` or `user`.

        They are those of all time, of the `last` span such as `24h`, or of dates as in `usage`.
        """
        fields = period(start, end, month) | {"tenant": tenant, "monthly": monthly}
        fields["last"] = None if last is None else validate(Duration, last)
        fields["by_user"] = word("grouping", by, ("tenant", "user")) == "user"
        return _call("GetModelUsage", many(ModelUsage, "usage"), **fields)


def _piece(message: inference_pb2.ChatReply) -> Piece:
    part = one(Reply)(message)
    piece = Piece(part.text)
    vars(piece).update((name, getattr(part, name)) for name in Piece.__annotations__)
    return piece


def _embeddings(reply: inference_pb2.EmbedResponse) -> Embeddings:
    vectors = [list(embedding.values) for embedding in reply.embeddings]
    usage = one(TokenUsage)(reply.usage)
    return Embeddings(model=reply.model, version=reply.version, vectors=vectors, usage=usage)


def _bounded(method: str, read: Callable[[Any], T], fields: dict[str, Any]) -> Call[T]:
    call = _call(method, read, **fields)
    if len(call.request) > LARGEST_REQUEST_BYTES:
        raise _too_large("The request")
    return call


def _chat_fields(model: str, prompt: Prompt, options: ChatOptions) -> dict[str, Any]:
    given: dict[str, Any] = {**options, "model": model}
    system, images = given.pop("system", None), given.pop("images", None) or ()
    given["json_schema"] = given.pop("schema", None)
    given["messages"] = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    extras = {name: given.pop(name) for name in SamplingExtras.model_fields if name in given}
    fields = validate(ChatSpec, given).model_dump()
    fields["extra_body"] |= validate(SamplingExtras, extras).model_dump(exclude_unset=True)
    *earlier, last = fields["messages"]
    if isinstance(images, str | Path | bytes):
        images = [images]
    last["content"] = [*({"image": _read_image(image)} for image in images), *last["content"]]
    first = [{"role": "system", "content": [{"text": system}]}] if system else []
    return fields | {"messages": [*first, *earlier, last]}


def _read_image(image: str | Path | bytes) -> bytes:
    if isinstance(image, bytes):
        return image
    try:
        with Path(image).expanduser().open("rb") as file:
            data = file.read(LARGEST_REQUEST_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read the image {str(image)[:200]}: {error.strerror}.") from None
    if len(data) > LARGEST_REQUEST_BYTES:
        raise _too_large(str(image))
    return data


def _too_large(what: str) -> InvalidInput:
    limit = f"{LARGEST_REQUEST_BYTES // 2**20} MiB"
    return InvalidInput(f"{what} is larger than {limit}, which is the limit.", "REQUEST_TOO_LARGE")


def _parsed(reply: Reply, schema: Schema | None) -> Any:
    """None where there is no whole document, as when `max_tokens` cut it short."""
    if schema is None or reply.finish_reason != "stop":
        return None
    with suppress(ValueError):
        if isinstance(schema, type):
            return schema.model_validate_json(reply.text)
        return json.loads(reply.text)
    return None
