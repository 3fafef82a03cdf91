"""The fields of an app and of its agents."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import Field

from myriad.errors import suggest
from myriad.replies import TokenUsage
from myriad.specs.chat import ModelName
from myriad.validation import Count, Location, Name, OneOrMore, Spec
from myriad_toolkit.tools.spec import Tool, ToolSpec
from myriad_toolkit.values.inference import either
from myriad_toolkit.values.types import Schema, Type, schema_of
from myriad_toolkit.workflows.block import PassageCount, Temperature, TurnCount, Workflow

# The gateway's limit, which hand-offs count towards.
_MOST_TOOLS = 128
_Amount = Annotated[float, Field(ge=0, le=1e12)]


class AgentSpec(Spec):
    model: ModelName
    """A model, a route or `app/NAME`."""
    # Plain text and no template, so that nothing a user says can become an instruction.
    instructions: str = ""
    """The system message, as plain text."""
    description: Annotated[str, Field(max_length=2000)] = ""
    """What agents that may hand off to it are told."""
    tools: Annotated[tuple[str, ...], OneOrMore, Field(max_length=_MOST_TOOLS)] = ()
    """Names of tools, or of whole entries under `tools:`."""
    # A small model may otherwise guess what it should look up.
    must_use_tool: bool = False
    """Its first reply must be a call or a hand-off."""
    handoffs: Annotated[tuple[Name, ...], OneOrMore, Field(max_length=32)] = ()
    """Agents that may take over."""
    knowledge: Annotated[tuple[Name, ...], OneOrMore, Field(max_length=8)] = ()
    """Knowledge bases to search for each question."""
    passages: PassageCount = 4
    """How many to take from them in all."""
    memory: TurnCount = 10
    """How many earlier questions and answers it sees."""
    returns: Type = "string"
    """The answer's type. One that does not fit is sent back to the model."""

    max_steps: Annotated[Count, Field(le=100)] = 8
    """Calls to a model in a run, also after a hand-off."""
    max_cost: Annotated[float, Field(gt=0)] | None = None
    """For a run. It needs the model's price. By default, no limit."""
    max_total_tokens: Count | None = None
    """For a run. By default, no limit."""

    max_tokens: Count = 512
    """For a reply. Left out, a provider's reasoning model gets up to 32,768."""
    temperature: Temperature = 0.0
    """Higher values vary the replies."""
    max_result_chars: Count = 8000
    """The model reads no more of a tool's result."""

    def chosen_from(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        return {tool.name: tool for name in self.tools for tool in _named(name, tools)}


def handoff_tool(agent: str) -> str:
    """The name of the tool by which a model hands off to `agent`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"transfer_to_{agent}")[:64]


def agent_problems(
    agents: Mapping[str, AgentSpec], tools: Mapping[str, Tool] | None
) -> Iterator[tuple[Location, str]]:
    """What is wrong between agents and tools, each with its place under `agents`.

    `tools` is None where they have not been asked what they offer.
    """
    known = {name for tool in (tools or {}).values() for name in (tool.name, tool.source)}
    for name, agent in agents.items():
        for wanted in agent.tools if tools is not None else ():
            if wanted not in known:
                yield (name, "tools"), f"unknown tool {wanted[:63]!r}. {suggest(wanted, known)}"
        if agent.must_use_tool and not ((agent.tools or agent.handoffs) and agent.max_steps > 1):
            yield (name, "must_use_tool"), "needs `tools` or `handoffs`, and at least two steps"
        offered = set(agent.chosen_from(tools or {}))
        for other in dict.fromkeys(agent.handoffs):
            if other == name:
                yield (name, "handoffs"), "an agent cannot hand off to itself"
            elif other not in agents:
                hint = suggest(other, agents.keys() - {name})
                yield (name, "handoffs"), f"unknown agent {other!r}. {hint}"
            elif handoff_tool(other) in offered:
                taken = f"a model would know {other!r} as {handoff_tool(other)}, which is taken"
                yield (name, "handoffs"), f"{taken}. Rename it, in ASCII"
            offered.add(handoff_tool(other))
        if len(offered) > _MOST_TOOLS:
            yield (name, "tools"), f"these are {len(offered)}, and the limit is {_MOST_TOOLS}"


def answer_type(name: str, agents: Mapping[str, AgentSpec]) -> Schema:
    """The type of what the agent, or one that it hands off to, answers."""
    reached = [name]
    for each in reached:
        reached += [to for to in agents[each].handoffs if to in agents and to not in reached]
    return either([schema_of(agents[each].returns) for each in reached])


def _named(name: str, tools: Mapping[str, Tool]) -> list[Tool]:
    return [tools[name]] if name in tools else [t for t in tools.values() if t.source == name]


class Price(Spec):
    input_price: _Amount = 0.0
    """For a million tokens read."""
    output_price: _Amount = 0.0
    """For a million tokens written."""
    call_price: _Amount = 0.0
    """For each call."""


class BaseAppSpec(Workflow):
    """Parse one with `AppSpec`, which knows the types of block."""

    name: Name
    """Deploying the same name again makes a new version."""
    description: Annotated[str, Field(max_length=2000)] = ""
    """Shown on the chat page, and to MCP clients."""
    inputs: Type = Field(default_factory=lambda: {"text": "string"})
    """`name: type` pairs. A chat message fills the one required text."""
    tools: Annotated[dict[Name, ToolSpec], Field(max_length=32)] = Field(default_factory=dict)
    """By the name of their entry."""
    agents: Annotated[dict[Name, AgentSpec], Field(max_length=32)] = Field(default_factory=dict)
    """By name."""
    files: Annotated[tuple[str, ...], OneOrMore] = ()
    """Files and folders to deploy, besides those that tools name."""
    prices: dict[ModelName, Price] = Field(default_factory=dict)
    """By model, for those that have no price of their own."""

    @property
    def input_schema(self) -> Schema:
        return schema_of(self.inputs)

    def priced(self, model: str, usage: TokenUsage) -> TokenUsage:
        if usage.cost is not None or (price := self.prices.get(model)) is None:
            return usage
        tokens = usage.input_tokens * price.input_price + usage.output_tokens * price.output_price
        return usage.model_copy(update={"cost": tokens / 1e6 + price.call_price})
