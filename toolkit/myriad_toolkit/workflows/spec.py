"""The fields of an app."""

from typing import Annotated

from pydantic import Field

from myriad.replies import TokenUsage
from myriad.specs.chat import ModelName
from myriad.validation import Name, OneOrMore, Spec
from myriad_toolkit.tools.spec import ToolSpec
from myriad_toolkit.values.types import Schema, Type, schema_of
from myriad_toolkit.workflows.agent_spec import AgentSpec
from myriad_toolkit.workflows.block import Workflow

_Amount = Annotated[float, Field(ge=0, le=1e12)]


class Price(Spec):
    """For a million tokens, and for a call."""

    input_price: _Amount = 0.0
    output_price: _Amount = 0.0
    call_price: _Amount = 0.0


class BaseAppSpec(Workflow):
    """`AppSpec` reads one, since that needs the types of block."""

    name: Name
    description: Annotated[str, Field(max_length=2000)] = ""
    inputs: Type = Field(default_factory=lambda: {"text": "string"})
    tools: Annotated[dict[Name, ToolSpec], Field(max_length=32)] = Field(default_factory=dict)
    agents: Annotated[dict[Name, AgentSpec], Field(max_length=32)] = Field(default_factory=dict)
    # Beside those that tools name. The client reads them.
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
