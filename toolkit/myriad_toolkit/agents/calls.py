"""The calls that models have made in one run of an agent."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic_ai import ToolCallPart
from pydantic_core import from_json

from myriad_toolkit.tools.spec import Tool

_MOST_IN_A_REPLY = 32


class Calls:
    """Numbers them for the trace, and leaves out those that could bring nothing new."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._changing = {name for name, tool in tools.items() if tool.changes_things}
        self._numbers: dict[str, str] = {}
        # Since the last reply that changed things, after which an answer may differ.
        self._recent: set[tuple[str, str]] = set()

    def admit(self, step: int, asked: Iterable[Mapping[str, Any]]) -> list[ToolCallPart]:
        calls = {(call["name"], _canonical(call["arguments"])): call for call in asked}
        fresh = [key for key in calls if key not in self._recent][:_MOST_IN_A_REPLY]
        if any(name in self._changing for name, _ in fresh):
            self._recent &= calls.keys()
        self._recent.update(fresh)
        parts = []
        for index, key in enumerate(fresh, 1):
            # Ours, since a provider's need not be unique. Some accept only nine letters and digits.
            call_id = f"call{step:03}{index:02}"
            self._numbers[call_id] = f"{step}.{index}"
            call, extra = calls[key], calls[key].get("extra_fields")
            parts.append(
                ToolCallPart(call["name"], call["arguments"], call_id, provider_details=extra)
            )
        return parts

    def number(self, call_id: str) -> str:
        """`2.1` for the first call of the second reply."""
        return self._numbers[call_id]


def _canonical(arguments: str) -> str:
    with suppress(ValueError):
        return json.dumps(from_json(arguments or "{}"), sort_keys=True)
    return arguments
