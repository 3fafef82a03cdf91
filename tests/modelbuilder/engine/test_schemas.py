"""Even a model of random weights must write what a schema allows."""

import json

import jsonschema
import pytest

from myriad.specs.chat import ToolSpec
from tests.modelbuilder.engine.talking import LAMP, ask, replies

WORD = {"type": "string", "maxLength": 6}
DIGIT = {"type": "integer", "minimum": 1, "maximum": 9}
SCHEMAS = [
    {"properties": {"a": WORD, "b": {"enum": ["x y", None, 2.5]}}, "required": ["b"]},
    {"properties": {"format": {"type": "string", "format": "date"}}, "required": ["format"]},
    {"properties": {"p": {**WORD, "format": "file-path"}}, "required": ["p"]},
    {
        "$defs": {"item": {"type": "object", "properties": {"n": DIGIT}, "required": ["n"]}},
        "properties": {"all": {"type": "array", "items": {"$ref": "#/$defs/item"}, "maxItems": 2}},
        "required": ["all"],
    },
    {"properties": {"v": {"anyOf": [DIGIT, {"type": "string", "pattern": "^[A-C]{2}$"}]}}},
    {
        "allOf": [
            {"properties": {"a": DIGIT}, "required": ["a"]},
            {"properties": {"b": DIGIT}, "required": ["b"], "maxProperties": 2},
        ]
    },
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_answers_and_arguments_are_valid(replica, schema):
    schema = {"type": "object", **schema}
    tools = {"tools": (ToolSpec(name="set", parameters=schema),), "tool_choice": "required"}
    sampled = {"temperature": 1.5, "max_tokens": 150, "parallel_tool_calls": False}

    *answers, called = replies(
        replica,
        [
            *(ask("Go", json_schema=schema, seed=seed, **sampled) for seed in range(3)),
            ask("Go", seed=0, **tools, **sampled),
        ],
    )

    assert [one.finish for one in (*answers, called)] == ["stop"] * 3 + ["tool_calls"]
    for text in [*(one.text for one in answers), called.calls[0][1]]:
        jsonschema.validate(json.loads(text), schema)


def test_a_tool_may_take_nothing_and_its_name_may_begin_anothers(replica):
    tools = (ToolSpec(name="set", parameters={}), LAMP)
    fields = {"tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 60}
    requests = [ask("Go", tools=tools, temperature=50, seed=seed, **fields) for seed in range(12)]

    calls = {call for one in replies(replica, requests) for call in one.calls}

    assert calls == {("set", "{}"), ("set_lamp", '{"on": true}'), ("set_lamp", '{"on": false}')}
