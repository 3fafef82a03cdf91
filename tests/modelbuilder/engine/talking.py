"""Asks a replica, and asks plain transformers the same."""

import asyncio
from dataclasses import dataclass

from myriad.specs.chat import ToolSpec
from myriad_modelbuilder.models.serving.requests import ChatRequest, Message

WEATHER = ToolSpec(
    name="get_weather",
    description="Get the weather in a city.",
    parameters={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
LAMP = ToolSpec(
    name="set_lamp",
    description="Switch the lamp.",
    parameters={"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]},
)


def ask(*parts, **fields):
    return ChatRequest((Message("user", parts),), **{"temperature": 0, "max_tokens": 12, **fields})


@dataclass
class Reply:
    deltas: list

    @property
    def text(self):
        return "".join(delta.text for delta in self.deltas)

    @property
    def calls(self):
        return [(call.name, call.arguments) for delta in self.deltas for call in delta.tool_calls]

    @property
    def logprobs(self):
        return [entry for delta in self.deltas for entry in delta.logprobs]

    @property
    def finish(self):
        return self.deltas[-1].finish_reason

    @property
    def usage(self):
        return self.deltas[-1].usage


async def reply(replica, request, adapter=None):
    return Reply([delta async for delta in replica.chat(request, adapter)])


def replies(replica, requests, adapters=None):
    """All at once. A failure takes its reply's place."""

    async def main():
        pairs = zip(requests, adapters or [None] * len(requests), strict=True)
        asked = (reply(replica, *pair) for pair in pairs)
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(main())


def answer(replica, request, adapter=None):
    return asyncio.run(reply(replica, request, adapter))


def plain_greedy(model, tokenizer, text, max_tokens=12):
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True, return_tensors="pt"
    )
    output = model.generate(**inputs, do_sample=False, max_new_tokens=max_tokens)
    return tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
