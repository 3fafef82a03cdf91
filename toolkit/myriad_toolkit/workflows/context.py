"""What a block is given while it runs."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from myriad import AsyncClient
from myriad.apps import Turn
from myriad.client.inference_calls import ChatOptions, Prompt
from myriad.replies import Reply
from myriad_toolkit.values.parsing import names_read
from myriad_toolkit.values.rendering import Absent, render
from myriad_toolkit.values.types import require_fit
from myriad_toolkit.workflows.journal import Journal
from myriad_toolkit.workflows.loaded_app import LoadedApp
from myriad_toolkit.workflows.model_call import ModelCall
from myriad_toolkit.workflows.plugin_api import Approval

_CUT_OFF_REASONS = ("length", "content_filter")


@dataclass(frozen=True)
class StepContext:
    """The `Context` of `plugin_api.py`, with what only built-in blocks need."""

    app: LoadedApp
    journal: Journal
    history: Sequence[Turn]
    # What templates may name.
    values: ChainMap[str, Any]
    path: str = ""
    # Whether what it says now is the run's output.
    is_output: Callable[[], bool] = lambda: True

    @property
    def client(self) -> AsyncClient:
        return self.app.rights.client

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

    def note_values(self, template: Any) -> None:
        """Show in the trace what a template reads. A skipped block's result is null."""
        read = ((name, self.values[name]) for name in names_read(template) if name in self.values)
        self.note_input({n: None if isinstance(v, Absent) else v for n, v in read} or None)

    def latest_turns(self, most: int) -> Sequence[Turn]:
        return self.history[-most:] if most else ()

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
        call = ModelCall(self.app, model, messages, options, self.journal.meter(self.path))
        if on_text is None:
            reply = await call.whole()
        elif self.is_output():
            reply = await call.streamed(on_text)
        else:
            # A model served here reports its usage as it writes, which counts if the run stops.
            is_here = await self.app.is_served_here(model)
            reply = await (call.streamed(lambda _: None) if is_here else call.whole())
            on_text(reply.text)
        if reply.finish_reason in _CUT_OFF_REASONS:
            self.journal.note_cut_off(self.path, reply.finish_reason)
        return reply

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Any:
        tool = self.app.tools[name]
        self.note_input({"tool": name, "arguments": arguments})
        require_fit(arguments, tool.parameters, "arguments")
        call_id = f"{self.journal.run_id}/{self.path}"
        return await self.app.toolbox.call(tool, arguments, call_id)
