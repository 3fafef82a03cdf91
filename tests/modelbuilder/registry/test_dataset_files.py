"""Data sets in the usual formats and encodings, from the SDK to the rows that tuning sees."""

import csv
import io
import json
from pathlib import Path

import pytest

from myriad import InvalidInput
from myriad_modelbuilder.models.registry import registrar

TURNS = ["Be brief.", "When do you open?", "At seven.", "And on Sundays?", "Never."]
SYSTEM, FIRST, OPENS, SECOND, NEVER = TURNS
ROLES = ["system", "user", "assistant", "user", "assistant"]
MESSAGES = [{"role": role, "content": text} for role, text in zip(ROLES, TURNS, strict=True)]
SPEAKERS = {"system": "system", "user": "human", "assistant": "gpt"}
SHARED = [{"from": SPEAKERS[each["role"]], "value": each["content"]} for each in MESSAGES]
PARTS = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in MESSAGES]
ALPACA = {"system": SYSTEM, "instruction": SECOND, "input": "", "output": NEVER}
FORMATS = {
    "Alpaca": ALPACA | {"history": [[FIRST, OPENS]]},
    "ShareGPT": {"conversations": SHARED},
    "ShareGPT with a system column": {"system": SYSTEM, "conversations": SHARED[1:]},
    "OpenAI": {"messages": MESSAGES},
    "OpenAI with parts": {"messages": PARTS},
    "OpenAI with an empty system message": {"messages": [MESSAGES[0] | {"content": ""}, *MESSAGES]},
    "OpenAI with a history": {
        "system": SYSTEM,
        "history": [[FIRST, OPENS]],
        "messages": MESSAGES[3:],
    },
    "TRL": {"prompt": MESSAGES[:-1], "completion": MESSAGES[-1:]},
    "XTuner": {
        "conversation": [
            {"system": SYSTEM, "input": FIRST, "output": OPENS},
            {"input": SECOND, "output": NEVER},
        ]
    },
}


def as_csv(rows):
    writer = csv.DictWriter(file := io.StringIO(), rows[0])
    writer.writeheader()
    for row in rows:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()})
    return file.getvalue()


CONTAINERS = {
    "lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "array": json.dumps,
    "indented array": lambda rows: json.dumps(rows, indent=2),
    "csv": as_csv,
}


def added(client, content, **options):
    Path("rows").write_bytes(content.encode() if isinstance(content, str) else content)
    version = client.datasets.add("rows", **options)
    pulled = client.datasets.pull(version.reference, "pulled", as_messages=True)
    rows = [json.loads(line)["messages"] for line in pulled.read_text().splitlines()]
    pulled.unlink()
    return version, rows


def test_every_chat_format_is_read_whole_from_every_container(user):
    for name, row in FORMATS.items():
        for container, write in CONTAINERS.items():
            version, rows = added(user, write([row, row]))
            assert (rows, version.unused_columns) == ([MESSAGES] * 2, ()), (name, container)


def test_conversations_in_parts_or_as_bare_lists_are_read_whole(user):
    parts = [{"role": m["role"], "parts": [{"text": m["content"]}]} for m in MESSAGES]
    gemini = {"systemInstruction": parts[0], "contents": parts[1:]}
    bedrock = {"system": parts[0]["parts"], "messages": PARTS[1:]}
    qianfan = [
        {"system": SYSTEM, "prompt": FIRST, "response": [[OPENS]]},
        {"prompt": SECOND, "response": NEVER},
    ]
    for row in (gemini, bedrock, qianfan, MESSAGES):
        for container in CONTAINERS.keys() - {"csv"}:
            version, rows = added(user, CONTAINERS[container]([row, row]))
            assert (rows, version.unused_columns) == ([MESSAGES] * 2, ()), (row, container)
    assert added(user, as_csv([{"messages": repr(MESSAGES)}]))[1] == [MESSAGES]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Translate", "input": "Hallo", "output": "Hello"},
        {"instruction": "Translate", "question": "Hallo", "answer": "Hello"},
        {"instruction": "Translate", "input": "Hallo", "output": "Hello", "prompt": "### Hello"},
    ],
)
def test_the_user_says_all_of_the_question_and_none_of_the_answer(user, row):
    (messages,) = added(user, json.dumps(row))[1]
    assert [message["content"] for message in messages] == ["Translate\n\nHallo", "Hello"]


def test_an_array_on_one_line_may_be_longer_than_any_row(user):
    rows = [{"prompt": f"{n} " + "é" * 999, "completion": "x"} for n in range(700)]
    assert [row[0]["content"] for row in added(user, json.dumps(rows))[1]] == [
        row["prompt"] for row in rows
    ]


def test_a_csv_cell_that_begins_with_a_brace_is_text(user):
    _, rows = added(user, 'prompt,completion\nGive JSON,ok\n{"a": 1} is what?,json\n')
    assert [row[0]["content"] for row in rows] == ["Give JSON", '{"a": 1} is what?']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\na,b\n"Blue,b\nWhere?,b\nThe 27" one,c\n', "line 3: a quote .* on line 5"),
        ('text,label\n"Blue,b\nWhere?,b\nThe 27",c\n', "line 2: a quote .* down to line 4"),
        ('text,label\n"Blue,b\n"Red, please",b\n', "line 2: a quote opens here"),
        (
            '[\n{"text": "a", "label": "b"},\n{"text": "",\n"label": "b"}]',
            "line 3: `text` is empty",
        ),
        ('[\n{"text": "a", "label": "b"},\n', "the array never ends"),
        ('{"text": "é", "label": "b"}\n{"text": "it'.encode() + b'\x92s"}', "line 2 has the byte"),
        (json.dumps(ALPACA | {"history": [[FIRST]]}), "`history` should be a list of"),
        (json.dumps({"conversations": [{"from": "observation"}]}), "answers no call"),
        (json.dumps({"messages": [MESSAGES[2] | {"weight": 0}]}), "a weight of 0"),
        (json.dumps({"messages": [MESSAGES[2] | {"train": False}]}), "`train` turned off"),
    ],
    ids=range(10),
)
def test_what_would_be_misread_is_refused_with_its_line(user, content, message):
    with pytest.raises(InvalidInput, match=message):
        added(user, content)


def test_the_server_reads_a_legacy_file_as_it_was_detected_or_as_it_was_given(user, caplog):
    content = "text,label\nГде моя посылка?,доставка\nХочу вернуть товар,возврат\n".encode("cp1251")
    detected, _ = added(user, content)
    assert detected.labels == ("возврат", "доставка") and caplog.text.count("read as cp1251") == 1

    given, _ = added(user, content, encoding="koi8-r")
    assert (given.version, given.labels) == (2, ("БНГБПЮР", "ДНЯРЮБЙЮ"))


def test_a_file_that_an_earlier_release_misread_makes_a_new_version(user, tmp_path, monkeypatch):
    convert, fingerprint = registrar.convert, registrar.fingerprint

    (without_history := tmp_path / "plain").write_text(json.dumps(ALPACA))
    content = json.dumps(FORMATS["Alpaca"])
    with monkeypatch.context() as earlier:
        earlier.setattr(registrar, "convert", lambda _, *more: convert(without_history, *more))
        earlier.setattr(registrar, "fingerprint", lambda digest, *_: fingerprint(digest))
        assert len(added(user, content)[1][0]) == 3

    for _ in range(2):
        version, rows = added(user, content)
        assert (version.version, rows) == (2, [MESSAGES])
