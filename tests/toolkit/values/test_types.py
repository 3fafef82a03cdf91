import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from myriad import InvalidInput
from myriad.apps import AppSource
from myriad.validation import validate
from myriad_toolkit.apps.spec import AppSpec
from myriad_toolkit.apps.validation import check_offline
from myriad_toolkit.values.json_schemas import without_own_checks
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


@pytest.mark.parametrize("levels", [1, 4, 9, 30])
def test_a_type_that_contains_itself_is_checked_at_every_level(levels):
    def nested(amount):
        order = {"lines": [{"amount": amount}]}
        for _ in range(levels):
            order = {"lines": [], "parent": order}
        return {"order": order}

    schema = schema_of(written({"order": Order}))
    require_fit(nested(1), schema, "value")
    with pytest.raises(InvalidInput, match=r"^value\.order"):
        require_fit(nested("one"), schema, "value")
    assert "$" not in json.dumps(schema)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ({"type": "integer"}, r"(\[0\]){12}: should be an integer"),
        ({"allOf": [{"$ref": "#/$defs/12"}]}, "too many parts"),
        ({"type": "whole"}, "its type cannot be checked"),
    ],
)
def test_a_long_chain_of_definitions_is_followed_to_its_end(last, words):
    chain = {str(at): {"items": {"$ref": f"#/$defs/{at + 1}"}} for at in range(12)}
    schema = schema_of({"schema": {"$ref": "#/$defs/0", "$defs": chain | {"12": last}}})
    with pytest.raises(InvalidInput, match=words):
        require_fit(json.loads("[" * 12 + '"one"' + "]" * 12), schema, "value")


def test_a_type_that_only_names_another_is_checked_however_often_it_does():
    names = {str(at): {"$ref": f"#/$defs/{at + 1}"} for at in range(9)}
    schema = schema_of({"schema": {"$ref": "#/$defs/0", "$defs": names | {"9": {"type": "null"}}}})
    with pytest.raises(InvalidInput, match="should be null"):
        require_fit(1, schema, "value")


def test_a_schema_never_leads_to_a_fetch_and_an_engine_is_given_no_pattern():
    hostile = {"$ref": "http://127.0.0.1:1/schema"}
    fields = {"pattern": hostile, "words": {"items": {"pattern": "a"}, "uniqueItems": True}}
    schema = schema_of({"schema": {"type": "object", "properties": fields}})
    assert without_own_checks(schema)["properties"] == {"pattern": {}, "words": {"items": {}}}


@pytest.mark.parametrize(
    ("schema", "fits", "does_not"),
    [
        ({"pattern": r"^[A-Z]{2}-\d{4}$"}, "AB-1234", "AB-1234\n"),
        ({"pattern": r"\p{Lu}"}, "\ud800 É", "é"),
        ({"pattern": "(a+)+$"}, 7, "a" * 50_000 + "!"),
        ({"not": {"pattern": "secret"}}, "open", "a secret"),
        ({"uniqueItems": True}, [1, True, "1", [1], {"1": 1}], [1, 1.0]),
        ({"uniqueItems": True}, [{"n": n} for n in range(20_000)], [{"a": 1, "b": 2}] * 2),
    ],
    ids=range(6),
)
def test_patterns_and_unique_items_are_checked(schema, fits, does_not):
    schema = schema_of({"schema": schema})
    require_fit(fits, schema, "value")
    with pytest.raises(InvalidInput, match=r"^value: should"):
        require_fit(does_not, schema, "value")


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"pattern": "^(?!x)"}, "no look-ahead"),
        ({"pattern": "("}, "cannot be checked"),
        ({"items": {"pattern": "(a{100}){100}"}}, "a long repeat"),
        ({"anyOf": [{"pattern": str(n)} for n in range(33)]}, "more than 32 patterns"),
        ({"patternProperties": {"^x": {"type": "string"}}}, "`patternProperties` cannot"),
        ({"$ref": "#/definitions/a", "definitions": {"a": {}}}, "names nothing under"),
        ({"$ref": "#/$defs/a", "maximum": 1, "$defs": {"a": {}}}, "`maximum` beside"),
    ],
)
def test_what_cannot_be_checked_is_refused_at_deployment_but_a_stored_app_opens(schema, words):
    ask = {"type": "model", "model": "m", "prompt": "?", "returns": [{"code": {"schema": schema}}]}
    each = {"type": "map", "over": "{{ text | split }}", "blocks": {"ask": ask}}
    spec = {"name": "demo", "blocks": {"each": each}}
    with pytest.raises(InvalidInput, match=rf"^blocks.each.blocks.ask.returns.code: .*{words}"):
        check_offline(AppSource(spec=spec))
    returns = validate(AppSpec, spec).blocks["each"].blocks["ask"].returns
    require_fit([{"code": "x0"}], schema_of(returns), "value")


def test_a_pydantic_class_deploys_and_a_field_may_be_named_as_a_keyword():
    class Search(BaseModel):
        pattern: Annotated[str, Field(pattern=r"^\w{1,64}$")]
        orders: list[Order]
        tags: set[str]

    echo = {"type": "template", "template": "{{ pattern }}"}
    check_offline(AppSource(spec={"name": "a", "inputs": written(Search), "blocks": {"b": echo}}))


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
        ({"pattern": "[ab]{900}c"}, "a" * 10**6),
        ({"uniqueItems": True}, [[1] * 300_000]),
    ],
    ids=range(5),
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
