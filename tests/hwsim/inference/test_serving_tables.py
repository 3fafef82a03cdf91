import csv
import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.calibration import inference as calibration
from myriad_hwsim.calibration.inference_fit import Measurement, fit_constants
from myriad_hwsim.inference.constants import Fit, shipped_fit
from myriad_hwsim.tables import estimate_table
from myriad_hwsim.tables.inference import INFERENCE

MEASUREMENTS = Path(__file__).parents[3] / "measurements" / "inference.csv"
RESULTS = ("output_tokens_per_s", "ttft_ms", "tpot_ms")
HEADER = "system,chips,model,precision,tp,pp,ep,input_tokens,output_tokens,concurrency,stack\n"
SPLIT = "system,chips,model,input_tokens,output_tokens,concurrency,phase,"
SPLIT += "prefill_workers,prefill_chips,decode_workers,decode_chips,decode_tp\n"


@pytest.fixture(scope="module")
def measurements():
    return calibration.read_measurements(MEASUREMENTS.parent)


@pytest.fixture
def estimate_row(tmp_path, catalog):
    def estimate(line, header=HEADER):
        (tmp_path / "runs.csv").write_text(header + line)
        return estimate_table(tmp_path / "runs.csv", catalog)[1][0].estimate

    return estimate


def test_estimates_do_not_depend_on_sources_notes_or_results(tmp_path, catalog):
    with MEASUREMENTS.open() as file:
        rows = list(itertools.islice(csv.DictReader(file), 0, None, 10))

    def estimates(columns):
        with (tmp_path / "runs.csv").open("w") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        return [row.estimate for row in estimate_table(tmp_path / "runs.csv", catalog)[1]]

    assert estimates(list(rows[0])) == estimates([*INFERENCE.required, *INFERENCE.optional])


def test_a_row_that_does_not_fit_is_still_timed(estimate_row):
    estimate = estimate_row("dgx-h100,1,llama3-405b,BF16,1,1,1,128,128,MAX,tgi")
    assert not estimate["fits"]
    assert all(estimate[name] > 0 for name in RESULTS)
    assert "as if it fitted" in estimate["note"]
    assert "'tgi' was not measured" in estimate["note"]


def test_a_small_tp_with_experts_means_data_parallel_attention(estimate_row):
    assert estimate_row("dgx-b200,8,deepseek-v3,fp4,2,1,8,128,128,64,")["attention_dp"] == 4


def test_a_dense_models_groups_are_copies_that_share_the_clients(estimate_row):
    header = "system,model,input_tokens,output_tokens,chips,tp,dp,concurrency\n"
    one = estimate_row("dgx-h100,llama3-8b,128,128,2,2,1,16", header)
    four = estimate_row("dgx-h100,llama3-8b,128,128,8,2,4,64", header)
    assert (four["chips"], four["concurrency"], four["tpot_ms"]) == (8, 64, one["tpot_ms"])
    assert four["output_tokens_per_s"] == pytest.approx(4 * one["output_tokens_per_s"])
    grouped, apart = (
        estimate_row(f"dgx-h100,5,llama3-8b,128,128,32,,1,1,{decode}", SPLIT[:-1] + ",decode_dp\n")
        for decode in ("1,4,2,2", "2,2,2,1")
    )
    assert grouped == apart


def test_precisions_are_read_as_engines_spell_them(estimate_row):
    header = "system,chips,model,input_tokens,output_tokens,precision,kv_precision\n"
    spelt, plain = (
        estimate_row(f"dgx-a100-80g,1,llama3-8b,128,128,{it}", header)
        for it in ("W4A16,fp8_e4m3", "int4,fp8")
    )
    assert spelt == plain


def test_empty_cells_take_the_usual_values(estimate_row):
    assert estimate_row("dgx-h100,4,mixtral-8x7b,,,,,128,128,,") == estimate_row(
        "dgx-h100,4,mixtral-8x7b,bf16,4,1,4,128,128,max,"
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dgx-h100,8,llama3-8b,fp8,2,1,1,128,128,4,", "chips is 8, but tp × pp is 2"),
        ("dgx-h100,2,mixtral-8x7b,fp8,,4,,128,128,4,", "chips is 2, but tp × pp is 4"),
        ("dgx-h100,2,llama3-8b,fp8,2,0,1,128,128,4,", "pp is 0"),
        ("dgx-h100,2,llama3-8b,fp8,2,1,2,128,128,4,", "no experts"),
        ("dgx-h100,1,llama3-8b,fp8,1,1,1,128,128,many,", "'many' is not a number"),
        ("dgx-h100,1,llama3-8b,fp9,1,1,1,128,128,4,", "Unknown precision"),
        ("dgx-h100,1,llama3-8b,fp8,1,1,1,1e30,128,4,", "must be from 1 to"),
    ],
)
def test_bad_rows_are_refused_with_their_line(estimate_row, line, message):
    with pytest.raises(InvalidInput, match=f"line 2.*{message}"):
        estimate_row(line)


@pytest.mark.parametrize(
    ("columns", "cells", "result"),
    [
        ("kv_precision", "FP8", "tpot_ms"),
        ("speculative", "mtp", "tpot_ms"),
        ("draft_tokens,acceptance", "3,0.8", "tpot_ms"),
        ("prefix_reuse", "0.9", "ttft_ms"),
        ("batching", "Static", "tpot_ms"),
    ],
)
def test_the_further_columns_are_read(estimate_row, columns, cells, result):
    line, header = "dgx-h200,2,llama3-70b,bf16,2,1,1,4096,256,16,vllm", HEADER.strip()
    changed = estimate_row(f"{line},{cells}", f"{header},{columns}\n")
    assert changed[result] < 0.99 * estimate_row(line)[result]


def test_a_number_under_speculative_counts_the_drafts(estimate_row):
    line, header = "dgx-h200,2,llama3-70b,,,,,128,128,4,,3", HEADER.strip()
    counted = estimate_row(line, f"{header},draft_tokens\n")
    assert estimate_row(line, f"{header},speculative\n") == counted


def test_dp_says_how_attention_is_split_whatever_the_load(estimate_row):
    def groups(tp, dp):
        line = f"dgx-b200,8,deepseek-v3,fp4,{tp},1,8,128,128,max,,{dp}"
        return estimate_row(line, f"{HEADER.strip()},dp\n")["attention_dp"]

    assert (groups(8, 1), groups(1, 8), groups("", 2), groups(8, "")) == (1, 8, 2, 8)
    with pytest.raises(InvalidInput, match="chips is 8, but tp × dp × pp is 64"):
        groups(8, 8)


def test_a_request_past_the_context_is_noted(estimate_row):
    assert "is 4,096 tokens" in estimate_row("dgx-h100,1,llama2-7b,,,,,4096,1,1,")["note"]


def test_workers_are_not_read_as_one_replica(estimate_row):
    split = estimate_row("dgx-h100,16,llama3-70b,4096,256,64,,2,4,1,8,", SPLIT)
    whole = estimate_row("dgx-h100,16,llama3-70b,,,,,4096,256,64,")
    assert all(split[name] > 0 for name in (*RESULTS, "kv_transfer_ms"))
    assert split["tpot_ms"] < 0.5 * whole["tpot_ms"]


def test_a_run_of_one_phase_gives_only_its_results(estimate_row):
    prefill = estimate_row("dgx-h100,8,llama3-70b,4096,1,,prefill,2,4,,,", SPLIT)
    decode = estimate_row("dgx-h100,8,llama3-70b,4096,256,64,decode,,,1,8,", SPLIT)
    assert prefill["input_tokens_per_s"] > 0
    assert prefill["tpot_ms"] is decode["ttft_ms"] is None
    assert decode["output_tokens_per_s"] == pytest.approx(64e3 / decode["tpot_ms"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (",1,4,1,8,", "chips is 16, but the workers have 12"),
        (",2,4,1,8,4", "decode_chips is 8, but tp × pp is 4"),
        (",,,2,8,", "prefill_chips is missing"),
        (",0,4,2,8,", "prefill_workers is 0"),
        ("decoding,2,4,1,8,", "Unknown phase 'decoding'"),
    ],
)
def test_bad_disaggregated_rows_are_refused_with_their_line(estimate_row, cells, message):
    with pytest.raises(InvalidInput, match=f"line 2.*{message}"):
        estimate_row(f"dgx-h100,16,llama3-70b,128,128,4,{cells}", SPLIT)


def test_the_shipped_constants_are_those_that_a_refit_gives(measurements):
    refitted = fit_constants(measurements)
    for row in measurements[::5]:
        assert row.ratios(shipped_fit()) == pytest.approx(row.ratios(refitted), rel=0.02)


def test_the_shipped_constants_reproduce_the_published_runs(measurements):
    ratios = calibration.ratios_under(shipped_fit(), measurements)
    for is_split in (False, True):
        for result in ("output_tokens_per_s", "tpot_ms"):
            assert calibration.mean_error(calibration.apart(ratios, is_split), result) < 0.16


def test_the_fit_finds_constants_that_made_the_measurements(measurements):
    truth = Fit(shared={"layer_s": 60e-6, "attention_efficiency": 0.55})
    invented = [
        Measurement(row.source, row.run, {"tpot_ms": row.run.results(truth)["tpot_ms"]})
        for row in measurements[:1500:20]
    ]
    errors = [
        calibration.mean_error(calibration.ratios_under(fit, invented), "tpot_ms")
        for fit in (Fit(), fit_constants(invented))
    ]
    assert errors[1] < errors[0] / 3


def test_an_engine_never_measured_on_a_stack_learns_from_its_other_ports(measurements, catalog):
    fit = fit_constants([row for row in measurements if row.run.system.stack != "rocm"])
    unseen = [row for row in measurements if row.run.system.stack == "rocm"]
    learnt, assumed = (
        calibration.mean_error(calibration.ratios_under(it, unseen), "output_tokens_per_s")
        for it in (fit, replace(fit, ported={}))
    )
    assert learnt < assumed
    for system, engine in [("dgx-h100", "vllm"), ("mi300x", "its-own"), ("cerebras-cs3", None)]:
        arguments = catalog[system], engine
        assert fit.constants(*arguments) == replace(fit, ported={}).constants(*arguments)
