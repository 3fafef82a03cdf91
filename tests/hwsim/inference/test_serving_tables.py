import csv
from pathlib import Path

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.calibration import inference as calibration
from myriad_hwsim.calibration.inference_fit import Measurement, fit_constants
from myriad_hwsim.inference.constants import Fit, shipped_fit
from myriad_hwsim.inference.estimate import estimate_with
from myriad_hwsim.tables import estimate_table

MEASUREMENTS = Path(__file__).parents[3] / "measurements" / "inference.csv"
RESULTS = ("output_tokens_per_s", "ttft_ms", "tpot_ms")
HEADER = "system,chips,model,precision,tp,pp,ep,input_tokens,output_tokens,concurrency,stack\n"


@pytest.fixture(scope="module")
def measurements():
    return calibration.read_measurements(MEASUREMENTS)


@pytest.fixture
def estimate_row(tmp_path, catalog):
    def estimate(line):
        (tmp_path / "runs.csv").write_text(HEADER + line)
        return estimate_table(tmp_path / "runs.csv", catalog)[1][0].estimate

    return estimate


def test_estimates_do_not_depend_on_sources_notes_or_results(tmp_path, catalog):
    with MEASUREMENTS.open() as full, (tmp_path / "bare.csv").open("w") as bare:
        writer = csv.DictWriter(bare, HEADER.strip().split(","), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(csv.DictReader(full))
    full, bare = (estimate_table(path, catalog)[1] for path in (MEASUREMENTS, Path(bare.name)))
    assert [row.estimate for row in full] == [row.estimate for row in bare]
    assert all(row.estimate["fits"] and row.estimate["note"] is None for row in full)


def test_a_row_that_does_not_fit_is_still_timed(estimate_row):
    estimate = estimate_row("dgx-h100,1,llama3-405b,BF16,1,1,1,128,128,MAX,sglang")
    assert not estimate["fits"]
    assert all(estimate[name] > 0 for name in RESULTS)
    assert "as if it fitted" in estimate["note"]
    assert "'sglang' was not measured" in estimate["note"]


def test_a_small_tp_with_experts_means_data_parallel_attention(estimate_row):
    assert estimate_row("dgx-b200,8,deepseek-v3,fp4,2,1,8,128,128,64,")["attention_dp"] == 4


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


def test_models_left_out_of_the_fit_are_within_the_target(measurements):
    ratios = calibration.held_out(measurements, lambda row: row.run.load.shape)
    for result in ("output_tokens_per_s", "tpot_ms"):
        assert calibration.mean_error(ratios, result) <= calibration.TARGET


def test_the_shipped_constants_are_those_that_a_refit_gives(measurements):
    refitted = fit_constants(measurements)
    for row in measurements:
        assert row.ratios(shipped_fit()) == pytest.approx(row.ratios(refitted), rel=0.02)


def test_the_fit_finds_constants_that_made_the_measurements(measurements):
    truth = Fit(shared={"layer_s": 60e-6, "weight_read_efficiency": 0.78})
    invented = [
        Measurement(row.source, row.run, {"tpot_ms": estimate_with(truth, *row.run).tpot_ms})
        for row in measurements
    ]
    errors = [
        calibration.mean_error(calibration.ratios_under(fit, invented), "tpot_ms")
        for fit in (Fit(), fit_constants(invented))
    ]
    assert errors[1] < 0.01 < 0.05 < errors[0]
