"""An app, as its YAML file gives it."""

from typing import Any, Self

from pydantic import Field, model_validator

from myriad.validation import field_error
from myriad_toolkit.blocks.registry import Blocks
from myriad_toolkit.values.types import Schema, fields_of, kind_of
from myriad_toolkit.workflows.block import check_identifier
from myriad_toolkit.workflows.spec import BaseAppSpec


class AppSpec(BaseAppSpec):
    blocks: Blocks = Field(default_factory=dict)
    """By name, which templates use for the result. Without any, the first agent answers."""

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
