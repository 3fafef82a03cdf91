"""The error of serving estimates on published runs, with each model left out of the fit."""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_most, measured, shown, span
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim.calibration import inference
from myriad_hwsim.inference.constants import Fit

RESULTS = (
    ("throughput", "output_tokens_per_s", at_most(0.2)),
    ("time per token", "tpot_ms", at_most(0.2)),
    ("time to the first token", "ttft_ms", None),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    rows = inference.read_measurements(MEASUREMENTS / "inference.csv")
    ratios = inference.held_out(rows, lambda row: row.run.load.shape)
    unfitted = inference.ratios_under(Fit(), rows)
    for name, column, target in RESULTS:
        shapes = {row.run.load.shape for row, of in ratios if column in of}
        of_models = [
            inference.mean_error([it for it in ratios if it[0].run.load.shape == shape], column)
            for shape in shapes
        ]
        no_fit = shown(inference.mean_error(unfitted, column), "%")
        detail = f"models {span(of_models, '%')}; with no fit {no_fit}"
        error = inference.mean_error(ratios, column)
        yield measured(f"Mean error of {name}", error, "%", target, detail)
    yield measured("The 80% range", inference.range_factor(ratios), "×")
