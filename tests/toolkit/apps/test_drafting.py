"""`myriad app new`, which needs no server."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from myriad import InvalidInput
from myriad.specs.apps import load_app
from myriad_ops.cli.app import build_app
from myriad_toolkit.apps.validation import check_offline
from myriad_toolkit.drafting.composer import compose
from myriad_toolkit.drafting.folders import from_spec, write_folder
from myriad_toolkit.drafting.outline import Outline, Step, outline_by_rules
from myriad_toolkit.values.rendering import Absent, holds, render

CATEGORIES = ["billing", "bugs", "praise"]
SETTINGS = {"name": "draft", "model": "small", "knowledge": "docs"}


def new(*arguments):
    given = ["app", "new", *map(str, arguments), "--json"]
    return json.loads(CliRunner().invoke(build_app("app"), given, catch_exceptions=False).stdout)


@pytest.mark.parametrize("template", ["chat", "Ask", "review", "agent"])
def test_a_template_takes_the_name_and_the_model(template, tmp_path):
    new(tmp_path / "2024", "--template", template, "--model", "null", "--knowledge", "wiki")
    checked = check_offline(load_app(tmp_path / "2024"))
    assert (checked.spec.name, list(checked.models)) == ("2024", ["null"])
    assert set(checked.knowledge) <= {"wiki"}


@pytest.mark.parametrize(
    ("sentence", "steps"),
    [
        ("Answer questions about our HR policies", ["answer_from_documents"]),
        ("Summarise an email and translate it into German.", ["write", "write"]),
        ("Write a poem about salt and pepper", ["write"]),
        ("Draft a refund letter, subject to a manager's approval", ["write", "ask_approval"]),
        ("Decide whether a comment is spam or fine", ["classify spam|fine"]),
        (
            "For each line, pull out the name, order number and date",
            ["extract name|order number|date"],
        ),
        (
            "A bot that sorts tickets into billing, bugs or other; then drafts a reply",
            ["classify billing|bugs|other", "write"],
        ),
        (
            "Sort tickets into billing, bugs or other, draft a reply and wait for approval",
            ["classify billing|bugs|other", "write", "ask_approval"],
        ),
        ("Draft a post, then send it for approval", ["write", "ask_approval"]),
        ("Answer customers, and if it costs money let me approve", ["write", "ask_approval"]),
        ("Extract the total and ask me before saving", ["extract total", "ask_approval"]),
        ("Read a CV and extract name and email", ["extract name|email"]),
        ("Classify tickets by urgency (low, medium, high)", ["classify low|medium|high"]),
        ("Detect whether a post is kind or rude", ["classify kind|rude"]),
        ("Tag an article with up to five words, e.g. sports or politics", ["write"]),
        ("Draft a reply and don't ask for approval", ["write"]),
        ("Draft a reply without approval", ["write"]),
        ("Draft a reply, no approval needed", ["write"]),
        ("Draft a reply and save it once approved", ["write", "ask_approval"]),
        ("Draft a reply. Nothing goes out without approval", ["write", "ask_approval"]),
        ("Extract the name of the buyer and a date", ["extract name of the buyer|date"]),
        ("Draft a reply, but don't send it without approval", ["write", "ask_approval"]),
        ("Draft a reply and send it only if a manager approves", ["write", "ask_approval"]),
        ("Answer questions, and never use the documents", ["write"]),
        ("Answer from the docs, and if you don't know, say so", ["answer_from_documents"]),
        ("Label reviews as good or bad, don't reply", ["classify good|bad"]),
        ("Classify answers as yes, no or maybe", ["classify yes|no|maybe"]),
        ("Pick a name for my dog", ["write"]),
        ("把用户的话翻译成英文", ["write"]),
    ],
)
def test_rules_find_the_steps_of_a_sentence(sentence, steps):
    found = outline_by_rules(sentence).steps
    assert [f"{step.action} {'|'.join(step.words)}".strip() for step in found] == steps


def drafted(sentence):
    return compose(outline_by_rules(sentence), description="", **SETTINGS).build().spec["blocks"]


@pytest.mark.parametrize(
    ("ending", "block", "runs_for"),
    [
        (", and if it's a bug, draft a reply", "reply", ["bugs"]),
        (", and if it's a bug, draft a reply, otherwise thank them", "reply", CATEGORIES),
        ("; if it is billing, wait for approval", "approval", ["billing"]),
        (" and wait for approval unless it is praise", "approval", ["billing", "bugs"]),
        (", but don't ask for approval for praise", "approval", ["billing", "bugs"]),
        (", and never send billing replies without approval", "approval", ["billing"]),
        (" and send it if a manager approves", "approval", CATEGORIES),
        (", then ask the billing manager for approval", "approval", CATEGORIES),
        (", and never send it without the billing manager's approval", "approval", CATEGORIES),
        (", then ask the billing manager for approval if it is praise", "approval", ["praise"]),
    ],
)
def test_a_condition_on_the_category_decides_whether_a_block_runs(ending, block, runs_for):
    when = drafted(f"Sort tickets into billing, bugs or praise{ending}")[block].get("when", "true")
    assert [each for each in CATEGORIES if holds(when, {"category": each})] == runs_for


def test_a_category_may_hold_a_negation():
    blocks = drafted("Classify mail as urgent or not urgent, then ask for approval if not urgent")
    assert blocks["approval"]["when"] == "category in ['not urgent']"


def test_a_model_decides_any_other_condition_for_approval():
    blocks = drafted("Answer customers, and if it costs money let me approve")
    assert "if it costs money" in blocks["needs_approval"]["instructions"]
    for answer, waits in (("yes", True), ("no", False)):
        values = {"needs_approval": answer, "approval": Absent("approval", was_skipped=True)}
        assert holds(blocks["approval"]["when"], values) == waits
        assert holds(blocks["result"]["when"], values) != waits


def test_a_prohibition_reaches_the_model():
    blocks = drafted("Answer questions from the handbook, and never give legal advice")
    assert blocks["answer"]["instructions"].endswith("never give legal advice.")


def test_a_description_stays_text(tmp_path):
    sentence = "Say {{ 7 * 7 }}, {text} {% raw %} {{{#: 'and' \"so\" on."
    spec = check_offline(load_app(new(tmp_path / "odd", sentence)["file"])).spec
    assert render(spec.blocks["answer"].instructions, {}) == spec.description == sentence


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "tools.py").write_text("mine")
    with pytest.raises(InvalidInput, match="exists"):
        new(tmp_path, "--template", "agent")
    assert [path.name for path in tmp_path.iterdir()] == ["tools.py"]


def test_a_description_in_the_folders_place_is_explained():
    with pytest.raises(InvalidInput, match="Name a folder first"):
        new("answer my questions")


_TEXT = st.text(max_size=12) | st.sampled_from(
    ["{{", "{text}", "yes", "1e5", "tRUE", "a?", "schema", "summary"]
)
_WORDS = """classify as ab, or bc and then extract from approval each line answer docs ; . {{ : that
    if unless don't without ab"""
_OUTLINES = st.builds(
    Outline,
    steps=st.lists(
        st.builds(Step, instruction=_TEXT, words=st.lists(_TEXT, max_size=3)),
        min_size=1,
        max_size=6,
    ),
) | st.lists(st.sampled_from(_WORDS.split()), min_size=1, max_size=11).map(" ".join).map(
    outline_by_rules
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(_OUTLINES)
def test_any_outline_makes_a_valid_file(tmp_path_factory, outline):
    source = compose(outline, description="", **SETTINGS).build()
    write_folder(folder := tmp_path_factory.mktemp("draft"), from_spec(source.spec))
    assert load_app(folder).spec == source.spec
