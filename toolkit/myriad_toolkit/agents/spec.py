"""An entry under `agents:` in an app."""

from collections.abc import Iterator, Mapping

from myriad.specs.chat import ModelName
from myriad.validation import Location, Name, Spec
from myriad_toolkit.tools.spec import Tool
from myriad_toolkit.values.types import STRING, Schema


class AgentSpec(Spec):
    model: ModelName
    instructions: str = ""
    knowledge: tuple[Name, ...] = ()


def agent_problems(
    agents: Mapping[str, AgentSpec], tools: Mapping[str, Tool]
) -> Iterator[tuple[Location, str]]:
    """What is wrong between agents and tools, each with its place under `agents`."""
    return iter(())


def answer_type(name: str, agents: Mapping[str, AgentSpec]) -> Schema:
    """The type of what the agent, or one that it hands off to, answers."""
    return STRING
