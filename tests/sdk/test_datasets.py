import csv
import json
import random

import pytest

from myriad import InvalidInput
from myriad.files.datasets import read_dataset
from tests.published import published

ASKED = [{"role": "user", "content": "Où?"}, {"role": "assistant", "content": "7"}]


def read(tmp_path, content, encoding="utf-8"):
    path, rows = tmp_path / "rows", []
    path.write_bytes(content.encode(encoding))
    return read_dataset(path, lambda row: rows.append(row["messages"])), rows


@pytest.mark.parametrize(
    ("content", "form"),
    [
        (json.dumps({"messages": ASKED}), "messages"),
        ('messages\n"' + json.dumps(ASKED).replace('"', '""') + '"', "messages"),
        ('{"prompt": "Où?", "completion": "7"}', "completion"),
        ('```json\n{"question": "-", "text": "Où?", "answer": "-", "label": "7"}\n```', "label"),
        ('{"instruction": "Où?", "input": "", "output": "7"}', "completion"),
        ('\ufeff\r\n# exported\r\n{"Text": "Où?", "LABEL": 7}\r\n\r\n', "label"),
        ('{"text": "Où?", "label": 0, "label_text": " 7"}', "label"),
        ("Our tickets\n\nLabel;Text\n7;Où?\n;\n", "label"),
        ("question\tanswer\nOù?\t7", "completion"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_form_becomes_the_same_messages(tmp_path, content, form, encoding):
    facts, rows = read(tmp_path, content, encoding)
    assert (facts.form, rows) == (form, [ASKED])


def test_a_system_prompt_and_an_instructions_input_are_kept(tmp_path):
    row = {"system": "Be brief.", "instruction": "Add.", "input": "3 4", "output": "7", "id": 1}
    facts, (messages,) = read(tmp_path, json.dumps(row))
    assert [message["content"] for message in messages] == ["Be brief.", "Add.\n\n3 4", "7"]
    assert facts.unused_columns == ("id",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there are no rows"),
        ("text,label\n", "there are no rows"),
        ('[{"text": "a", "label": "b"}, 7]', "should be a JSON object"),
        ('Here you are:\n{"text": "a", "label": "b"}', "line 1: not valid JSON"),
        ('{"body": "a", "tag": "b"}', "line 1: a row needs .* Found: body, tag"),
        ('{"text": "a", "label": "b"}\n\n{"text": "a",', "line 3: not valid JSON at column 14"),
        ('{"text": "a", "label": ["b"]}', "`label` should be text"),
        ('{"text": "a", "label": NaN}', "`label` is empty"),
        ('{"text": "\\ud800", "label": "b"}', "surrogate"),
        ('{"text": ' + "[" * 100_000, "nested too deeply"),
        ('text,label\n"two\nlines",a\nb, c,d\n', "line 4: 3 cells under 2 headings"),
        (json.dumps({"messages": ASKED[:1]}), "end with the assistant's"),
        (json.dumps({"messages": [{"role": "bot"}]}), "message 1's role is 'bot'"),
        (json.dumps({"messages": [{"role": "tool"}]}), "answers no call"),
        (json.dumps({"text": "a", "label": "b" * 201}), "name the columns `prompt`"),
        ("text,label\na,card\nb,Card\n", "line 3: the label 'Card' is 'card' above"),
        ("text,label\na,cafe\nb,ｃafe\n", "Spell it one way"),
        ("text,label\n" + "," * 1_000_001, "line 2: more than the limit of 1,000,000"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, content)


def test_an_accent_is_the_same_however_it_was_composed_and_a_fence_is_no_row(tmp_path):
    facts, _ = read(tmp_path, "```csv\ntext,label\na,caf\xe9\nb,cafe\u0301\n```\n")
    assert (facts.rows, facts.labels) == (2, ("caf\xe9",))


def test_several_bad_lines_are_listed_at_once(tmp_path):
    with pytest.raises(InvalidInput) as refusal:
        read(tmp_path, "text,label\n" + "a,b\nc,\n" * 50)
    lines = [problem.split(", ")[1] for problem in str(refusal.value).splitlines()]
    assert lines == [f"line {number}: `label` is empty." for number in (3, 5, 7, 9, 11)]


def test_text_stays_text_in_both_formats(tmp_path):
    draw = random.Random(5)
    pieces = ["a", "中", "😀", ",", ";", '"', "\n", "\u2028", "\t", "#", "{", "=1", "NA", " ", "\\"]
    texts = ["".join(draw.choices(pieces, k=6)).strip() + "." for _ in range(400)]
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("prompt", "completion"), *pairs])
    jsonl = (json.dumps({"prompt": a, "completion": b}, ensure_ascii=False) for a, b in pairs)
    for content in ((tmp_path / "rows.csv").read_bytes().decode(), "\n".join(jsonl)):
        _, rows = read(tmp_path, content)
        assert [(question["content"], reply["content"]) for question, reply in rows] == pairs


def test_banking10():
    facts = read_dataset(published("datasets/banking10_train.jsonl"))
    assert (facts.form, facts.rows, len(facts.labels)) == ("label", 300, 10)


def test_too_many_rows_are_refused_before_any_is_taken_but_long_rows_count_once(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("myriad.files.datasets.MOST_ROWS", 3)
    path, taken = tmp_path / "rows.csv", []
    path.write_text("text,label\n" + '"two\nlines",a\n' * 4)
    with pytest.raises(InvalidInput, match="limit of 3 rows"):
        read_dataset(path, taken.append)
    assert not taken
    path.write_text("text,label\n" + '"two\nlines",a\n' * 3)
    assert read_dataset(path).rows == 3


def test_the_end_of_a_markdown_fence_is_no_prompt(tmp_path):
    (path := tmp_path / "prompts.csv").write_text("```csv\nprompt\n#1 of them?\n```\n")
    rows = []
    read_dataset(path, rows.append, prompts_only=True)
    assert [row["messages"][0]["content"] for row in rows] == ["#1 of them?"]
