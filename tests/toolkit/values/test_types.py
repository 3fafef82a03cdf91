from typing import Literal

import pytest
from pydantic import BaseModel

from myriad import InvalidInput
from myriad_toolkit.values.types import mismatch, require_fit, schema_of, written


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


@pytest.mark.parametrize("kind", ["strnig", 5, [], [1, 2], {"schema": {"type": 5}}, "list[" * 99])
def test_what_is_no_type_is_refused(kind):
    with pytest.raises(ValueError, match=r"type|Schema"):
        schema_of(kind)
