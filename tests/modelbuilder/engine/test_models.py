"""Other architectures, and folders that cannot be served."""

import json
import shutil

import pytest
import torch
import transformers

from myriad.errors import MyriadError
from myriad.files.model_folders import check_model, choose_files, names_in
from myriad_modelbuilder.models.registry.chat_template import FALLBACK_TEMPLATE
from myriad_modelbuilder.models.serving.engine import packed_weights
from myriad_modelbuilder.models.serving.engine.readers import TokenContext, best_reader
from myriad_modelbuilder.models.serving.engine.worker import ServingWorker
from tests.modelbuilder.engine.talking import ask, plain_greedy, replies

SMALL = {"vocab_size": 200, "hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.2}
HEADS = {"num_attention_heads": 4}
LLAMA = {**HEADS, "num_key_value_heads": 2, "intermediate_size": 48, "pad_token_id": 0}
ALTERNATING = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
STRETCHING = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}


@pytest.mark.parametrize(
    ("family", "fields", "batches"),
    [
        ("gpt2", HEADS, True),
        ("mistral", {**LLAMA, "sliding_window": 6}, True),
        ("gemma3_text", {**LLAMA, **ALTERNATING, "head_dim": 8}, True),
        ("qwen2", LLAMA, True),
        ("mixtral", {**LLAMA, "num_local_experts": 3}, True),
        ("gemma2", {**LLAMA, **ALTERNATING, "head_dim": 8}, False),
        ("llama", {**LLAMA, "rope_parameters": STRETCHING}, False),
        ("bloom", HEADS, False),
        ("mamba", {}, False),
    ],
)
@torch.inference_mode()
def test_any_architecture_gives_the_logits_of_plain_transformers(family, fields, batches):
    def load():
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, **SMALL, **fields)
        return transformers.AutoModelForCausalLM.from_config(config).eval()

    reader, plain = best_reader(load), load()
    contexts = [TokenContext(list(range(start, start + 30))) for start in (10, 90)]

    assert reader.batches == batches
    for counts in [(9, 2), (1, 11), (8, 1), (1, 1)]:
        work = list(zip(contexts, counts, strict=True))
        rows = reader.read(work) if batches else [reader.read([one])[0] for one in work]
        for context, row in zip(contexts, rows, strict=True):
            expected = plain(torch.tensor([context.tokens[: context.read]])).logits[0, -1]
            torch.testing.assert_close(row, expected, atol=2e-4, rtol=0)


def test_a_base_model_that_takes_turns_keeps_its_own_penalty(tmp_path, tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    tokenizer.chat_template = None
    torch.manual_seed(0)
    model = transformers.BloomForCausalLM(
        transformers.BloomConfig(**{**SMALL, **HEADS, "vocab_size": len(tokenizer)})
    ).eval()
    model.generation_config.repetition_penalty = 1.3
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    texts = ["Hello", "A longer question than that"]

    got = replies(ServingWorker(tmp_path, "chat", 2), [ask(text) for text in texts])

    tokenizer.chat_template = FALLBACK_TEMPLATE
    assert [one.text for one in got] == [plain_greedy(model, tokenizer, text) for text in texts]


def test_a_model_with_an_unneeded_auto_map_runs_without_its_code(tmp_path, tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    config = transformers.Phi3Config(**{**SMALL, **LLAMA, "vocab_size": len(tokenizer)})
    torch.manual_seed(0)
    model = transformers.Phi3ForCausalLM(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "own.py").write_text("raise SystemExit('this must never run')")
    classes = {"AutoConfig": "own.Phi3Config", "AutoModelForCausalLM": "own.Phi3ForCausalLM"}
    edit_config(tmp_path, auto_map=classes)

    facts = check_model({name: tmp_path / name for name in choose_files(names_in(tmp_path))})
    (got,) = replies(ServingWorker(tmp_path, facts.task, 1), [ask("Hello")])

    assert got.text == plain_greedy(model, tokenizer, "Hello")


@pytest.mark.parametrize("saved_as", [torch.bfloat16, torch.float16, torch.float32])
def test_packing_changes_no_weight(saved_as):
    draws = torch.Generator().manual_seed(0)
    spread = 10 ** torch.linspace(-7, 3, 40)[:, None]
    weight = (torch.randn(40, 24, generator=draws) * spread).to(saved_as).float()
    weight[3] = 0
    if not (product := packed_weights.packed(weight, None)):
        pytest.skip("this build of torch has no packed products")

    assert torch.equal(product(torch.eye(24)), weight.T)


def edit_config(folder, **fields):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def with_own_code(folder):
    (folder / "own.py").write_text("raise SystemExit('this must never run')")
    edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "cannot be loaded"),
        (lambda f: (f / "adapter_config.json").write_text("{}"), "an adapter"),
        (lambda f: (f / "tokenizer.json").unlink(), "tokenizer"),
        (lambda f: edit_config(f, num_hidden_layers=3), "weights are missing"),
        (with_own_code, "custom code"),
    ],
)
def test_a_folder_that_cannot_be_served_says_why(tmp_path, tiny, damage, cause):
    folder = shutil.copytree(tiny, tmp_path / "model")
    damage(folder)

    with pytest.raises(MyriadError, match=cause) as failure:
        ServingWorker(folder, "chat", 1)

    assert failure.value.reason == "MODEL_UNLOADABLE"
