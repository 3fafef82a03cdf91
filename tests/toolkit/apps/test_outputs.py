"""Which block's result is the output, where an app names none."""

import random
from itertools import product

import pytest

from myriad.specs.apps import load_app
from myriad_toolkit.apps.validation import check_offline
from myriad_toolkit.values.rendering import holds
from myriad_toolkit.workflows.graph import Graph
from tests.apps import app, ask, template

INPUTS = {"inputs": {"text": "string", "n": "integer", "m": "integer", "note?": "string"}}
CHECK = {"type": "approval", "question": "?"}


def graph(**blocks):
    checked = check_offline(load_app(app("demo", INPUTS, **blocks)))
    return Graph(checked.spec, {name: block.needs for name, block in checked.blocks.items()})


def stands_in(first, last):
    return "first" in graph(first=template("1", when=first), last=template("2", when=last)).answers


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("n > 100", "n <= 100", True),
        ("n > 100", "0 < n < 50", True),
        ("n > m", "n < m", True),
        ("n == -1", "n in [1, 2]", True),
        ("text == 'a'", "text != 'a' and n", True),
        ("'help' in text", "'help' not in text", True),
        ("text", "{{ not text }}", True),
        ("note is defined", "note is none", True),
        ("text | length > 9", "not (text | length > 5 or m)", True),
        (None, "n > 100", False),
        ("true", "n > 100", False),
        ("n > 1000", "n > 100", False),
        ("n >= 100", "n <= 100", False),
        ("'fraud' in text", "'help' in text", False),
        ("n > 100", "n <= 100 or m", False),
    ],
)
def test_a_block_stands_in_only_if_the_last_could_not_have_run_with_it(first, last, expected):
    assert stands_in(first, last) == expected


def test_a_block_has_the_conditions_of_those_that_it_needs():
    sides = {name: ask(when=f"n == {number}") for number, name in enumerate("abc")}
    answers = graph(
        **sides,
        always=template("{{ a | default('-') }}"),
        either=template("{{ a or b }}"),
        last=template("{{ c }}"),
    ).answers
    assert answers == ["last", "either"]
    otherwise = graph(a=sides["a"], first=template("{{ a }}!"), last=template("-", when="not a"))
    assert otherwise.answers == ["last", "first"]


def test_every_side_of_the_largest_branch_can_answer():
    cases = {f"c{number}": f"n == {number}" for number in range(99)}
    sides = {name: template(name, when=f"kind == '{name}'") for name in cases}
    assert len(graph(kind={"type": "branch", "cases": cases}, **sides).answers) == 99


def test_after_a_rejection_only_a_later_block_that_knows_of_it_answers():
    sent, other = template("Sent", after="check"), template("Other", when="not check")
    later = graph(check=CHECK, sent=sent, other=other)
    assert later.answer({"check", "sent"}, rejected={"check"}) == "other"
    assert later.answer({"other"}, rejected=()) == "sent"
    for last in ({"other": other, "sent": sent}, {"sent": sent, "aside": ask()}):
        assert graph(check=CHECK, **last).answer({"check", "sent"}, rejected={"check"}) is None


@pytest.mark.parametrize("seed", range(10))
def test_conditions_exclude_each_other_exactly_when_no_input_meets_both(seed):
    chance = random.Random(seed)

    def condition(depth=2):
        if depth and chance.random() < 0.6:
            joined = chance.choice(["({}) and ({})", "({}) or ({})", "not ({})"])
            return joined.format(condition(depth - 1), condition(depth - 1))
        name, op = chance.choice("nm"), chance.choice(["<", "<=", "==", "!=", ">", ">="])
        return chance.choice(
            [f"{name} {op} {chance.choice([0, 2, 4])}", f"{name} in [2, 4]", "text"]
        )

    every_input = [
        {"n": n, "m": m, "text": text}
        for n, m, text in product(range(-1, 6), range(-1, 6), ("", "a"))
    ]
    for first, last in ((condition(), condition()) for _ in range(20)):
        both = any(holds(first, each) and holds(last, each) for each in every_input)
        assert stands_in(first, last) != both, (first, last)
