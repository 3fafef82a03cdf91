"""What becomes of a model's text. A script stands in for the logits."""

import copy
import random

import pytest
import torch

from myriad_modelbuilder.models.serving.engine.call_syntax import TAUGHT, CallSyntax
from myriad_modelbuilder.models.serving.engine.cpu_meter import CpuAccount
from myriad_modelbuilder.models.serving.engine.generation import Generation
from myriad_modelbuilder.models.serving.engine.readers import TokenContext
from myriad_modelbuilder.models.serving.engine.replies import MarkFinder
from myriad_modelbuilder.models.serving.engine.sampler import Sampler
from myriad_modelbuilder.models.serving.engine.vocabulary import Vocabulary
from tests.modelbuilder.engine.talking import LAMP, WEATHER, Reply, ask

OSLO = ("get_weather", '{"city": "Oslo"}')
ODD = ("get_weather", '{"city": "Å\\"}</tool_call> {猫"}')
ON = ("set_lamp", '{"on": true}')
BARE = CallSyntax('{"name": "', '", "parameters": ', "}", None)
TOKENS = CallSyntax('[CALLS][{"name": "', '", "arguments": ', "}]", '}, {"name": "')
TOOLS = (WEATHER, LAMP)


@pytest.fixture(scope="module")
def play(tokenizer):
    """The reply of a model that writes the script where it may, and would then rather stop."""
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.add_special_tokens({"extra_special_tokens": ["[CALLS]"]})
    vocabulary = Vocabulary(tokenizer, len(tokenizer), [tokenizer.eos_token_id])
    guide = vocabulary.guide

    def played(script, syntax=TAUGHT, max_tokens=200, **fields):
        request, context, deltas = ask("", **fields), TokenContext([]), []
        generation = Generation(
            request,
            context,
            CpuAccount(),
            max_tokens=max_tokens,
            sampler=Sampler(request, [], vocabulary.size, 1.0),
            vocabulary=vocabulary,
            syntax=syntax,
        )
        while not (deltas and deltas[-1].finish_reason):
            rest = script.encode()[len(guide.decode_bytes(context.tokens)) :]
            logits = torch.zeros(vocabulary.size)
            logits[tokenizer.eos_token_id] = 1
            for length in range(1, min(len(rest), 16) + 1):
                first = guide.tokenize_bytes(rest[:length], parse_special=True)[0]
                logits[first] = 1 + len(guide.decode_bytes([first]))
            if rest.startswith(b"[CALLS]"):
                logits[-1] = 99
            deltas.append(generation.advance(logits))
        return Reply(deltas)

    return played


def test_no_delta_holds_half_a_character(play):
    script = "Grüße, 世界 🦜🧬 done"
    got = play(script, top_logprobs=0)

    assert (got.text, got.finish) == (script, "stop")
    assert any(not delta.text for delta in got.deltas[:-1])
    assert b"".join(entry.token_bytes for entry in got.logprobs) == script.encode()


def test_control_tokens_are_left_out(play):
    assert play("a[CALLS]b").text == play("a[CALLS]b", tools=TOOLS).text == "ab"


@pytest.mark.parametrize(
    ("stop", "fields", "text", "finish"),
    [
        (("o thr", "four"), {}, "one tw", "stop"),
        (("one",), {}, "", "stop"),
        (("", "four!"), {}, "one two three four", "stop"),
        (("two three",), {"max_tokens": 2}, "one two", "length"),
    ],
)
def test_stop_strings_may_span_tokens(play, stop, fields, text, finish):
    got = play("one two three four", stop=stop, **fields)

    assert (got.text, got.finish) == (text, finish)


def test_a_finder_passes_the_same_text_however_it_is_cut():
    draw = random.Random(0)
    for _ in range(500):
        text, mark = ("".join(draw.choices("ab", k=k)) for k in (14, draw.randint(1, 5)))
        cuts = [0, *sorted(draw.sample(range(14), 4)), 14]
        finder = MarkFinder([mark])
        passed = [finder.add(text[cuts[n] : cuts[n + 1]]) for n in range(5)]

        assert "".join(passed) + finder.rest() == text.partition(mark)[0], (text, mark, cuts)


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize(
    ("syntax", "calls"), [(TAUGHT, [OSLO, ON, ODD]), (TOKENS, [ODD, ON]), (BARE, [ODD])]
)
def test_calls_are_read_in_each_syntax(play, syntax, calls, choice):
    got = play(syntax.write(calls), syntax, tools=TOOLS, tool_choice=choice)

    assert (got.text, got.calls, got.finish) == ("", calls, "tool_calls")
    made = [call for delta in got.deltas for call in delta.tool_calls]
    assert [call.index for call in made] == list(range(len(calls)))
    assert len({call.id for call in made}) == len(calls)


def test_words_may_come_before_a_call_or_in_its_place(play):
    got = play("Let me look. " + TAUGHT.write([OSLO]), tools=TOOLS)
    assert (got.text, got.calls) == ("Let me look. ", [OSLO])

    for script, syntax in [("1 < 2, and <tool", TAUGHT), ('{"name": "Bob"}', BARE)]:
        got = play(script, syntax, tools=TOOLS)
        assert (got.text, got.calls, got.finish) == (script, [], "stop")


def test_a_call_once_begun_is_valid_whatever_the_model_wants(play):
    got = play("<tool_call></b>self_destruct(now)", tools=(LAMP,))

    assert got.calls in ([ON], [("set_lamp", '{"on": false}')])


def test_tool_choice_none_makes_no_call(play):
    assert not play(TAUGHT.write([OSLO]), tools=TOOLS, tool_choice="none").calls


def test_calls_end_at_the_first_if_asked_and_at_a_repeat(play):
    script = TAUGHT.write([OSLO, ON, OSLO, ODD])

    assert play(script, tools=TOOLS, parallel_tool_calls=False).calls == [OSLO]
    assert play(script, tools=TOOLS).calls == [OSLO, ON]


def test_a_reply_cut_short_has_only_whole_calls(play):
    seen = set()
    for max_tokens in range(10, 70, 4):
        got = play(TAUGHT.write([OSLO, ON]), tools=TOOLS, max_tokens=max_tokens)
        assert got.calls == [OSLO, ON][: len(got.calls)]
        seen.add((len(got.calls), got.finish))

    assert seen >= {(0, "length"), (1, "length"), (2, "tool_calls")}


def test_with_tools_and_a_schema_a_reply_is_a_call_or_an_answer(play):
    both = {"tools": TOOLS, "json_schema": WEATHER.parameters}
    answer = '{"city": "<tool_call>"}'

    assert play(TAUGHT.write([ON]), **both).calls == [ON]
    assert play(answer, **both).text == answer
