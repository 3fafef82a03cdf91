"""The tools that a data set's row offers, and its calls to them, in OpenAI's form."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.cells import BadRow, holds_objects, is_list, parsed
from myriad.files.json_rows import BadJson, with_numbers
from myriad.specs.chat import ToolSpec
from myriad.validation import validate


def tools_in(given: Any) -> list[dict[str, Any]]:
    """Empty where the cell is no list of objects, since the heading may mean other tools."""
    if not is_list(given) or not holds_objects(listed := parsed(given)):
        return []
    return [_tool(tool, f"tool {number}") for number, tool in enumerate(listed, 1)]


def calls_in(given: Any, which: str) -> list[dict[str, Any]]:
    """One call or a list of them. `which` names their message."""
    listed = _json_in(given or [], f"{which}'s call")
    listed = listed if isinstance(listed, list) else [listed]
    if not holds_objects(listed):
        raise BadRow(f"{which}'s calls should each have a `name` and `arguments`.")
    return [_call(call, which) for call in listed]


def pair_calls(messages: Sequence[dict[str, Any]], tools: Sequence[dict[str, Any]]) -> None:
    """Check that calls and results belong together, and give them the ids that they lack."""
    offered = {tool["function"]["name"] for tool in tools}
    waiting = Counter[str]()
    for number, message in enumerate(messages, 1):
        if message["role"] == "tool":
            answered = message.setdefault("tool_call_id", next(iter(waiting), ""))
            if answered not in waiting:
                raise BadRow(f"message {number} is a tool's result, but answers no call before it.")
            waiting[answered] -= 1
            if not waiting[answered]:
                del waiting[answered]
            continue
        waiting.clear()
        for place, call in enumerate(message.get("tool_calls", ())):
            if (name := call["function"]["name"]) not in offered:
                raise BadRow(f"message {number} calls {name[:80]!a}, which `tools` does not list.")
            # Mistral's templates take only ids of nine letters and digits.
            call["id"] = call["id"] or f"c{number:05}{place:03}"
            waiting[call["id"]] += 1


def _tool(given: dict[str, Any], which: str) -> dict[str, Any]:
    # Anthropic's name for them.
    schema = {"parameters": given["input_schema"]} if "input_schema" in given else {}
    try:
        tool = validate(ToolSpec, with_numbers(schema | given))
    except (InvalidInput, ValueError, RecursionError) as error:
        raise BadRow(f"{which}: {str(error).splitlines()[0]}") from None
    function = {name: getattr(tool, name) for name in ("name", "description", "parameters")}
    return {"type": "function", "function": function}


def _call(call: dict[str, Any], which: str) -> dict[str, Any]:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    if not isinstance(name := function.get("name"), str):
        raise BadRow(f"{which}'s call has no `name`.")
    given = function.get("arguments") or function.get("parameters") or {}
    if not isinstance(arguments := _json_in(given, f"{which}'s `arguments`"), dict):
        raise BadRow(f"{which}'s `arguments` should be an object.")
    try:
        # Spaced as the engine's grammar spaces them.
        written = json.dumps(with_numbers(arguments), ensure_ascii=False, allow_nan=False)
        written.encode()
    except (ValueError, RecursionError):
        raise BadRow(f"{which}'s `arguments` hold something that JSON cannot carry.") from None
    function = {"name": name, "arguments": written}
    return {"id": str(call.get("id") or ""), "type": "function", "function": function}


def _json_in(given: Any, what: str) -> Any:
    try:
        return parsed(given)
    except BadJson as problem:
        raise BadRow(f"{what} is {problem}") from None
