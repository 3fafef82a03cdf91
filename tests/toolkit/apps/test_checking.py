"""What is found before anything runs."""

import random
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from myriad import InvalidInput
from myriad.specs.apps import lines_of, load_app
from myriad_toolkit.apps.vetting import check_alone
from tests.apps import app, ask

ROOT = Path(__file__).parents[3]
APPROVAL = {"type": "approval", "question": "Go on?"}


def check(spec):
    return check_alone(load_app(spec))


def template(text, **fields):
    return {"type": "template", "template": text} | fields


def each(over, **blocks):
    return {"type": "map", "over": over, "blocks": blocks}


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"a": ask("{{ b }}"), "b": ask("{{ a }}")}, "wait for one another: . → . → ."),
        ({"a": ask(when="a")}, "wait for one another: a → a"),
        ({"a": ask(after="b"), "b": each(["x"], c=ask("{{ a }}"))}, "wait for one another"),
        ({"a": ask("{{ txet }}")}, r"blocks.a.prompt: unknown name 'txet'. Did you mean 'text'"),
        ({"a": each(["x"], b=ask()), "c": ask("{{ b }}")}, "blocks.c.prompt: unknown name 'b'"),
        ({"a": each(["x"], b=ask("{{ itme }}"))}, "blocks.a.blocks.b.prompt: .*'item'"),
        ({"a": ask(after="z")}, "blocks.a.after: no block"),
        ({"a": ask(returns={"sum": "number"}), "b": ask("{{ a.summ }}")}, "Did you mean 'sum'"),
        ({"a": ask(returns=["hot", "cold"]), "b": ask(when="a == 'cool'")}, "never 'cool'"),
        ({"a": ask(returns=["yes", "no"]), "b": ask(when="text and not a")}, "'no' counts as true"),
        ({"a": ask(when="text > 3")}, "cannot compare text and an integer"),
        ({"a": each("{{ text }}", b=ask())}, "blocks.a.over: should be a list, but is text"),
        ({"a": ask(sources="{{ text | split }}")}, "each item should be an object"),
        ({"a": ask("{{ text | sum }}")}, "`sum` takes a list"),
        ({"a": ask("{{ text | uper }}")}, "Did you mean 'upper'"),
        ({"a": ask("{{ text ")}, "blocks.a.prompt: not a valid template"),
        ({"a": {"type": "modle"}}, "blocks.a.type: .*Did you mean 'model'"),
        ({"a": ask(promt="x")}, "blocks.a.promt: unknown field"),
        ({"a": {"type": "agent", "agent": "x", "prompt": ""}}, "unknown agent"),
        ({"a": {"type": "approval", "question": "?", "timeout": "1h"}}, "waits until"),
        ({"ok": APPROVAL, "a": ask()}, "blocks.ok: nothing waits .* `after: ok`"),
        ({"a": each(["x"], b=ask(), ok=APPROVAL)}, "blocks.a.blocks.ok: nothing waits"),
        ({"a": ask("Translate {text}")}, r'prompt: .* Write "\{\{ text \}\}"'),
        ({"a": template({"said": ["{text}"]})}, "'text' is plain text here"),
        ({"a": {"type": "retrieve", "knowledge": "k", "query": "text"}}, "query: .* plain text"),
        ({"a": ask(when="'{{ text }}' == 'x'")}, "blocks.a.when: a condition needs no braces"),
        ({"a": ask(when="{{ text }} == {{ text }}")}, "needs no braces"),
        ({"text": ask()}, "an input has this name too"),
        ({"my-step": ask()}, "templates could not name 'my-step'"),
        ({f"b{n}": ask() for n in range(101)}, "at most 100"),
    ],
)
def test_mistakes_are_named_with_their_place(blocks, message):
    with pytest.raises(InvalidInput, match=message):
        check(app(**blocks))


@pytest.mark.parametrize("seed", range(40))
def test_a_graph_is_refused_exactly_when_it_has_a_cycle(seed):
    chance = random.Random(seed)
    names = [f"b{number}" for number in range(8)]
    needs = {name: [other for other in names if chance.random() < 0.1] for name in names}
    blocks = {n: template(" ".join(f"{{{{ {o} }}}}" for o in needs[n]) + ".") for n in names}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError:
        with pytest.raises(InvalidInput, match="wait for one another"):
            check(app(**blocks))
    else:
        assert {name: node.needs for name, node in check(app(**blocks)).blocks.items()} == needs


@pytest.mark.parametrize(
    ("output", "message"), [("{{ draft }}", "nothing waits"), ("draft", "output: .* plain text")]
)
def test_an_output_that_would_not_be_what_was_approved_is_refused(output, message):
    blocks = {"draft": ask("Fill in {name} and {{text}}"), "ok": APPROVAL | {"after": "draft"}}
    check(app(fields={"output": "{{ draft if ok }}"}, **blocks))
    with pytest.raises(InvalidInput, match=message):
        check(app(fields={"output": output}, **blocks))


def test_an_agent_alone_takes_the_apps_one_input():
    spec = {"name": "x", "inputs": {"question": "string"}, "agents": {"a": {"model": "m"}}}
    assert check(spec).spec.blocks["answer"].prompt == "{{ question }}"


def test_the_output_has_a_type():
    checked = check(app(lengths=each("{{ text | split }}", size=template("{{ item | length }}"))))
    assert checked.output == {"type": "array", "items": {"type": "integer"}}


def test_an_error_in_a_file_has_its_line(tmp_path):
    file = tmp_path / "app.yaml"
    file.write_text("name: x\nblocks:\n  a:\n    type: template\n    template: '{{ nope }}'\n")
    with pytest.raises(InvalidInput, match=r"app\.yaml.*5.*unknown name 'nope'"), lines_of(file):
        check(file)


def test_a_template_without_quotes_gets_a_hint(tmp_path):
    (tmp_path / "app.yaml").write_text("name: x\nblocks:\n  a:\n    prompt: {{ text }}\n")
    with pytest.raises(InvalidInput, match="quotes"):
        check(tmp_path)


def test_yes_and_no_are_words(tmp_path):
    blocks = "blocks:\n  a: {Type: Model, Model: m, Prompt: x, Returns: [yes, no, on]}"
    (tmp_path / "app.yaml").write_text(f"Name: x\n{blocks}")
    assert check(tmp_path).output["enum"] == ["yes", "no", "on"]


@pytest.mark.parametrize("name", ["../outside.py", "/etc/hostname"])
def test_files_stay_inside_the_apps_folder(name):
    with pytest.raises(InvalidInput, match="inside the app's folder"):
        check(app(fields={"files": [name]}))


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/*/app.yaml")), ids=lambda p: p.parent.name
)
def test_the_examples_are_valid(file):
    assert check(file).spec.name == file.parent.name
