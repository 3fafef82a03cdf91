"""Answers chats, raw prompts and texts to embed, for a client or for a batch."""

from contextlib import aclosing
from typing import Any

from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving.concurrency import merged
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.openai_api import documents
from myriad_modelbuilder.models.serving.openai_api.bodies import ChatBody, EmbedBody, read
from myriad_modelbuilder.models.serving.openai_api.completions import CompletionRequest, TextWriter
from myriad_modelbuilder.models.serving.openai_api.exchange import Receiver


async def chat(gateway: Gateway, caller: Caller, fields: dict[str, Any], to: Receiver) -> None:
    body = read(ChatBody, fields)
    completion = documents.CompletionWriter(body)
    chunks = gateway.chat(caller, body.spec(), body.stream, body.n)
    async with aclosing(chunks):
        if not body.stream:
            await to.reply(completion.whole([chunk async for chunk in chunks]))
            return
        async for chunk in chunks:
            await to.emit(*completion.chunks(chunk))
    if body.stream_options.include_usage:
        await to.emit(completion.usage_chunk(chunk))
    await to.end_stream()


async def complete(gateway: Gateway, caller: Caller, fields: dict[str, Any], to: Receiver) -> None:
    request = CompletionRequest(fields)
    options, writer = request.options, TextWriter(request)
    replies = [
        gateway.chat(caller, body.spec(), options.stream, options.n, "raw")
        for body in request.bodies
    ]
    async with aclosing(merged(replies)) as chunks:
        if not options.stream:
            await to.reply(writer.whole([each async for each in chunks]))
            return
        async for prompt, chunk in chunks:
            await to.emit(writer.chunk(prompt, chunk))
    if options.stream_options.include_usage:
        await to.emit(writer.usage_chunk())
    await to.end_stream()


async def embed(gateway: Gateway, caller: Caller, fields: dict[str, Any], to: Receiver) -> None:
    body = read(EmbedBody, fields)
    embedded = await gateway.embed(caller, body)
    await to.reply(documents.embedding_list(embedded, body.encoding_format == "base64"))
