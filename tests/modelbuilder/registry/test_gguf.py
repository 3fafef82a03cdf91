"""GGUF files, given to a real llama-server and compared with transformers."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gguf
import httpx
import peft
import pytest
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from myriad import Conflict, InvalidInput
from myriad_modelbuilder.models.registry.chat_template import ensure_chat_template
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.registry.weights import tensors
from myriad_modelbuilder.models.registry.weights.gguf_file import write_gguf
from tests.model_files import model_folder
from tests.servers import eventually

needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp")

TEXT = "I'LL pay 1234567 euros,  (or 12.50)\n\nfor the café's tea; it's 茶 🙂 and there it ends"
CHAT = [{"role": "user", "content": TEXT}]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}"
)
QWEN_WORDS = transformers.models.qwen2.tokenization_qwen2.PRETOKENIZE_REGEX
SPLITS = {
    "gpt-2": [],
    "smollm": [pre_tokenizers.Digits(individual_digits=True)],
    "qwen2": [pre_tokenizers.Split(Regex(QWEN_WORDS), "isolated")],
    "llama-bpe": [pre_tokenizers.Split(Regex(QWEN_WORDS.replace("N}|", "N}{1,3}|")), "isolated")],
    "other": [pre_tokenizers.Punctuation()],
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}
ORIGINAL = {"original_max_position_embeddings": 64, "rope_theta": 500.0}


def trained_tokenizer(kind):
    """Its merges are learned across words, so a wrong way of splitting gives other tokens."""
    tokenizer, specials = Tokenizer(models.BPE()), ["<unk>", "<s>", "</s>"]
    corpus = [TEXT[at : at + size] for at in range(len(TEXT)) for size in (2, 3, 5)]
    if kind == "llama":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        specials += [f"<0x{byte:02X}>" for byte in range(256)]
        corpus = [piece for piece in corpus if "🙂" not in piece]
        tokenizer.train_from_iterator(
            corpus, trainers.BpeTrainer(vocab_size=400, special_tokens=specials)
        )
        model = json.loads(tokenizer.to_str())["model"]
        merges = list(map(tuple, model["merges"]))
        return transformers.LlamaTokenizer(model["vocab"], merges, add_bos_token=True)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=specials, initial_alphabet=alphabet
    )
    tokenizer.train_from_iterator(corpus, trainer)
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind in ("gpt-2", "smollm"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*SPLITS[kind], last])
    tokenizer.decoder, tokenizer.model.ignore_merges = decoders.ByteLevel(), kind == "llama-bpe"
    return transformers.TokenizersBackend(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>"
    )


def saved_model(folder, kind="llama", splitting="gpt-2", template=TEMPLATE, **fields):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 416}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}
    config = transformers.AutoConfig.for_model(kind, **sizes | heads | fields, eos_token_id=2)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():  # Biases start at 0 and norms at 1, which would hide errors.
        weight.detach().add_(0.15 * torch.randn_like(weight))
    model.save_pretrained(folder)
    tokenizer = trained_tokenizer(splitting)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return model


@contextmanager
def llama_server(path):
    log = path.with_suffix(".log")
    command = ["llama-server", "--offline", "-m", path, "--host", "127.0.0.1", "--port", "0"]
    command += ["-t", "1", "-np", "1", "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--no-warmup"]
    command += ["--device", "none"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:

            def address():
                assert server.poll() is None, log.read_text(errors="replace")[-2000:]
                return re.search(r"listening on (http\S+)\n", log.read_text(errors="replace"))

            with httpx.Client(base_url=eventually(address)[1], trust_env=False, timeout=120) as web:
                eventually(lambda: web.get("/health").is_success)
                yield lambda route, **body: web.post(route, json=body).raise_for_status().json()
        finally:
            server.kill()


def assert_agrees(path, model, folder, tolerance=0.01):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ensure_chat_template(tokenizer)
    prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
    # Random bytes are not text, and the server would report several as one.
    words = [n for n in range(3, len(tokenizer)) if tokenizer.decode([n]).isascii()]
    banned = sorted(set(range(model.config.vocab_size)) - set(words))
    with llama_server(path) as ask:
        text = ask("/apply-template", messages=CHAT)["prompt"]
        assert ask("/tokenize", content=text, add_special=True)["tokens"] == prompt
        greedy = {"temperature": 0, "logit_bias": [[token, False] for token in banned]}
        reply = ask("/completion", prompt=prompt, n_predict=12, n_probs=1, **greedy)
    steps = reply["completion_probabilities"]
    tokens = [step["id"] for step in steps]
    with torch.no_grad():
        logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
    expected = logits.log_softmax(-1)[range(12), tokens].tolist()
    assert [step["logprob"] for step in steps] == pytest.approx(expected, abs=tolerance)
    logits[:, banned] = -torch.inf
    assert tokens == logits.argmax(-1).tolist()


@needs_llama_cpp
@pytest.mark.parametrize(
    ("kind", "splitting", "fields"),
    [
        ("llama", "smollm", {"tie_word_embeddings": True, "template": None}),
        ("llama", "llama-bpe", {"rope_parameters": LLAMA3_ROPE | ORIGINAL, "head_dim": 32}),
        ("llama", "gpt-2", {"attention_bias": True, "mlp_bias": True}),
        ("mistral", "llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0}}),
        ("qwen2", "qwen2", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0} | ORIGINAL}),
        ("qwen3", "qwen2", {"head_dim": 32}),
    ],
)
def test_llama_cpp_gives_transformers_tokens(tmp_path, monkeypatch, kind, splitting, fields):
    monkeypatch.setattr(tensors, "_BLOCK_VALUES", 1500)
    model = saved_model(tmp_path, kind, splitting, **fields)
    write_gguf(ModelFiles(tmp_path), tmp_path / "model.gguf")
    assert_agrees(tmp_path / "model.gguf", model, tmp_path)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"kind": "gemma"}, "it is a GemmaForCausalLM"),
        ({"hidden_act": "gelu"}, "activation is gelu"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "`dynamic` settings"),
        ({"splitting": "other"}, "splits words unlike"),
        ({"vocab_size": 300}, "more tokens than its embeddings"),
    ],
)
def test_what_would_come_out_wrong_is_refused(tmp_path, fields, cause):
    saved_model(tmp_path, **fields)
    with pytest.raises(InvalidInput, match=cause):
        write_gguf(ModelFiles(tmp_path), tmp_path / "model.gguf")


@needs_llama_cpp
def test_an_adapter_is_pulled_merged_and_quantised(site, user):
    config = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(saved_model("base"), config).eval()
    model.save_pretrained("lora", save_embedding_layers=False)
    user.models.add("lora", "support", base="base")
    path = user.models.pull_gguf("support", quantize="Q8_0")
    assert path == Path("support-1-q8_0.gguf")
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    up = stored["blk.1.ffn_up.weight"]
    assert up.tensor_type.name == "Q8_0"
    expected = model.merge_and_unload().model.layers[1].mlp.up_proj.weight.detach().numpy()
    assert gguf.dequantize(up.data, up.tensor_type) == pytest.approx(expected, abs=0.01)
    files = site.stored()
    assert (
        user.models.pull_gguf("support", "again", quantize="q8_0").read_bytes() == path.read_bytes()
    )
    with pytest.raises(InvalidInput, match="exists already"):
        user.models.pull_gguf("support", "again")
    user.models.delete("support@1")
    assert len(site.stored()) == len(files) - 3


def test_refusals_come_before_any_work(user, monkeypatch):
    user.models.add(model_folder("llama"))
    user.models.add(model_folder("other", architectures=["MambaForCausalLM"]))
    with pytest.raises(InvalidInput, match="it is a MambaForCausalLM"):
        user.models.pull_gguf("other")
    with pytest.raises(InvalidInput, match="q4_k_m"):
        user.models.pull_gguf("llama", quantize="q4km")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Conflict, match="llama-quantize on the server's PATH"):
        user.models.pull_gguf("llama", quantize="q8_0")
