import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2.sandbox import SandboxedEnvironment

from myriad import InvalidInput
from myriad_toolkit.values.filters import FILTERS
from myriad_toolkit.values.inference import type_of
from myriad_toolkit.values.rendering import Absent, Skipped, holds, render
from myriad_toolkit.values.types import ANY, require_fit, schema_of

VALUES = {
    "text": "Hello big world",
    "count": 3,
    "price": 2.5,
    "tags": ["b", "a", "b"],
    "user": {"name": "Ada", "age": 36},
}
TYPES = {
    "text": "string",
    "count": "integer",
    "price": "number",
    "tags": "list[string]",
    "user": {"name": "string", "age": "integer"},
}


def inferred(template):
    return type_of(template, lambda name: schema_of(TYPES[name]))


@pytest.mark.parametrize(
    "template",
    [
        "{{ text | upper }}, {{ user.name }} ({{ user['age'] + count * 2 }})",
        "{% for t in tags %}{{ loop.index }}.{{ t }}{% if not loop.last %},{% endif %}{% endfor %}",
        "{% if count > 5 %}many{% elif count > 1 %}some{% else %}one{% endif %}!",
        "{% for tag in [] %}{{ tag }}{% else %}none{% endfor %}.",
        "{{ tags | unique | sort | join('+') }} {{ text[:5] ~ count }} {{ tags[-1] }}",
        "{{ 'yes' if 'a' in tags and 1 < count <= 3 else 'no' }} {{ (price * 3) | round(1) }}",
        "{{ text | replace('big', 'small') | title }} {{ tags | length }} {{ 7 // 2 }} {{ 7 % 2 }}",
    ],
)
def test_text_comes_out_as_jinja_would_give_it(template):
    inferred(template)
    assert render(template, VALUES) == SandboxedEnvironment().from_string(template).render(VALUES)


def test_a_lone_expression_keeps_its_type_and_other_values_become_json():
    template = {"n": "{{ count }}", "all": ["{{ user }}"], "said": "It is {{ user }}", "fixed": 1}
    assert render(template, VALUES) == {
        "n": 3,
        "all": [VALUES["user"]],
        "said": f"It is {json.dumps(VALUES['user'])}",
        "fixed": 1,
    }


@pytest.mark.parametrize(
    "template",
    [
        "{{ text.__class__ }}",
        "{{ text.upper() }}",
        "{{ text | attr('__class__') }}",
        "{% include 'secrets' %}",
        "{% set x = 1 %}",
        "{% macro again() %}{{ again() }}{% endmacro %}",
        "{{ 9 ** 9 ** 9 }}",
        "{{ text * 1000000000 }}",
        "{{ '%999999999s' % text }}",
        "{{ " + "(" * 500 + "1" + ")" * 500 + " }}",
        "x" * 20_001,
    ],
    ids=lambda template: template[:30],
)
def test_what_could_reach_python_or_fill_memory_is_refused_before_and_during_a_run(template):
    with pytest.raises(InvalidInput):
        inferred(template)
    if "{%" not in template:
        with pytest.raises(InvalidInput):
            render(template, VALUES)


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in big %}" * 4 + "{% endfor %}" * 4,
        "{{ text" + " | replace('l', text ~ 'llllllll')" * 20 + " }}",
        "{{ big | join(big | join(big | join)) }}",
        "{{ 99999999999" + " * 99999999999" * 20 + " }}",
    ],
    ids=range(4),
)
def test_work_is_bounded(template):
    with pytest.raises(InvalidInput, match="A template failed"):
        render(template, VALUES | {"big": list(range(1000))})


def test_what_was_skipped_may_be_tested_and_not_used():
    values = {"gone": Absent("gone", was_skipped=True), "here": "x"}
    assert render("{{ gone or here }}", values) == "x"
    assert render("{{ gone.field | default('-') }}", values) == "-"
    assert not holds("gone.amount > 3", values)
    with pytest.raises(Skipped):
        render("It is {{ gone }}", values)


def test_a_rejection_differs_from_nothing():
    values = {"check": Absent("check", was_skipped=True), "user": {}}
    assert not holds("check.by != 'intern'", values)
    assert not holds("'no' not in check.comment", values)
    assert holds("not check and user.role != 'intern'", values)


@pytest.mark.parametrize("result", [0, "", [], False])
def test_the_branch_that_ran_counts_even_if_it_gave_nothing(result):
    values = {"gone": Absent("gone", was_skipped=True), "ran": result}
    assert render(["{{ ran or gone }}", "{{ gone or ran }}"], values) == [result, result]


def test_an_input_that_was_left_out_is_not_defined():
    assert holds("note is undefined and count is defined", {"note": None, "count": 0})


def test_a_long_id_keeps_its_digits():
    assert render("{{ [id | int, '2.5' | int] }}", {"id": str(2**60 + 1)}) == [2**60 + 1, 2]


def _larger(parts):
    return st.one_of(
        st.builds(
            "({} {} {})".format, parts, st.sampled_from([*"+-*/%~<", "==", "in", "or"]), parts
        ),
        st.builds("({} | {})".format, parts, st.sampled_from(sorted(FILTERS))),
        st.builds("({} | {}({}))".format, parts, st.sampled_from([*FILTERS, "default"]), parts),
        st.builds("({} if {} else {})".format, parts, parts, parts),
        st.builds("{}[{}]".format, parts, parts),
        st.builds("{}[{}:]".format, parts, parts),
        st.builds("[{}, {}]".format, parts, parts),
    )


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.recursive(st.sampled_from([*VALUES, "user.age", "0", "'a'", "1.5"]), _larger, max_leaves=4)
)
def test_any_expression_gives_json_of_its_inferred_type_or_a_clear_error(expression):
    template = f"{{{{ {expression} }}}}"
    try:
        type_of(template, lambda name: ANY)
        value = render(template, VALUES)
        schema = inferred(template)
    except InvalidInput:
        return
    json.dumps(value, allow_nan=False)
    if value is not None:
        require_fit(value, schema, expression)
