"""What a block is given while it runs."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

from myriad import AsyncClient
from myriad.apps import Turn
from myriad.client.inference_calls import ChatOptions, Prompt
from myriad.replies import Reply, ToolCall
from myriad_toolkit.apps.contract import Approval
from myriad_toolkit.apps.journal import Journal
from myriad_toolkit.values.rendering import render
from myriad_toolkit.values.types import require_fit

if TYPE_CHECKING:
    from myriad_toolkit.apps.programs import Program

# Of a conversation, a run is given this many turns at most.
MOST_TURNS = 50


@dataclass(frozen=True)
class StepContext:
    """The `Context` of `contract.py`, with what only built-in blocks need."""

    program: "Program"
    journal: Journal
    history: Sequence[Turn]
    # What templates may name.
    values: ChainMap[str, Any]
    path: str = ""
    # Whether what it says now is the run's output.
    is_output: Callable[[], bool] = lambda: True

    @property
    def client(self) -> AsyncClient:
        return self.program.rights.client

    def render(self, template: Any) -> Any:
        return render(template, self.values)

    async def step(
        self, name: str, type: str, work: Callable[["StepContext"], Awaitable[Any]]
    ) -> Any:
        inner = replace(self, path=self.path_of(name))
        return await self.journal.step(inner.path, type, lambda: work(inner))

    def approval(self, name: str, question: str, details: Any = None) -> Approval:
        return self.journal.approval(self.path_of(name), question, details)

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}" if self.path else name

    def note_input(self, given: Any) -> None:
        self.journal.note_input(self.path, given)

    def say(self, text: str) -> None:
        if text and self.is_output():
            self.journal.say(self.path, text)

    async def chat(
        self,
        model: str,
        messages: Prompt,
        on_text: Callable[[str], None] | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply:
        if on_text is None or not self.is_output():
            reply = await self.client.chat(model, messages, **options)
            if on_text:
                on_text(reply.text)
        else:
            reply = await self._streamed(model, messages, on_text, options)
        usage = self.program.spec.priced(model, reply.usage)
        self.journal.spend(self.path, usage)
        return reply.model_copy(update={"usage": usage})

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Any:
        tool = self.program.tools[name]
        self.note_input({"tool": name, "arguments": arguments})
        require_fit(arguments, tool.parameters, "arguments")
        call_id = f"{self.journal.run_id}/{self.path}"
        return await self.program.toolbox.call(tool, arguments, call_id)

    async def _streamed(
        self, model: str, messages: Prompt, on_text: Callable[[str], None], options: ChatOptions
    ) -> Reply:
        texts, calls = [], dict[int, ToolCall]()
        async with aclosing(self.client.chat(model, messages, stream=True, **options)) as pieces:
            async for piece in pieces:
                texts.append(piece.text)
                on_text(piece.text)
                for part in piece.tool_calls:
                    if begun := calls.get(part.index):
                        whole = begun.arguments + part.arguments
                        part = begun.model_copy(update={"arguments": whole})
                    calls[part.index] = part
        return Reply(
            model=piece.model,
            version=piece.version,
            text="".join(texts),
            tool_calls=list(calls.values()),
            logprobs=[],
            finish_reason=piece.finish_reason,
            usage=piece.usage,
        )
