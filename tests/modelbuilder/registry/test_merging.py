"""Merges are compared with peft's own forward pass."""

import peft
import pytest
import torch
import transformers

from myriad import InvalidInput, Overloaded
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.registry.weights import tensors
from myriad_modelbuilder.models.registry.weights.merging import write_merged
from tests.model_files import adapter_folder, model_folder

TOKENS = torch.arange(20)[None]
SIZES = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def adapted(folder, kind="llama", dtype=torch.float32, tied=False, **lora):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, **SIZES, intermediate_size=24, attention_bias=True, tie_word_embeddings=tied
    )
    base = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    base.save_pretrained(folder / "base", max_shard_size="6KB")
    settings = {"r": 4, "lora_alpha": 12, "target_modules": "all-linear"} | lora
    model = peft.get_peft_model(base.float(), peft.LoraConfig(**settings)).eval()
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        weight.detach().add_(0.1 * torch.randn_like(weight))
    model.save_pretrained(folder / "lora", save_embedding_layers=False)
    return model, ModelFiles(folder / "base", folder / "lora")


def merged(folder, files):
    (folder / "out").mkdir()
    for name in write_merged(files, folder / "out"):
        (folder / "out" / name).replace(files.base / name)
    return transformers.AutoModelForCausalLM.from_pretrained(files.base)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 3}},
        {"use_dora": True},
        {"bias": "all"},
        {"target_modules": ["embed_tokens", "lm_head"], "modules_to_save": ["norm"]},
        {"kind": "gpt2", "tied": True},
    ],
    ids=str,
)
def test_merged_weights_give_the_adapters_logits(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(tensors, "_BLOCK_VALUES", 100)
    model, files = adapted(tmp_path, **settings)
    expected = model(TOKENS).logits
    torch.testing.assert_close(merged(tmp_path, files)(TOKENS).logits, expected, atol=1e-4, rtol=0)


def test_weights_keep_their_type_and_are_rounded_once(tmp_path):
    model, files = adapted(tmp_path, dtype=torch.bfloat16)
    expected = model.merge_and_unload().bfloat16().state_dict()
    torch.testing.assert_close(merged(tmp_path, files).state_dict(), expected, atol=0, rtol=2**-7)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tied": True, "target_modules": ["embed_tokens"]}, "ties to the output"),
        ({"init_lora_weights": "pissa"}, "changes the base too"),
        ({"lora_bias": True, "target_modules": ["q_proj"]}, "no part of plain LoRA"),
    ],
)
def test_what_a_sum_would_get_wrong_is_refused(tmp_path, settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        merged(tmp_path, adapted(tmp_path, **settings)[1])


def test_a_merged_version_has_its_lineage_and_outlives_its_parts(site, user):
    user.models.add(adapter_folder("lora"), "support", base=model_folder("base"))
    with pytest.raises(InvalidInput, match="not a registered adapter"):
        user.models.merge("base", "whole")
    site.quotas["default"] = 100
    with pytest.raises(Overloaded):
        user.models.merge("support", "whole")
    site.quotas.clear()
    version = user.models.merge("support", "support")
    assert (version.reference, version.form, version.base) == ("support@2", "weights", None)
    assert (version.merged.adapter, version.merged.base) == ("support@1", "base@1")
    assert user.models.merge("support@1", "support") == version
    user.models.delete("support@1"), user.models.delete("base@1")
    pulled = user.models.pull("support")
    assert {path.name for path in pulled.iterdir()} == {file.path for file in version.files}
    assert len(site.stored()) == 3
    assert not site.stored("drafts")
