"""Which number format a GPU gets. The GPU is a stand-in, under torch's own test for bf16."""

from types import SimpleNamespace

import pytest
import torch

from myriad_modelbuilder.models.serving.engine.loader import load_model
from myriad_modelbuilder.models.tuning.messages import Gang
from myriad_modelbuilder.models.tuning.ranks import Ranks, joined


@pytest.mark.parametrize(("generation", "dtype"), [(7, torch.float32), (8, torch.bfloat16)])
def test_only_a_gpu_that_has_bf16_tunes_and_serves_in_it(monkeypatch, tmp_path, generation, dtype):
    answers = {"is_available": True, "set_device": None, "init": None, "current_device": 0}
    answers["get_device_properties"] = SimpleNamespace(major=generation)
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    with joined(Gang(), 0, None) as ranks:
        assert (ranks.device.type, ranks.dtype) == ("cuda", dtype)

    def from_pretrained(folder, dtype, **_):
        return torch.nn.Linear(1, 1, dtype=dtype), {"missing_keys": []}

    model = load_model(tmp_path, SimpleNamespace(from_pretrained=from_pretrained), device="cpu")
    assert model.weight.dtype == dtype


@pytest.mark.parametrize(("others", "dtype"), [(1.0, torch.float32), (0.0, torch.bfloat16)])
def test_one_older_gpu_takes_the_whole_gang_to_fp32(monkeypatch, others, dtype):
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda own, _: own.clamp_(min=others))
    assert Ranks(count=2, dtype=torch.bfloat16).agreed().dtype == dtype
