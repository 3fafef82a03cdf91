"""How often the engine's tool calls are valid, and right, on cases of the Berkeley Function
Calling Leaderboard.

    python -m benchmarks.tools MODEL_FOLDER CASES.jsonl

Each line has `messages`, `functions` and `ground_truth`, as in the leaderboard's simple category.
"""

import argparse
import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import jsonschema

from benchmarks.common import report
from myriad_modelbuilder.serving.engine.replica import Replica
from myriad_modelbuilder.serving.requests import ChatRequest, Message, Tool, ToolCallDelta

JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
AT_ONCE = 8


def as_json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    result = {key: value for key, value in schema.items() if key != "type"}
    if schema["type"] != "any":
        result["type"] = JSON_TYPES.get(schema["type"], schema["type"])
    if "properties" in schema:
        result["properties"] = {k: as_json_schema(v) for k, v in schema["properties"].items()}
    if "items" in schema:
        result["items"] = as_json_schema(schema["items"])
    return result


def request_for(case: dict[str, Any]) -> ChatRequest:
    return ChatRequest(
        tuple(Message(message["role"], (message["content"],)) for message in case["messages"]),
        tuple(
            Tool(tool["name"], tool["description"], as_json_schema(tool["parameters"]))
            for tool in case["functions"]
        ),
        temperature=0,
        max_tokens=256,
    )


def matches(given: Any, wanted: Any) -> bool:
    """Like the leaderboard, this ignores case, spaces and some punctuation in strings."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return set(given) <= set(wanted) and all(
            any(matches(given[key], one) for one in accepted) if key in given else "" in accepted
            for key, accepted in wanted.items()
        )
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(matches, given, wanted))
    if isinstance(given, str) and isinstance(wanted, str):
        plain = {re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (given, wanted)}
        return len(plain) == 1
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def is_valid(calls: list[ToolCallDelta], request: ChatRequest) -> bool:
    schemas = {
        tool.name: jsonschema.Draft202012Validator(tool.parameters) for tool in request.tools
    }
    return bool(calls) and all(schemas[c.name].is_valid(json.loads(c.arguments)) for c in calls)


def is_right(calls: list[ToolCallDelta], case: dict[str, Any]) -> bool:
    [wanted] = case["ground_truth"]
    if len(calls) != 1 or calls[0].name not in wanted:
        return False
    return matches(json.loads(calls[0].arguments), wanted[calls[0].name])


async def calls_of(replica: Replica, requests: list[ChatRequest]) -> list[list[ToolCallDelta]]:
    async def one(request: ChatRequest) -> list[ToolCallDelta]:
        return [call async for delta in replica.chat(request) for call in delta.tool_calls]

    return await asyncio.gather(*map(one, requests))


async def measure(replica: Replica, cases: list[dict[str, Any]], choice: Any) -> None:
    requests = [replace(request_for(case), tool_choice=choice) for case in cases]
    calls = await calls_of(replica, requests)
    print(f"tool_choice: {choice}")
    report("made a call", f"{sum(map(bool, calls))} of {len(cases)}")
    report("valid", f"{sum(map(is_valid, calls, requests))} of {len(cases)}", "all")
    report("right", f"{sum(map(is_right, calls, cases))} of {len(cases)}", "70%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--choice", choices=("required", "auto"), default="auto")
    options = parser.parse_args()
    cases = [json.loads(line) for line in options.cases.read_text().splitlines()]
    replica = Replica(options.model, "chat", AT_ONCE)
    asyncio.run(measure(replica, cases, options.choice))


if __name__ == "__main__":
    main()
