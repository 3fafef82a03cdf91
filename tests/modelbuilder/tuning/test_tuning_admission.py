import json
import subprocess
import sys
from dataclasses import replace

import pytest

from myriad import InvalidInput
from myriad_kernel.core.tasks import with_host_defaults
from myriad_modelbuilder.models.registry.versions import Remote
from tests.model_files import write_json
from tests.modelbuilder.tuning.builders import ROWS, admit, dataset, local


@pytest.fixture
def data(tmp_path):
    return dataset(tmp_path / "pets.jsonl", ROWS)


def test_versions_are_pinned_and_defaults_stored(tiny, data):
    spec = admit(local(tiny), data, data, seq_len=100_000)
    assert (spec.model, spec.data, spec.eval_data) == ("tiny@1", "pets@1", "pets@1")
    assert (spec.output, spec.seq_len) == ("tiny-tuned", 2048)
    assert spec.learning_rate > admit(local(tiny), data, method="full").learning_rate
    assert admit(local(tiny), data, steps=5).epochs is None
    epochs = [admit(local(tiny), replace(data, rows=n)).epochs for n in (12, 120, 12_000)]
    assert epochs == [8, 4, 2]


def test_by_default_seq_len_has_room_for_long_rows_and_for_tools(tiny, data, tmp_path):
    def rows(words, **more):
        turns = [
            {"role": "user", "content": "word " * words},
            {"role": "assistant", "content": "a"},
        ]
        (path := tmp_path / f"{words}.jsonl").write_text(json.dumps({"messages": turns} | more))
        return replace(data, path=path, rows=1)

    model = replace(local(tiny), context_tokens=8192)
    sets = rows(200), rows(201, tools=[]), rows(1500), rows(9000)
    assert [admit(model, each).seq_len for each in sets] == [1024, 2048, 3072, 4096]
    assert admit(model, sets[3], seq_len=64).seq_len == 64
    assert admit(local(tiny), sets[3]).seq_len == 2048


def test_the_output_is_named_after_the_job_where_it_can_be(tiny, data):
    assert admit(local(tiny), data, name="pets").output == "pets"
    assert admit(local(tiny), data, name="my pets", output="vet").output == "vet"
    with pytest.raises(InvalidInput, match="output: missing, and 'my pets' cannot name a model"):
        admit(local(tiny), data, name="my pets")


def test_memory_grows_with_what_is_asked_unless_it_is_given(tiny, data):
    def memory(**fields):
        return with_host_defaults(admit(local(tiny), data, **fields), False, 8).memory

    for more in {"method": "full"}, {"seq_len": 2048}, {"lora_rank": 64}:
        assert memory(**more) > memory()
    assert memory(memory="1GB") == 10**9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"files": None, "remote": Remote("https://example.invalid", "m", "")}, "remote provider"),
        ({"task": "embedding"}, "an embedding model"),
        ({"task": "vision"}, "a vision model"),
    ],
)
def test_what_cannot_be_tuned_is_refused(tiny, data, changes, message):
    with pytest.raises(InvalidInput, match=f"model: tiny@1 is .*{message}") as refused:
        admit(replace(local(tiny), **changes), data)
    assert refused.value.reason == "NOT_TUNABLE"


@pytest.mark.parametrize("rank", [10**9, -1, "many", [8], None])
def test_an_adapters_rank_is_checked_before_it_is_stored(tiny, data, tmp_path, rank):
    write_json(tmp_path / "adapter_config.json", {"r": rank})
    with pytest.raises(InvalidInput, match=r"tiny@1, adapter_config.json, r: "):
        admit(local(tiny, tmp_path), data)


def test_the_servers_side_loads_no_torch():
    code = "import sys, myriad_modelbuilder.models.tuning.runner; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_pairs_are_tuned_by_dpo_unless_the_job_says_otherwise(tiny, data):
    pairs = replace(data, has_pairs=True)
    usual, imitating = admit(local(tiny), pairs), admit(local(tiny), pairs, objective="SFT")
    assert (usual.objective, imitating.objective) == ("dpo", "sft")
    assert usual.learning_rate < imitating.learning_rate
    with pytest.raises(InvalidInput, match=r"^data: DPO needs rows of `prompt`, `chosen`"):
        admit(local(tiny), data, objective="dpo")
    with pytest.raises(InvalidInput, match=r"^eval_data: DPO needs"):
        admit(local(tiny), pairs, data)
