"""What is found before anything runs."""

import json
import random
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from myriad import InvalidInput
from myriad.specs.apps import is_within, lines_of, load_app
from myriad_toolkit import Block
from myriad_toolkit.apps.validation import check_offline
from tests.apps import app, ask, template

ROOT = Path(__file__).parents[3]
APPROVAL = {"type": "approval", "question": "Go on?"}


def check(spec):
    return check_offline(load_app(spec))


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
        ({"a": ask("{{ text | replace('a') }}")}, r"written as in `replace\(old, new\)`"),
        ({"a": ask("{{ text | upper(1) }}")}, "`upper` takes no arguments"),
        ({"a": ask("{{ text | lines | map('upper') }}")}, r"`map\(attribute=…\)`"),
        ({"a": ask("{{ text | truncate('9') }}")}, "`length` of `truncate` takes an integer"),
        ({"a": ask("{{ text is none(1) }}")}, "takes no arguments"),
        (
            {"a": ask(returns=[{"at": "string"}]), "b": ask("{{ a | join(attribute='ta') }}")},
            "no field 'ta'",
        ),
        ({"a": ask(r"{{ '\ud800' }}")}, "half a character"),
        ({"a": template(json.loads("[" * 70 + "]" * 70))}, "nest at most 64 deep"),
        ({"a": ask("{{ text ")}, "blocks.a.prompt: not a valid template"),
        ({"a": {"type": "modle"}}, "blocks.a.type: .*Did you mean 'model'"),
        ({"a": ask(promt="x")}, "blocks.a.promt: unknown field"),
        ({"a": {"type": "agent", "agent": "x", "prompt": ""}}, "unknown agent"),
        ({"a": {"type": "approval", "question": "?", "timeout": "1h"}}, "waits until"),
        ({"ok": APPROVAL, "a": ask()}, "blocks.ok: no block waits .* `after: ok`"),
        ({"a": each(["x"], b=ask(), ok=APPROVAL)}, "blocks.a.blocks.ok: no block waits"),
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


def test_an_agents_instructions_are_not_mistaken_for_a_template():
    def desk(instructions):
        return {"name": "desk", "agents": {"desk": {"model": "m", "instructions": instructions}}}

    check(desk("Write Jinja, such as {{ title }}."))
    with pytest.raises(InvalidInput, match="instructions: these are plain text"):
        check(desk("Help with {{ text }}."))


def test_a_python_file_is_not_read_as_a_spec():
    with pytest.raises(InvalidInput, match="is Python"):
        check(__file__)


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


def test_naming_an_approval_in_the_output_holds_no_block_back():
    output = {"output": "{{ paid }}, as {{ ok.by }} allowed"}
    with pytest.raises(InvalidInput, match="paid would run without it"):
        check(app(fields=output, ok=APPROVAL, paid=ask()))
    check(app(fields=output, ok=APPROVAL, paid=ask(after="ok")))
    check(app(fields={"output": "{{ text if one and other }}"}, one=APPROVAL, other=APPROVAL))


class Careless(Block):
    returns: Any = None

    def check(self, scope):
        return self.returns["given"]

    async def run(self, context): ...


class Unfinished(Block): ...


@pytest.mark.parametrize(
    ("plugin", "returns", "message"),
    [
        (Careless, None, "`check` failed: TypeError"),
        (Careless, {"given": "string"}, "should return a JSON Schema"),
        (Careless, {"given": {"type": "text"}}, "not a JSON Schema"),
        (Unfinished, None, "needs the methods"),
        (dict, None, "not a subclass"),
    ],
)
def test_a_plug_ins_mistake_is_named(monkeypatch, plugin, returns, message):
    entry = SimpleNamespace(load=lambda: plugin)
    monkeypatch.setattr("myriad_toolkit.plugins.installed", lambda group: {"odd": entry})
    with pytest.raises(InvalidInput, match=f"blocks.a.type: .*{message}"):
        check(app(a={"type": "odd", "returns": returns}))


def test_an_agent_alone_takes_the_apps_one_input():
    spec = {"name": "x", "inputs": {"question": "string"}, "agents": {"a": {"model": "m"}}}
    assert check(spec).spec.blocks["answer"].prompt == "{{ question }}"


def test_the_output_has_a_type():
    checked = check(app(lengths=each("{{ text | split }}", size=template("{{ item | length }}"))))
    assert checked.output == {"type": "array", "items": {"type": "integer"}}


@pytest.mark.parametrize("nesting", [lambda x: {"a": x, "b": x}, lambda x: [[[[[x]]]]]])
def test_a_type_that_grows_with_each_block_stays_small(nesting):
    blocks = {f"b{n}": template(nesting(f"{{{{ b{n - 1} }}}}")) for n in range(1, 100)}
    assert is_within(check(app(b0=template("x"), **blocks)).output, 64, 5_000)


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


def test_a_field_that_is_no_word_is_unknown():
    with pytest.raises(InvalidInput, match="1: unknown field"):
        check(app(fields={1: 2}))
