import json
from pathlib import Path

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.calibration.scoring import across_sources
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.models import builtin_config
from myriad_hwsim.tables import estimate_table
from myriad_hwsim.tables.training import release_year
from tests.published import published

MEASURED = Path(__file__).parents[3] / "measurements" / "training.csv"
ROW = {
    "system": "dgx-h100",
    "chips": 64,
    "model": "llama3-70b",
    "seq_len": 8192,
    "global_batch": 128,
    "tp": 8,
    "pp": 4,
}


@pytest.fixture
def estimate(tmp_path):
    def estimate(models=None, **change):
        row, path = ROW | change, tmp_path / "runs.csv"
        path.write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
        return estimate_table(path, load_catalog(), models)[1][0].estimate

    return estimate


def test_the_shipped_constants_match_the_measurements():
    kind, rows = estimate_table(MEASURED, load_catalog())
    assert kind.name == "training"
    assert across_sources((row.source, abs(row.errors["step_s"])) for row in rows) < 0.07
    assert sum(row.estimate["fits"] for row in rows) >= 0.95 * len(rows)
    assert {row.estimate["basis"] for row in rows} == {"calibrated"}


def test_absent_columns_and_other_spellings_give_the_same_answer(estimate):
    assert estimate() == estimate(dp=2, task="Pre-train", sharding="ZeRO-1", precision="BF16")


@pytest.mark.parametrize(
    ("column", "note"),
    [
        ({"etp": 2}, "Expert tensor parallel 2"),
        ({"dispatcher": "all-to-all"}, "plain all-to-all"),
        ({"overlap_dispatch": "true"}, "DeepEP; all-to-all overlapped"),
        ({"balanced_experts": "false"}, "real\N{NO-BREAK SPACE} routing."),
        ({"packed": "false"}, "rank 16; not packed"),
    ],
)
def test_a_setting_may_be_a_column_or_a_clause_of_the_notes(estimate, column, note):
    run = {"model": "qwen3-235b-a22b", "ep": 8, "task": "sft"}
    assert estimate(**run, notes=note) == estimate(**run, **column) != estimate(**run)
    assert estimate(**run, notes=f"with no {note.replace(';', ' or')}") == estimate(**run)


def test_the_stack_may_be_named_as_in_a_job_file(estimate):
    assert estimate(framework="Megatron-LM") == estimate(stack="megatron-lm") != estimate()


def test_a_column_wins_over_the_notes(estimate):
    run = {"model": "qwen3-235b-a22b", "ep": 8, "dispatcher": "alltoall"}
    assert estimate(**run, notes="DeepEP") == estimate(**run)


@pytest.mark.parametrize(
    ("text", "year"),
    [
        ("NeMo 25.04", 2025.29),
        ("Megatron-Bridge (NeMo 26.06.01)", 2026.46),
        ("torchtitan 2025-06", 2025.46),
        ("MaxText 2025-26", 2026),
        ("ModelLink 1.0.RC3 (2024)", 2024.5),
        ("Megatron-Core 0.9", None),
        ("PyTorch 2.10", None),
        ("build 2048", None),
        ("commit a2024bc", None),
    ],
)
def test_a_release_is_dated_only_by_a_date(text, year):
    assert release_year(text) == pytest.approx(year, abs=0.01)


def test_runs_that_ran_out_of_memory_are_told_from_those_that_did_not():
    _, rows = estimate_table(published("samples/aleph_alpha/runs.csv"), load_catalog())
    failed = [row.estimate["fits"] for row in rows if not row.measured]
    completed = [row.estimate["fits"] for row in rows if row.measured]
    assert sum(failed) <= 0.15 * len(failed)
    assert sum(completed) >= 0.9 * len(completed)


def test_a_run_that_does_not_fit_still_has_a_time(estimate):
    answer = estimate(model="llama3-405b")
    assert answer["fits"] is False
    assert 0 < answer["step_s_low"] < answer["step_s"] < answer["step_s_high"]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"stack": "colossal"}, "Unknown stack 'colossal': timed as pytorch."),
        ({"framework": "NeMo 25.04"}, "names no stack: timed as megatron-bridge."),
        ({"stack": "paxml", "system": "tpu-v5p"}, "timed as maxtext"),
        ({"system": "dgx-a100-80g", "precision": "fp8"}, "timed as bf16"),
        ({"chips": 96, "tp": 12}, "must divide the model's 64 attention heads"),
    ],
)
def test_a_fallback_is_stated(estimate, change, note):
    assert note in estimate(**change)["note"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dp": 3}, "chips is 64, but tp × pp × dp × cp is 96"),
        ({"model": "llama3-70"}, "Did you mean 'llama3-70b'"),
        ({"tp": 0}, "column tp: must be from 1"),
        ({"seq_len": "1e40"}, "column seq_len"),
        ({"recompute": "ful"}, "Did you mean 'full'"),
        ({"ep": 2}, "no experts"),
        ({"model": "mixtral-8x7b", "ep": 8, "etp": 4}, "ep 8 × etp 4 must divide"),
        ({"dispatcher": "deepe"}, "Did you mean 'deepep'"),
        ({"chips": 10**9}, "131,072"),
    ],
)
def test_a_bad_row_is_named(estimate, change, words):
    with pytest.raises(InvalidInput, match=f"line 2.*{words}"):
        estimate(**change)


@pytest.mark.parametrize("place", ["llama3-70b.json", "Llama3-70B/config.json"])
def test_the_users_shape_wins_over_the_builtin(estimate, tmp_path, place):
    path = tmp_path / "mine" / place
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(builtin_config("llama3-8b"), indent="\t"))
    assert estimate(tmp_path / "mine")["step_s"] == estimate(model="llama3-8b")["step_s"]
