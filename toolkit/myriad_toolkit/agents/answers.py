"""The ways in which an agent's turn can end: with an answer, or with a hand-off."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelRetry, TextOutput, ToolOutput
from pydantic_core import from_json

from myriad.errors import InvalidInput
from myriad_toolkit.values.types import STRING, Schema, kind_of, object_of, require_fit, schema_of
from myriad_toolkit.workflows.spec import AgentSpec, handoff_tool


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
