"""The developers' guide with real weights, from a client that shares no folder with the server."""

import json

import pytest

from tests.manual import follow
from tests.ops.serving.callers import together, user
from tests.real_models import CHAT, hub_folder

USUAL_URL = "http://127.0.0.1:7471"
ROWS = {"Where is my parcel?": "delivery", "I forgot my password.": "account"}


def shrink(example):
    """Two rows, learned by heart."""
    rows = "\n".join(json.dumps({"text": text, "label": label}) for text, label in ROWS.items())
    for name in "train.jsonl", "test.jsonl":
        (example / name).write_text(rows)
    spec = example / "tune.yaml"
    spec.write_text(spec.read_text().replace("cpus: 2", "steps: 10"))


def assert_equal_to_plain_peft(client, adapter):
    """Asked together, the base and its adapter share a batch."""
    import peft
    import torch
    import transformers

    asked = [("support", "Where is my parcel?"), ("chat", "Count to ten.")]
    options = {"temperature": 0, "max_tokens": 3, "logprobs": True}
    replies = together(lambda pair: client.chat(*pair, **options), asked)

    torch.set_num_threads(1)
    base = transformers.AutoModelForCausalLM.from_pretrained(hub_folder(CHAT), dtype=torch.float32)
    model = peft.PeftModel.from_pretrained(base, adapter)
    tokenizer = transformers.AutoTokenizer.from_pretrained(adapter)
    details = {"output_logits": True, "return_dict_in_generate": True}
    for (name, text), reply in zip(asked, replies, strict=True):
        model = model.unload() if name == "chat" else model
        inputs = tokenizer.apply_chat_template(
            user(text), add_generation_prompt=True, return_tensors="pt"
        )
        output = model.generate(**inputs, do_sample=False, max_new_tokens=3, **details)
        written = output.sequences[0, inputs["input_ids"].shape[1] :]
        assert reply.text == tokenizer.decode(written, skip_special_tokens=True)
        likeliest = output.logits[0].log_softmax(-1).max().item()
        assert reply.logprobs[0].logprob == pytest.approx(likeliest, abs=1e-3)


def test_a_model_is_tuned_served_routed_and_given_a_tool(tmp_path):
    hub_folder(CHAT)
    typed = {USUAL_URL: USUAL_URL}
    with follow("docs/guides/developers.md", tmp_path, typed) as reader:
        shrink(tmp_path / "examples/support")
        reader.through("myriad up")
        with reader.server.client() as admin:
            cluster, token = admin.cluster(), admin.tokens.create("default", "admin").token
            typed[USUAL_URL] = cluster.http_url
            reader.run(
                f"export MYRIAD_HOME=elsewhere MYRIAD_ADDRESS={cluster.address} "
                f"MYRIAD_TOKEN={token} HF_HUB_OFFLINE=1"
            )

            reader.through("myriad submit")
            (job,) = admin.jobs()
            assert (job.state, job.output) == ("succeeded", "support@1")
            assert str(tmp_path) not in job.model_dump_json()
            metrics = admin.models.get("support").tuning.metrics
            assert (metrics["accuracy_before"], metrics["accuracy"]) == (0, 1)
            config = json.loads((tmp_path / "adapter/adapter_config.json").read_text())
            assert config["base_model_name_or_path"] == CHAT

            assert reader.through("myriad serve").endswith("\ndelivery\n")
            assert_equal_to_plain_peft(admin, tmp_path / "adapter")
            assert "100.0%" in reader.through("myriad model evaluate")
            assert reader.through("client.chat") == "delivery support 1.0\n"
            assert "Paris" in reader.through("import OpenAI")

            assert "shipped" in reader.through("myriad app run")
            (run,) = admin.apps.runs("orders")
            calls = [step.input for step in admin.apps.get_run(run.id).steps if step.type == "tool"]
            assert calls == [{"tool": "order_status", "arguments": {"number": 7}}]
