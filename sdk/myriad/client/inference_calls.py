"""The calls to the gateway, for both clients."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from pydantic import BaseModel

from myriad.client.rpc import Call, Methods, many, one
from myriad.errors import InvalidInput
from myriad.replies import Embeddings, Endpoint, ModelUsage, Piece, Reply, TokenUsage
from myriad.specs.chat import LARGEST_REQUEST_BYTES, ChatSpec, EmbedSpec
from myriad.v1 import inference_pb2
from myriad.validation import Duration, validate

T = TypeVar("T")
# A user's text, or messages as OpenAI's API has them.
Prompt = str | Sequence[Mapping[str, Any]]
Schema = Mapping[str, Any] | type[BaseModel]

_call = Methods(inference_pb2).call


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
    # Whether a provider must enforce `schema`.
    strict: bool | None
    # The provider's own fields, such as `enable_thinking`.
    extra_body: Mapping[str, Any]


def chat(model: str, prompt: Prompt, options: ChatOptions) -> Call[Reply]:
    def read(message: inference_pb2.ChatReply) -> Reply:
        reply = one(Reply)(message)
        return reply.model_copy(update={"parsed": _parsed(reply, options.get("schema"))})

    return _bounded("Chat", read, _chat_fields(model, prompt, options))


def stream_chat(model: str, prompt: Prompt, options: ChatOptions) -> Call[Piece]:
    def read(message: inference_pb2.ChatReply) -> Piece:
        part = one(Reply)(message)
        piece = Piece(part.text)
        vars(piece).update((name, getattr(part, name)) for name in Piece.__annotations__)
        return piece

    return _bounded("StreamChat", read, _chat_fields(model, prompt, options))


def embed(
    model: str, texts: str | Sequence[str], dimensions: int | None, tenant: str | None
) -> Call[Embeddings]:
    def read(reply: inference_pb2.EmbedResponse) -> Embeddings:
        return Embeddings(
            model=reply.model,
            version=reply.version,
            vectors=[list(embedding.values) for embedding in reply.embeddings],
            usage=one(TokenUsage)(reply.usage),
        )

    given = {"model": model, "input": texts, "dimensions": dimensions, "tenant": tenant}
    return _bounded("Embed", read, validate(EmbedSpec, given).model_dump())


def endpoints(tenant: str | None) -> Call[list[Endpoint]]:
    return _call("ListEndpoints", many(Endpoint, "endpoints"), tenant=tenant)


def model_usage(tenant: str | None, last: str | float | None) -> Call[list[ModelUsage]]:
    last_s = None if last is None else validate(Duration, last)
    return _call("GetModelUsage", many(ModelUsage, "usage"), tenant=tenant, last=last_s)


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
    fields = validate(ChatSpec, given).model_dump()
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
