import json
import math
import shutil
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from myriad import Conflict, InvalidInput
from myriad_modelbuilder.models.tuning import attempt, checkpoints, ranks
from myriad_modelbuilder.models.tuning.messages import CheckpointSaved, StepMeasured
from tests.modelbuilder.tuning.builders import PAIRS, ROWS, chat, log, measured, order

load_tokenizer = cache(attempt.load_tokenizer)


@pytest.fixture(autouse=True)
def _load_each_tokenizer_once(monkeypatch):
    """Loading one takes longer than a whole run here."""
    monkeypatch.setattr(attempt, "load_tokenizer", load_tokenizer)


def tune(*arguments, **fields):
    return list(attempt.tune(order(*arguments, **fields)))


def edited(base, folder, name, **changes):
    shutil.copytree(base, folder)
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))
    return folder


def generated_accuracy(model, tokenizer, rows):
    right = 0
    for *asked, answer in rows:
        prompt = tokenizer.apply_chat_template(
            asked, add_generation_prompt=True, return_tensors="pt"
        )
        reply = model.generate(**prompt, max_new_tokens=6)[0, prompt["input_ids"].shape[1] :]
        right += tokenizer.decode(reply, skip_special_tokens=True) == answer["content"]
    return right / len(rows)


def test_accuracy_is_that_of_generating_with_the_result_in_plain_transformers(tmp_path, tiny):
    # The last is right up to its end, where the model goes on.
    held_out = [*ROWS[:6], chat("Is my cat well?", "yes"), chat("Is my cat well?", "not")]
    events = tune(tmp_path, tiny, eval_rows=held_out, method="full", steps=30, learning_rate=0.03)
    result, metrics = events[-1].folder, events[-1].metrics
    model = AutoModelForCausalLM.from_pretrained(result)
    accuracy = generated_accuracy(model, AutoTokenizer.from_pretrained(result), held_out)
    assert 0 < accuracy < 1
    assert measured(events, "accuracy") == {0: 0, 30: accuracy}
    assert (metrics["accuracy_before"], metrics["accuracy"]) == (0, accuracy)
    assert list(measured(events, "loss")) == list(range(1, 31))


def test_an_adapter_loads_in_plain_peft_and_can_be_tuned_further_either_way(tmp_path, tiny):
    first = tune(tmp_path / "first", tiny, eval_rows=ROWS[:1], lora_rank=4, steps=4)[-1]
    assert first.metrics["eval_loss"] < first.metrics["eval_loss_before"]
    assert {path.name for path in first.folder.iterdir()} == {
        "adapter_config.json",
        "adapter_model.safetensors",
    }
    assert str(tiny) not in (first.folder / "adapter_config.json").read_text()
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny), first.folder)
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    tokens = tokenizer.apply_chat_template(ROWS[0], return_tensors="pt")["input_ids"][:, :-1]
    labels = tokens.clone()
    labels[:, :-3] = -100
    assert model(tokens, labels=labels).loss.item() == pytest.approx(first.metrics["eval_loss"])

    for method in "lora", "full":
        fields = {"eval_rows": ROWS[:1], "adapter": first.folder, "method": method, "steps": 2}
        events = tune(tmp_path / method, tiny, **fields)
        before, after = measured(events, "eval_loss").values()
        assert after < before == pytest.approx(first.metrics["eval_loss"], rel=1e-4)
        assert {"lora": "LoRA of rank 4", "full": "full weights"}[method] in log(events)


@pytest.mark.parametrize("method", ["lora", "full"])
def test_an_interrupted_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, tiny, method):
    base = edited(tiny, tmp_path / "base", "config.json", attention_dropout=0.2)
    fields = {"method": method, "steps": 7, "checkpoint_steps": 3, "global_batch": 4}
    unbroken = tune(tmp_path / "unbroken", base, **fields)

    broken = order(tmp_path / "broken", base, **fields)
    for last in 2, 5:
        events = attempt.tune(broken)
        next(event for event in events if isinstance(event, StepMeasured) and event.step == last)
    resumed = list(attempt.tune(replace(broken, measured_step=5)))

    assert list(measured(resumed, "loss")) == [4, 5, 6, 7]
    assert list(measured(resumed, "eval_loss")) == [7]
    assert resumed[-1].metrics == unbroken[-1].metrics
    (weights,) = resumed[-1].folder.glob("*.safetensors")
    assert weights.read_bytes() == (unbroken[-1].folder / weights.name).read_bytes()
    assert len(list(broken.folder.rglob("*.safetensors"))) == 2


def test_figures_that_died_with_a_worker_come_from_its_checkpoint(tmp_path, tiny):
    def figures(measured_step):
        events = tune(tmp_path, tiny, eval_rows=ROWS[:2], measured_step=measured_step, steps=4)
        return [event for event in events if isinstance(event, StepMeasured)]

    first = figures(None)
    assert [each.step for each in first] == [0, 1, 2, 3, 4, 4]
    assert figures(None) == first
    assert figures(0) == first[1:]
    assert figures(2) == first[3:]
    assert figures(4) == first[-1:]


def test_a_checkpoint_that_fails_half_written_leaves_the_last_one(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(attempt, "_CHECKPOINT_EVERY_S", 0)
    events = attempt.tune(order(tmp_path, tiny, steps=3))
    assert list(
        measured(takewhile(lambda e: not isinstance(e, CheckpointSaved), events), "loss")
    ) == [1]

    def fill_the_disk(path, *_):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "_write", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            list(events)
    assert list(measured(tune(tmp_path, tiny, measured_step=2, steps=3), "loss")) == [2, 3]


def test_a_checkpoint_of_a_newer_format_is_refused(tmp_path, tiny):
    save_file({}, tmp_path / "checkpoint.safetensors", {"version": "2"})
    with pytest.raises(Conflict, match="newer Myriad"):
        tune(tmp_path, tiny, steps=1)


def test_the_log_counts_long_rows_and_says_when_nothing_is_evaluated(tmp_path, tiny):
    rows = [ROWS[0], chat("Hi", "word " * 50), chat("word " * 50, "Hi")]
    events = tune(tmp_path, tiny, rows, seq_len=48, steps=1)
    assert "seq_len 48 cuts 1 short and skips 1" in log(events)
    assert "There is no evaluation" in log(events)
    assert events[-1].metrics.items() >= {"rows": 2, "rows_cut": 1, "rows_skipped": 1}.items()
    with pytest.raises(InvalidInput, match=r"every row of data@1.* which is 8\. The longest row"):
        tune(tmp_path, tiny, seq_len=8)


def test_long_answers_get_a_loss_but_no_accuracy(tmp_path, tiny):
    metrics = tune(tmp_path, tiny, eval_rows=[chat("Hi", "word " * 50)], steps=1)[-1].metrics
    assert ("eval_loss" in metrics, "accuracy" in metrics) == (True, False)


def test_a_loss_that_is_not_finite_fails_the_job_with_its_cause(tmp_path, tiny):
    diverging = order(tmp_path / "fast", tiny, method="full", steps=5)
    object.__setattr__(diverging.spec, "learning_rate", 1e38)
    with pytest.raises(InvalidInput, match=r"diverged at step \d.* learning_rate below"):
        list(attempt.tune(diverging))

    damaged = shutil.copytree(tiny, tmp_path / "damaged")
    weights = load_file(tiny / "model.safetensors")
    weights["model.norm.weight"] = torch.full((32,), torch.nan)
    save_file(weights, damaged / "model.safetensors", {"format": "pt"})
    with pytest.raises(InvalidInput, match="not finite even before tuning"):
        tune(tmp_path / "job", damaged)


def test_rounding_in_a_gpus_precision_is_no_gain_before_dpo_begins(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(ranks, "Ranks", partial(ranks.Ranks, dtype=torch.bfloat16, pack_tokens=99))
    metrics = tune(tmp_path, tiny, PAIRS[:8], PAIRS[8:], steps=1)[-1].metrics
    assert metrics["improved_before"] == 0
    assert metrics["eval_loss_before"] == pytest.approx(math.log(2))


def test_dpo_raises_the_share_of_held_out_pairs_whose_chosen_answer_is_preferred(tmp_path, tiny):
    tie = {"messages": chat("Hi", "yes"), "rejected": chat("", "yes")[1]}
    fields = {"eval_rows": PAIRS[16:], "steps": 25, "learning_rate": 0.01}
    events = tune(tmp_path, tiny, [*PAIRS[:16], tie], **fields)
    metrics = events[-1].metrics
    assert measured(events, "loss")[1] == pytest.approx(math.log(2), abs=1e-4)
    assert (metrics["improved_before"], metrics["rows_skipped"]) == (0, 1)
    assert metrics["preferred_before"] <= 0.6 < 0.8 <= metrics["preferred"]

    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny), events[-1].folder)
    tokenizer = load_tokenizer(tiny)

    def likelihood(asked, answer):
        prompt = tokenizer.apply_chat_template([asked], add_generation_prompt=True)["input_ids"]
        reply = tokenizer.encode(answer["content"] + tokenizer.eos_token)
        labels = torch.tensor([[-100] * len(prompt) + reply])
        return -model(torch.tensor([prompt + reply]), labels=labels).loss * len(reply)

    preferred = [
        likelihood(*pair["messages"]) > likelihood(pair["messages"][0], pair["rejected"])
        for pair in PAIRS[16:]
    ]
    assert metrics["preferred"] == pytest.approx(sum(preferred).item() / len(preferred))
