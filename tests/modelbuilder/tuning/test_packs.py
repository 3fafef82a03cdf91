import random
from array import array
from dataclasses import replace

import pytest
import torch
import transformers

from myriad.specs.real_jobs import FinetuneSpec
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.tuning.learner import Learner
from myriad_modelbuilder.models.tuning.objectives import Imitation, Preference
from myriad_modelbuilder.models.tuning.packs import PACK_TOKENS, Example, packed
from myriad_modelbuilder.models.tuning.ranks import Ranks
from myriad_modelbuilder.models.tuning.trainable import trainable_model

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


def learner_of(folder, loss, ranks=Ranks(), **fields):  # noqa: B008
    spec = FinetuneSpec(model="m", data="d", **{"method": "full"} | fields)
    return Learner(trainable_model(ModelFiles(folder), spec, ranks), 0, loss, ranks)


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

    learner = learner_of(tmp_path, Imitation())
    assert bool(learner.most_pack_tokens) == follows_trees
    assert learner.learn(examples, 1, 1e-3) == pytest.approx(wanted.item(), rel=1e-4)
    for name, weight in plain.named_parameters():
        # After one step, Adam's first moment is a tenth of the gradient.
        gradient = 10 * learner.optimizer.state[learner.weights[name]]["exp_avg"]
        torch.testing.assert_close(gradient, weight.grad, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("family", ["llama", "mistral", "bloom"])
def test_a_pairs_loss_and_gradients_are_those_of_dpos_formula(tmp_path, family):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family][0], attention_dropout=0.5)
    plain = transformers.AutoModelForCausalLM.from_config(config).eval()
    plain.save_pretrained(tmp_path)
    rng, pairs, wanted = random.Random(2), [], 0

    def likelihood(example):
        tokens, start = torch.tensor(example.tokens), example.answers[0].start
        logits = plain(tokens[None]).logits[0, start - 1 : -1]
        return logits.log_softmax(-1).gather(1, tokens[start:, None]).sum()

    for chosen in random_examples(rng, 6, 60):
        start = chosen.answers[0].start
        tokens = chosen.tokens[:start] + array("i", rng.choices([2, 3], k=rng.randrange(1, 9)))
        rejected, first = Example(tokens, (range(start, len(tokens)),)), rng.uniform(-5, 5)
        pairs.append(replace(chosen, rejected=rejected, first_margin=first))
        gain = likelihood(chosen) - likelihood(rejected) - first
        wanted -= torch.nn.functional.logsigmoid(0.3 * gain) / 6
    wanted.backward()
    torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)

    learner = learner_of(tmp_path, Preference(0.3), objective="dpo")
    assert learner.learn(pairs, 1, 1e-3) == pytest.approx(wanted.item(), rel=1e-4)
    for name, weight in plain.named_parameters():
        gradient = 10 * learner.optimizer.state[learner.weights[name]]["exp_avg"]
        torch.testing.assert_close(gradient, weight.grad, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_a_gpus_mixed_precision_follows_fp32_on_a_cpu(tmp_path, family, method):
    sizes, follows_trees = FAMILIES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(tmp_path)
    examples = list(random_examples(random.Random(1), 8, 60))
    exact = learner_of(tmp_path, Imitation(), method=method)
    mixed = learner_of(tmp_path, Imitation(), Ranks(dtype=torch.bfloat16), method=method)
    assert bool(mixed.most_pack_tokens) == follows_trees
    types = {(weight.requires_grad, weight.dtype) for weight in mixed.model.parameters()}
    assert types <= {(True, torch.float32), (False, torch.bfloat16)}
    for step in 1, 2, 3:
        wanted = exact.learn(examples, step, 1e-3)
        assert mixed.learn(examples, step, 1e-3) == pytest.approx(wanted, rel=0.05)
