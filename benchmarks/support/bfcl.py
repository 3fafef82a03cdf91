"""Cases of the Berkeley Function Calling Leaderboard's simple category, and how it scores them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


@dataclass(frozen=True)
class Case:
    question: str
    tool: str
    description: str
    parameters: dict[str, Any]
    # For each argument, the values that are accepted. With "" among them it may be left out.
    accepted: dict[str, list[Any]]

    def is_answered_by(self, calls: list[dict[str, str]]) -> bool:
        if [call["name"] for call in calls] != [self.tool]:
            return False
        return _matches(json.loads(calls[0]["arguments"]), self.accepted)


def read_cases(path: Path) -> list[Case]:
    """Each line has `messages`, `functions` and `ground_truth`."""
    return [_case(json.loads(line)) for line in path.read_text().splitlines() if line.strip()]


def _case(row: dict[str, Any]) -> Case:
    [message], [function], [truth] = row["messages"], row["functions"], row["ground_truth"]
    return Case(
        question=message["content"],
        tool=function["name"].replace(".", "_"),  # As an app offers it.
        description=function["description"],
        parameters=_as_json_schema(function["parameters"]),
        accepted=truth[function["name"]],
    )


def _as_json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    kind = schema["type"]
    result = {} if kind == "any" else {"type": _JSON_TYPES.get(kind, kind)}
    result |= {key: value for key, value in schema.items() if key != "type"}
    if "properties" in schema:
        result["properties"] = {k: _as_json_schema(v) for k, v in schema["properties"].items()}
    if "items" in schema:
        result["items"] = _as_json_schema(schema["items"])
    return result


def _matches(given: Any, wanted: Any) -> bool:
    """Like the leaderboard, this ignores case, spaces and some punctuation in strings."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return set(given) <= set(wanted) and all(
            any(_matches(given[key], one) for one in accepted) if key in given else "" in accepted
            for key, accepted in wanted.items()
        )
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_matches, given, wanted))
    if isinstance(given, str) and isinstance(wanted, str):
        plain = {re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (given, wanted)}
        return len(plain) == 1
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
