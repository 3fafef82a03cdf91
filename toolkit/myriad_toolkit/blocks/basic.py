"""The small blocks: those that call a knowledge base, a tool or an agent, or steer the run."""

import asyncio
from importlib import import_module
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from myriad.validation import Name, field_error
from myriad_toolkit.values.parsing import as_test
from myriad_toolkit.values.rendering import holds
from myriad_toolkit.values.types import NUMBER, STRING, Schema, as_text, list_of, object_of
from myriad_toolkit.workflows.block import BaseBlock, Condition, PassageCount, TurnCount
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.retrieval import retrieve
from myriad_toolkit.workflows.scope import BlockScope

PASSAGES = list_of(object_of({"source": STRING, "place": STRING, "text": STRING, "score": NUMBER}))
_NOT_NULL = ("string", "integer", "number", "boolean", "array", "object")


class RetrieveBlock(BaseBlock):
    _default_retries: ClassVar[int] = 2

    knowledge: Name
    """The knowledge base to search."""
    query: str
    """A template."""
    limit: PassageCount = 4
    """How many passages to take."""
    memory: TurnCount = 0
    """How many earlier turns it also searches for."""

    def check(self, scope: BlockScope) -> Schema:
        scope.use_knowledge(self.knowledge)
        scope.expect("query", self.query, STRING)
        return PASSAGES

    async def run(self, context: StepContext) -> Any:
        query = as_text(context.render(self.query))
        return await retrieve(context, [self.knowledge], query, self.memory, self.limit)


class ToolBlock(BaseBlock):
    tool: str
    """The tool's name."""
    arguments: dict[str, Any] | str = Field(default_factory=dict)
    """A mapping of templates, or one template that gives a mapping."""

    def check(self, scope: BlockScope) -> Schema:
        tool = scope.use_tool(self.tool)
        scope.expect("arguments", self.arguments, tool.parameters)
        return tool.returns

    async def run(self, context: StepContext) -> Any:
        arguments = context.render(self.arguments)
        if isinstance(arguments, dict):
            # An optional input that was left out is null, and the tool's own default should hold.
            unset = _refusing_null(context.app.tools[self.tool].parameters)
            arguments = {k: v for k, v in arguments.items() if v is not None or k not in unset}
        return await context.call_tool(self.tool, arguments)


def _refusing_null(parameters: Schema) -> set[str]:
    fields = parameters.get("properties", {})
    plain = (name for name, each in fields.items() if isinstance(each, dict))
    return {name for name in plain if fields[name].get("type") in _NOT_NULL}


class AgentBlock(BaseBlock):
    _default_retries: ClassVar[int] = 2

    agent: str
    """A name under `agents:`."""
    prompt: str
    """A template for its question."""

    def check(self, scope: BlockScope) -> Schema:
        scope.expect("prompt", self.prompt)
        return scope.use_agent(self.agent)

    async def run(self, context: StepContext) -> Any:
        # Pydantic AI takes over a second to load, which the server's other callers would feel.
        running = await asyncio.to_thread(import_module, "myriad_toolkit.agents.loop")
        prompt = as_text(context.render(self.prompt))
        context.note_input({"agent": self.agent, "prompt": prompt})
        return await running.run_agent(self.agent, prompt, context)


class TemplateBlock(BaseBlock):
    template: Any
    """Text, or a list or mapping of templates."""

    def check(self, scope: BlockScope) -> Schema:
        return scope.expect("template", self.template)

    async def run(self, context: StepContext) -> Any:
        context.note_values(self.template)
        return context.render(self.template)


class BranchBlock(BaseBlock):
    """Gives the name of the first case that holds, for other blocks' `when`."""

    cases: Annotated[dict[str, Condition], Field(min_length=1, max_length=100)]
    """`name: condition` pairs, tried in order."""
    otherwise: str = "otherwise"
    """The result if none holds."""

    def _templates(self) -> list[Any]:
        return []

    def check(self, scope: BlockScope) -> Schema:
        for name, condition in self.cases.items():
            scope.expect_condition(f"cases.{name}", condition)
        return STRING | {"enum": [*{**self.cases, self.otherwise: ""}]}

    async def run(self, context: StepContext) -> Any:
        context.note_values([as_test(condition) for condition in self.cases.values()])
        held = (name for name, condition in self.cases.items() if holds(condition, context.values))
        return next(held, self.otherwise)


class ApprovalBlock(BaseBlock):
    """Waits for a person. If they reject it, it counts as skipped."""

    question: str
    """A template for what the person is asked."""
    details: Any = None
    """A template for data to show with it."""

    @model_validator(mode="after")
    def _refuse_limits(self) -> Self:
        for name in {"timeout", "retries"} & self.model_fields_set:
            raise field_error(name, "an approval waits until it is decided or the run is cancelled")
        return self

    def check(self, scope: BlockScope) -> Schema:
        scope.expect("question", self.question)
        scope.expect("details", self.details)
        return object_of({"by": STRING, "comment": STRING})

    async def run(self, context: StepContext) -> Any:
        """Only asks. The decision becomes this step's result, so it is never run again."""
        question = as_text(context.render(self.question))
        context.journal.approval(context.path, question, context.render(self.details))
