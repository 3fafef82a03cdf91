"""All that is promised to a package that adds a type of block. Built-in blocks may use more."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Unpack

from myriad import AsyncClient
from myriad.apps import Turn
from myriad.client.inference_calls import ChatOptions, Prompt
from myriad.errors import InvalidInput
from myriad.replies import Reply
from myriad_toolkit.values.types import ANY, Schema
from myriad_toolkit.workflows.block import BaseBlock


@dataclass(frozen=True)
class Approval:
    """A person's decision. `by` is the name of their token."""

    approved: bool
    by: str
    comment: str


class Scope(Protocol):
    """What a block can name. `field` is where in the block an error is said to be."""

    def expect(self, field: str, template: Any, wanted: Schema = ANY) -> Schema:
        """A template's type. The block will wait for the blocks that it names."""

    def use_model(self, name: str) -> None:
        """The app is deployed only if this model answers."""

    def use_knowledge(self, base: str) -> None:
        """The app is deployed only if this knowledge base exists."""

    def error(self, field: str, problem: str) -> InvalidInput:
        """An error to raise, which users see with its file and line."""


class Context(Protocol):
    """One step's view of its run.

    After a restart or an approval, a block that had not finished runs again from its top. What it
    did inside `step` is not repeated then, so anything slow, paid for or visible belongs in one.
    """

    @property
    def client(self) -> AsyncClient:
        """With the rights of a user of the app's tenant."""

    @property
    def history(self) -> Sequence[Turn]:
        """The earlier turns of the conversation, oldest first."""

    def render(self, template: Any) -> Any:
        """A template's value. Lists and mappings may hold templates at any depth."""

    async def chat(self, model: str, messages: Prompt, **options: Unpack[ChatOptions]) -> Reply:
        """Ask a model, and count its tokens and cost for this step."""

    async def step(self, name: str, type: str, work: Callable[["Context"], Awaitable[Any]]) -> Any:
        """Do `work` once under this name, as a step of the trace, and return its JSON data."""

    def approval(self, name: str, question: str, details: Any = None) -> Approval:
        """A person's decision. Until there is one, it raises an exception. Do not catch it."""

    def note_input(self, given: Any) -> None:
        """Show in the trace what this step works on."""

    def say(self, text: str) -> None:
        """Stream the next piece of this step's result, if that will be the run's output."""


class Block(BaseBlock):
    """A pydantic model of a block's own fields. It gets `when`, `after`, `retries`, `timeout`."""

    @abstractmethod
    def check(self, scope: Scope) -> Schema:
        """Show `scope` each of the block's templates, and return the JSON Schema of its result."""

    @abstractmethod
    async def run(self, context: Context) -> Any:
        """The result, as JSON data. It runs on the server's event loop, so it must not block."""
