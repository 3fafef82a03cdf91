import math
from collections import Counter

import pytest
import torch

from myriad.errors import MyriadError
from myriad_modelbuilder.models.serving.engine.sampler import Sampler
from tests.modelbuilder.engine.talking import answer, ask, replies

CHANCES = torch.tensor([0.15, 0.5, 0.05, 0.3])


def sampler(size=4, **fields):
    return Sampler(ask("", **{"seed": 0, **fields}), [], size, repetition=1.0)


@pytest.mark.parametrize(
    ("fields", "weights"),
    [
        ({"temperature": 1}, [0.15, 0.5, 0.05, 0.3]),
        ({"temperature": 0.5}, [0.15**2, 0.5**2, 0.05**2, 0.3**2]),
        ({"temperature": 1, "top_p": 0.7}, [0, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_p": 0}, [0, 1, 0, 0]),
        ({"temperature": 1, "logit_bias": {1: -100, 2: math.log(4)}}, [0.15, 0, 0.2, 0.3]),
        ({"temperature": 1, "extra_body": {"top_k": 3}}, [0.15, 0.5, 0, 0.3]),
        ({"temperature": 1, "extra_body": {"top_k": -1}}, [0.15, 0.5, 0.05, 0.3]),
        ({"temperature": 1, "extra_body": {"top_k": 3}, "top_p": 0.52}, [0, 1, 0, 0]),
        ({"temperature": 1, "extra_body": {"min_p": 0.5}}, [0, 0.5, 0, 0.3]),
    ],
)
def test_tokens_are_drawn_with_the_right_chances(fields, weights):
    drawing = sampler(**fields)
    counts = Counter(drawing.choose(CHANCES.log()) for _ in range(1000))

    shares = [counts[token] / 1000 for token in range(4)]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.05)
    assert set(counts) == {token for token, weight in enumerate(weights) if weight}


def test_top_p_reaches_far_into_a_flat_distribution():
    drawing = sampler(1000, temperature=1, top_p=0.9)

    assert 700 < max(drawing.choose(-torch.arange(1000) / 1e4) for _ in range(100)) < 900


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"presence_penalty": 0.6}, [1, 3, 1, 1]),
        ({"frequency_penalty": 0.3}, [1, 1, 3, 1]),
        ({"extra_body": {"repetition_penalty": 2}}, [1, 3, 1, 1]),
    ],
)
def test_penalties_follow_what_was_written(fields, expected):
    drawing, chosen = sampler(**fields), []
    for _ in expected:
        chosen.append(drawing.choose(CHANCES.log()))
        drawing.record(chosen[-1])

    assert chosen == expected


@pytest.mark.parametrize(
    ("extras", "expected"), [({"min_tokens": 2}, [3, 3, 1]), ({"ignore_eos": True}, [3, 3, 3])]
)
def test_the_end_can_be_put_off(extras, expected):
    drawing, chosen = sampler(extra_body=extras), []
    for _ in expected:
        chosen.append(drawing.choose(CHANCES.log(), ends=[1]))
        drawing.record(chosen[-1])

    assert chosen == expected


def test_a_raw_prompt_is_continued_as_transformers_continues_it(replica, plain, tokenizer):
    inputs = tokenizer("Once upon a", return_tensors="pt")
    whole = plain.generate(**inputs, do_sample=False, max_new_tokens=12)[0]
    reply = answer(replica, ask("Once upon a", is_raw=True))

    assert "Once upon a" + reply.text == tokenizer.decode(whole, skip_special_tokens=True)
    assert reply.usage.input_tokens == inputs["input_ids"].shape[1]


def test_logits_that_are_not_numbers_are_an_error():
    with pytest.raises(MyriadError, match="not a number"):
        sampler().choose(torch.tensor([1.0, math.nan, 0, 0]))


def test_a_seed_gives_the_same_reply_alone_and_in_a_batch(replica):
    requests = [ask("Dice", temperature=0.5, top_p=0.3, seed=seed) for seed in (7, -7, None, None)]
    texts = [one.text for one in replies(replica, requests)]

    assert answer(replica, requests[0]).text == texts[0]
    assert len(set(texts)) == 4


def test_logprobs_are_those_of_plain_transformers(replica, plain, tokenizer):
    got = answer(replica, ask("Odds", max_tokens=4, top_logprobs=3))

    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Odds"}], add_generation_prompt=True, return_tensors="pt"
    )
    steps = plain.generate(
        **inputs, max_new_tokens=4, output_logits=True, return_dict_in_generate=True
    ).logits
    for entry, logits in zip(got.logprobs, steps, strict=True):
        best = logits[0].log_softmax(0).topk(3)
        assert [top.logprob for top in entry.top] == pytest.approx(best.values.tolist(), abs=1e-3)
        assert [top.token for top in entry.top] == [tokenizer.decode([t]) for t in best.indices]
        assert entry.logprob == entry.top[0].logprob
    assert b"".join(entry.token_bytes for entry in got.logprobs).decode() == got.text
