"""Finds the class of a block by its `type`. The map is here because it holds blocks itself."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from inspect import isabstract
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from myriad.errors import InvalidInput, suggest
from myriad.validation import Count, Duration, field_error, field_name
from myriad_toolkit import plugins
from myriad_toolkit.blocks.basic import (
    AgentBlock,
    ApprovalBlock,
    BranchBlock,
    RetrieveBlock,
    TemplateBlock,
    ToolBlock,
)
from myriad_toolkit.blocks.model import ModelBlock
from myriad_toolkit.values.rendering import Skipped
from myriad_toolkit.values.types import ANY, Schema, item_of, list_of, require_fit
from myriad_toolkit.workflows.block import BaseBlock, Identifier, Workflow
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.flow import run_concurrently, run_workflow
from myriad_toolkit.workflows.plugin_api import Block
from myriad_toolkit.workflows.scope import BlockScope

_GROUP = "myriad.blocks"
_MOST_ITEMS = 1000


def _as_its_type(data: Any) -> Any:
    return _block_class(data).model_validate(data) if isinstance(data, Mapping) else data


_AnyBlock = Annotated[BaseBlock, BeforeValidator(_as_its_type)]
Blocks = Annotated[Mapping[Identifier, _AnyBlock], Field(max_length=100)]


class MapBlock(BaseBlock, Workflow):
    """Runs its own blocks for each item, and lists their outputs. A skipped item is left out."""

    blocks: Blocks = Field(default_factory=dict)
    """They run once for each item."""
    over: str | list[Any]
    """A list, or a template that gives one."""
    each: Identifier = "item"
    """What templates call the item."""
    parallel: Annotated[Count, Field(le=32)] = 4
    """How many items run at once."""
    timeout: Duration = 86400.0
    """For all items together."""

    def _templates(self) -> list[Any]:
        return [self.over]

    def check(self, scope: BlockScope) -> Schema:
        items = scope.expect("over", self.over, list_of(ANY))
        return list_of(scope.workflow(self, {self.each: item_of(items)}))

    async def run(self, context: StepContext) -> Any:
        items = context.render(self.over)
        context.note_input({"over": items})
        require_fit(items, {"type": "array"}, "over")
        if len(items) > _MOST_ITEMS:
            raise InvalidInput(f"over: has {len(items):,} items, and the limit is {_MOST_ITEMS:,}.")
        context.journal.plan(context.path, len(items) * len(self.blocks))
        outputs = {}

        async def run_item(index: int) -> None:
            values = context.values.new_child({self.each: items[index]})
            path = context.path_of(str(index))
            inner = replace(context, path=path, values=values, is_output=lambda: False)
            with suppress(Skipped):
                outputs[index] = await run_workflow(self, inner)

        needs = dict.fromkeys(range(len(items)), ())
        await run_concurrently(run_item, needs, self.parallel, context.journal)
        return [outputs[index] for index in sorted(outputs)]


BUILT_IN: dict[str, type[BaseBlock]] = {
    "agent": AgentBlock,
    "approval": ApprovalBlock,
    "branch": BranchBlock,
    "map": MapBlock,
    "model": ModelBlock,
    "retrieve": RetrieveBlock,
    "template": TemplateBlock,
    "tool": ToolBlock,
}


def _block_class(fields: Mapping[str, Any]) -> type[BaseBlock]:
    name = next((str(v).lower() for k, v in fields.items() if field_name(k) == "type"), "")
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name not in plugins.installed(_GROUP):
        hint = suggest(name, [*BUILT_IN, *plugins.installed(_GROUP)])
        raise field_error("type", f"{f'unknown type {name[:63]!r}' if name else 'missing'}. {hint}")
    try:
        added = plugins.load(_GROUP, name)
    except InvalidInput as error:
        raise field_error("type", str(error)) from None
    if not (isinstance(added, type) and issubclass(added, Block)):
        raise field_error("type", f"the plug-in {name} is not a subclass of myriad_toolkit.Block")
    if isabstract(added):
        raise field_error("type", f"the plug-in {name} needs the methods `check` and `run`")
    return added
