"""The gateway as a model of Pydantic AI, and how a turn ends. Each call is a stored step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelResponse,
    ModelRetry,
    ModelSettings,
    TextOutput,
    TextPart,
    ToolOutput,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_core import from_json

from myriad.client.inference_calls import ChatOptions
from myriad.errors import InvalidInput
from myriad.replies import Reply
from myriad_toolkit.agents.budget import RunBudget
from myriad_toolkit.agents.messages import ToolCalls, chat_messages, chat_tool
from myriad_toolkit.values.json_schemas import without_own_checks
from myriad_toolkit.values.types import (
    STRING,
    Schema,
    as_text,
    kind_of,
    object_of,
    require_fit,
    schema_of,
)
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.sources import Citer, Sources
from myriad_toolkit.workflows.spec import AgentSpec, handoff_tool
from myriad_toolkit.workflows.token_limit import TokenLimit


@dataclass(frozen=True)
class Handoff:
    to: str


def output_types(agent: AgentSpec, others: Mapping[str, AgentSpec]) -> list[Any]:
    """As Pydantic AI's output types."""
    return [_answer(agent), *(_handoff(name, other) for name, other in others.items())]


def asked_schema(agent: AgentSpec) -> Schema | None:
    """None for plain text. Providers accept only an object at the top."""
    if (schema := schema_of(agent.returns)) == STRING:
        return None
    return schema if kind_of(schema) == "object" else object_of({"answer": schema})


def _answer(agent: AgentSpec) -> Any:
    if (asked := asked_schema(agent)) is None:
        return str

    def read(text: str) -> Any:
        try:
            answer = from_json(text, allow_inf_nan=False)
            require_fit(answer, asked, "answer")
        except (ValueError, InvalidInput) as error:
            raise ModelRetry(f"That is not the JSON that was asked for: {error}") from None
        return answer if asked == schema_of(agent.returns) else answer["answer"]

    return TextOutput(read)


def _handoff(name: str, agent: AgentSpec) -> Any:
    async def hand_off() -> Handoff:
        return Handoff(name)

    description = agent.description or f"Pass the request on to {name}."
    return ToolOutput(hand_off, name=handoff_tool(name), description=description)


@dataclass(frozen=True)
class AgentRun:
    """What the agents of one run have in common."""

    context: StepContext
    budget: RunBudget
    calls: ToolCalls


class GatewayModel(Model):
    """A small model seldom stops calling tools by itself. So once it only repeats itself, and on
    its last step, it is asked without tools, and the run ends in an answer."""

    def __init__(self, name: str, agent: AgentSpec, sources: Sources, run: AgentRun) -> None:
        super().__init__()
        self._name, self._agent, self._sources, self._run = name, agent, sources, run
        self._schema = asked_schema(agent)
        self._is_repeating = False
        self._must_call = agent.must_use_tool

    @property
    def model_name(self) -> str:
        return self._agent.model

    @property
    def system(self) -> str:
        return "myriad"

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        _, parameters = self.prepare_request(model_settings, model_request_parameters)
        instructions = "\n\n".join(part.content for part in parameters.instruction_parts or ())
        said = chat_messages(instructions, messages, self.model_name)
        tools = [chat_tool(tool) for tool in (*parameters.function_tools, *parameters.output_tools)]
        budget = self._run.budget
        while True:
            reply = await self._step(said, tools)
            calls = self._run.calls.admit(budget.steps, reply["calls"])
            if calls or not reply["calls"]:
                break
            self._is_repeating = True
        if calls:
            budget.require_more()  # No tool should run if its result will never be read.
        text = [TextPart(reply["text"])] if reply["text"].strip() else []
        details = {name: reply[name] for name in reply.keys() - {"text", "calls"}}
        return ModelResponse([*text, *calls], model_name=self.model_name, provider_details=details)

    async def _step(self, said: list[dict[str, Any]], tools: list[dict[str, Any]]) -> Any:
        context, budget, agent = self._run.context, self._run.budget, self._agent
        budget.require_more()
        options: ChatOptions = {
            "temperature": agent.temperature,
            "schema": without_own_checks(self._schema),
            "tools": tools,
        }
        if tools and (self._is_repeating or budget.steps_left == 1):
            options["tool_choice"] = "none"
        elif tools and self._must_call:
            options["tool_choice"] = "required"
        self._must_call = False
        name = f"{budget.steps + 1}-{self._name}"
        reply = await context.step(name, "model", lambda inner: self._ask(said, options, inner))
        budget.spend(agent.model, context.journal.usage_under(context.path_of(name)))
        return reply

    async def _ask(
        self, said: list[dict[str, Any]], options: ChatOptions, context: StepContext
    ) -> Any:
        may_call = options.get("tool_choice") != "none"
        offered = [tool["name"] for tool in options["tools"] if may_call]
        context.note_input({"model": self.model_name, "tools": offered, "messages": said})
        results = "\n".join(each["content"] for each in said if each["role"] == "tool")
        citer = Citer(self._sources, context.journal.numbering, context.say, since=results)
        limit = TokenLimit(self._agent.max_tokens, "max_tokens" in self._agent.model_fields_set)
        reply = await limit.chat(
            context, self.model_name, said, options, None if self._schema else citer
        )
        marked = citer.finish()
        calls = [
            call.model_dump(include={"name", "arguments", "extra_fields"}, exclude_defaults=True)
            for call in reply.tool_calls
        ]
        if calls and may_call:
            context.journal.retract_text(context.path)
            context.journal.note_cut_off(context.path, "")  # A broken call fails in its own step.
            return {"text": reply.text, "calls": calls} | _to_pass_back(reply)
        if reply.finish_reason == "length" and (self._schema or not reply.text.strip()):
            raise limit.exceeded_by(reply)
        text = _renumbered_json(reply.text, citer) if self._schema else marked
        context.journal.cite(context.path, citer.citations)
        return {"text": text, "calls": []} | _to_pass_back(reply)


def _to_pass_back(reply: Reply) -> dict[str, Any]:
    """Thinking models refuse to go on without these, so they are stored with the step."""
    kept = {
        "reasoning_content": reply.reasoning_content,
        "extra_fields": reply.extra_fields.message,
    }
    return {name: value for name, value in kept.items() if value}


def _renumbered_json(text: str, citer: Citer) -> str:
    try:
        answer = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text  # The model is asked again.
    return text if (marked := citer.in_data(answer)) == answer else as_text(marked)
