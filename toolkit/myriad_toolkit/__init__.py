"""The tool layer: workflows, agents, and what other packages add to them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from myriad_toolkit.agents.builder import AgentBuilder
    from myriad_toolkit.apps.block import Block
    from myriad_toolkit.apps.builder import AppBuilder, Blocks
    from myriad_toolkit.apps.checking import Scope
    from myriad_toolkit.apps.context import Context
    from myriad_toolkit.providers.protocol import ModelProvider, ReplyEnd
    from myriad_toolkit.tools.marking import tool

__all__ = [
    "AgentBuilder",
    "AppBuilder",
    "Block",
    "Blocks",
    "Context",
    "ModelProvider",
    "ReplyEnd",
    "Scope",
    "tool",
]

# Imported when first used, so that a tool's process loads `tool` and nothing else.
_MODULES = {
    "AgentBuilder": "agents.builder",
    "AppBuilder": "apps.builder",
    "Block": "apps.block",
    "Blocks": "apps.builder",
    "Context": "apps.context",
    "ModelProvider": "providers.protocol",
    "ReplyEnd": "providers.protocol",
    "Scope": "apps.checking",
    "tool": "tools.marking",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'myriad_toolkit' has no attribute {name!r}")
    return getattr(import_module(f"myriad_toolkit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
