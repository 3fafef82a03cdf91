"""The tool layer: workflows, agents, and what other packages add to them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from myriad_toolkit.builders.agent import AgentBuilder
    from myriad_toolkit.builders.app import AppBuilder, WorkflowBuilder
    from myriad_toolkit.providers.protocol import ModelProvider, Reasoning, ReplyEnd
    from myriad_toolkit.tools.decorator import tool
    from myriad_toolkit.workflows.plugin_api import Approval, Block, Context, Scope

__all__ = [
    "AgentBuilder",
    "AppBuilder",
    "Approval",
    "Block",
    "Context",
    "ModelProvider",
    "Reasoning",
    "ReplyEnd",
    "Scope",
    "WorkflowBuilder",
    "tool",
]

# Imported when first used, so that a tool's process loads `tool` and nothing else.
_LIGHTEST_FIRST = ("tools.decorator", "providers.protocol", "builders.app", "workflows.plugin_api")


def __getattr__(name: str) -> Any:
    for module in _LIGHTEST_FIRST if name in __all__ else ():
        if value := getattr(import_module(f"myriad_toolkit.{module}"), name, None):
            return value
    raise AttributeError(f"module 'myriad_toolkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
