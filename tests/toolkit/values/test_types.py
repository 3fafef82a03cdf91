import json
from typing import Literal

import pytest
from pydantic import BaseModel

from myriad import InvalidInput
from myriad_toolkit.values.types import mismatch, require_fit, schema_of, written

DEEP = {"schema": json.loads('{"not":' * 150 + "{}" + "}" * 150)}


class Line(BaseModel):
    amount: float


class Order(BaseModel):
    lines: list[Line]
    parent: "Order | None" = None


@pytest.mark.parametrize(
    ("kind", "fits", "does_not"),
    [
        ("Int", 3, "3"),
        ("list[number]", [1, 2.5], [1, "2"]),
        (["yes", "no"], "no", "maybe"),
        ({"name": "text", "age?": "integer"}, {"name": "x"}, {"age": 3}),
        ([{"at": "string"}], [{"at": "x"}], [{"at": "x", "more": 1}]),
        (["string"], ["a"], "string"),
        (["only"], "only", ["only"]),
        ({"type": "string"}, {"type": "a"}, "a"),
        ({"sum": float, "tags": [str], "age": int | None}, {"sum": 1, "tags": []}, {"sum": 1}),
        (list[str], ["a"], "a"),
        (Literal["a", "b"], "a", "c"),
        (Order, {"lines": [{"amount": 1}]}, {"lines": [{"amount": "one"}]}),
    ],
)
def test_types_as_people_write_them(kind, fits, does_not):
    schema = schema_of(written(kind))
    require_fit(fits, schema, "value")
    with pytest.raises(InvalidInput, match=r"^value"):
        require_fit(does_not, schema, "value")
    assert mismatch(schema, schema) is None


def test_a_schema_never_leads_to_a_fetch_or_a_regular_expression():
    hostile = {"$ref": "http://127.0.0.1:1/schema"}
    fields = {"pattern": hostile, "word": {"type": "string", "pattern": "(a+)+$"}}
    assert schema_of({"schema": {"type": "object", "properties": fields}})["properties"] == {
        "pattern": {},
        "word": {"type": "string"},
    }


@pytest.mark.parametrize(
    "kind", ["strnig", 5, [], [1, 2], {"schema": {"type": 5}}, "list[" * 99, DEEP]
)
def test_what_is_no_type_is_refused(kind):
    with pytest.raises(ValueError, match=r"type|[Ss]chema"):
        schema_of(kind)


@pytest.mark.parametrize(
    "kind", [{"text": {"type": "string"}}, {"type": "object", "properties": {"a": "string"}}]
)
def test_a_json_schema_is_not_taken_for_fields(kind):
    with pytest.raises(ValueError, match="would name a field"):
        schema_of(kind)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (schema_of("list[integer]"), [1] * 500_000),
        ({"allOf": [{"items": {}}] * 600}, [1] * 50_000),
        ({"anyOf": [{"type": "string"}] * 600}, [[1] * 300_000]),
    ],
    ids=range(3),
)
def test_the_work_of_checking_a_value_is_bounded(schema, value):
    with pytest.raises(InvalidInput, match="too many parts"):
        require_fit(value, schema, "value")
    require_fit([{"a": 1, "b": 2}] * 5_000, schema_of([{"a": "int", "b": "int"}]), "value")


@pytest.mark.parametrize(
    ("value", "schema", "words"),
    [
        ({"n": "3"}, schema_of({"n": "integer"}), "x.n: should be an integer, not '3'."),
        ({}, schema_of({"n": "integer"}), "x: lacks the field 'n'."),
        ({"top_k": 1}, schema_of({"top_p?": "any"}), "x: has the unknown field 'top_k'. Choose"),
        ("c", schema_of(["a", "b"]), "x: should be one of 'a', 'b', not 'c'."),
        (True, {"anyOf": [{"type": "number"}, {"type": "null"}]}, "a number, or be null, not true"),
        (0, {"minimum": 1}, "x: should be at least 1, not 0."),
        ([1, 2, 3], {"maxItems": 2}, "x: should have at most 2 items, not 3."),
    ],
)
def test_a_mismatch_is_put_in_plain_words(value, schema, words):
    with pytest.raises(InvalidInput) as caught:
        require_fit(value, schema, "x")
    assert words in str(caught.value)


def test_a_python_type_that_is_no_data_is_named():
    with pytest.raises(InvalidInput, match=r"range.* is not made of JSON data"):
        written({"span": range})
