"""Seeded mutations of good input. Each gives a result or `InvalidInput`, and nothing else."""

import copy
import json
import random
import re
from contextlib import suppress

import pytest
import yaml

from myriad import InvalidInput
from myriad.specs.apps import load_app
from myriad_toolkit.apps.validation import check_offline
from myriad_toolkit.knowledge import readers
from myriad_toolkit.knowledge.indexer_process import ReadReport, passages_of
from myriad_toolkit.values.inference import type_of
from myriad_toolkit.values.rendering import Absent, Skipped, render
from myriad_toolkit.values.types import ANY, describe, mismatch, require_fit, schema_of
from tests.manual import ROOT, examples
from tests.toolkit.knowledge.documents import pdf, rezipped, word

ODD = [
    *(None, True, False, 0, -1, 1.5, 1e-320, 10**30, 10**400, "", " ", "x", "text", "a.b", "0"),
    *("\0", "\ud800", "中", "{{", "{{ text }}", "{{ text.a[0] }}", "list[", "string", "object"),
    *([], [[]], [None], ["a", "a"], [1], {}, {"": ""}, {"a": None}, {"type": "map"}),
    *({"schema": {}}, {"schema": {"type": "array", "items": True}}, {"schema": {"enum": []}}),
    {"schema": {"properties": {"a": False}, "anyOf": [True]}},
    {"schema": {"type": "string", "enum": [[], {}, None]}},
    json.loads("[" * 150 + "]" * 150),
    json.loads('{"not":' * 150 + "{}" + "}" * 150),
]
TYPES = [
    {"name": "string", "tags?": ["string"], "size": ["s", "l"], "parts": [{"at": "list[number]"}]},
    {
        "schema": {
            "type": "object",
            "properties": {"a": {"$ref": "#/$defs/a"}, "b": {"anyOf": [{"type": "null"}, {}]}},
            "$defs": {"a": {"type": "array", "items": {"multipleOf": 2, "enum": [2], "not": {}}}},
            "required": ["a"],
            "unevaluatedProperties": False,
        }
    },
]
TEMPLATES = [
    "{% for p in parts %}{{ loop.index }} {{ p.at | sum | round(1) }}{% else %}-{% endfor %}",
    "{% if gone is none and name in ['a', 'b'] %}{{ name[1:] ~ 2 }}{% elif -n < 3 %}x{% endif %}",
    "{{ {'a': parts | map(attribute='at') | first, 'b': gone or n / 2 % 3} }}",
    "{{ name | split(' ', 1) | sort(true) | join(', ') | replace('a', 'b') | truncate(9) }}",
]
VALUES = {"name": "a b", "n": 3, "parts": [{"at": [1, 2.5]}], "gone": Absent("gone", True)}
_TOKEN = re.compile(r"\{[{%]|[%}]\}|\w+|'[^']*'|.")
_MORE_TOKENS = [
    "1e999",
    "0",
    "9" * 5000,
    "none",
    "*",
    "**",
    "'\\ud800'",
    "{#",
    "not",
    "int",
    "float",
]


def mutated(data, chance):
    """With one value replaced, dropped, moved or put under another name."""
    holders, root = [], {"": copy.deepcopy(data)}
    pending = [root]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            holders.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], dict | list) else []
    (holder, key), (other, other_key) = chance.choice(holders[1:]), chance.choice(holders)
    match chance.randrange(6):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(holder, dict):
            holder[str(chance.choice([other_key, *ODD[:24]]))] = holder.pop(key)
        case _:
            holder[key] = chance.choice(ODD)
    return root[""]


def spliced(pieces, others, chance):
    pieces = list(pieces)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(pieces) + 1)
        pieces[at : at + chance.randrange(3)] = chance.choices(others, k=chance.randrange(3))
    return pieces


def outcomes(attempt, rounds, seed=0):
    """Whether attempts were accepted. A fuzzer that sees only one outcome proves little."""
    chance, seen = random.Random(seed), set()
    for _ in range(rounds):
        try:
            attempt(chance)
            seen.add(True)
        except InvalidInput as error:
            assert str(error).strip(" .")
            seen.add(False)
    return seen


def specs():
    texts = [examples("apps.md", "yaml")[0], *examples("agents.md", "yaml")[:2]]
    texts += [(ROOT / f"examples/{name}/app.yaml").read_text() for name in ("ask", "triage")]
    workflow, agents, tools, *others = map(yaml.safe_load, texts)
    del agents["tools"]["shop"]
    inner = {"said": {"type": "tool", "tool": "forecast", "arguments": {"city": "{{ item }}"}}}
    each = {"type": "map", "over": "{{ text | lines }}", "blocks": inner, "timeout": "1m"}
    prices = {"prices": {"chat": {"call_price": 1}}, "files": []}
    return [
        workflow,
        agents | tools | prices,
        {"name": "x", "blocks": {"each": each}} | tools,
        *others,
    ]


SPECS = specs()


def try_a_spec(chance):
    check_offline(load_app(mutated(chance.choice(SPECS), chance)))


def try_a_type(chance):
    spec = {"name": "x", "inputs": {"given": mutated(chance.choice(TYPES), chance)}}
    shown = chance.choice(["given", "given.a[0]", "given.size == 's'", "given.parts | first"])
    spec["blocks"] = {"shown": {"type": "template", "template": f"{{{{ {shown} }}}}"}}
    with suppress(InvalidInput):
        check_offline(load_app(spec))
    spec["blocks"]["shown"]["template"] = "x"
    schema = check_offline(load_app(spec)).spec.input_schema["properties"]["given"]
    assert describe(schema)
    mismatch(schema, schema_of(chance.choice(TYPES)))
    mismatch(schema_of(chance.choice(TYPES)), schema)
    with suppress(InvalidInput):
        require_fit(mutated({"a": [2, 3.5], "b": 1, "name": "x"}, chance), schema, "value")


def try_a_template(chance):
    tokens = _TOKEN.findall("".join(TEMPLATES)) + _MORE_TOKENS
    template = "".join(spliced(_TOKEN.findall(chance.choice(TEMPLATES)), tokens, chance))

    def look_up(name):
        if name not in VALUES:
            raise InvalidInput("unknown name")
        return ANY

    type_of(template, look_up)
    with suppress(Skipped):
        json.dumps(render(template, VALUES), allow_nan=False, ensure_ascii=False).encode()


TEXTS = {
    "a.md": "---\ntitle: T\n---\n# A\n\ntext\n\nB\n-\n```\n# c\n```\n> # d\n",
    "a.html": "<title>T</title><nav>x</nav><h1>A &amp; b</h1><!-- c --><pre>d</pre><![CDATA[f]]>",
    "a.csv": 'id,title,text\n1,A,"b,\nc"\n2,D,e\n',
    "a.jsonl": '{"id": 1, "a": {"b": [1.5, null, "\\u4e2d"]}}\n"text"\n',
}


def try_a_text(chance):
    """Straight at the readers, since `passages_of` would turn any crash into a message."""
    name = chance.choice([*TEXTS])
    marks = re.findall(rb"\w+|\W", "".join(TEXTS.values()).encode() + b"\0\xff\r")
    pieces = re.findall(rb"\w+|\W", TEXTS[name].encode())
    list(readers.read(name, b"".join(spliced(pieces, marks, chance)))[0])


@pytest.mark.parametrize(
    ("attempt", "rounds"),
    [(try_a_spec, 400), (try_a_type, 100), (try_a_template, 1000), (try_a_text, 500)],
)
def test_specs_types_templates_and_texts(attempt, rounds):
    assert outcomes(attempt, rounds) == {True, False}


def test_pdf_and_word_files(rounds=20, seed=0):
    book, letter = pdf("One", None), word((1, "Two"), [["a", "b"]])

    def damaged(content, chance):
        pieces = re.findall(rb"\w+|\W", content)
        return b"".join(spliced(pieces, pieces, chance))

    def attempt(chance):
        body = rezipped(letter, "word/document.xml", lambda xml: damaged(xml, chance))
        name, content = chance.choice([("a.pdf", damaged(book, chance)), ("a.docx", body)])
        list(passages_of(name, content, ReadReport()))

    assert outcomes(attempt, rounds, seed) == {True, False}
