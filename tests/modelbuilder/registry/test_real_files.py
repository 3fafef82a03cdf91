"""Real models from the hub, and folders that plain transformers and peft write and read."""

import json
import socket
from pathlib import Path

import pytest

from myriad import Unavailable
from myriad.client.hub import fetch
from myriad.files.model_folders import check_model, choose_files, names_in
from tests.model_files import adapter_folder
from tests.real_models import CHAT, EMBEDDING, VISION, hub_folder, tiny_chat_model


@pytest.mark.parametrize(
    ("hub_id", "task", "millions"), [(CHAT, "chat", 135), (VISION, "vision", 256)]
)
def test_what_real_models_are(hub_id, task, millions):
    folder = hub_folder(hub_id)
    facts = check_model({name: folder / name for name in choose_files(names_in(folder))})
    assert (facts.task, round(facts.parameters / 1e6)) == (task, millions)
    assert facts.context_tokens == 8192


def test_a_hub_id_is_fetched_by_the_client_and_names_an_adapters_base(user):
    commit, steps = hub_folder(EMBEDDING).name, []
    version = user.models.add(EMBEDDING, progress=steps.append)
    assert (version.reference, version.task) == ("all-MiniLM-L6-v2@1", "embedding")
    assert (version.hub_id, version.hub_commit) == (EMBEDDING, commit)
    assert "1_Pooling/config.json" in [file.path for file in version.files]
    ends = {step.action: step.done_bytes for step in steps}
    assert ends["hashing"] == ends["uploading"] == version.size_bytes

    adapter = user.models.add(adapter_folder("cards", base_model_name_or_path=EMBEDDING))
    assert adapter.base == version.reference
    folder = user.models.pull("cards")
    config = json.loads((folder / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == (EMBEDDING, commit)
    assert not (folder / "base").exists()


def test_without_the_hub_its_cache_will_do(monkeypatch):
    def unreachable(*_, **__):
        raise socket.gaierror(-3, "Temporary failure in name resolution")

    folder = hub_folder(EMBEDDING)
    monkeypatch.setattr("huggingface_hub.list_repo_tree", unreachable)
    assert fetch(EMBEDDING, None, None) == folder
    with pytest.raises(Unavailable, match="name resolution"):
        fetch("nobody/never-fetched", None, None)


def test_plain_peft_loads_a_pulled_adapter(user):
    import torch
    from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    base = AutoModelForCausalLM.from_pretrained(tiny_chat_model("base"))
    tuned = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)).eval()
    tuned.save_pretrained("support")
    user.models.add("support", base="base")
    Path("base").rename("gone")
    folder = user.models.pull("support")
    tokens = AutoTokenizer.from_pretrained(folder)("Where is my card?", return_tensors="pt")
    pulled = AutoPeftModelForCausalLM.from_pretrained(folder)
    assert torch.equal(pulled(**tokens).logits, tuned(**tokens).logits)
