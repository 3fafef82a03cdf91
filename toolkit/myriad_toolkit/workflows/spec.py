"""The fields of an app and of its agents."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import Field

from myriad.errors import suggest
from myriad.replies import TokenUsage
from myriad.specs.chat import ModelName
from myriad.validation import Count, Location, Name, OneOrMore, Spec, Whole
from myriad_toolkit.tools.spec import Tool, ToolSpec
from myriad_toolkit.values.inference import either
from myriad_toolkit.values.types import Schema, Type, schema_of
from myriad_toolkit.workflows.block import Workflow

# The gateway's limit, which hand-offs count towards.
_MOST_TOOLS = 128
_Amount = Annotated[float, Field(ge=0, le=1e12)]


class AgentSpec(Spec):
    model: ModelName
    # Plain text and no template, so that nothing a user says can become an instruction.
    instructions: str = ""
    # What the agents that may hand off to it are told.
    description: Annotated[str, Field(max_length=2000)] = ""
    # Each names a tool, or an entry under `tools:` for all that it offers.
    tools: Annotated[tuple[str, ...], OneOrMore, Field(max_length=_MOST_TOOLS)] = ()
    # Its first reply must be a call. A small model may otherwise guess what it should look up.
    must_use_tool: bool = False
    handoffs: Annotated[tuple[Name, ...], OneOrMore, Field(max_length=32)] = ()
    knowledge: Annotated[tuple[Name, ...], OneOrMore, Field(max_length=8)] = ()
    passages: Annotated[Count, Field(le=50)] = 4
    # How many earlier turns of the conversation it sees.
    memory: Annotated[Whole, Field(le=50)] = 10
    returns: Type = "string"

    # These three also hold for the agents that it hands off to. A step is a call to a model.
    max_steps: Annotated[Count, Field(le=100)] = 8
    max_cost: Annotated[float, Field(gt=0)] | None = None
    max_total_tokens: Count | None = None

    # For each reply.
    max_tokens: Count = 512
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    # The model reads no more of a tool's result. The trace has all of it.
    max_result_chars: Count = 8000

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
    """For a million tokens, and for a call."""

    input_price: _Amount = 0.0
    output_price: _Amount = 0.0
    call_price: _Amount = 0.0


class BaseAppSpec(Workflow):
    """Parse one with `AppSpec`, which knows the types of block."""

    name: Name
    description: Annotated[str, Field(max_length=2000)] = ""
    inputs: Type = Field(default_factory=lambda: {"text": "string"})
    tools: Annotated[dict[Name, ToolSpec], Field(max_length=32)] = Field(default_factory=dict)
    agents: Annotated[dict[Name, AgentSpec], Field(max_length=32)] = Field(default_factory=dict)
    # Files to upload, besides those that tools name.
    files: Annotated[tuple[str, ...], OneOrMore] = ()
    # For models on which the gateway puts no price.
    prices: dict[ModelName, Price] = Field(default_factory=dict)

    @property
    def input_schema(self) -> Schema:
        return schema_of(self.inputs)

    def priced(self, model: str, usage: TokenUsage) -> TokenUsage:
        if usage.cost is not None or (price := self.prices.get(model)) is None:
            return usage
        tokens = usage.input_tokens * price.input_price + usage.output_tokens * price.output_price
        return usage.model_copy(update={"cost": tokens / 1e6 + price.call_price})
