"""A step's call to a model, whose usage is counted even if it is stopped half-way."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass

from myriad.client.inference_calls import ChatOptions, Prompt
from myriad.errors import MyriadError
from myriad.replies import Piece, Reply, TokenUsage
from myriad_toolkit.workflows.loaded_app import LoadedApp

# Providers report usage only with the end of a reply. Until then it is estimated at this rate.
_BYTES_PER_TOKEN = 4


@dataclass
class ModelCall:
    app: LoadedApp
    model: str
    messages: Prompt
    options: ChatOptions
    # Takes the usage so far, and whether that is an estimate.
    meter: Callable[[TokenUsage, bool], None]
    _input_tokens: int = 0
    _has_begun: bool = False

    async def whole(self) -> Reply:
        with self._under_way():
            reply = await self.app.rights.client.chat(self.model, self.messages, **self.options)
        return self._ended(reply)

    async def streamed(self, on_text: Callable[[str], None]) -> Reply:
        pieces, written_bytes = list[Piece](), 0
        client = self.app.rights.client
        with self._under_way():
            call = client.chat(self.model, self.messages, stream=True, **self.options)
            async with aclosing(call) as stream:
                async for piece in stream:
                    self._has_begun = True
                    pieces.append(piece)
                    arguments = [each.arguments for each in piece.tool_calls]
                    written_bytes += _text_bytes([piece, piece.reasoning_content, arguments])
                    if piece.usage.output_tokens:
                        self._count(piece.usage, is_estimate=False)
                    else:
                        self._estimate(written_bytes)
                    on_text(piece.text)
        return self._ended(Reply.from_pieces(pieces))

    def _ended(self, reply: Reply) -> Reply:
        return reply.model_copy(update={"usage": self._count(reply.usage, is_estimate=False)})

    @contextmanager
    def _under_way(self) -> Iterator[None]:
        """The prompt counts from the start, unless the call is refused."""
        sent_bytes = _text_bytes([self.messages, self.options.get("tools")])
        self._input_tokens = math.ceil(sent_bytes / _BYTES_PER_TOKEN)
        self._estimate(written_bytes=0)
        try:
            yield
        except MyriadError:
            if not self._has_begun:
                self.meter(TokenUsage(), False)
            raise

    def _estimate(self, written_bytes: int) -> None:
        output_tokens = math.ceil(written_bytes / _BYTES_PER_TOKEN)
        usage = TokenUsage(input_tokens=self._input_tokens, output_tokens=output_tokens)
        self._count(usage, is_estimate=True)

    def _count(self, usage: TokenUsage, is_estimate: bool) -> TokenUsage:
        priced = self.app.spec.priced(self.model, usage)
        self.meter(priced, is_estimate)
        return priced


def _text_bytes(sent: object) -> int:
    if isinstance(sent, Mapping):
        return _text_bytes([part for name, part in sent.items() if name != "image_url"])
    if isinstance(sent, list | tuple):
        return sum(map(_text_bytes, sent))
    return len(sent.encode(errors="replace")) if isinstance(sent, str) else 0
