"""The gateway as a model of Pydantic AI. Each call to it is a stored step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings, TextPart
from pydantic_ai.models import Model, ModelRequestParameters

from myriad.client.inference_calls import ChatOptions
from myriad.errors import InvalidInput
from myriad.knowledge import Passage
from myriad_toolkit.agents.answers import asked_schema
from myriad_toolkit.agents.budget import Budget
from myriad_toolkit.agents.calls import Calls
from myriad_toolkit.agents.messages import chat_messages, chat_tool
from myriad_toolkit.agents.spec import AgentSpec
from myriad_toolkit.apps.citing import Citer
from myriad_toolkit.apps.context import StepContext


@dataclass(frozen=True)
class Shared:
    """What the agents of one run have in common."""

    context: StepContext
    budget: Budget
    calls: Calls


class GatewayModel(Model):
    """A small model seldom stops calling tools by itself. So once it only repeats itself, and on
    its last step, it is asked with its tools put away, and the run ends in an answer."""

    def __init__(
        self, name: str, agent: AgentSpec, passages: Sequence[Passage], shared: Shared
    ) -> None:
        super().__init__()
        self._name, self._agent, self._passages, self._shared = name, agent, passages, shared
        self._schema = asked_schema(agent)
        self._is_going_in_circles = False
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
        said = chat_messages(instructions, messages)
        tools = [chat_tool(tool) for tool in (*parameters.function_tools, *parameters.output_tools)]
        budget = self._shared.budget
        while True:
            reply = await self._step(said, tools)
            calls = self._shared.calls.admit(budget.steps, reply["calls"])
            if calls or not reply["calls"]:
                break
            self._is_going_in_circles = True
        if calls:
            budget.require_more()  # No tool should run if its result will never be read.
        text = [TextPart(reply["text"])] if reply["text"].strip() else []
        return ModelResponse([*text, *calls], model_name=self.model_name)

    async def _step(self, said: list[dict[str, Any]], tools: list[dict[str, Any]]) -> Any:
        context, budget, agent = self._shared.context, self._shared.budget, self._agent
        budget.require_more()
        options: ChatOptions = {
            "max_tokens": agent.max_tokens,
            "temperature": agent.temperature,
            "schema": self._schema,
            "tools": tools,
        }
        if tools and (self._is_going_in_circles or budget.steps_left == 1):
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
        citer = Citer(self._passages, context.say)
        hear = None if self._schema else citer.feed
        reply = await context.chat(self.model_name, said, hear, **options)
        marked = citer.finish()
        calls = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
        if calls and may_call:
            context.journal.unsay(context.path)
            return {"text": reply.text, "calls": calls}
        if reply.finish_reason == "length" and (self._schema or not reply.text.strip()):
            raise InvalidInput(f"max_tokens: the reply needs more than {self._agent.max_tokens}.")
        context.journal.cite(context.path, citer.citations)
        return {"text": reply.text if self._schema else marked, "calls": []}
