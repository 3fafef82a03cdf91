"""A language model, which may also read images: checks each request and hands it to the batcher."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers

from myriad.errors import InvalidInput, MyriadError
from myriad_modelbuilder.models.serving.engine import loader
from myriad_modelbuilder.models.serving.engine.adapters import Adapter, read_adapter
from myriad_modelbuilder.models.serving.engine.batcher import Batcher
from myriad_modelbuilder.models.serving.engine.cpu_meter import CpuAccount, CpuMeter
from myriad_modelbuilder.models.serving.engine.generation import Generation, Scoring
from myriad_modelbuilder.models.serving.engine.prompts import Prompts
from myriad_modelbuilder.models.serving.engine.readers import TokenContext, best_reader
from myriad_modelbuilder.models.serving.engine.sampler import Sampler
from myriad_modelbuilder.models.serving.engine.turns import TurnEncoder
from myriad_modelbuilder.models.serving.engine.vision import ImageEncoder
from myriad_modelbuilder.models.serving.engine.vocabulary import Vocabulary, check_text
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, Image

# For a model that states no limit, as a recurrent one has none.
_DEFAULT_CONTEXT_TOKENS = 8192


class ChatModel:
    def __init__(self, folder: Path, concurrency: int, *, vision: bool) -> None:
        loader.check_folder(folder)
        tokenizer = loader.load_tokenizer(folder)
        kind = "AutoModelForImageTextToText" if vision else "AutoModelForCausalLM"
        self._reader = best_reader(lambda: loader.load_model(folder, getattr(transformers, kind)))
        model = self._reader.model
        self._image_encoder = ImageEncoder(folder, model) if vision else None
        if self._image_encoder and self._image_encoder.chat_template:
            tokenizer.chat_template = self._image_encoder.chat_template
        self._prompts = Prompts(tokenizer, typed_parts=vision)

        config = model.config.get_text_config()
        ends = loader.end_tokens(model, tokenizer)
        self._vocabulary = Vocabulary(tokenizer, config.vocab_size, ends)
        self._context_tokens = _context_tokens(config)
        self._most_characters = self._context_tokens * max(map(len, tokenizer.get_vocab()))
        self._repetition = model.generation_config.repetition_penalty or 1.0
        self._meter = CpuMeter()
        # Pictures take seconds and much memory: one request's at a time, beside the steps.
        self._picture_thread = ThreadPoolExecutor(1, "pictures")
        self._batcher = Batcher(self._reader, concurrency, self._meter)

    def read_adapter(self, folder: Path) -> Adapter:
        like = self._reader.model.get_input_embeddings().weight
        return read_adapter(folder, self._reader.shapes, like)

    async def chat(
        self, request: ChatRequest, adapter: Adapter | None
    ) -> AsyncGenerator[Delta, None]:
        images = [part for m in request.messages for part in m.parts if isinstance(part, Image)]
        if images and not self._image_encoder:
            raise InvalidInput("This model reads text only. Send images to a vision model.")
        generation = await asyncio.get_running_loop().run_in_executor(
            self._picture_thread if images else None, self._prepare, request, images, adapter
        )
        async with aclosing(self._batcher.stream(generation)) as deltas:
            async for delta in deltas:
                yield delta

    def _prepare(
        self, request: ChatRequest, images: list[Image], adapter: Adapter | None
    ) -> Generation:
        account, vocabulary = CpuAccount(), self._vocabulary
        with self._meter.charging({account: 1}):
            if request.scores_reply:
                return self._prepare_scoring(request, adapter, account)
            tokens, pixels = self._tokenize(request, images)
            context = TokenContext(tokens, adapter)
            stops = () if request.is_raw else self._prompts.stops
            generation = Generation(
                replace(request, stop=(*request.stop, *stops)),
                context,
                account,
                max_tokens=self._room_for_reply(len(tokens), request.max_tokens),
                sampler=Sampler(request, tokens, vocabulary.size, self._repetition),
                vocabulary=vocabulary,
                syntax=self._prompts.syntax,
            )
            # Last, so that a bad request is refused before the slow part.
            if images and self._image_encoder:
                context.embeddings = self._image_encoder.embed(tokens, pixels, adapter)
        return generation

    def _prepare_scoring(
        self, request: ChatRequest, adapter: Adapter | None, account: CpuAccount
    ) -> Generation:
        vocabulary = self._vocabulary
        encoder = TurnEncoder(vocabulary.tokenizer, self._prompts, vocabulary.ends)
        prompt, reply = encoder.encode(request)
        return Scoring(
            reply,
            replace(request, tools=(), top_logprobs=0),
            TokenContext(prompt, adapter),
            account,
            max_tokens=self._room_for_reply(len(prompt), len(reply)),
            sampler=Sampler(request, (), vocabulary.size, 1.0),
            vocabulary=vocabulary,
            syntax=self._prompts.syntax,
        )

    def _tokenize(
        self, request: ChatRequest, images: list[Image]
    ) -> tuple[list[int], dict[str, Any]]:
        prompt = request.raw_prompt if request.is_raw else self._prompts.render(request)
        if len(prompt) > self._most_characters:
            raise self._too_long(f"the messages have {len(prompt):,} characters")
        check_text(prompt)
        if images and self._image_encoder:
            return self._image_encoder.look(prompt, images)
        if not (tokens := self._vocabulary.encode(prompt, is_raw=request.is_raw)):
            raise InvalidInput("The messages are empty.")
        return tokens, {}

    def _room_for_reply(self, prompt_tokens: int, wanted: int | None) -> int:
        room = self._context_tokens - prompt_tokens
        if room < 1:
            raise self._too_long(f"the messages take {prompt_tokens:,}")
        if wanted is None:
            return room
        if wanted > room:
            raise self._too_long(
                f"the messages take {prompt_tokens:,}, which leaves {room:,} for a reply "
                f"of up to {wanted:,}"
            )
        return wanted

    def _too_long(self, cause: str) -> MyriadError:
        return InvalidInput(
            f"This model's maximum context length is {self._context_tokens:,} tokens, but {cause}.",
            "CONTEXT_LENGTH_EXCEEDED",
        )


def _context_tokens(config: Any) -> int:
    stated = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    return next((int(limit) for limit in stated if limit and limit > 0), _DEFAULT_CONTEXT_TOKENS)
