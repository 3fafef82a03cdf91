"""One run of an agent, and of those that it hands off to.

Pydantic AI runs the loop and keeps nothing. After a restart or an approval the loop starts over,
and each step that had ended gives its stored result at once.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pydantic_ai
from pydantic_ai import (
    Agent,
    AgentRunResult,
    DeferredToolRequests,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UsageLimits,
)

from myriad.apps import Turn
from myriad.knowledge import Passage
from myriad.validation import validate
from myriad_toolkit.agents.budget import RunBudget
from myriad_toolkit.agents.messages import ToolCalls
from myriad_toolkit.agents.model import AgentRun, GatewayModel, Handoff, output_types
from myriad_toolkit.agents.toolset import Toolset
from myriad_toolkit.values.types import as_text
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.retrieval import retrieve
from myriad_toolkit.workflows.sources import Sources, without_marks
from myriad_toolkit.workflows.spec import AgentSpec

# Showing its banner is also what makes Pydantic AI ask its makers' server for newer releases.
pydantic_ai.BANNER_ENABLED = False

_MOST_TURNS_SEARCHED = 3


async def run_agent(name: str, prompt: str, context: StepContext) -> Any:
    agents = dict(context.app.spec.agents)
    run = AgentRun(context, RunBudget(), ToolCalls(context.app.tools))
    work: list[ModelMessage] = []
    while True:
        agent = agents.pop(name)  # Each has one turn, so that none hands the request back.
        run.budget.admit(name, agent)
        others = {other: agents[other] for other in agent.handoffs if other in agents}
        turns = context.latest_turns(agent.memory)
        turns = without_marks(turns) if agent.knowledge else turns
        read = as_text([agent.instructions, prompt, *(each.model_dump() for each in turns)])
        sources = Sources(await _passages(agent, prompt, run), read)
        turns, question = _with_passages(agent, turns, prompt, sources)
        messages = [*_remembered(turns), ModelRequest.user_text_prompt(question), *work]
        model = GatewayModel(name, agent, sources, run)
        result = await _turn(model, agent, others, Toolset(agent, run), messages)
        if not isinstance(result.output, Handoff):
            return result.output
        name, work = result.output.to, _work_in(result.all_messages(), context)


async def _turn(
    model: GatewayModel,
    agent: AgentSpec,
    others: dict[str, AgentSpec],
    toolset: Toolset,
    messages: list[ModelMessage],
) -> AgentRunResult[Any]:
    loop: Agent[None, Any] = Agent(
        model,
        name="agent",
        instructions=agent.instructions,
        output_type=[*output_types(agent, others), DeferredToolRequests],
        toolsets=[toolset],
        retries=sys.maxsize,  # The budget ends the run.
    )
    loop.instrument = False
    decisions = None
    while True:
        result = await loop.run(
            message_history=messages,
            deferred_tool_results=decisions,
            usage_limits=UsageLimits(request_limit=None),
        )
        if not isinstance(result.output, DeferredToolRequests):
            return result
        messages, decisions = result.all_messages(), toolset.decisions(result.output)


async def _passages(agent: AgentSpec, query: str, run: AgentRun) -> list[Passage]:
    """Found before the model is asked, since a small one would not think of searching."""

    async def search(context: StepContext) -> list[Passage]:
        memory = min(agent.memory, _MOST_TURNS_SEARCHED)
        return await retrieve(context, agent.knowledge, query, memory, agent.passages)

    if not agent.knowledge:
        return []
    found = await run.context.step(f"{run.budget.steps + 1}.0-search", "retrieve", search)
    return validate(list[Passage], found)


def _with_passages(
    agent: AgentSpec, turns: Sequence[Turn], prompt: str, sources: Sources
) -> tuple[Sequence[Turn], str]:
    if agent.knowledge and not (agent.tools or agent.handoffs):
        return sources.grounded(turns, prompt)
    # Told to use only the passages, it would leave its tools alone.
    listed = sources.listed()
    return turns, f"Passages that may help:\n\n{listed}\n\n{prompt}" if listed else prompt


def _remembered(turns: Sequence[Turn]) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    for turn in turns:
        messages.append(ModelRequest.user_text_prompt(turn.asked))
        messages.append(ModelResponse([TextPart(turn.answered)]))
    return messages


def _work_in(messages: list[ModelMessage], context: StepContext) -> list[ModelMessage]:
    """The calls to tools and their results, so that the next agent knows what has been done."""

    def is_work(part: object) -> bool:
        is_exchange = isinstance(part, ToolCallPart | ToolReturnPart)
        return is_exchange and getattr(part, "tool_name") in context.app.tools  # noqa: B009

    kept: list[Any] = [(message, list(filter(is_work, message.parts))) for message in messages]
    return [replace(message, parts=parts) for message, parts in kept if parts]
