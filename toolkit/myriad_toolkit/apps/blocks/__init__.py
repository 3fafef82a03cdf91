"""The types of block."""

from collections.abc import Mapping
from inspect import isabstract
from typing import Any

from myriad.errors import InvalidInput, suggest
from myriad.validation import field_error, field_name
from myriad_toolkit import plugins
from myriad_toolkit.apps.block import BaseBlock
from myriad_toolkit.apps.blocks.calling import AgentBlock, RetrieveBlock, ToolBlock
from myriad_toolkit.apps.blocks.control import ApprovalBlock, BranchBlock, MapBlock, TemplateBlock
from myriad_toolkit.apps.blocks.model import ModelBlock
from myriad_toolkit.apps.contract import Block

_GROUP = "myriad.blocks"
_BUILT_IN: dict[str, type[BaseBlock]] = {
    "agent": AgentBlock,
    "approval": ApprovalBlock,
    "branch": BranchBlock,
    "map": MapBlock,
    "model": ModelBlock,
    "retrieve": RetrieveBlock,
    "template": TemplateBlock,
    "tool": ToolBlock,
}


def block_class(fields: Mapping[str, Any]) -> type[BaseBlock]:
    name = next((str(v).lower() for k, v in fields.items() if field_name(k) == "type"), "")
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if name not in plugins.installed(_GROUP):
        mend = suggest(name, [*_BUILT_IN, *plugins.installed(_GROUP)])
        raise field_error("type", f"{f'unknown type {name[:63]!r}' if name else 'missing'}. {mend}")
    try:
        added = plugins.load(_GROUP, name)
    except InvalidInput as error:
        raise field_error("type", str(error)) from None
    if not (isinstance(added, type) and issubclass(added, Block)):
        raise field_error("type", f"the plug-in {name} is not a subclass of myriad_toolkit.Block")
    if isabstract(added):
        raise field_error("type", f"the plug-in {name} needs the methods `check` and `run`")
    return added
