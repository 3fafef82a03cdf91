"""The error of serving estimates on published runs, with each model left out of the fit."""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim.calibration import inference
from myriad_hwsim.calibration.scoring import by_source
from myriad_hwsim.inference.constants import Fit, shipped_fit

RESULTS = (
    ("time per token", "tpot_ms", False, at_most(0.12)),
    ("throughput", "output_tokens_per_s", False, at_most(0.18)),
    ("time to the first token", "ttft_ms", False, at_most(0.3)),
    ("time per token, disaggregated", "tpot_ms", True, at_most(0.2)),
    ("time to the first token, disaggregated", "ttft_ms", True, None),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    rows = inference.read_measurements(MEASUREMENTS)
    ratios = inference.held_out(rows)
    others = {"with no fit": Fit(), "fitted to all rows": shipped_fit()}
    under = {name: inference.ratios_under(fit, rows) for name, fit in others.items()}
    for name, result, is_split, target in RESULTS:
        held_out = inference.apart(ratios, is_split)
        details = [sources(held_out, result)]
        for label, other in under.items():
            error = inference.mean_error(inference.apart(other, is_split), result)
            details.append(f"{label} {shown(error, '%')}")
        error = inference.mean_error(held_out, result)
        yield measured(f"Mean error of {name}", error, "%", target, "; ".join(details))
    yield measured("The 80% range", inference.range_factor(ratios), "×")


def sources(ratios: inference.Ratios, result: str) -> str:
    """Each source's error, with its number of rows."""
    errors = inference.errors_in(ratios, result)
    counts = by_source(errors, len)
    return ", ".join(
        f"{source} {shown(error, '%')} ({counts[source]})"
        for source, error in sorted(by_source(errors).items(), key=lambda item: -counts[item[0]])
    )
