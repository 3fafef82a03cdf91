import random
from array import array

import pytest
import torch
import transformers

from myriad.specs.real_jobs import FinetuneSpec
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.tuning.learner import Learner
from myriad_modelbuilder.models.tuning.packs import PACK_TOKENS, Example, packed

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.2}
LLAMA = SIZES | {"intermediate_size": 32, "num_key_value_heads": 2}
FAMILIES = {
    "llama": (LLAMA, True),
    "mistral": (LLAMA | {"sliding_window": 24}, True),
    "gpt2": (SIZES | {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}, True),
    "bloom": (SIZES, False),
    "lfm2": (LLAMA | {"layer_types": ["conv", "full_attention"]}, False),
}


def random_examples(rng, count, longest):
    """Few distinct tokens, so that examples share beginnings, repeat, and contain each other."""
    opening = rng.choices(range(1, 50), k=rng.randrange(1, longest // 2))
    for _ in range(count):
        tokens = opening + rng.choices([1, 2], k=rng.choice([1, 2, 3, longest // 2]))
        answer = range(rng.randrange(len(opening), len(tokens)), len(tokens))
        yield Example(array("i", tokens), (answer,))


@pytest.mark.parametrize("seed", range(20))
def test_each_answer_token_is_predicted_from_just_the_tokens_before_it(seed):
    rng = random.Random(seed)
    examples = list(random_examples(rng, 12, rng.choice([8, 100, 900])))
    found = []
    for pack in packed(examples):
        longest = max(len(example.tokens) for example in pack.examples)
        assert len(pack.tokens) <= PACK_TOKENS + longest
        visible = pack.visible()
        for node, target in zip(pack.predictors, pack.targets, strict=True):
            seen = visible[node].nonzero()[0]
            assert [pack.depths[each] for each in seen] == list(range(len(seen)))
            found.append([*(pack.tokens[each] for each in seen), target])
    wanted = [each.tokens[: end + 1].tolist() for each in examples for end in each.answers[0]]
    assert sorted(found) == sorted(wanted)


@pytest.mark.parametrize("shared", [30, 600])
def test_shared_instructions_stand_once(shared):
    rows = [array("i", [7] * shared + [n, 1, 2]) for n in range(10, 18)]
    (pack,) = packed(Example(row, (range(shared + 1, shared + 3),)) for row in rows)
    assert len(pack.tokens) == shared + 8 * 2


@pytest.mark.parametrize(
    ("family", "longest"), [*((name, 60) for name in FAMILIES), ("llama", 900)]
)
def test_loss_and_gradients_are_those_of_plain_transformers(tmp_path, family, longest):
    sizes, follows_trees = FAMILIES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes)
    plain = transformers.AutoModelForCausalLM.from_config(config)
    plain.save_pretrained(tmp_path)
    examples = list(random_examples(random.Random(1), 8, longest))
    answer_tokens = sum(example.answer_tokens for example in examples)
    wanted = 0
    for example in examples:
        tokens = torch.tensor([example.tokens.tolist()])
        labels = tokens.clone()
        labels[0, : example.answers[0].start] = -100
        wanted += plain(tokens, labels=labels).loss * example.answer_tokens / answer_tokens
    wanted.backward()
    torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)

    learner = Learner(ModelFiles(tmp_path), FinetuneSpec(model="m", data="d", method="full"))
    assert bool(learner.most_pack_tokens) == follows_trees
    assert learner.learn(examples, 1, 1e-3) == pytest.approx(wanted.item(), rel=1e-4)
    for name, weight in plain.named_parameters():
        # After one step, Adam's first moment is a tenth of the gradient.
        gradient = 10 * learner.optimizer.state[learner.weights[name]]["exp_avg"]
        torch.testing.assert_close(gradient, weight.grad, rtol=1e-3, atol=1e-5)
