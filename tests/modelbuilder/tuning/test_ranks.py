"""Two real processes over gloo, beside one."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from myriad_modelbuilder.models.tuning import attempt
from myriad_modelbuilder.models.tuning.messages import Gang, StepMeasured
from tests.modelbuilder.tuning.builders import PAIRS, ROWS, chat, log, measured, order

# Rows of very different lengths, so that ranks have unequal numbers of passes.
UNEVEN = [*ROWS[:5], *(chat(f"{n} " + "word " * 150 * n, "yes") for n in (1, 2, 3))]
USUAL = {"rows": UNEVEN, "eval_rows": ROWS[:3], "steps": 4, "global_batch": 5}
RUNS = {
    "lora": USUAL,
    "full": USUAL | {"method": "full", "learning_rate": 1e-3},
    "dpo": USUAL | {"rows": PAIRS[:8], "eval_rows": PAIRS[8:11], "learning_rate": 1e-3},
    "idle": USUAL | {"rows": ROWS, "global_batch": 1, "steps": 2},
}
FSDP_ONLY = {"bloom": USUAL | {"rows": ROWS, "steps": 2}, "bf16": USUAL | {"rows": ROWS}}
CASES = [(name, way) for name in RUNS for way in ("ddp", "fsdp")] + [("bloom", "fsdp")]


@pytest.fixture(scope="module")
def bases(tiny, tmp_path_factory):
    """In bf16, as published models are, which FSDP loads in another way."""
    folders, tokenizer = {}, transformers.AutoTokenizer.from_pretrained(tiny)
    bloom = transformers.BloomConfig(vocab_size=len(tokenizer), hidden_size=8, n_head=2)
    models = transformers.AutoModelForCausalLM
    for name, model in (
        ("llama", models.from_pretrained(tiny)),
        ("bloom", models.from_config(bloom)),
    ):
        folders[name] = tmp_path_factory.mktemp(name)
        model.bfloat16().save_pretrained(folders[name])
        tokenizer.save_pretrained(folders[name])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attempt, "load_tokenizer", lambda _: tokenizer)
        yield folders


@pytest.fixture(scope="module")
def ordered(bases, tmp_path_factory):
    def make(name, way=None, **fields):
        base, settings = bases.get(name, bases["llama"]), (RUNS | FSDP_ONLY)[name] | fields
        made = order(tmp_path_factory.mktemp(name), base, **settings)
        return replace(made, gang=Gang((2,), is_sharded=way == "fsdp")) if way else made

    return make


@pytest.fixture(scope="module")
def alone(ordered):
    return cache(lambda name: list(attempt.tune(ordered(name))))


def on_two(*runs):
    """Each run is an order, and the step after which its second rank is killed."""
    plan = runs[0][0].folder / "plan"
    plan.write_bytes(pickle.dumps(runs))
    command = sys.executable, "-P", Path(__file__).with_name("two_ranks.py"), plan
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(command, env=variables, process_group=0) as first:
        try:
            assert first.wait(550) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(first.pid, signal.SIGKILL)
    return [pickle.loads((each.folder / "events").read_bytes()) for each, _ in runs]


def stop_after(begun, last_step):
    events = attempt.tune(begun)
    next(event for event in events if isinstance(event, StepMeasured) and event.step == last_step)


@pytest.fixture(scope="module")
def together(ordered):
    orders = {case: ordered(*case) for case in [*CASES, ("bf16", "fsdp")]}
    stop_after(begun := ordered("full", checkpoint_steps=2), 3)
    orders["grown"] = replace(begun, gang=Gang((2,), is_sharded=True), measured_step=2)
    orders["killed"] = ordered("dpo", "fsdp", checkpoint_steps=2)
    runs = [(each, 3 if case == "killed" else None) for case, each in orders.items()]
    return dict(zip(orders, on_two(*runs), strict=True)) | {"killed order": orders["killed"]}


def assert_ends_alike(events, wanted, first_step=1):
    losses = {step: it for step, it in measured(wanted, "loss").items() if step >= first_step}
    assert measured(events, "loss") == pytest.approx(losses, rel=1e-4)
    assert events[-1].metrics == pytest.approx(wanted[-1].metrics, rel=1e-4)
    found, expected = (load_file(*it[-1].folder.glob("*.safetensors")) for it in (events, wanted))
    assert found.keys() == expected.keys()
    # Adam makes a whole step of a gradient that is only rounding, so a few weights may differ.
    apart = torch.cat([(found[name] - expected[name]).flatten().abs() for name in found])
    assert (apart > 1e-5).float().mean() < 0.01


@pytest.mark.parametrize(("name", "way"), CASES)
def test_two_processes_match_one(together, alone, name, way):
    assert f"2 processes under {way.upper()}" in log(together[name, way])
    assert_ends_alike(together[name, way], alone(name))


def test_a_sharded_result_loads_in_plain_transformers(together):
    folder = together["full", "fsdp"][-1].folder
    model, found = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert (model.config.architectures, model.dtype) == (["LlamaForCausalLM"], torch.float32)
    assert not any(found.values())


def test_fsdp_in_a_gpus_mixed_precision_follows_fp32(together, alone):
    wanted = measured(alone("bf16"), "loss")
    assert measured(together["bf16", "fsdp"], "loss") == pytest.approx(wanted, rel=0.02)


def test_killed_halfway_it_resumes_on_one(together, alone):
    assert isinstance(together["killed"][-1], ConnectionError)
    resumed = list(attempt.tune(replace(together["killed order"], gang=Gang(), measured_step=3)))
    assert "Resuming after step 2 of 4, on 1 CPU thread." in log(resumed)
    assert_ends_alike(resumed, alone("dpo"), first_step=3)


def test_one_process_resumes_on_two(together, alone):
    assert_ends_alike(together["grown"], alone("full"), first_step=3)
