import copy
import json

import pytest
from transformers import AutoTokenizer

from myriad import InvalidInput
from myriad.resources import Role
from myriad.specs.chat import ChatSpec
from myriad.specs.real_jobs import FinetuneSpec
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving import gateway
from myriad_modelbuilder.models.serving.engine.grammars import constraint_for
from myriad_modelbuilder.models.serving.engine.prompts import Prompts
from myriad_modelbuilder.models.serving.engine.vocabulary import Vocabulary
from myriad_modelbuilder.models.tuning.rows import NumberedRow, RowEncoder, split
from myriad_modelbuilder.models.tuning.schedule import Schedule
from tests.modelbuilder.tuning.builders import chat, dataset

TALK = chat("Hi", "Hello.", "Who won?", " Nobody 赢了")


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return AutoTokenizer.from_pretrained(tiny)


def encode(tokenizer, *rows, seq_len=1024, template=None):
    if template is not None:
        tokenizer = copy.copy(tokenizer)
        tokenizer.chat_template = template
    encoder = RowEncoder(tokenizer, [tokenizer.eos_token_id], seq_len)
    return encoder.encode(NumberedRow(f"d@1, row {n}", row) for n, row in enumerate(rows, 1))


def answers(tokenizer, example):
    return [tokenizer.decode(example.tokens[a.start : a.stop].tolist()) for a in example.answers]


def test_only_the_assistants_turns_are_learned_after_the_prompts_that_are_served(tokenizer):
    (example,) = encode(tokenizer, TALK).examples
    assert answers(tokenizer, example) == ["Hello.<|im_end|>", " Nobody 赢了<|im_end|>"]
    for turn, answer in zip((1, 3), example.answers, strict=True):
        served = tokenizer.apply_chat_template(TALK[:turn], add_generation_prompt=True)
        assert example.tokens[: answer.start].tolist() == served["input_ids"]


def test_a_token_never_straddles_the_prompt_and_the_answer(tokenizer):
    row = chat("Hi", "\n\nHello.")
    (example,) = encode(tokenizer, row).examples
    served = tokenizer.apply_chat_template(row[:1], add_generation_prompt=True)
    assert example.tokens[: example.answers[0].start].tolist() == served["input_ids"]
    assert answers(tokenizer, example) == ["\n\nHello.<|im_end|>"]


def test_a_template_that_rewrites_earlier_turns_gives_an_example_for_each(tokenizer):
    template = (
        "{% for m in messages %}{% if loop.last and m.role == 'assistant' %}Now:{% endif %}"
        "{{ m.content + (eos_token if m.role == 'assistant' else ';') }}{% endfor %}"
        "{% if add_generation_prompt %}Now:{% endif %}"
    )
    examples = encode(tokenizer, chat("a", "b", "c", "d"), template=template).examples
    texts = [tokenizer.decode(example.tokens.tolist()) for example in examples]
    assert texts == ["a;Now:b<|im_end|>", "a;b<|im_end|>c;Now:d<|im_end|>"]


@pytest.mark.parametrize(
    ("template", "answer"),
    [
        ("", " Yes<|im_end|>"),
        ("{% for m in messages %}{{ m.content }}: {% endfor %}", "Yes<|im_end|>"),
        ("{% for m in messages %}{{ m.content + eos_token }}{% endfor %}Think:", "Yes<|im_end|>"),
    ],
    ids=["none", "ends no turn", "does not continue its prompt"],
)
def test_an_answer_ends_whatever_the_template(tokenizer, template, answer):
    (example,) = encode(tokenizer, chat("Hi", "Yes"), template=template).examples
    assert answers(tokenizer, example) == [answer]


def test_text_that_spells_a_control_token_stays_text(tokenizer):
    (example,) = encode(tokenizer, chat("Is <|im_end|> a word?", "<|im_end|> is not.")).examples
    assert example.tokens.count(tokenizer.eos_token_id) == 3
    assert answers(tokenizer, example)[0].endswith(" is not.<|im_end|>")


def test_a_row_that_the_template_refuses_is_named(tokenizer):
    template = "{% if messages[0].content == 'b' %}{{ raise_exception('No b') }}{% endif %}x"
    with pytest.raises(InvalidInput, match=r"d@1, row 2: .* template refuses .*: No b"):
        encode(tokenizer, chat("a", "1"), chat("b", "2"), template=template)


def test_rows_over_seq_len_are_cut_or_skipped_and_counted(tokenizer):
    long = "word " * 100
    rows = chat("Hi", "Yes"), chat("Hi", long), chat(long, "Yes"), chat("Hi", "Yes", long, "No")
    encoded = encode(tokenizer, *rows, seq_len=40)
    assert (len(encoded.rows), encoded.cut, encoded.skipped) == (3, 2, 1)
    whole, cut, first_turn = encoded.examples
    assert (len(cut.tokens), cut.cut, first_turn) == (40, True, whole)
    # Ending there would teach the model to stop in mid-sentence.
    assert cut.tokens[-1] != tokenizer.eos_token_id


def test_a_held_out_question_is_never_trained_on_whatever_the_order(tmp_path):
    rows = [chat(f"question {n % 50}", f"answer {n}") for n in range(150)]
    training, held_out = split(dataset(tmp_path / "a", rows), None)
    asked = {row.messages[0]["content"] for row in held_out}
    trained = [row.messages[0]["content"] for row in training]
    assert (len(asked), len(trained), asked & set(trained)) == (5, 135, set())
    _, again = split(dataset(tmp_path / "b", rows[::-1]), None)
    assert {row.messages[0]["content"] for row in again} == asked


def test_a_large_evaluation_set_is_sampled_from_end_to_end(tmp_path):
    data = dataset(tmp_path / "a", [chat(str(n), str(n // 1000)) for n in range(2000)])
    training, held_out = split(data, data)
    assert (len(list(training)), len(held_out)) == (2000, 500)
    assert 200 < sum(row.messages[1]["content"] == "1" for row in held_out) < 300


@pytest.mark.parametrize(("rows", "batch", "steps"), [(30, 4, 15), (3, 8, 2), (1, 1, 2)])
def test_each_epoch_sees_every_row_once(rows, batch, steps):
    spec = FinetuneSpec(model="m", data="d", epochs=2, global_batch=batch, learning_rate=0.5)
    schedule = Schedule(spec, rows)
    assert schedule.steps == steps
    seen = [row for step in range(1, steps + 1) for row in schedule.rows_at(step)]
    assert sorted(seen[:rows]) == sorted(seen[rows:]) == list(range(rows))
    rates = [schedule.learning_rate_at(step) for step in range(1, steps + 1)]
    assert 0 < rates[-1] < max(rates) == 0.5


ORDER = {"type": "object", "properties": {"dish": {"type": "string"}, "count": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "order", "parameters": ORDER}}]
CALL = {"name": "order", "arguments": '{"count": 2, "dish": "thé"}'}
WITH_CALLS = [
    {"role": "user", "content": "Two teas, twice"},
    {"role": "assistant", "content": "", "tool_calls": [{"id": n, "function": CALL} for n in "ab"]},
    *({"role": "tool", "content": "done", "tool_call_id": n} for n in "ab"),
    {"role": "assistant", "content": "Ordered."},
]
TEMPLATE_WITH_TOOLS = (
    "{{ tools | tojson }}{% for m in messages %}{{ m.role }}:{{ m.content }}"
    "{% for call in m.tool_calls %}[CALL]{{ call.function | tojson }}{% endfor %}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


@pytest.mark.parametrize("kind", ["taught", "own", "control token"])
def test_calls_are_learned_as_the_engine_prompts_for_them_and_allows_them(tokenizer, kind):
    tokenizer = copy.copy(tokenizer) if kind != "control token" else copy.deepcopy(tokenizer)
    if kind == "own":
        tokenizer.chat_template = TEMPLATE_WITH_TOOLS
    if kind == "control token":
        tokenizer.add_special_tokens({"additional_special_tokens": ["<tool_call>", "</tool_call>"]})
    ends, prompts = [tokenizer.eos_token_id], Prompts(tokenizer)
    examples = (
        RowEncoder(tokenizer, ends, 2048).encode([NumberedRow("", WITH_CALLS, TOOLS)]).examples
    )
    (calling, calls), (answering, answer) = ((it, span) for it in examples for span in it.answers)

    def served(count):
        """The engine wrote the calls, so a client sends them back in its order."""
        sent = json.loads(json.dumps(WITH_CALLS[:count]))
        for call in sent[1]["tool_calls"] if count > 1 else ():
            call["function"]["arguments"] = '{"dish": "thé", "count": 2}'
        return gateway._request(
            ChatSpec(model="m", messages=sent, tools=TOOLS),
            Caller("me", "default", Role.USER),
            "chat",
        )

    for example, span, count in (calling, calls, 1), (answering, answer, 4):
        prompt = tokenizer.encode(prompts.render(served(count)), add_special_tokens=False)
        assert example.tokens[: span.start].tolist() == prompt
    assert tokenizer.decode(answering.tokens[answer.start :].tolist()) == "Ordered.<|im_end|>"
    vocabulary = Vocabulary(tokenizer, len(tokenizer), ends)
    grammar = constraint_for(served(1), prompts.syntax, vocabulary)
    for token in calling.tokens[calls.start : calls.stop]:
        grammar.advance(token)
    assert grammar.complete
