"""The block that asks a model."""

from collections.abc import Sequence
from typing import Any, ClassVar

from myriad.apps import Turn
from myriad.client.inference_calls import ChatOptions
from myriad.errors import InvalidInput, MyriadError
from myriad.knowledge import Passage
from myriad.problems import parse_json
from myriad.specs.chat import ModelName
from myriad.validation import Count, validate
from myriad_toolkit.values import types
from myriad_toolkit.values.json_schemas import without_own_checks
from myriad_toolkit.values.types import STRING, Schema, Type, as_text
from myriad_toolkit.workflows.block import BaseBlock, Temperature, TurnCount
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.scope import BlockScope
from myriad_toolkit.workflows.sources import Citer, Sources, without_marks
from myriad_toolkit.workflows.token_limit import TokenLimit

_SOURCES = types.list_of({"type": "object", "required": ["source", "text"]})
_LONGEST_CHOICE_TOKENS = 24

Messages = list[dict[str, Any]]


class ModelBlock(BaseBlock):
    _default_retries: ClassVar[int] = 2

    model: ModelName
    """A model or a route. A hub id or a folder is served first."""
    prompt: str
    """A template for the user's message."""
    instructions: str = ""
    """A template for the system message."""
    sources: str | None = None
    """Passages to answer from and to cite, from a `retrieve` block."""
    memory: TurnCount = 0
    """How many earlier turns of the conversation it sees."""
    returns: Type = "string"
    """The result's type."""
    max_tokens: Count = 512
    """For the reply. Left out, a provider's reasoning model gets up to 32,768."""
    temperature: Temperature = 0.0
    """Higher values vary the replies."""

    def check(self, scope: BlockScope) -> Schema:
        scope.use_model(self.model)
        scope.expect("prompt", self.prompt)
        scope.expect("instructions", self.instructions)
        scope.expect("sources", self.sources, _SOURCES)
        return types.schema_of(self.returns)

    async def run(self, context: StepContext) -> Any:
        prompt, instructions = map(as_text, context.render([self.prompt, self.instructions]))
        turns = context.latest_turns(self.memory)
        turns = without_marks(turns) if self.sources else turns
        sources = Sources(self._passages(context), as_text(_messages(instructions, turns, prompt)))
        if self.sources:
            turns, prompt = sources.grounded(turns, prompt)
        messages = _messages(instructions, turns, prompt)
        context.note_input({"model": self.model, "messages": messages})
        citer = Citer(sources, context.journal.numbering, context.say)
        if (schema := types.schema_of(self.returns)) == STRING:
            reply = await self._limit.chat(context, self.model, messages, self._options, citer)
            if reply.finish_reason == "length" and not reply.text.strip():
                raise self._limit.exceeded_by(reply)
            result: Any = citer.finish()
        elif not (result := await self._choice(messages, schema, context)):
            result = citer.in_data(await self._structured(messages, schema, context))
        context.journal.cite(context.path, citer.citations)
        return result

    @property
    def _options(self) -> ChatOptions:
        return {"temperature": self.temperature}

    @property
    def _limit(self) -> TokenLimit:
        return TokenLimit(self.max_tokens, "max_tokens" in self.model_fields_set)

    def _passages(self, context: StepContext) -> list[Passage]:
        if not (found := context.render(self.sources)):
            return []
        types.require_fit(found, _SOURCES, "sources")
        return validate(list[Passage], [{"score": 0} | each for each in found])

    async def _choice(self, messages: Messages, schema: Schema, context: StepContext) -> str | None:
        """A model tuned to classify answers with a bare label, and JSON would put it off."""
        if types.kind_of(schema) != "string" or "enum" not in schema:
            return None
        if self.model in context.app.thinking_models:
            return None  # It would not reach the label.
        options = self._options | {"max_tokens": min(self.max_tokens, _LONGEST_CHOICE_TOKENS)}
        said = (await context.chat(self.model, messages, **options)).text.strip(" \n.\"'").lower()
        context.journal.note_cut_off(context.path, "")  # Only a whole label is used.
        return next((choice for choice in schema["enum"] if str(choice).lower() == said), None)

    async def _structured(self, messages: Messages, schema: Schema, context: StepContext) -> Any:
        # Providers accept only an object at the top.
        is_wrapped = types.kind_of(schema) != "object"
        asked = types.object_of({"answer": schema}) if is_wrapped else schema
        # A schema only constrains what the model writes. It must also read what is wanted.
        *earlier, last = messages
        asking = last | {"content": f"{last['content']}\n\n{_request_for(schema, asked)}"}
        options = self._options | {"schema": without_own_checks(asked)}
        reply = await self._limit.chat(context, self.model, [*earlier, asking], options)
        if reply.finish_reason == "length":
            raise self._limit.exceeded_by(reply)
        try:
            answer = parse_json(reply.text)
            types.require_fit(answer, asked, "its answer")
        except (ValueError, InvalidInput) as error:
            raise MyriadError(f"{self.model} broke `returns`: {error}", "BAD_ANSWER") from None
        return answer["answer"] if is_wrapped else answer


def _messages(instructions: str, turns: Sequence[Turn], prompt: str) -> Messages:
    said = [("system", instructions)]
    for turn in turns:
        said += [("user", turn.asked), ("assistant", turn.answered)]
    earlier = [{"role": role, "content": text} for role, text in said if text]
    return [*earlier, {"role": "user", "content": prompt}]


def _request_for(schema: Schema, asked: Schema) -> str:
    if "enum" in schema:
        return f"Answer with one of: {', '.join(map(str, schema['enum']))}."
    return f"Answer with JSON that fits this schema: {as_text(asked)}"
