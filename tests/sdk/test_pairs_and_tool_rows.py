import csv
import io
import json

import pytest

from myriad import InvalidInput
from myriad.files.datasets import read_dataset

ASK = {"role": "user", "content": "Où?"}
GOOD, BAD = ({"role": "assistant", "content": text} for text in ("7", "Nowhere"))
SCHEMA = {"type": "object", "properties": {"n": {"type": "number", "maximum": 9}}}
TOOL = {"name": "find", "description": "Finds.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": TOOL}]
ARGUMENTS = {"n": 1.5, "code": "007", "où": [True, None]}
CALL = {"name": "find", "arguments": ARGUMENTS}
SPACED = {"name": "find", "arguments": '{"n": 1.5, "code": "007", "où": [true, null]}'}
TIGHT = {"name": "find", "arguments": json.dumps(ARGUMENTS, separators=(",", ":"))}


def as_csv(row, write=json.dumps):
    cells = [value if isinstance(value, str) else write(value) for value in row.values()]
    csv.writer(text := io.StringIO()).writerows([row, cells])
    return text.getvalue()


CONTAINERS = {"json": json.dumps, "csv": as_csv, "pandas": lambda row: as_csv(row, repr)}


def read(tmp_path, content):
    path, rows = tmp_path / "rows", []
    path.write_text(content)
    return read_dataset(path, rows.append), *rows


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Où?", "chosen": "7", "rejected": "Nowhere"},
        {"Question": "Où?", "Rejected": "Nowhere", "Chosen": "7"},
        {"prompt": [ASK], "chosen": [GOOD], "rejected": [BAD]},
        {"chosen": [ASK, GOOD], "rejected": [ASK, BAD]},
        {"prompt": "Où?", "chosen": [ASK, GOOD], "rejected": [ASK, BAD], "messages": [ASK, GOOD]},
        {"messages": [ASK, GOOD], "chosen": "7", "rejected": "Nowhere"},
        {
            "conversations": [{"from": "human", "value": "Où?"}],
            "chosen": {"from": "gpt", "value": "7"},
            "rejected": {"from": "gpt", "value": "Nowhere"},
        },
    ],
)
def test_every_way_to_write_a_pair_gives_the_same_row(tmp_path, row, container):
    facts, found = read(tmp_path, CONTAINERS[container](row))
    assert (facts.form, found) == ("preference", {"messages": [ASK, GOOD], "rejected": BAD})


def talk(call, result):
    return [ASK, {"role": "assistant", "content": None, **call}, {"content": "7", **result}, GOOD]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "row",
    [
        {"tools": TOOLS, "messages": talk({"tool_calls": [{"function": TIGHT}]}, {"role": "tool"})},
        {"tools": [TOOL], "messages": talk({"tool_calls": [CALL]}, {"role": "tool"})},
        {"functions": [TOOL], "messages": talk({"function_call": TIGHT}, {"role": "function"})},
        {
            "tools": json.dumps([TOOL]),
            "conversations": [
                {"from": "human", "value": "Où?"},
                {"from": "function_call", "value": json.dumps(CALL)},
                {"from": "observation", "value": "7"},
                {"from": "gpt", "value": "7"},
            ],
        },
    ],
)
def test_every_way_to_write_a_call_gives_the_same_row(tmp_path, row, container):
    facts, found = read(tmp_path, CONTAINERS[container](row))
    calls = [{"id": "c00002000", "type": "function", "function": SPACED}]
    expected = talk(
        {"content": "", "tool_calls": calls}, {"role": "tool", "tool_call_id": "c00002000"}
    )
    assert (found, facts.unused_columns) == ({"messages": expected, "tools": TOOLS}, ())


def test_a_tools_column_of_words_is_only_unused(tmp_path):
    row = {"prompt": "Où?", "completion": "7", "tools": ["saw"]}
    facts, found = read(tmp_path, json.dumps(row))
    assert (found, facts.unused_columns) == ({"messages": [ASK, GOOD]}, ("tools",))


def calling(call=CALL, tools=TOOLS, **result):
    return {"tools": tools, "messages": talk({"tool_calls": [call]}, {"role": "tool", **result})}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "a", "chosen": "b", "rejected": " "}, "`rejected` is empty"),
        ({"chosen": "b", "rejected": "c"}, "needs a `prompt` too"),
        ({"chosen": [ASK, GOOD], "rejected": [ASK, GOOD, ASK, BAD]}, "only in their last message"),
        (calling(tools=[]), "calls 'find', which `tools` does not list"),
        (calling(tools=[{"name": "two words"}]), "tool 1: name"),
        (calling(tool_call_id="other"), "message 3 is a tool's result, but answers no call"),
        (calling({"name": "find", "arguments": "{n: 1"}), "`arguments` is not valid JSON"),
        (calling({"name": "find", "arguments": [1]}), "should be an object"),
        (calling({"name": "find", "arguments": '{"n": 1e999}'}), "JSON cannot carry"),
        (calling({"arguments": {}}), "has no `name`"),
        ({"messages": [ASK | {"tool_calls": [CALL]}, GOOD]}, "only the assistant does"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, row, message):
    with pytest.raises(InvalidInput, match=f"line 1: .*{message}"):
        read(tmp_path, json.dumps(row))


def test_a_single_column_of_prompts_needs_no_quotes_round_commas(tmp_path):
    (path := tmp_path / "prompts.csv").write_text('Prompt\nHi, all; ok?\n"Two,\nlines"\na\tb\n')
    read_dataset(path, (rows := []).append, prompts_only=True)
    assert [row["messages"][0]["content"] for row in rows] == [
        "Hi, all; ok?",
        "Two,\nlines",
        "a\tb",
    ]
