"""An app, as its YAML file gives it."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from myriad.replies import TokenUsage
from myriad.specs.chat import ModelName
from myriad.validation import Name, OneOrMore, Spec, field_error
from myriad_toolkit.agents.spec import AgentSpec
from myriad_toolkit.apps.block import Workflow, check_identifier
from myriad_toolkit.tools.spec import ToolSpec
from myriad_toolkit.values.types import Schema, Type, fields_of, kind_of, schema_of

_Amount = Annotated[float, Field(ge=0, le=1e12)]


class Price(Spec):
    """For a million tokens, and for a call."""

    input_price: _Amount = 0.0
    output_price: _Amount = 0.0
    call_price: _Amount = 0.0


class AppSpec(Workflow):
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

    @classmethod
    def _expand(cls, data: Any) -> Any:
        """An app of agents alone gives its one input, or else `text`, to the first."""
        match data:
            case {"agents": dict(agents)} if agents and not data.get("blocks"):
                inputs = data.get("inputs")
                names = [*inputs] if isinstance(inputs, dict) else []
                given = str(names[0]).removesuffix("?") if len(names) == 1 else "text"
                prompt = f"{{{{ {given} }}}}"
                first = {"type": "agent", "agent": next(iter(agents)), "prompt": prompt}
                return data | {"blocks": {"answer": first}}
        return data

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.blocks:
            raise field_error("blocks", "missing. An app needs `blocks`, `agents` or both")
        if (fields := fields_of(self.input_schema)) is None:
            raise field_error("inputs", "should be `name: type` pairs, as in `text: string`")
        for name in fields:
            try:
                check_identifier(name)
            except ValueError as error:
                raise field_error(("inputs", name), str(error)) from None
        return self


def chat_input(inputs: Schema) -> str:
    """The input that a chat message fills, if one text is all that the app needs."""
    fields = fields_of(inputs) or {}
    texts = [name for name, each in fields.items() if kind_of(each) == "string"]
    needed = inputs.get("required") or texts[:1]
    is_free_text = len(needed) == 1 and needed[0] in texts and "enum" not in fields[needed[0]]
    return needed[0] if is_free_text else ""
